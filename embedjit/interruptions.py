"""Ctrl-C and SIGTERM, taken only at moments when the weights and the schedule's position agree."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any


class Interruptions:
    """Within the block, either signal first calls `prepare`, then does what it would have done."""

    def __init__(self, prepare: Callable[[], None]) -> None:
        self._prepare = prepare
        self._handlers: dict[int, Any] = {}
        self._holding = False
        self._waiting: int | None = None

    def __enter__(self) -> "Interruptions":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    self._handlers[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """A signal waits for the end of this block. A second one does not, in case the block is stuck."""
        self._holding = True
        try:
            yield
        finally:
            self._holding, number, self._waiting = False, self._waiting, None
        if number is not None:
            self._receive(number)

    def _receive(self, number: int, _: object = None) -> None:
        if self._holding and self._waiting is None:
            self._waiting = number
            return
        self.__exit__()
        if not self._holding:
            self._prepare()
        signal.raise_signal(number)
        self.__enter__()  # The program's own handler let it go on.
