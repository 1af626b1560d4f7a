"""The ways to run a round of training on one machine. cluster.py has a third."""

import abc
import functools

import numpy as np

from embedjit.corpus import Corpus
from embedjit.layout import Job, Model
from embedjit.settings import Settings
from embedjit.team import Stretch, Team, chunk_starts, hot_rows, job_for
from embedjit.threads import usable_cores
from embedjit.vocab import Vocab
from embedjit.windows import text_of

_ROUND_CHUNKS = 32  # for each core: short enough for Ctrl-C, and long enough that no core waits much at its end
_TOKENS_PER_WORKER = 10_000  # A smaller share of an epoch does not repay starting a thread.
MERGE_TOKENS, GROWTH = 200_000, 8


class Engine(abc.ABC):
    """Trains an epoch's `chunks`, a round at a time. After each round the weights are whole."""

    chunks: int

    @abc.abstractmethod
    def round_size(self, done: int) -> int:
        """The chunks in the next round, when the run has `done` behind it."""

    @abc.abstractmethod
    def train(self, first: int, last: int, stretch: Stretch) -> np.ndarray:
        """Trains on the epoch's chunks from `first` up to `last`, and returns their summed tally."""


class Local(Engine):
    def __init__(self, team: Team) -> None:
        self._team, tokens = team, len(team.text.ids)
        self._starts = functools.lru_cache(1)(functools.partial(chunk_starts, tokens, team.job.chunk))
        self.chunks = -(-tokens // team.job.chunk)

    def round_size(self, done: int) -> int:
        if self._team.job.isolated:
            return merge_interval(self._team.job, self._team.workers, done, _ROUND_CHUNKS)
        return _ROUND_CHUNKS * min(self._team.workers, usable_cores())

    def train(self, first: int, last: int, stretch: Stretch) -> np.ndarray:
        tally = self._team.train(self._starts(stretch.seed)[first:last], stretch)
        if self._team.job.isolated:
            self._team.merge()
        return tally


def merge_interval(job: Job, replicas: int, done: int, most: int) -> int:
    """The chunks that replicas train between merges. Early on rows move fast, so they merge often."""
    return replicas * max(1, min(most, min(done // GROWTH, MERGE_TOKENS // job.chunk) // replicas))


def local_engine(corpus: Corpus, vocab: Vocab, settings: Settings, model: Model) -> Engine:
    """Hogwild, or for a deterministic run on several workers, replicas."""
    job = job_for(settings, len(vocab), corpus.token_count, corpus.longest_sentence)
    workers = min(settings.workers, 1 + corpus.token_count // min(_TOKENS_PER_WORKER, 8 * job.chunk))
    isolated = settings.deterministic and workers > 1
    hot = hot_rows(model, vocab) if workers > 1 and not isolated else None
    return Local(Team(text_of(corpus, vocab), model, job._replace(isolated=isolated), workers, hot))


def measuring_engine(corpus: Corpus, vocab: Vocab, settings: Settings, model: Model) -> Engine:
    """Measures the loss of every window. At a rate of zero it changes nothing."""
    job = job_for(settings, len(vocab), corpus.token_count, corpus.longest_sentence)
    return Local(Team(text_of(corpus, vocab), model, job._replace(loss_every=1), settings.workers))
