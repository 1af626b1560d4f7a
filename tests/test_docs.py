"""Runs each page's `python` and `sh` examples in order. Blocks marked `console` need a real shell or cluster."""

import gzip
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import embedjit

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def run_page(page, cli):
    names, printed = {}, ""
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
        for line in code.replace("\\\n", "").splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "embedjit"
            printed += cli(arguments).stdout
    return names, printed


@pytest.fixture
def small_files(here):
    random = np.random.default_rng(0)
    words = np.array(["king", "queen", "man", "woman", "cell", *(f"w{n}" for n in range(395))]).reshape(20, 20)
    for name in ("corpus.txt", "more.txt", "held-out.txt", "1990s.txt", "2020s.txt"):
        Path(name).write_text("".join(" ".join(random.choice(words[n % 20], 12)) + "\n" for n in range(1500)))
    films = random.integers(1, 40, 2000)
    pd.DataFrame({"userId": np.arange(2000) % 50, "movieId": films, "timestamp": films[::-1]}).to_csv("ratings.csv")
    pd.DataFrame({"body": ["A fine film, truly."] * 9}).to_csv("reviews.csv")
    np.savetxt("wiki.edgelist", random.integers(40, size=(200, 2)), "%d")
    Path("chinese.txt").write_text("北京 上海 城市\n学生 老师 学校\n" * 200, "utf-8")
    Path("wordsim-240.txt").write_text("北京\t上海\t9\n北京\t学生\t1\n", "utf-8")
    Path("sets").mkdir()
    Path("sets/pairs.txt").write_text("king queen 9\nking w99 1\n")


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, cli, small_files):
    before = set(Path().iterdir())
    names, printed = run_page(page, cli)
    assert names or printed or set(Path().iterdir()) > before
    if page.name == "recipes.md":
        assert len(pd.read_parquet("similar-films.parquet")) == 39 * 10
        assert sorted(embedjit.KeyedVectors.load("nodes.safetensors")) == list(range(40))
        assert printed.split()[0] in ("上海", "城市") and "1.0000 (2/2)" in printed


def test_the_recipes_on_real_data(cli, data):
    for name in ("sequences/movielens/ratings.csv", "sequences/wiki.edgelist", "eval/chinese/wordsim-240.txt"):
        shutil.copy(data / name, ".")
    Path("chinese.txt").write_bytes(gzip.decompress((data / "corpora/chinese1m.txt.gz").read_bytes()))
    printed = run_page(ROOT / "docs/recipes.md", cli)[1]
    films = pd.read_parquet("similar-films.parquet")
    assert "1196" in films[films.key == "260"].neighbour.tolist()  # Star Wars, and its sequel
    nodes, labels = (
        embedjit.KeyedVectors.load("nodes.safetensors"),
        dict(np.loadtxt(data / "sequences/wiki.labels", int)),
    )
    assert np.mean([labels[key] == labels[near[0][0]] for key, near in zip(nodes, nodes.most_similar_batch())]) > 0.55
    assert float(re.search(r"spearman +([\d.]+)", printed)[1]) > 0.3


def test_links_lead_somewhere_and_the_reference_is_whole():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    assert [name for name in (*embedjit.__all__, *embedjit.cli.main.commands) if name not in reference] == []
