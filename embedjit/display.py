"""Progress bars and log messages on standard error, for terminals and notebooks."""

import contextlib
import logging
import sys
from collections.abc import Iterator
from typing import Any

from embedjit.keys import printable
from embedjit.progress import Progress, on_progress


class _Bar:
    """One line for the current task. It starts on the first report, so quick commands never import rich."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._task: Any = None
        self._last = Progress("", 0, None, "", "")

    def __call__(self, report: Progress) -> None:
        if self._bar is None:
            self._bar = _start_bar()
        if report.task != self._last.task or (report.done < self._last.done and report.unit == "tokens"):
            if self._task is not None:
                self._bar.remove_task(self._task)
            self._task = self._bar.add_task(report.task, total=report.total, completed=report.done, status="")
        speed, self._last = self._bar.tasks[0].speed, report
        rate = (
            f"{speed / 1e6:.1f}M tokens/s" if speed and report.unit == "tokens" else f"{report.done:,.0f} {report.unit}"
        )
        self._bar.update(self._task, completed=report.done, status=f"{rate}  {report.note}".rstrip())

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
        self.__init__()  # type: ignore[misc]


def _start_bar() -> Any:
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(bar_width=None),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[status]}"),
        progress.TimeRemainingColumn(compact=True),
    )
    screen = console.Console(stderr=True)
    bar = progress.Progress(*columns, console=screen, transient=True, refresh_per_second=5, redirect_stdout=False)
    bar.start()
    return bar


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


@contextlib.contextmanager
def show_progress(bars: bool = True, messages: bool = True) -> Iterator[_Bar]:
    """Within the block, shows what the command line shows. Bars appear only in terminals and notebooks."""
    logger, handler, bar = logging.getLogger("embedjit"), _Messages(), _Bar()
    level, visible = logger.level, bars and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if messages else logging.WARNING)
    try:
        with on_progress(bar) if visible else contextlib.nullcontext():
            yield bar
    finally:
        bar.close()
        logger.removeHandler(handler)
        logger.setLevel(level)
