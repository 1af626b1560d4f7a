import os
import random
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import embedjit
from embedjit.cli import main

settings.register_profile(
    "quick", max_examples=60, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
os.environ["MPLBACKEND"] = "agg"

MODES = {
    "sg-negative": {"sg": 1},
    "cbow-negative": {"sg": 0},
    "sg-huffman": {"sg": 1, "hs": 1, "negative": 0},
    "cbow-huffman": {"sg": 0, "hs": 1, "negative": 0},
}


def topic_sentences(count=3000, topics="ab", words=20, length=10, seed=0):
    """Each sentence draws from one topic, and topics have no word in common."""
    chance = random.Random(seed)
    return [[f"{t}{chance.randrange(words)}" for _ in range(length)] for t in chance.choices(topics, k=count)]


def separates_topics(vectors):
    return all(near[0] == word[0] for word in vectors for near, _ in vectors.most_similar(word, topn=5))


def run_python(code, *arguments, timeout=120, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=timeout)


@pytest.fixture(params=MODES)
def mode(request):
    return MODES[request.param]


@pytest.fixture(scope="session")
def topics():
    return embedjit.Corpus.from_sentences(topic_sentences())


@pytest.fixture(scope="session")
def data():
    if "EMBEDJIT_DATA" not in os.environ:
        pytest.skip("EMBEDJIT_DATA is not set")
    return Path(os.environ["EMBEDJIT_DATA"]).resolve()


@pytest.fixture
def here(tmp_path, monkeypatch, topics):
    """An empty working folder, but for corpus.txt."""
    monkeypatch.chdir(tmp_path)
    topics.save_text("corpus.txt")
    return tmp_path


@pytest.fixture
def cli(here):
    """Runs a command, which must succeed; or with `fails`, must end in a message that holds that text."""

    def run(line, fails=None, input=None):
        result = CliRunner().invoke(
            main, line.split() if isinstance(line, str) else line, input, catch_exceptions=False
        )
        assert (result.exit_code != 0) == (fails is not None), result.output
        assert (fails or "") in result.stderr
        return result

    return run
