"""Sparse pointwise mutual information, with context-distribution smoothing (Levy, Goldberg and Dagan, 2015).

PMI(w, c) = ln( n(w, c) * sum over c' of n(c')^cds / (n(w) * n(c)^cds) )
"""

import math
from typing import Any

import numpy as np
import scipy.sparse

from embedjit.errors import EmbedjitError, real_number
from embedjit.jit import kernel
from embedjit.matrix import Counts, WordMatrix, csr_from
from embedjit.threads import balanced_ranges, in_threads, resolve_workers

_TASK = 2**20  # cells
_JUST_OVER_ONE = 1 + 2**-23  # in float32. A PMI of 0 must not be kept for its rounding error.


def pmi_matrix(
    counts: Any, cds: float = 0.75, neg: float = 1, positive: bool = True, workers: int | None = None
) -> WordMatrix:
    """PMI less ln(`neg`) for each stored count; with `positive`, only the cells above 0.

    `counts` come from `cooccurrences`, or are any SciPy sparse matrix, labelled by its row and column numbers.
    """
    cds, neg = real_number("cds", cds, 0, 10), real_number("neg", neg, 1e-9)
    if scipy.sparse.issparse(counts):
        counts = Counts(counts)
    if not isinstance(counts, Counts):
        raise EmbedjitError(f"pmi_matrix needs counts, from cooccurrences() or a sparse matrix; not {counts!r:.80}.")
    matrix = counts.matrix
    rows, columns = matrix.shape
    row_sums, column_sums = np.zeros(rows), np.zeros(columns)
    cells = matrix.indptr, matrix.indices, matrix.data
    if not _sum_margins(*cells, row_sums, column_sums) or not math.isfinite(column_sums.sum()):
        raise EmbedjitError("Counts must be finite and not negative.")
    smoothed = np.where(column_sums > 0, column_sums**cds, 0)
    factors = _inverse(row_sums) / neg, _inverse(smoothed) * smoothed.sum(), _JUST_OVER_ONE if positive else 0.0

    tasks = balanced_ranges(matrix.indptr, _TASK)
    threads, indptr = max(1, min(resolve_workers(workers), len(tasks))), np.zeros(rows + 1, np.int64)
    in_threads(lambda task: _count_kept(*cells, *factors, *task, indptr[1:]), tasks, threads)
    indptr = np.cumsum(indptr)
    indices, ratios = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)

    def weigh(task: tuple[int, int]) -> None:
        part = slice(indptr[task[0]], indptr[task[1]])
        _write_ratios(*cells, *factors, *task, indices[part], ratios[part])
        np.log(ratios[part], out=ratios[part])  # NumPy's logarithm is vectorised, and Numba's is not.

    in_threads(weigh, tasks, threads)
    settings = counts.settings | {"cds": cds, "neg": neg, "positive": bool(positive)}
    return WordMatrix(
        csr_from(ratios, indices, indptr, columns), counts.words, counts.contexts, counts.counts, settings
    )


def _inverse(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


@kernel
def _sum_margins(
    indptr: np.ndarray, indices: np.ndarray, counts: np.ndarray, row_sums: np.ndarray, column_sums: np.ndarray
) -> bool:
    """Returns whether no count is negative or NaN."""
    sound = True
    for row in range(len(row_sums)):
        total = 0.0
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += counts[cell]
            column_sums[np.uint32(indices[cell])] += counts[cell]
            sound &= counts[cell] >= 0
        row_sums[row] = total
    return sound


@kernel
def _count_kept(
    indptr: np.ndarray,
    indices: np.ndarray,
    counts: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
    floor: float,
    first: int,
    end: int,
    sizes: np.ndarray,
) -> None:
    for row in range(first, end):
        kept = 0
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            kept += counts[cell] * by_column[np.uint32(indices[cell])] > floor / by_row[row]
        sizes[row] = kept


@kernel
def _write_ratios(
    indptr: np.ndarray,
    indices: np.ndarray,
    counts: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
    floor: float,
    first: int,
    end: int,
    kept_indices: np.ndarray,
    ratios: np.ndarray,
) -> None:
    """Writes e^PMI for the cells that `_count_kept` counted."""
    kept = 0
    for row in range(first, end):
        factor, least = by_row[row], floor / by_row[row]
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            if kept == len(ratios):
                return
            scaled = counts[cell] * by_column[np.uint32(indices[cell])]
            kept_indices[np.uint64(kept)], ratios[np.uint64(kept)] = indices[cell], scaled * factor
            kept += scaled > least  # No branch: it would be mispredicted.
