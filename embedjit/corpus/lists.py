"""Python token lists and NumPy id arrays to token ids."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from embedjit.corpus.builder import Builder, Encoded, IdsByNumber, check_offsets
from embedjit.corpus.interner import PADDING, Interner, Spans
from embedjit.errors import EmbedjitError

_BLOCK = 2**16  # tokens


def encode_sentences(sentences: Iterable[Iterable[Any]]) -> Encoded:
    builder = Builder(keep_empty=True)
    interner, numbered = Interner(), IdsByNumber()
    for tokens, ends in _batches(sentences):
        if spans := _as_spans(tokens):
            numbers, new = interner.number(*spans)
            words = new.decode("utf-8", "surrogatepass").split("\0\n")[:-1]
            numbered.extend(builder.ids_of(words))
            builder.add(numbered.ids.take(numbers), np.array(ends))
            continue
        try:
            ids = builder.ids_of(tokens)
        except TypeError as error:
            raise EmbedjitError(
                f"A token must be a string or an integer ({error}). Are the lists nested too deep?"
            ) from None
        builder.add(ids, np.array(ends))
    return builder.finish()


def _as_spans(tokens: list[Any]) -> Spans | None:
    """Strings as bytes that end in NUL, which the interner numbers faster than a dictionary would; else None."""
    try:
        text = np.frombuffer("\0".join(tokens).encode("utf-8", "surrogatepass") + b"\0" + b" " * PADDING, np.uint8)
    except TypeError:
        return None
    ends = (np.flatnonzero(text == 0) + 1).astype(np.int32)
    return (text, np.append(np.int32(0), ends[:-1]), ends) if len(ends) == len(tokens) and len(text) < 2**31 else None


def _batches(sentences: Iterable[Iterable[Any]]) -> Iterator[tuple[list[Any], list[int]]]:
    tokens: list[Any] = []
    ends = []
    for number, sentence in enumerate(sentences):
        if type(sentence) is not list:
            if isinstance(sentence, str | bytes) or not isinstance(sentence, Iterable):
                raise EmbedjitError(
                    f"Item {number} of the corpus is {sentence!r:.60}, not a list of tokens. Split each text first, as "
                    "in text.split(), or give a file's path."
                )
            sentence = sentence.tolist() if isinstance(sentence, np.ndarray) else sentence
        tokens += sentence
        ends.append(len(tokens))
        if len(tokens) >= _BLOCK:
            yield tokens, ends
            tokens, ends = [], []
    yield tokens, ends


def encode_ids(
    ids: Any, offsets: Any, pad: int | None, keys: Callable[[np.ndarray], list] = np.ndarray.tolist
) -> Encoded:
    """Renumbers integers of any size by first appearance, a block at a time. `keys` names the distinct ones."""
    ids = np.asarray(ids)
    if ids.dtype.kind not in "iu":
        raise EmbedjitError(
            f"Ids must be integers, not {ids.dtype}. If they are whole numbers, convert with astype(int)."
        )
    if ids.ndim != (2 if offsets is None else 1):
        raise EmbedjitError(f"Ids must be a 2-D array, or a flat one with offsets; these have the shape {ids.shape}.")
    if pad is None and offsets is None and ids.size and ids[:, -1].min() == -1 and ids[:, 0].min() >= 0:
        raise EmbedjitError("Rows end in -1, which looks like padding. Use Corpus.from_ids(ids, pad=-1).")

    wide = np.dtype(np.uint64 if ids.dtype.kind == "u" else np.int64)
    builder, interner = Builder(), Interner()
    for block, ends in _rows(ids) if offsets is None else _stretches(ids, check_offsets(offsets, len(ids))):
        if pad is not None:
            real = block != pad
            block, ends = block[real], np.concatenate([[0], np.cumsum(real)])[ends]
        starts = np.arange(0, 8 * len(block), 8, dtype=np.int32)
        numbers, new = interner.number(np.frombuffer(block.astype(wide).tobytes(), np.uint8), starts, starts + 8)
        builder.ids_of(keys(np.frombuffer(new, [("id", wide), ("separator", np.uint8)])["id"]))
        builder.add(numbers, ends)
    return builder.finish()


def _rows(ids: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    length = ids.shape[1]
    step = max(1, _BLOCK // max(1, length))
    for first in range(0, len(ids), step):
        rows = ids[first : first + step]
        yield from _stretches(rows.ravel(), length * np.arange(len(rows) + 1))


def _stretches(ids: np.ndarray, offsets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for start in range(0, len(ids), _BLOCK):
        low, high = np.searchsorted(offsets, [start, start + _BLOCK], side="right")
        yield ids[start : start + _BLOCK], offsets[low:high] - start
