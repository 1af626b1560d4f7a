"""Dense vectors from a truncated SVD of the PMI matrix."""

import logging
import zlib
from typing import Any

import numpy as np
import scipy.sparse

from embedjit.errors import EmbedjitError, whole_number
from embedjit.factors import Factors
from embedjit.lanczos import NOISE, Lanczos, basis_size
from embedjit.limits import MAX_VECTOR_SIZE, require_memory
from embedjit.matrix import Counts, WordMatrix
from embedjit.pmi import pmi_matrix
from embedjit.simd import LINE
from embedjit.sparse import Multiplier
from embedjit.threads import resolve_workers, serial_blas
from embedjit.vectors import KeyedVectors

log = logging.getLogger(__name__)


def svd_vectors(
    ppmi: Any, vector_size: int = 300, eig: float = 0.5, add_contexts: bool = False, workers: int | None = None
) -> KeyedVectors:
    """The word vectors U S^eig; with `add_contexts`, plus the vectors V S^eig of the same tokens as contexts.

    `ppmi` is a `WordMatrix`, which remembers its factors for another `eig` or a smaller size; or anything else that
    `factorize` takes.
    """
    return KeyedVectors.from_arrays(*factorize(ppmi, vector_size, workers).embed(eig, add_contexts))


def factorize(ppmi: Any, vector_size: int = 300, workers: int | None = None) -> Factors:
    """The leading singular values and vectors of a `WordMatrix`, a sparse matrix, `Counts` (as PPMI) or `Factors`."""
    count = whole_number("vector_size", vector_size, 1, MAX_VECTOR_SIZE)
    if isinstance(ppmi, Factors):
        return ppmi.leading(count)
    if scipy.sparse.issparse(ppmi):
        ppmi = WordMatrix(ppmi)
    if not isinstance(ppmi, WordMatrix):
        raise EmbedjitError(f"An SVD needs the result of pmi_matrix() or a sparse matrix; not {ppmi!r:.80}.")
    stamp = [zlib.crc32(getattr(ppmi.matrix, name)) for name in ("data", "indices", "indptr")]
    if not ppmi.factored or ppmi.factored[0] != stamp or len(ppmi.factored[1].values) < count:
        source = pmi_matrix(ppmi, workers=workers) if isinstance(ppmi, Counts) else ppmi
        parts = _solve(source.matrix, count, resolve_workers(workers))
        ppmi.factored = stamp, Factors(*parts, source.words, source.contexts, source.counts, source.settings)
    return ppmi.factored[1].leading(count)


def _solve(matrix: scipy.sparse.csr_array, count: int, workers: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if count > min(matrix.shape):
        raise EmbedjitError(
            f"A matrix of {matrix.shape[0]:,} words by {matrix.shape[1]:,} contexts has at most {min(matrix.shape):,} "
            f"dimensions. Lower vector_size (--dim) from {count}, or min_count."
        )
    largest = max(matrix.data.max(initial=0), -matrix.data.min(initial=0))
    if not 1e-6 < largest < 1e12:
        raise EmbedjitError(
            f"The matrix has nothing to factor: its largest cell is {largest:g}, and must be from 1e-6 to 1e12. If it "
            "is empty, lower neg or give more text."
        )
    transposed = matrix.T.tocsr()
    flipped = matrix.shape[0] > matrix.shape[1]
    wide, tall = (transposed, matrix) if flipped else (matrix, transposed)
    squares, short = _eigenvectors(wide, tall, count, workers)

    real = squares > (NOISE if short.dtype == np.float32 else NOISE**2) * squares[0]
    if not real.all():
        log.warning("The matrix has rank %d, so the last %d dimensions are zero.", real.sum(), count - real.sum())
    values = np.sqrt(squares * real)
    short *= real[:, None]
    long = Multiplier(tall, workers).apply(short) if short.dtype == np.float32 else (tall @ short.T).T
    long /= np.where(real, values, 1)[:, None]
    left, right = (long, short) if flipped else (short, long)
    for u, v in zip(left, right):  # Signs are arbitrary, so each left vector's largest entry is made positive.
        if -u.min() > u.max():
            u *= -1
            v *= -1
    left[:, np.diff(matrix.indptr) == 0] = right[:, np.diff(transposed.indptr) == 0] = 0  # not rounding noise
    return left.astype(np.float32, copy=False), values, right.astype(np.float32, copy=False)


def _eigenvectors(wide: Any, tall: Any, count: int, workers: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenvalues of wide @ tall, and their vectors as rows."""
    size = wide.shape[0]
    for width in (LINE, -(-count // LINE) * LINE):
        if size < basis_size(count, width) + 2 * width:
            break
        with serial_blas():
            squares, vectors = Lanczos(
                Multiplier(wide, workers), Multiplier(tall, workers), count, width, workers
            ).solve()
        # A block finds only as many copies of a repeated value as it is wide, so a wider one may be needed.
        repeated = np.isclose(squares[: 1 - LINE], squares[LINE - 1 :], rtol=1e-4, atol=0)
        if width > LINE or not (repeated & (squares[LINE - 1 :] > 1.0001 * squares[-1] + NOISE * squares[0])).any():
            return squares, vectors
    require_memory(40 * size**2, f"An SVD of size {count}", "Lower the size.")
    squares, vectors = np.linalg.eigh((wide.astype(np.float64) @ tall.astype(np.float64)).toarray())
    return squares[::-1][:count], vectors.T[::-1][:count].copy()
