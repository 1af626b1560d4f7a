"""The ways to run a round of training on one machine: Hogwild, and replicas. cluster.py has a third."""

import abc
import functools
import math
from typing import Any

import numpy as np

from embedjit.corpus import Corpus
from embedjit.kernels import MAX_BLOCK
from embedjit.layout import Job, Model
from embedjit.settings import Settings
from embedjit.team import Stretch, Team, chunk_starts, hot_rows, job_for
from embedjit.threads import usable_cores
from embedjit.vocab import Vocab
from embedjit.windows import text_of

_ROUND_CHUNKS = 32  # for each core: short enough for Ctrl-C, and long enough that no core waits much at its end
_TOKENS_PER_WORKER = 10_000  # A smaller share of an epoch does not repay starting a thread.
# Private rows learn more slowly the longer they stay apart, so even a short run is cut into many pieces.
_CHUNKS_IN_A_RUN = 2000
_MERGES, _MOST_MERGES = 120, 1000  # in a run at the full rate: for each replica past the first, and in all


class Engine(abc.ABC):
    """Trains an epoch's `chunks`, a round at a time. After each round the weights are whole."""

    chunks: int
    round_chunks: float = math.inf  # at most
    replicas = 0
    between_merges = 0.0  # A replica's chunks in a round, at the full learning rate.

    def round_size(self, done: int, epochs: int) -> int:
        """The chunks in the next round. Replicas merge as often as rows move: most at the start, least at the end."""
        if not self.replicas:
            return int(self.round_chunks)
        rate = max(1 / 4, 1 - done / (epochs * self.chunks))
        each = min(1 + done // (8 * self.replicas), self.between_merges / rate, self.round_chunks / self.replicas)
        return self.replicas * max(1, round(each))

    @abc.abstractmethod
    def train(self, first: int, last: int, stretch: Stretch) -> np.ndarray:
        """Trains on the epoch's chunks from `first` up to `last`, and returns their summed tally."""


class Local(Engine):
    def __init__(self, team: Team, round_chunks: int, between_merges: float = 0) -> None:
        self._team, tokens = team, len(team.text.ids)
        self._starts = functools.lru_cache(1)(functools.partial(chunk_starts, tokens, team.job.chunk))
        self.chunks, self.round_chunks = -(-tokens // team.job.chunk), round_chunks
        self.replicas, self.between_merges = team.workers * team.job.isolated, between_merges

    def train(self, first: int, last: int, stretch: Stretch) -> np.ndarray:
        tally = self._team.train(self._starts(stretch.seed)[first:last], stretch)
        if self.replicas:
            self._team.merge()
        return tally


def replica_job(settings: Settings, words: int, corpus: Any, replicas: int) -> tuple[Job, float]:
    """The job for replicas, and the chunks that each trains between merges."""
    merges = min(_MOST_MERGES, _MERGES * max(1, replicas - 1))
    share = corpus.token_count * settings.epochs / replicas / merges
    job = job_for(settings, words, corpus, max(64, share))._replace(isolated=True)
    return job, share / job.chunk


def local_engine(corpus: Corpus, vocab: Vocab, settings: Settings, model: Model) -> Engine:
    """Hogwild; or for a deterministic run on several workers, replicas."""
    text, job = text_of(corpus, vocab), job_for(settings, len(vocab), corpus)
    workers = min(settings.workers, 1 + corpus.token_count // min(_TOKENS_PER_WORKER, job.chunk))
    if settings.deterministic and workers > 1:
        job, between_merges = replica_job(settings, len(vocab), corpus, workers)
        return Local(Team(text, model, job, workers), 2 * workers * _ROUND_CHUNKS, between_merges)
    chunk = min(job.chunk, max(256, corpus.token_count * settings.epochs // _CHUNKS_IN_A_RUN))
    round_chunks, job = _ROUND_CHUNKS * min(workers, usable_cores()) * job.chunk // chunk, job._replace(chunk=chunk)
    moves_far = job.sg and job.block < MAX_BLOCK  # Then private copies of rows would drift too far apart.
    hot = hot_rows(model, vocab, job) if workers > 1 and not moves_far else None
    return Local(Team(text, model, job, workers, hot), round_chunks)


def measuring_engine(corpus: Corpus, vocab: Vocab, settings: Settings, model: Model) -> Engine:
    """Measures the loss of every window. At a rate of zero it changes nothing."""
    job = job_for(settings, len(vocab), corpus)._replace(loss_every=1)
    return Local(Team(text_of(corpus, vocab), model, job, settings.workers), _ROUND_CHUNKS)
