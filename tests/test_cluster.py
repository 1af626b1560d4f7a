"""Against a real scheduler and worker processes, on loopback."""

import itertools
import logging
import os
import signal
import socket
from pathlib import Path

import distributed
import pytest
from conftest import separates_topics
from hypothesis import given
from hypothesis import strategies as st

import embedjit
from embedjit import cluster

SMALL = {"vector_size": 16, "sample": 0, "epochs": 1, "sg": 1, "hs": 1, "negative": 2}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as local, local.get_client() as client:
        yield client


@given(st.text("ab\n", max_size=30), st.integers(1, 5), st.integers(1, 6))
def test_shards_take_each_line_once(text, piece, count):
    text += "\n"
    pieces = [text[at : at + piece] for at in range(0, len(text), piece)]
    edges = [len(text) * n // count for n in range(count + 1)]
    shards = ["".join(cluster._lines_within(iter(pieces), a, b)) for a, b in itertools.pairwise(edges) if b > 0]
    assert "".join(shards) == text and all(shard.endswith("\n") for shard in shards if shard)


@pytest.mark.parametrize("shards", [None, 5])
def test_counts_equal_the_local_ones(client, here, topics, shards):
    Path("more.txt").write_text("x y a1 x\n" * 9)
    options = {"weighting": "harmonic", "sample": 1e-3, "workers": shards}
    for source in (["corpus.txt", "more.txt"], topics):
        local, remote = (
            embedjit.cooccurrences(source, **options),
            embedjit.cooccurrences(source, client=client, **options),
        )
        assert remote.words == local.words and (remote.matrix != local.matrix).nnz == 0


def test_an_interrupted_run_and_a_killed_worker_change_nothing(client, here):
    expected = embedjit.train("corpus.txt", client=client, **SMALL).wv
    assert separates_topics(expected)

    def at_round(number, action):
        rounds = iter(range(10**6))
        return embedjit.on_progress(lambda report: report.task == "Training" and next(rounds) == number and action())

    with pytest.raises(KeyboardInterrupt), at_round(3, lambda: signal.raise_signal(signal.SIGINT)):
        embedjit.train("corpus.txt", client=client, checkpoint="checkpoint", **SMALL)
    victim = min(client.run(os.getpid).values())
    with at_round(5, lambda: os.kill(victim, signal.SIGKILL)):
        found = embedjit.train("corpus.txt", client=client, checkpoint="checkpoint", resume=True).wv
    assert victim not in client.run(os.getpid).values()
    assert found.vectors.tobytes() == expected.vectors.tobytes()


def test_the_commands_take_a_scheduler(client, cli):
    cli(f"train corpus.txt -o v.bin --epochs 1 --sample 0 --scheduler {client.scheduler.address}")
    assert separates_topics(embedjit.KeyedVectors.load("v.bin"))
    Path("bad.txt").write_bytes(b"caf\xe9 au lait")
    cli(f"count bad.txt -o c.safetensors --scheduler {client.scheduler.address}", fails="--encoding")


def test_an_unreachable_scheduler_is_a_clear_error(cli, monkeypatch):
    monkeypatch.setattr(cluster, "WAIT_SECONDS", 1)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        cli(
            f"count corpus.txt -o c.safetensors --scheduler 127.0.0.1:{reserved.getsockname()[1]}",
            fails="No Dask scheduler",
        )
