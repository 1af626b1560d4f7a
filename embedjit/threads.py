"""How many threads to use, and how to start them."""

import collections
import functools
import itertools
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TypeVar

import numpy as np

from embedjit.errors import whole_number
from embedjit.limits import MAX_WORKERS

Item = TypeVar("Item")
Result = TypeVar("Result")

_FIRST_PROCESS = os.getpid()


@functools.cache
def usable_cores() -> int:
    import joblib  # Slow to import; it knows containers' quotas.

    return min(MAX_WORKERS, joblib.cpu_count())


def resolve_workers(workers: int | None) -> int:
    """None and -1 mean all usable cores."""
    return usable_cores() if workers in (None, -1) else whole_number("workers", workers, 1, MAX_WORKERS)


def may_use_numba_threads() -> bool:
    """Whether a `parallel=True` kernel is safe here; if not, `in_threads` does the same work.

    Numba's workqueue layer aborts when two threads enter it, so only the main thread may. GNU OpenMP kills a child
    that was forked after its parent used it.
    """
    is_child = os.getpid() != _FIRST_PROCESS or multiprocessing.parent_process() is not None
    return threading.current_thread() is threading.main_thread() and not is_child


def serial_blas() -> AbstractContextManager:
    """For work on our own threads, which the matrix library's idle ones would spin against."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


def slices(total: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, total)) for start in range(0, total, step)]


def balanced_ranges(running_work: np.ndarray, share: int) -> list[tuple[int, int]]:
    """Ranges of rows with about `share` of work each, where row i costs running_work[i + 1] - running_work[i]."""
    cuts = np.searchsorted(running_work, np.arange(0, running_work[-1], share))
    return list(itertools.pairwise(np.unique([0, *cuts, len(running_work) - 1]).tolist()))


def in_threads(work: Callable[[Item], Result], items: Iterable[Item], workers: int) -> list[Result]:
    """`map` on a pool that lasts for this call only, so none is left to break in a forked child."""
    if workers == 1:
        return list(map(work, items))
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, items))


def ahead_in_threads(work: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """A lazy `in_threads`, which stays only a few results ahead of its reader."""
    with ThreadPoolExecutor(workers) as pool:
        pending: collections.deque[Future[Result]] = collections.deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
