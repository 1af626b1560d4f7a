"""Puts users' words on a matplotlib plot: as plain text, in a font that has their letters, and clear of each other."""

import contextlib
from typing import Any

import numpy as np

from embedjit.errors import EmbedjitError
from embedjit.keys import Key, printable

_LONGEST = 40  # characters


def literal(key: Key) -> str:
    text = printable(key)
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"


def fonts_for(text: str) -> list[str]:
    """Installed font families that between them have every character."""
    from matplotlib import font_manager

    def covered(path: str) -> set[str]:
        return missing & set(map(chr, font_manager.get_font(path).get_charmap()))

    families, missing = ["DejaVu Sans"], set(text)
    missing -= covered(font_manager.findfont(families[0]))
    # matplotlib's own list is cached, and would miss a font installed since.
    for path in sorted(font_manager.findSystemFonts(), key=lambda path: ("Sans" not in path, path)) if missing else ():
        with contextlib.suppress(OSError, RuntimeError, ValueError):  # Some fonts cannot be opened or scaled.
            if found := covered(path):
                font_manager.fontManager.addfont(path)
                families.append(font_manager.get_font(path).family_name)
                missing -= found
        if not missing:
            break
    if missing:
        raise EmbedjitError(
            f"No installed font has the characters {''.join(sorted(missing)[:10])!r}. Install a Noto font for that "
            "script: for Chinese, Japanese and Korean, Noto Sans CJK (on Debian and Ubuntu, fonts-noto-cjk)."
        )
    return families


def place_labels(axes: Any, points: np.ndarray, labels: list[str], styles: list[dict[str, Any]]) -> None:
    """Gives each label in turn the nearest free place, with a line to its point if that is far.

    Any points past the labels are only kept clear.
    """
    families = fonts_for("".join(labels))
    if len(families) > 1:  # Fonts for other scripts often have no bold face.
        styles = [style | {"weight": "normal"} for style in styles]
    axes.figure.draw_without_rendering()
    axes.set_autoscale_on(False)
    pixels, frame, to_data = axes.transData.transform(points), axes.bbox, axes.transData.inverted().transform
    centres, halves = pixels, np.full(pixels.shape, 4.0)  # The boxes that are taken, starting with the points.
    turns = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    directions = np.column_stack([np.cos(turns), np.sin(turns)])
    for point, pixel, label, style in zip(points, pixels, labels, styles):
        text = axes.text(
            *point, label, family=families, parse_math=False, usetex=False, ha="center", va="center", **style
        )
        half = text.get_window_extent().size / 2 + 2
        for gap in range(5, int(frame.width), 6):
            reach = np.clip(1.5 * directions, -1, 1) * half + directions * gap
            inside = ((pixel + reach - half > frame.min) & (pixel + reach + half < frame.max)).all(axis=1)
            clear = (np.abs((pixel + reach)[:, None] - centres) >= half + halves).any(axis=2).all(axis=1)
            if len(free := np.flatnonzero(inside & clear)):
                break
        else:
            raise EmbedjitError("The labels do not fit on the map. Ask for fewer words or neighbours.")
        centre = pixel + reach[free[0]]
        text.set_position(to_data(centre))
        if gap > 12:
            edge = to_data(np.clip(pixel, centre - half, centre + half))
            axes.plot(*np.transpose([point, edge]), color=style["color"], linewidth=0.5, alpha=0.4, zorder=1)
        centres, halves = np.vstack([centres, centre]), np.vstack([halves, half])
