"""The errors that a user can cause, and the checks that raise them."""

import importlib
import math
import numbers
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any


class EmbedjitError(ValueError):
    """Bad input or a bad setting. The message names the cause and the remedy."""


class FormatError(EmbedjitError):
    """A file is damaged, or is not of the kind expected."""


class DivergedError(EmbedjitError):
    """Training blew up."""


class MissingExtraError(EmbedjitError, ImportError):
    """A feature needs a package that is not installed."""


class UnknownKeyError(KeyError):
    """A key is not in the vocabulary."""

    def __init__(self, key: Any, suggest: Callable[[Any], list[Any]] | None = None) -> None:
        super().__init__(key)
        self._suggest = suggest

    def __str__(self) -> str:
        # Suggestions are slow, and programs catch this error in loops, so they wait until it is shown.
        close = self._suggest(self.args[0]) if self._suggest else []
        hint = f" Did you mean {', '.join(map(repr, close))}?" if close else ""
        return f"Key {self.args[0]!r} is not in the vocabulary.{hint}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args


def whole_number(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if not (isinstance(value, numbers.Real) and low <= float(value) <= high and float(value).is_integer()):
        bounds = f"from {low:,} to {high:,}" if high < math.inf else f"of at least {low:,}"
        raise EmbedjitError(f"{name} must be a whole number {bounds}, not {value!r}.")
    return int(value)  # type: ignore[call-overload]


def real_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if not (isinstance(value, numbers.Real) and math.isfinite(value) and low <= float(value) <= high):
        bounds = f" from {low:g} to {high:g}" if high < math.inf else f" of at least {low:g}" * (low > -math.inf)
        raise EmbedjitError(f"{name} must be a finite number{bounds}, not {value!r}.")
    return float(value)


def one_of(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in choices:
        raise EmbedjitError(f"{name} must be one of {', '.join(map(str, choices))}; not {value!r}.")


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {module} ({error}). In the embedjit folder, run: pip install ".[{extra}]"'
        ) from error
