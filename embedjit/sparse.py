"""A sparse matrix times dense vectors, on several threads. Sixteen vectors go at once: one cache line for each cell."""

from typing import Any

import numpy as np
import scipy.sparse

from embedjit.jit import Int, inline, kernel
from embedjit.simd import (
    IN_LINE,
    LINE,
    add,
    address_of,
    aligned_zeros,
    fma,
    keep_rolled,
    load,
    load_spread,
    store,
    zeros_like,
)
from embedjit.threads import balanced_ranges, in_threads


class Multiplier:
    """Multiplies by the first `limit` rows of a matrix."""

    def __init__(self, matrix: scipy.sparse.csr_array, workers: int, limit: int | None = None) -> None:
        indptr = matrix.indptr[: None if limit is None else limit + 1]
        self._cells = indptr, matrix.indices, np.require(matrix.data, np.float32, ["C", "W"])
        self.rows, self.columns = len(indptr) - 1, matrix.shape[1]
        self._tasks = balanced_ranges(indptr, max(2**17, int(indptr[-1]) // (4 * workers) + 1))
        self._workers = max(1, min(workers, len(self._tasks)))

    def apply_to_panel(self, panel: np.ndarray, out: np.ndarray) -> None:
        """out = matrix @ panel, both from `aligned_zeros` with LINE columns."""
        in_threads(lambda rows: _multiply(*self._cells, *rows, panel, out), self._tasks, self._workers)

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        """vectors @ matrix.T"""
        result = np.empty((len(vectors), self.rows), np.float32)
        panel, out = aligned_zeros(self.columns, LINE), aligned_zeros(self.rows, LINE)
        for start in range(0, len(vectors), LINE):
            count = min(LINE, len(vectors) - start)
            panel[:, :count] = vectors[start : start + count].T
            self.apply_to_panel(panel, out)
            result[start : start + count] = out[:, :count].T
        return result


@inline
def _add_cell(indices: np.ndarray, values: np.ndarray, cell: int, panel: np.ndarray, sums: Any) -> Any:
    line = address_of(panel) + 4 * LINE * Int(indices[np.uint64(cell)])
    return fma(load_spread(address_of(values), cell), load(line, IN_LINE), sums)


@kernel
def _multiply(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    first: int,
    end: int,
    panel: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(first, end):
        start, stop = Int(indptr[row]), Int(indptr[row + 1])
        even = odd = zeros_like(IN_LINE)
        for cell in range(start, stop - 1, 2):  # Two sums at a time, so that neither waits for itself.
            keep_rolled()
            even, odd = _add_cell(indices, values, cell, panel, even), _add_cell(indices, values, cell + 1, panel, odd)
        if (stop - start) % 2:
            even = _add_cell(indices, values, stop - 1, panel, even)
        store(address_of(out) + 4 * LINE * row, IN_LINE, add(even, odd))
