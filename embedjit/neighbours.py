"""Picks the largest scores in each row of a matrix, without sorting the rest."""

import numpy as np


def best_columns(scores: np.ndarray, count: int) -> np.ndarray:
    """For each row, the columns of its `count` largest scores, largest first."""
    rows, columns = scores.shape
    count = min(count, columns)
    depth = int((columns / max(count, 1)) ** 0.5) // 2
    if count == 0 or depth < 4:
        return np.argsort(-scores, axis=1, kind="stable")[:, :count]
    # Deal the columns into groups. Only the groups with the highest maxima can hold a winner, and NumPy finds
    # maxima many times faster than it partitions.
    groups = columns // depth
    maxima = scores[:, : depth * groups].reshape(rows, depth, groups).max(axis=1)
    chosen = np.sort(np.argpartition(maxima, -count, axis=1)[:, -count:], axis=1)
    dealt = (chosen[:, None, :] + groups * np.arange(depth)[:, None]).reshape(rows, -1)
    candidates = np.hstack([dealt, np.tile(np.arange(depth * groups, columns), (rows, 1))])
    values = np.take_along_axis(scores, candidates, axis=1)
    best = np.sort(np.argpartition(values, -count, axis=1)[:, -count:], axis=1)
    order = np.argsort(-np.take_along_axis(values, best, axis=1), axis=1, kind="stable")
    return np.take_along_axis(candidates, np.take_along_axis(best, order, axis=1), axis=1)
