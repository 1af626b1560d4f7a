"""The leading eigenvectors of A A^T, by block Lanczos with full reorthogonalisation and thick restarts."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from embedjit import progress
from embedjit.errors import EmbedjitError
from embedjit.limits import require_memory
from embedjit.simd import LINE, aligned_zeros
from embedjit.sparse import Multiplier
from embedjit.threads import in_threads, slices

TOLERANCE = 1e-3  # for each vector's residual, relative to its eigenvalue
NOISE = 1e-6  # In float32, an eigenvalue below this share of the largest cannot be told from 0.

_MOST_RESTARTS = 50
_STRIP = 4096  # Rows of the basis that a thread takes. It is fixed, so that sums do not depend on the workers.


def basis_size(count: int, width: int = LINE) -> int:
    """The vectors held at most. The matrix must be larger than this."""
    return (4 * count // width + 2) * width + 16 * LINE


class Lanczos:
    """Grows an orthonormal basis a block at a time, and keeps the operator's projection onto it."""

    def __init__(self, matrix: Multiplier, transposed: Multiplier, count: int, width: int, workers: int) -> None:
        self._matrix, self._transposed, self._count, self._width, self._workers = (
            matrix,
            transposed,
            count,
            width,
            workers,
        )
        room = basis_size(count, width)
        require_memory(
            4 * matrix.rows * (room + count), f"An SVD of size {count}", "Lower the size, or raise min_count."
        )
        self._strips = slices(matrix.rows, _STRIP)
        self._basis = [np.empty((room, strip.stop - strip.start), np.float32) for strip in self._strips]
        self._projection = np.zeros((room, room))
        self._panels = [aligned_zeros(rows, LINE) for rows in (matrix.rows, transposed.rows, matrix.rows)]
        self._random = np.random.default_rng(0)
        self._size = 0

    def solve(self) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues, largest first, and their vectors as rows."""
        count, width, room = self._count, self._width, len(self._projection)
        block = self._orthonormal(np.zeros((self._matrix.rows, width), np.float32))[0]
        next_check, restarts = count + width, 0
        while restarts < _MOST_RESTARTS:
            image = self._extend(block)
            block, coupling = self._orthonormal(image)
            if self._size < min(next_check, room - width + 1):
                continue
            values, mixes = np.linalg.eigh(self._projection[: self._size, : self._size], "U")
            values, mixes = values[::-1], mixes[:, ::-1]
            residuals = np.linalg.norm(coupling @ mixes[-width:, :count], axis=0)
            settled = int((residuals <= np.maximum(TOLERANCE * values[:count], NOISE * values[0])).sum())
            progress.report("Factoring", settled, count, "dimensions")
            if settled == count:
                return values[:count], np.hstack(self._combined(mixes[:, :count]))
            if self._size + width > room:
                self._restart(values, mixes, count + (room - count) // 3)
                restarts += 1
            next_check = self._size + max(2 * (count - settled), self._size // 16)  # A check costs several steps.
        raise EmbedjitError(f"The SVD did not settle on {count} dimensions. Try another size.")

    def _each_strip(self, work: Callable[[np.ndarray, slice], Any]) -> list[Any]:
        return in_threads(
            lambda both: work(*both), zip(self._basis, self._strips), min(self._workers, len(self._strips))
        )

    def _extend(self, block: np.ndarray) -> np.ndarray:
        """Adds a block to the basis. Returns the part of its image that lies outside the basis."""
        first, self._size = self._size, self._size + self._width
        self._each_strip(lambda basis, rows: np.copyto(basis[first : self._size], block[rows].T))
        image, (panel, half, out) = np.empty_like(block), self._panels
        for columns in slices(self._width, LINE):
            panel[:] = block[:, columns]
            self._transposed.apply_to_panel(panel, half)
            self._matrix.apply_to_panel(half, out)
            image[:, columns] = out
        # In exact arithmetic only the last two blocks overlap it; the second pass removes what rounding left.
        self._projection[:, first : self._size] = 0
        for start in (max(0, first - self._width), 0):
            self._projection[start : self._size, first : self._size] += self._remove_overlap(image, start)
        return image

    def _remove_overlap(self, block: np.ndarray, start: int) -> np.ndarray:
        used = slice(start, self._size)
        overlap = np.sum(self._each_strip(lambda basis, rows: basis[used] @ block[rows]), axis=0)
        self._each_strip(lambda basis, rows: np.subtract(block[rows], basis[used].T @ overlap, out=block[rows]))
        return overlap

    def _orthonormal(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A block Q and a small R with image = Q R. Directions that the image lacks are drawn at random."""
        wide = image.astype(np.float64)
        squares, turn = np.linalg.eigh(wide.T @ wide)
        lengths, scale = np.sqrt(np.maximum(squares, 0)), self._projection.diagonal().max()
        real = lengths > NOISE * scale
        block = (wide @ (turn / np.where(real, lengths, np.inf))).astype(np.float32)
        coupling = (turn * lengths * real).T
        if lengths.min() <= 1e-4 * scale:  # Scaling a short vector up has scaled up its errors.
            block[:, ~real] = self._random.standard_normal((len(block), (~real).sum()), np.float32)
            for _ in range(2):
                self._remove_overlap(block, 0)
                block = scipy.linalg.qr(block, mode="economic")[0]
            coupling = block.T @ wide
        return np.ascontiguousarray(block), coupling

    def _combined(self, mixes: np.ndarray) -> list[np.ndarray]:
        mixes = np.ascontiguousarray(mixes.T, np.float32)
        return self._each_strip(lambda basis, _: mixes @ basis[: self._size])

    def _restart(self, values: np.ndarray, mixes: np.ndarray, keep: int) -> None:
        """Makes room by keeping only the best directions found so far."""
        for basis, best in zip(self._basis, self._combined(mixes[:, :keep])):
            basis[:keep] = best
        self._projection[:] = 0
        self._projection[:keep, :keep], self._size = np.diag(values[:keep]), keep
