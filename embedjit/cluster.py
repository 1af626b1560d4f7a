"""Training and counting on a Dask cluster, as plain tasks that Dask can run again.

Each worker reads and keeps a shard of the corpus. In a round it trains a replica on part of that shard and returns the
rows that it changed. The client merges them, and the merged rows turn each worker's copy of the model into the next.
"""

import contextlib
import dataclasses
import hashlib
import itertools
import logging
import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import distributed
import numpy as np

from embedjit.corpus import Corpus, TextFiles, as_corpus
from embedjit.corpus.builder import Builder
from embedjit.engines import Engine, replica_job
from embedjit.errors import EmbedjitError, whole_number
from embedjit.formats import store
from embedjit.layout import Job, Model
from embedjit.limits import MAX_WORKERS
from embedjit.settings import Settings
from embedjit.simd import aligned_zeros
from embedjit.team import Stretch, Team, chunk_starts
from embedjit.vocab import Vocab
from embedjit.windows import Text, text_of

log = logging.getLogger(__name__)

WAIT_SECONDS = 5  # for a scheduler to answer
WORKER_WAIT_SECONDS = 30  # for a first worker, or for one to replace the last
_SNAPSHOT_AFTER = 8  # Once the merges since a snapshot hold this many models' worth of rows, a new one is sent.

Rows = tuple[np.ndarray, np.ndarray]  # row numbers, and their values


def connect(address: str) -> distributed.Client:
    try:
        return distributed.Client(address, timeout=WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EmbedjitError(
            f"No Dask scheduler answered at {address} ({error}). Check the address, or start one: dask scheduler"
        ) from None


class Shards:
    """A corpus in consecutive pieces on a cluster's workers. Here, only its words and totals are known."""

    def __init__(self, client: distributed.Client, source: Any, count: int | None) -> None:
        self.client = client
        threads = sum(self._workers().values())
        count = threads if count in (None, -1) else whole_number("workers", count, 1, MAX_WORKERS)
        self.futures = self._read(source, count)
        summaries = self.gather([self.submit(shard, _summary, future) for shard, future in enumerate(self.futures)])
        words, counts, sentences, longest, fingerprints = zip(*summaries)
        builder = Builder()
        self._ids = [builder.ids_of(part) for part in words]
        self.words = builder.finish().words
        self.counts = np.zeros(len(self.words), np.int64)
        for ids, part in zip(self._ids, counts):
            self.counts[ids] += part
        self.sizes = [int(part.sum()) for part in counts]
        self.token_count, self.longest_sentence, self._sentences = sum(self.sizes), max(longest), sum(sentences)
        self.fingerprint = hashlib.sha256("".join(fingerprints).encode()).hexdigest()

    def _read(self, source: Any, count: int) -> list[distributed.Future]:
        paths = [source] if isinstance(source, str | os.PathLike) else source
        if isinstance(paths, list | tuple) and paths and all(isinstance(path, str | os.PathLike) for path in paths):
            source = TextFiles(paths)
        if isinstance(source, TextFiles):
            paths = [source.paths] if isinstance(source.paths, str | os.PathLike) else list(source.paths)
            if not any(str(path) == "-" or store.is_stored(path) for path in paths):
                source = dataclasses.replace(source, paths=[os.path.abspath(path) for path in paths])
                (files,) = self.gather([self.submit(0, source.files)])
                lengths = self.gather([self.submit(n, _length, source, file) for n, file in enumerate(files)])
                return [self.submit(shard, _read_shard, source, files, lengths, shard, count) for shard in range(count)]
            source = paths if all(map(store.is_stored, paths)) else source
        corpus = as_corpus(source)
        owners = corpus.offsets[:-1] * count // (corpus.token_count + 1)
        return [self.submit(shard, _keep, corpus.select(owners == shard)) for shard in range(count)]

    def _workers(self) -> dict[str, int]:
        if not (workers := self.client.nthreads()):
            try:
                self.client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
            except TimeoutError:
                raise EmbedjitError("The cluster has no workers. Start some with `dask worker ADDRESS`.") from None
            workers = self.client.nthreads()
        self._places = [address for address, threads in sorted(workers.items()) for _ in range(threads)]
        return workers

    def place(self, shard: int) -> str:
        return self._places[shard % len(self._places)]

    def submit(self, shard: int, function: Callable[..., Any], *arguments: Any) -> distributed.Future:
        """Runs a task where a shard belongs, or if that worker is gone, anywhere."""
        with warnings.catch_warnings():
            # Data goes inside tasks on purpose: scattered data could not be restored after a worker's death.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(
                function, *arguments, workers=self.place(shard), allow_other_workers=True, pure=False
            )

    def gather(self, futures: list[distributed.Future]) -> list[Any]:
        while not all(future.done() for future in futures):
            with contextlib.suppress(TimeoutError):
                distributed.wait(futures, timeout=WAIT_SECONDS)
                break
            if not self.client.nthreads():
                self._workers()
        return self.client.gather(futures)

    def __len__(self) -> int:
        return self._sentences

    def has_pair_of(self, wanted: np.ndarray) -> bool:
        parts = enumerate(zip(self.futures, self._ids))
        return any(self.gather([self.submit(n, Corpus.has_pair_of, future, wanted[ids]) for n, (future, ids) in parts]))

    def summed(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of function(shard, tokens before it, *arguments), fetched one at a time."""
        parts = enumerate(zip(self.futures, itertools.accumulate(self.sizes, initial=0)))
        futures = [self.submit(n, function, future, before, *arguments) for n, (future, before) in parts]
        return sum((self.gather([future])[0] for future in futures[1:]), self.gather(futures[:1])[0])

    def engine(self, vocab: Vocab, settings: Settings, model: Model) -> Engine:
        return ClusterEngine(self, vocab, settings, model)

    def __repr__(self) -> str:
        return f"<Shards: {self.token_count:,} tokens in {len(self.futures)} shards>"


class ClusterEngine(Engine):
    def __init__(self, shards: Shards, vocab: Vocab, settings: Settings, model: Model) -> None:
        self._shards, self._model, self._size = shards, model, settings.vector_size
        self.replicas = len(shards.futures)
        self._job, self.between_merges = replica_job(settings, len(vocab), shards, self.replicas)
        self.chunks = sum(-(-size // self._job.chunk) for size in shards.sizes)
        self._texts = [shards.submit(n, text_of, future, vocab) for n, future in enumerate(shards.futures)]
        no_text = Text(*np.zeros((4, 0), np.int32))
        self._merger = Team(no_text, model, self._job, self.replicas)
        self._send_snapshot()

    def _send_snapshot(self) -> None:
        homes = {self._shards.place(shard): shard for shard in range(self.replicas)}
        self._home_of = [homes[self._shards.place(shard)] for shard in range(self.replicas)]
        snapshot = self._shards.submit(0, _keep, self._model._replace(weights=self._model.weights.copy()))
        self._copies = dict.fromkeys(homes.values(), snapshot)  # One for each machine, however many shards it has.
        self._rows_since_snapshot = 0

    def train(self, first: int, last: int, stretch: Stretch) -> np.ndarray:
        shards, part = self._shards, (first, last, self.chunks)
        tasks = [
            shards.submit(n, _train_shard, text, self._copies[home], self._job, stretch, n, part, self._size)
            for n, (text, home) in enumerate(zip(self._texts, self._home_of))
        ]
        tallies, changes = zip(*shards.gather(tasks))
        for replica, (rows, values) in enumerate(changes):
            self._merger.hold(replica, rows)[:, : self._size] = values
        self._merger.merge()

        rows = np.unique(np.concatenate([rows for rows, _ in changes]))
        merged = Merge(rows, self._model.weights[rows, : self._size])
        changed = sum(array.nbytes for pair in changes for array in pair)
        log.debug(
            "This round: %d bytes of changed rows, %d of merged rows.", changed, rows.nbytes + merged.values.nbytes
        )
        self._rows_since_snapshot += len(rows)
        if self._rows_since_snapshot > _SNAPSHOT_AFTER * len(self._model.weights):
            self._send_snapshot()
        else:
            merge = shards.submit(0, _keep, merged)
            self._copies = {home: shards.submit(home, _updated, copy, merge) for home, copy in self._copies.items()}
        return np.sum(tallies, axis=0)


@dataclasses.dataclass(frozen=True)
class Merge:
    rows: np.ndarray
    values: np.ndarray


# These run on the workers. None changes its arguments.


def _keep(value: Any) -> Any:
    return value


def _length(source: TextFiles, file: Path) -> int:
    return sum(map(len, source.text_of(file)))


def _read_shard(source: TextFiles, files: list[Path], lengths: list[int], shard: int, count: int) -> Corpus:
    """The lines that begin in this shard's share of all the files' characters."""
    low, high = (sum(lengths) * n // count for n in (shard, shard + 1))
    spans = zip(files, itertools.accumulate(lengths, initial=0), itertools.accumulate(lengths))
    texts = (_lines_within(source.text_of(file), low - a, high - a) for file, a, b in spans if a < high and b > low)
    return source.encode(itertools.chain.from_iterable(texts))


def _lines_within(pieces: Iterator[str], low: int, high: int) -> Iterator[str]:
    started = low <= 0
    for piece in pieces:
        # A line begins at or after position p if the newline before it is at or after p - 1.
        start, end = (piece.find("\n", max(0, edge - 1)) + 1 for edge in (low, high))
        if started or start:
            yield piece[0 if started else start : end or None]
            started = True
        if end:
            return
        low, high = low - len(piece), high - len(piece)


def _summary(corpus: Corpus) -> tuple[Any, ...]:
    return corpus.words, corpus.counts, len(corpus), corpus.longest_sentence, corpus.fingerprint


def _updated(model: Model, merge: Merge) -> Model:
    weights = aligned_zeros(*model.weights.shape)
    weights[:] = model.weights
    weights[merge.rows, : merge.values.shape[1]] = merge.values
    return model._replace(weights=weights)


def _train_shard(
    text: Text, model: Model, job: Job, stretch: Stretch, shard: int, part: tuple[int, int, int], size: int
) -> tuple[np.ndarray, Rows]:
    stretch = stretch._replace(seed=stretch.seed + 4 * shard)
    starts, (first, last, chunks) = chunk_starts(len(text.ids), job.chunk, stretch.seed), part
    team = Team(text, model, job, 1)
    tally = team.train(starts[len(starts) * first // chunks : len(starts) * last // chunks], stretch)
    rows, values = team.held(0)
    return tally, (rows.copy(), values[:, :size].copy())
