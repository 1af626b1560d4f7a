"""The settings of a word2vec model, and the rule that chooses them for a corpus."""

import dataclasses
import difflib
import math
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

from embedjit import limits
from embedjit.errors import EmbedjitError, one_of, real_number, whole_number
from embedjit.threads import resolve_workers

Window = int | tuple[int, int] | str
SENTENCE = "sentence"

_RENAMED = {"size": "vector_size", "iter": "epochs", "dim": "vector_size"}


@dataclasses.dataclass(frozen=True)
class Settings:
    """gensim's keywords and defaults. docs/reference.md explains each."""

    vector_size: int = 100
    alpha: float = 0.025
    window: Window = 5
    min_count: int = 5
    max_vocab_size: int | None = None
    sample: float = 1e-3
    seed: int = 1
    workers: int = -1
    min_alpha: float = 1e-4
    sg: int = 0
    hs: int = 0
    negative: int = 5
    ns_exponent: float = 0.75
    cbow_mean: int = 1
    epochs: int = 5
    null_word: int = 0
    sorted_vocab: int = 1
    max_final_vocab: int | None = None
    shrink_windows: bool = True
    deterministic: bool = False

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {
            "vector_size": whole_number("vector_size", self.vector_size, 1, limits.MAX_VECTOR_SIZE),
            "window": check_window(self.window),
            "min_count": whole_number("min_count", self.min_count, 0),
            "seed": check_seed(self.seed),
            "workers": resolve_workers(self.workers),
            "negative": whole_number("negative", self.negative, 0, limits.MAX_NEGATIVE),
            "ns_exponent": real_number("ns_exponent", self.ns_exponent),
            "epochs": whole_number("epochs", self.epochs, 1),
        }
        for name in ("alpha", "min_alpha", "sample"):
            checked[name] = real_number(name, getattr(self, name), 0)
        for name in ("max_vocab_size", "max_final_vocab"):
            checked[name] = None if getattr(self, name) is None else whole_number(name, getattr(self, name), 1)
        for name in ("sg", "hs", "cbow_mean", "null_word", "sorted_vocab", "shrink_windows", "deterministic"):
            one_of(name, getattr(self, name), (0, 1))
            checked[name] = type(getattr(Settings, name))(getattr(self, name))
        vars(self).update(checked)
        if not (self.hs or self.negative):
            raise EmbedjitError("With hs=0 and negative=0 there is nothing to learn. Set hs=1, or negative to 5.")
        if self.alpha == 0:
            raise EmbedjitError("With alpha=0 nothing is learned. The usual rates are 0.025 and 0.05.")

    @property
    def trimming(self) -> dict[str, Any]:
        """The keywords that decide which words a `Vocab` keeps."""
        return {name: getattr(self, name) for name in ("min_count", "max_final_vocab", "max_vocab_size")}

    @property
    def vocabulary(self) -> dict[str, Any]:
        """All the keywords of a new `Vocab`."""
        return self.trimming | {
            name: getattr(self, name) for name in ("sorted_vocab", "null_word", "sample", "ns_exponent")
        }

    @property
    def method(self) -> str:
        losses = ["hierarchical softmax"] * self.hs + [f"{self.negative} negatives"] * (self.negative > 0)
        return f"{'skip-gram' if self.sg else 'CBOW'} with {' and '.join(losses)}"

    def __str__(self) -> str:
        shown = ("vector_size", "window", "min_count", "sample", "alpha", "epochs", "seed", "workers")
        values = ", ".join(f"{name}={getattr(self, name)}" for name in shown)
        return f"{self.method}: {values}"


NAMES = tuple(field.name for field in dataclasses.fields(Settings))


def lenient(given: Mapping[str, Any]) -> Settings:
    """Checks each given value, before the others are chosen."""
    keywords: dict[str, Any] = {"hs": 1, **given}
    return Settings(**keywords)


def refuse_unknown(keywords: Iterable[str]) -> None:
    for name in keywords:
        if name not in NAMES:
            close = [_RENAMED[name]] if name in _RENAMED else difflib.get_close_matches(name, NAMES, 1)
            raise TypeError(f"There is no keyword {name}=." + "".join(f" Use {other}=." for other in close))


def check_seed(seed: int | None) -> int:
    """None draws one, which is then kept, so the run can be repeated."""
    return secrets.randbits(32) if seed is None else whole_number("seed", seed, 0, 2**64)


def check_window(window: Any) -> Window:
    """A radius, a (left, right) pair, or "sentence"."""
    if isinstance(window, str):
        one_of("A window that is not a number", window, [SENTENCE])
        return window
    if isinstance(window, tuple | list) and len(window) == 2:
        left, right = (whole_number("Each side of the window", side, 0, limits.MAX_WINDOW) for side in window)
        whole_number("The window's two sides together", left + right, 1)
        return left, right
    return whole_number("window", window, 1, limits.MAX_WINDOW)


def window_sides(window: Window, longest_sentence: int) -> tuple[int, int]:
    """How far the window reaches to the left and to the right."""
    if not isinstance(window, str):
        return (window, window) if isinstance(window, int) else window
    if longest_sentence > limits.MAX_WINDOW:
        raise EmbedjitError(
            f"A sentence has {longest_sentence:,} tokens, and the limit for a window is {limits.MAX_WINDOW:,}. "
            "Give the window as a number."
        )
    return (max(1, longest_sentence - 1),) * 2


def choose(tokens: int, words: int, given: Mapping[str, Any]) -> Settings:
    """Settings for a corpus that keeps `tokens` tokens of `words` words. docs/training.md has the measurements."""
    hs = given.get("hs")
    chosen: dict[str, Any] = {
        "sg": 1,
        "negative": 0 if hs else Settings.negative,
        "alpha": 0.025 if hs else 0.05,
        "min_alpha": min(Settings.min_alpha, given.get("alpha", math.inf)),
        "sample": float(f"{max(1e-4, 2 / words):.1g}") if words > 100 else 0,
        "epochs": min(100, max(5, round((600 if hs else 1200) * words / max(1, tokens)))),
    }
    return Settings(**chosen | dict(given))
