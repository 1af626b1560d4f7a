"""Progress reports. The library never prints: it tells whoever is listening."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple


class Progress(NamedTuple):
    task: str
    done: float
    total: float | None
    unit: str
    note: str


_listener: ContextVar[Callable[[Progress], None] | None] = ContextVar("listener", default=None)


@contextlib.contextmanager
def on_progress(listener: Callable[[Progress], None]) -> Iterator[None]:
    """Within the block, long steps call `listener` a few times a second."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(task: str, done: float, total: float | None, unit: str, note: str = "") -> None:
    if listener := _listener.get():
        listener(Progress(task, done, total, unit, note))
