"""Vectors for other tools: TensorBoard's projector, and a NumPy matrix with its keys."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from embedjit.errors import EmbedjitError
from embedjit.formats import word2vec
from embedjit.formats.files import PathLike, write_lines, writing
from embedjit.keys import Key, preview


def files_for(path: PathLike, format: str) -> list[Path]:
    """The files that writing `path` makes."""
    name = str(path)
    if format == "projector":
        return [Path(name.removesuffix(".tsv") + part) for part in (".tsv", ".metadata.tsv")]
    if format == "numpy":
        return [Path(name.removesuffix(".npy") + part) for part in (".npy", ".keys.json")]
    return [Path(path)]


def spell_labels(keys: Sequence[Key]) -> list[str]:
    labels = list(map(str, keys))
    if unfit := [label for label in labels if not label.strip() or any(mark in label for mark in "\t\n\r")]:
        raise EmbedjitError(
            f"The projector's labels cannot be blank or hold a tab or line end, as {preview(unfit)} do."
        )
    return labels


def write_projector(path: PathLike, keys: Sequence[Key], vectors: np.ndarray) -> None:
    labels, (tensor, metadata) = spell_labels(keys), files_for(path, "projector")
    with writing(tensor) as file:
        for block in word2vec.text_rows([b""] * len(keys), vectors):
            file.write(block[1:].replace(b"\n ", b"\n").replace(b" ", b"\t"))
        write_lines(metadata, labels)  # Inside, so that a failure here leaves both earlier files.


def write_numpy(path: PathLike, keys: Sequence[Key], vectors: np.ndarray) -> None:
    matrix, key_list = files_for(path, "numpy")
    with writing(matrix) as file:
        np.save(file, vectors)
        write_lines(key_list, [json.dumps(keys)])
