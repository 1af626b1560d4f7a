"""Lays out a model, a corpus and workers' scratch for the kernels, and launches them."""

import math
from typing import Any, NamedTuple

import numpy as np

from embedjit import kernels
from embedjit.layout import Job, Model, Scratch
from embedjit.merging import merge_replicas
from embedjit.settings import SENTENCE, Settings, window_sides
from embedjit.simd import LANES, LINE, aligned_zeros
from embedjit.step import TILE
from embedjit.threads import in_threads, may_use_numba_threads, usable_cores
from embedjit.vocab import Vocab
from embedjit.weights import row_counts
from embedjit.windows import Text

CHUNK_WORK = 2**26  # Multiplications in a chunk's scores: a few milliseconds.
MAX_CHUNK = 2**14  # tokens
HOT_VISITS = 4  # in a chunk
MEASURED_WINDOWS = 2**14  # The loss of an epoch rests on at least about this many windows.
_APART = 1024  # Values between two workers' scratch: a core fetches well past what it reads, and would steal lines.


class Stretch(NamedTuple):
    """A round's place in the schedule."""

    seed: int  # the epoch's
    first_rate: float
    last_rate: float


def model_of(table: np.ndarray, vocab: Vocab, settings: Settings, frozen: np.ndarray) -> Model:
    inputs, outputs, _ = row_counts(settings, len(vocab))
    noise = vocab.noise_table if settings.negative else np.zeros((0, 2), np.uint32)
    if settings.hs:
        tree = vocab.huffman.codes, vocab.huffman.points, vocab.huffman.offsets
    else:
        tree = np.zeros(0, np.uint8), np.zeros(0, np.uint32), np.zeros(1, np.int64)
    frozen = np.array(frozen if frozen.any() else [], bool)
    return Model(table, settings.vector_size, inputs, inputs + outputs, noise, *tree, frozen)


def job_for(settings: Settings, words: int, corpus: Any, longest_chunk: float = MAX_CHUNK) -> Job:
    """The job for a corpus, still without its seed and rates."""
    left, right = window_sides(settings.window, corpus.longest_sentence)
    shrink = settings.shrink_windows and settings.window != SENTENCE
    contexts = min(corpus.longest_sentence, (left + right) // (1 + shrink) + 1)
    outputs = max(TILE, settings.hs * math.log2(words + 1) + settings.negative + 1)
    work = (settings.vector_size + 2 * LINE) * (contexts * outputs if settings.sg else contexts + 2 * outputs)
    chunk = max(1, int(min(MAX_CHUNK, CHUNK_WORK / work, longest_chunk)))
    loss_every = 2 ** min(7, (corpus.token_count // (2 * MEASURED_WINDOWS)).bit_length())
    modes = bool(settings.sg), bool(settings.hs), settings.negative, bool(settings.cbow_mean)
    block = block_limit(settings.alpha, min(contexts, corpus.token_count / max(1, len(corpus))))
    return Job(*modes, left, right, shrink, block, False, chunk, loss_every, 0, 0.0, 0.0)


def block_limit(rate: float, contexts: float) -> int:
    """A block's scores ignore its own moves, so blocks shrink where a window moves its rows far. Fitted on walks."""
    return min(kernels.MAX_BLOCK, math.ceil(3 / max(0.1, rate * contexts) ** 2))


def chunk_starts(tokens: int, chunk: int, seed: int) -> np.ndarray:
    """An epoch's chunks, shuffled: a corpus that is sorted by topic or by node would leave its mark otherwise."""
    return np.random.default_rng(seed).permutation(np.arange(0, tokens, chunk))


def hot_rows(model: Model, vocab: Vocab, job: Job) -> np.ndarray:
    """The rows that a chunk writes so often that a private copy costs less than passing them between cores."""
    uses = vocab.counts * vocab.keep_probabilities * job.chunk / max(1, vocab.counts.sum())
    visits = [np.where(model.frozen, 0, uses) if len(model.frozen) else uses]
    if job.negative:
        visits.append(uses + uses.sum() * job.negative * vocab.noise_probabilities / kernels.USES)
    if job.hs:
        visits.append(vocab.huffman.node_visits(uses))
    return np.flatnonzero(np.concatenate(visits) >= HOT_VISITS)


class Team:
    """Workers on one text. They share the weights, but for any `hot` rows; or with `job.isolated` they are replicas."""

    def __init__(self, text: Text, model: Model, job: Job, workers: int, hot: np.ndarray | None = None) -> None:
        self.text, self.job, self.workers = text, job, workers
        # Rounded here, because the machines of a cluster may differ in lanes.
        self.model = model._replace(width=-(-model.width // LANES) * LANES)
        hot = np.zeros(0, int) if hot is None else hot
        rows, stride = model.weights.shape
        # Replicas have room for every row, but the system gives memory only to the part that they fill.
        private = 2 + (rows if job.isolated else 2 * len(hot))
        reach = min(job.left + job.right, len(text.ids))
        blocks = -(-reach // job.block) if job.sg else 1
        draws = job.chunk * blocks * -(-job.negative // kernels.USES) + kernels.NOISE_MARGIN + job.negative
        outputs = int(np.diff(model.paths).max(initial=0)) + job.negative + 1 + TILE + LANES

        def each(length: int, dtype: type) -> np.ndarray:
            return np.zeros((workers, length + _APART), dtype)

        def rows_each(count: int) -> np.ndarray:
            count += 1 + _APART // stride
            return aligned_zeros(workers * count, stride).reshape(workers, count, stride)

        self.scratch = Scratch(
            slots=np.zeros((workers if job.isolated else 1, rows), np.int32),
            held=each(private, np.int32),
            private=rows_each(private),
            **{name: each(job.chunk + reach, np.int64) for name in ("words", "firsts", "ends", "rows")},
            noise=np.zeros((workers, draws), np.int64),
            inputs=each(max(reach, kernels.MAX_BLOCK), np.int64),
            outputs=each(kernels.RING * outputs, np.int64),
            signs=each(kernels.RING * outputs, np.float32),
            scores=each(max(kernels.MAX_BLOCK, outputs // TILE) * LANES, np.float32),
            spare=rows_each(kernels.MAX_BLOCK + 1),
            seen=each(kernels.SEEN + 1, np.int64),
        )
        for worker in range(workers):
            self.hold(worker, hot)

    def train(self, starts: np.ndarray, stretch: Stretch) -> np.ndarray:
        """Trains on some chunks, and returns their summed tally. Replicas are left to `merge`."""
        if self.job.isolated:
            shares = [self._arguments(starts[worker :: self.workers], stretch) for worker in range(self.workers)]
        else:
            shares = [self._arguments(starts, stretch)]
        if len(shares) < self.workers and may_use_numba_threads():
            kernels.hogwild(*shares[0])
        else:
            threads = min(self.workers, usable_cores())
            calls: list[Any] = [(*shares[worker % len(shares)], worker) for worker in range(self.workers)]
            in_threads(lambda call: kernels.work(*call), calls, threads)
        return np.concatenate([share[-1] for share in shares]).sum(axis=0)

    def _arguments(self, starts: np.ndarray, stretch: Stretch) -> tuple:
        slope = (stretch.last_rate - stretch.first_rate) / max(1, len(starts))
        job = self.job._replace(seed=stretch.seed, rate=float(stretch.first_rate), slope=slope)
        tickets, tallies = np.zeros(1, np.int64), np.zeros((len(starts), 3))
        return self.text, self.model, job, self.scratch, starts.copy(), tickets, tallies

    def held(self, worker: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of which a worker has private copies, and those copies."""
        used = slice(1, 1 + self.scratch.held[worker, 0])
        return self.scratch.held[worker, used], self.scratch.private[worker, used]

    def hold(self, worker: int, rows: np.ndarray) -> np.ndarray:
        """Makes `rows` the ones that a worker holds. Returns the room for their copies."""
        slots, held = self.scratch.slots[worker % len(self.scratch.slots)], self.scratch.held[worker]
        slots[self.held(worker)[0]] = 0
        held[0], held[1 : 1 + len(rows)], slots[rows] = len(rows), rows, np.arange(1, 1 + len(rows))
        return self.held(worker)[1]

    def merge(self) -> None:
        """Merges the replicas into the weights, and starts them afresh."""
        parts = min(self.workers, usable_cores())

        def merge_part(part: int) -> None:
            copies = np.zeros(self.workers + LINE, np.int64)
            merge_replicas(self.model.weights, self.model.width, self.scratch, part, parts, copies)

        in_threads(merge_part, range(parts), parts)
        for worker in range(self.workers):
            self.hold(worker, np.zeros(0, int))
