"""hyperwords' files: counts as text, e^PMI as .npz and an SVD as three .npy, each with two vocabularies beside it."""

import contextlib
import os
import zipfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from embedjit.errors import EmbedjitError, FormatError
from embedjit.formats import word2vec
from embedjit.formats.files import PathLike, split_lines, text_blocks, text_lines, writing
from embedjit.keys import Key, positions

FORMATS = ("safetensors", "hyperwords")

_VOCABULARIES = (".words.vocab", ".contexts.vocab")
_PARTS = {"counts": ("",), "pmi": (".npz",), "svd": (".ut.npy", ".s.npy", ".vt.npy")}


def files_for(path: PathLike, kind: str) -> list[Path]:
    """The data files, then the two vocabularies. `path` is the name that they share, or the first of them."""
    name = os.fspath(path).removesuffix(_PARTS[kind][0])
    return [Path(name + part) for part in (*_PARTS[kind], *_VOCABULARIES)]


def kind_of(path: PathLike) -> str:
    return next((kind for kind in ("pmi", "svd") if files_for(path, kind)[0].exists()), "counts")


@contextlib.contextmanager
def _writing_all(path: PathLike, kind: str) -> Iterator[list[Any]]:
    """No file is replaced until all are complete."""
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(writing(file)) for file in files_for(path, kind)]


def _in_byte_order(keys: Sequence[Key]) -> tuple[list[int], list[bytes]]:
    spelled = word2vec.spell_keys(keys)
    order = sorted(range(len(keys)), key=spelled.__getitem__)
    return order, [spelled[index] for index in order]


def _write_tokens(files: Iterable[Any], *vocabularies: list[bytes]) -> None:
    for file, tokens in zip(files, vocabularies):
        file.writelines(token + b"\n" for token in tokens)


def _read_tokens(path: PathLike) -> list[Key]:
    return [line.strip(" \t") for line in text_lines(path) if line.strip(" \t")]


def write_counts(path: PathLike, matrix: Any, words: Sequence[Key], contexts: Sequence[Key]) -> None:
    if (matrix.data != np.rint(matrix.data)).any():
        raise EmbedjitError("hyperwords' counts are whole numbers, and these are not. Count with --weighting flat.")
    rows, columns = word2vec.spell_keys(words), np.array(word2vec.spell_keys(contexts), object)
    with _writing_all(path, "counts") as (file, *vocabularies):
        for word, start, end in zip(rows, matrix.indptr, matrix.indptr[1:]):
            cells = zip(matrix.data[start:end].tolist(), columns[matrix.indices[start:end]])
            file.write(b"".join([b"%d %s %s\n" % (count, word, context) for count, context in cells]))
        for vocabulary, tokens, sums in zip(
            vocabularies, (rows, columns.tolist()), (matrix.sum(axis=1), matrix.sum(axis=0))
        ):
            vocabulary.writelines(b"%s %d\n" % (tokens[i], sums[i]) for i in np.argsort(-sums, kind="stable"))


def read_counts(path: PathLike) -> tuple[Any, list[str], list[str]]:
    import scipy.sparse

    file, *vocabularies = files_for(path, "counts")
    words, contexts = (list(word2vec.read_counts(vocabulary)) for vocabulary in vocabularies)
    row_of, column_of = positions(words), positions(contexts)
    counts, rows, columns = array("d"), array("i"), array("i")
    for number, line in enumerate(split_lines(text_blocks(file)), 1):
        if line := line.strip(" \t"):
            try:
                count, word, context = line.split(" ")
                counts.append(int(count))
                rows.append(row_of[word])
                columns.append(column_of[context])
            except (ValueError, OverflowError):
                raise FormatError(f"{file}, line {number}: expected 'count word context', not {line!r:.60}.") from None
            except KeyError as error:
                raise FormatError(f"{file}, line {number}: {error} is not in the vocabulary beside it.") from None
    return scipy.sparse.csr_array((counts, (rows, columns)), shape=(len(words), len(contexts))), words, contexts


def write_pmi(path: PathLike, powers: Any, words: Sequence[Key], contexts: Sequence[Key]) -> None:
    (rows, row_tokens), (columns, column_tokens) = _in_byte_order(words), _in_byte_order(contexts)
    matrix = powers[rows][:, columns].sorted_indices()
    with _writing_all(path, "pmi") as (file, *vocabularies):
        np.savez(file, data=matrix.data, indices=matrix.indices, indptr=matrix.indptr, shape=matrix.shape)
        _write_tokens(vocabularies, row_tokens, column_tokens)


@contextlib.contextmanager
def _checking(path: PathLike, what: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise FormatError(f"{path} is not {what} of hyperwords: {error}") from None


def read_pmi(path: PathLike) -> tuple[Any, list[Key], list[Key]]:
    import scipy.sparse

    file, *vocabularies = files_for(path, "pmi")
    words, contexts = map(_read_tokens, vocabularies)
    with _checking(file, "a PMI file"), np.load(file, allow_pickle=False) as parts:
        matrix = scipy.sparse.csr_array((parts["data"], parts["indices"], parts["indptr"]), shape=tuple(parts["shape"]))
        matrix.check_format(full_check=True)
        if matrix.shape != (len(words), len(contexts)):
            raise ValueError(f"it is {matrix.shape}, but its vocabularies have {len(words)} and {len(contexts)} tokens")
        if not (np.isfinite(matrix.data) & (matrix.data >= 0)).all():
            raise ValueError("e^PMI cannot be negative or infinite")
    matrix.eliminate_zeros()
    return matrix, words, contexts


def write_svd(
    path: PathLike,
    left: np.ndarray,
    values: np.ndarray,
    right: np.ndarray,
    words: Sequence[Key],
    contexts: Sequence[Key],
) -> None:
    (rows, row_tokens), (columns, column_tokens) = _in_byte_order(words), _in_byte_order(contexts)
    with _writing_all(path, "svd") as files:
        for file, part in zip(files, (left[:, rows], values, right[:, columns])):
            np.save(file, part)
        _write_tokens(files[3:], row_tokens, column_tokens)


def read_svd(path: PathLike) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[Key], list[Key]]:
    files = files_for(path, "svd")
    words, contexts = map(_read_tokens, files[3:])
    with _checking(path, "an SVD"):
        left, values, right = (np.load(file, mmap_mode="r", allow_pickle=False) for file in files[:3])
        if (left.shape, right.shape) != ((*values.shape, len(words)), (*values.shape, len(contexts))):
            raise ValueError(
                f"its arrays are {left.shape} and {right.shape}, for {len(words)} and {len(contexts)} tokens"
            )
        order = np.argsort(-values, kind="stable")
        return (
            left[order].astype(np.float32),
            values[order].astype(float),
            right[order].astype(np.float32),
            words,
            contexts,
        )
