"""Pictures, as matplotlib figures."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from embedjit.errors import EmbedjitError, import_extra, whole_number
from embedjit.keys import Key
from embedjit.labels import literal, place_labels
from embedjit.space import Space, unit

MOST_LABELS = 400

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#9b4f96", "#a07400", "#3a8fb7", "#c0392b", "#555555")


def plot_words(vectors: Any, words: Iterable[Key], topn: int = 8) -> Any:
    """A map of some words and their `topn` neighbours, on the plane in which they differ most."""
    space, words = getattr(vectors, "wv", vectors), [words] if isinstance(words, Key) else list(dict.fromkeys(words))
    groups = {word: group for group, word in enumerate(words)}
    for group, word in enumerate(words):
        for neighbour in _neighbours(space, word, topn):
            groups.setdefault(neighbour, group)
    axes = _map_axes(len(groups))
    colours = [_COLOURS[group % len(_COLOURS)] for group in groups.values()]
    _draw_map(axes, _flatten(space[groups]), list(groups), colours, len(words))
    return axes.figure


def plot_drift(before: Any, after: Any, word: Key, topn: int = 10, names: Sequence[str] = ("before", "after")) -> Any:
    """A word's move between two sets of vectors, among its neighbours in each."""
    from embedjit.compare import align

    before = getattr(before, "wv", before)
    after = align(getattr(after, "wv", after), before)
    old, new = _neighbours(before, word, topn), _neighbours(after, word, topn)
    labels = [f"{word} ({name})" for name in names]
    rows, colours = [before[word], after[word]], list(_COLOURS[:2])
    for key in dict.fromkeys(old + new):
        labels.append(str(key))
        rows.append(sum(unit(side[key]) for side, near in ((before, old), (after, new)) if key in near))
        colours.append(_COLOURS[-1] if key in old and key in new else _COLOURS[key in new])
    axes, points = _map_axes(len(labels)), _flatten(np.array(rows))
    axes.annotate(
        "", points[1], points[0], arrowprops={"arrowstyle": "->", "color": "#999999", "shrinkA": 6, "shrinkB": 6}
    )
    arrow = np.linspace(points[0], points[1], 200)
    _draw_map(axes, np.vstack([points, arrow]), labels, colours, 2)
    return axes.figure


def plot_losses(model: Any) -> Any:
    """A model's mean loss by epoch, and its held-out loss if it has one."""
    if not model.losses:
        raise EmbedjitError("The model has no finished epoch, so there is no loss to plot.")
    axes, last = _axes((7, 4)), len(model.losses)
    for name, losses, colour in zip(("training", "held-out"), (model.losses, model.validation_losses), _COLOURS):
        if losses:
            axes.plot(range(last - len(losses) + 1, last + 1), losses, "o-", markersize=4, color=colour, label=name)
    axes.set(xlabel="epoch", ylabel="mean loss of a prediction")
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    axes.figure.tight_layout()
    return axes.figure


def _neighbours(space: Space, word: Key, topn: int) -> list[Key]:
    return [key for key, _ in space.most_similar(word, topn=whole_number("topn", topn, 0))]


def _axes(inches: tuple[float, float]) -> Any:
    return import_extra("matplotlib.pyplot", "plot").subplots(figsize=inches, dpi=120)[1]


def _map_axes(labels: int) -> Any:
    if not 0 < labels <= MOST_LABELS:
        raise EmbedjitError(f"A map holds 1 to {MOST_LABELS} labels, and this has {labels}. Change the words or topn.")
    scale = max(1, (labels / 60) ** 0.5)
    axes = _axes((9 * scale, 6 * scale))
    axes.set_position((0.01, 0.01, 0.98, 0.98))
    axes.set_axis_off()
    axes.margins(0.12)
    return axes


def _flatten(vectors: np.ndarray) -> np.ndarray:
    """The first two principal components of the unit vectors."""
    left, values, _ = np.linalg.svd(unit(vectors) - unit(vectors).mean(axis=0), full_matrices=False)
    return np.pad((left * values)[:, :2], ((0, 0), (0, max(0, 2 - len(values)))))


def _draw_map(axes: Any, points: np.ndarray, labels: Sequence[Key], colours: list[str], leading: int) -> None:
    sizes = [45 if i < leading else 12 for i in range(len(labels))]
    axes.scatter(*points[: len(labels)].T, s=sizes, c=colours, zorder=3)
    styles = [{"color": colour, "size": 9.5} for colour in colours]
    styles[:leading] = [style | {"size": 12, "weight": "bold"} for style in styles[:leading]]
    place_labels(axes, points, [literal(label) for label in labels], styles)
