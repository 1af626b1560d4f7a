"""`WordMatrix`: explicit sparse vectors, with a labelled column for each context."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
import scipy.sparse

from embedjit.errors import EmbedjitError, one_of
from embedjit.formats import hyperwords, store
from embedjit.formats.files import PathLike
from embedjit.keys import Key, plain_keys, preview
from embedjit.space import Ranking, Space
from embedjit.threads import balanced_ranges, usable_cores


def csr_from(values: np.ndarray, indices: np.ndarray, indptr: np.ndarray, columns: int) -> scipy.sparse.csr_array:
    """Wraps rows whose columns are known to be in order."""
    index = np.int32 if len(values) < 2**31 else np.int64
    arrays = values, indices.astype(index, copy=False), indptr.astype(index, copy=False)
    matrix = scipy.sparse.csr_array(arrays, shape=(len(indptr) - 1, columns))
    matrix.has_canonical_format = True
    return matrix


class WordMatrix(Space):
    """A SciPy `matrix` with a row for each of `words` and a column for each of `contexts`."""

    KIND: ClassVar[str] = "pmi"
    DTYPE: ClassVar[type] = np.float32

    def __init__(
        self,
        matrix: Any,
        words: Iterable[Key] | None = None,
        contexts: Iterable[Key] | None = None,
        counts: np.ndarray | None = None,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.matrix = matrix
        rows, columns = self._matrix.shape
        self.set_keys(plain_keys(range(rows) if words is None else words), counts)
        self.contexts = plain_keys(range(columns) if contexts is None else contexts)
        self.settings = settings or {}
        self.factored: Any = None  # svd.py keeps its result here.
        if (len(self), len(self.contexts)) != (rows, columns):
            raise EmbedjitError(
                f"{len(self)} words and {len(self.contexts)} contexts cannot label {rows} by {columns}."
            )

    @property
    def words(self) -> list[Key]:
        return self.index_to_key

    @property
    def matrix(self) -> scipy.sparse.csr_array:
        self._norms = None  # The caller may write to it.
        return self._matrix

    @matrix.setter
    def matrix(self, matrix: Any) -> None:
        if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
            raise EmbedjitError(f"The matrix must have two axes and real numbers; this is {matrix!r:.80}.")
        try:  # SciPy accepts indices that are out of range, and kernels trust them.
            getattr(matrix, "check_format", lambda full_check: None)(full_check=True)
        except ValueError as error:
            raise EmbedjitError(f"The sparse matrix is malformed: {error}.") from None
        if matrix.dtype != self.DTYPE:
            matrix = matrix.astype(self.DTYPE)
        is_tidy = getattr(matrix, "format", None) == "csr" and matrix.has_canonical_format
        self._matrix, self._norms = scipy.sparse.csr_array(matrix, copy=not is_tidy), None
        if is_tidy:
            self._matrix.has_canonical_format = True
        self._matrix.sum_duplicates()

    def _rows(self, indices: Any) -> np.ndarray:
        return self._matrix[np.array(indices, int)].toarray().astype(np.float32, copy=False)

    def _products(self, queries: np.ndarray, limit: int | None) -> np.ndarray:
        if len(queries) < 8:  # A few queries do not repay importing Numba.
            return np.array([(self._matrix @ query)[:limit] for query in queries], np.float32)
        from embedjit.sparse import Multiplier

        return Multiplier(self._matrix, usable_cores(), limit).apply(queries)

    def _measure_norms(self) -> np.ndarray:
        norms = np.zeros(len(self), np.float32)
        for first, end in balanced_ranges(self._matrix.indptr, 2**20):
            norms[first:end] = np.sqrt(self._matrix[first:end].power(2).sum(axis=1))
        return norms

    def pair_cosines(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        products = self._matrix[first].multiply(self._matrix[second]).sum(axis=1)
        return products / np.maximum(self.norms[first] * self.norms[second], np.finfo(np.float32).tiny)

    def top_contexts(self, word: Key, topn: int | None = 10) -> Ranking:
        """The word's strongest contexts, with their weights."""
        return self._strongest(self.get_vector(word), topn)

    def explain(self, word: Key, other: Key, topn: int | None = None) -> Ranking:
        """The contexts that two words share, with contributions that add up to their cosine, largest first."""
        return self._strongest(self.get_vector(word, norm=True) * self.get_vector(other, norm=True), topn)

    def _strongest(self, weights: np.ndarray, topn: int | None) -> Ranking:
        filled = np.flatnonzero(weights)
        return [
            (self.contexts[c], float(weights[c])) for c in filled[np.argsort(-weights[filled], kind="stable")][:topn]
        ]

    def save(self, path: PathLike, format: str = "safetensors") -> None:
        """Writes our own format, or "hyperwords"."""
        one_of("format", format, hyperwords.FORMATS)
        if format == "hyperwords":
            return self._export(path)
        arrays = {name: getattr(self._matrix, name) for name in ("data", "indices", "indptr")}
        store.save(path, self.KIND, arrays | store.pack_labels(self.words, self.contexts, self.counts), self.settings)

    def _export(self, path: PathLike) -> None:
        if self.settings.get("positive", True):
            raise EmbedjitError(
                "hyperwords' file holds unclamped PMI. Make it with pmi_matrix(counts, positive=False)."
            )
        powers = self._matrix.copy()
        powers.data = np.exp(powers.data) * np.float32(self.settings.get("neg", 1))
        hyperwords.write_pmi(path, powers, self.words, self.contexts)

    @staticmethod
    def load(path: PathLike, format: str | None = None, neg: float = 1, positive: bool = True) -> "WordMatrix":
        """Opens stored counts or PMI. A hyperwords PMI file is shifted by ln(`neg`) and clamped, as hyperwords does."""
        one_of("format", format or "safetensors", hyperwords.FORMATS)
        if format == "hyperwords":
            if hyperwords.kind_of(path) == "counts":
                return Counts(*hyperwords.read_counts(path))
            matrix, words, contexts = hyperwords.read_pmi(path)
            matrix.data = np.log(matrix.data) - math.log(neg)
            matrix = matrix.maximum(0) if positive else matrix
            return WordMatrix(matrix, words, contexts, None, {"neg": neg, "positive": positive})
        stored = store.load(path, "counts", "pmi")
        words, contexts, counts = stored.labels()
        with stored.checking():
            arrays = tuple(stored.arrays[name] for name in ("data", "indices", "indptr"))
            matrix = scipy.sparse.csr_array(arrays, shape=(len(words), len(contexts)))
            return (Counts if stored.kind == "counts" else WordMatrix)(matrix, words, contexts, counts, stored.details)

    def __repr__(self) -> str:
        shape = f"{len(self):,} words by {len(self.contexts):,} contexts, {self._matrix.nnz:,} cells"
        return f"<{type(self).__name__}: {shape}: {preview(self.words)}>"


class Counts(WordMatrix):
    """Co-occurrence counts, in float64, which is exact for whole numbers up to 2^53."""

    KIND = "counts"
    DTYPE = np.float64

    def _export(self, path: PathLike) -> None:
        hyperwords.write_counts(path, self._matrix, self.words, self.contexts)
