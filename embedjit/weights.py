"""A model's weights: plain matrices at rest, and one aligned table while the kernels train them."""

import contextlib
from collections.abc import Iterator

import numpy as np

from embedjit.draws import derive_seed
from embedjit.errors import EmbedjitError
from embedjit.limits import require_memory
from embedjit.settings import Settings
from embedjit.simd import LINE, aligned_zeros
from embedjit.vectors import KeyedVectors

_BLOCK = 2**18  # values moved at a time


def row_counts(settings: Settings, words: int) -> tuple[int, int, int]:
    """The input rows, the output rows of negative sampling, and the node rows of hierarchical softmax."""
    return words, words * (settings.negative > 0), max(0, words - 1) * settings.hs


def table_bytes(settings: Settings, words: int) -> int:
    return sum(row_counts(settings, words)) * -(-settings.vector_size // LINE) * LINE * 4


def require_room(settings: Settings, words: int) -> None:
    what = f"A model of {words:,} words of size {settings.vector_size:,}"
    require_memory(table_bytes(settings, words), what, "Raise min_count, or lower vector_size or max_final_vocab.")


def is_sound(matrix: np.ndarray) -> bool:
    """Whether every row has a finite length."""
    return bool(np.isfinite(np.einsum("ij,ij->i", matrix, matrix)).all())


class Weights:
    """`wv` holds the input rows, which are the word vectors; `outputs` and `nodes` serve the two losses."""

    def __init__(self, wv: KeyedVectors, outputs: np.ndarray, nodes: np.ndarray) -> None:
        self.wv, self.outputs, self.nodes = wv, outputs, nodes
        # From an update to the end of its training: the old words' counts before it, and their vectors at the start.
        self.old_counts, self.old_vectors = np.zeros(0, np.int64), outputs[:0].copy()

    @staticmethod
    def empty(size: int) -> "Weights":
        return Weights(KeyedVectors(size), *np.zeros((2, 0, size), np.float32))

    def grow(self, settings: Settings, keys: list, counts: np.ndarray) -> None:
        """Adds rows for the keys past the known ones: inputs uniform within 1/size, and outputs of zero."""
        require_room(settings, len(keys))
        known, size = len(self.wv), settings.vector_size
        parts = [np.zeros((rows, size), np.float32) for rows in row_counts(settings, len(keys))]
        for part, old in zip(parts, self._parts()):
            part[: len(old)] = old
        fresh = parts[0][known:]
        np.random.default_rng(derive_seed(settings.seed, known)).random(dtype=np.float32, out=fresh)
        fresh -= 0.5
        fresh *= 2 / size
        self.wv.set_keys(list(keys), counts.copy())
        self._adopt(parts)

    def remember_old_vectors(self) -> None:
        self.old_vectors = self.wv.vectors[: len(self.old_counts)].copy()

    def blend(self, counts: np.ndarray, frozen: np.ndarray) -> None:
        """Ends an update: an old word gets the mean of its old and new vector, weighted by the counts behind each.

        Training on the new text alone would make it forget the old, however much more of that there was.
        """
        old = len(self.old_counts)
        rows = np.flatnonzero((counts[:old] > self.old_counts) & ~frozen[:old])
        shares = (self.old_counts[rows] / counts[rows]).astype(np.float32)[:, None]
        self.wv.vectors[rows] += shares * (self.old_vectors[rows] - self.wv.vectors[rows])
        self.old_counts, self.old_vectors = self.old_counts[:0], self.old_vectors[:0].copy()

    @contextlib.contextmanager
    def packed(self) -> Iterator[np.ndarray]:
        """Yields the table. Meanwhile the three matrices are views of it, so they can be queried and saved."""
        size, ends = self.wv.vector_size, np.cumsum([len(part) for part in self._parts()])
        if len(self.wv.vectors) != len(self.wv) or size != self.outputs.shape[1]:
            raise EmbedjitError(f"wv.vectors must keep the shape {len(self.wv), self.outputs.shape[1]}.")
        table = aligned_zeros(ends[-1], size)
        views = np.split(table[:, :size], ends[:-1])
        for index, view in enumerate(views):  # Each matrix is let go before the next is copied.
            view[:] = self._parts()[index]
            self._adopt(views[: index + 1] + self._parts()[index + 1 :])
        try:
            yield table
        finally:
            # Closing the gaps in place needs no second copy of the model.
            tight, step = table.reshape(-1)[: ends[-1] * size].reshape(-1, size), 1 + _BLOCK // size
            for start in range(0, len(table), step):
                tight[start : start + step] = table[start : start + step, :size]
            self._adopt(np.split(tight, ends[:-1]))

    def _parts(self) -> list[np.ndarray]:
        return [self.wv.vectors, self.outputs, self.nodes]

    def _adopt(self, parts: list[np.ndarray]) -> None:
        self.wv.vectors, self.outputs, self.nodes = parts
