"""A table's text, lists or events to token ids, with no Python work for each row."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from embedjit.corpus import table_files
from embedjit.corpus.builder import Builder, Encoded
from embedjit.corpus.interner import PADDING, Interner
from embedjit.corpus.text import Tokenizer, encode_text
from embedjit.corpus.times import sort_keys
from embedjit.errors import EmbedjitError
from embedjit.formats.files import list_files, table_format
from embedjit.keys import Key, composed
from embedjit.threads import in_threads, slices, usable_cores

log = logging.getLogger(__name__)

_STEP = 2**16  # Row numbers are made this many at a time, so that they stay in the cache.


def encode_table(
    source: Any,
    text: str | None,
    item: str | None,
    group: str | None,
    order: str | None,
    *,
    format: str | None = None,
    delimiter: str | None = None,
    time_format: str | None = None,
    tokenizer: Tokenizer = "whitespace",
    lowercase: bool = False,
    **decoding: str,
) -> Encoded:
    names = [name for name in (text, item, group, order) if name is not None]
    unfit = len(names) > 1 if text is not None else item is None or (order is not None and group is None)
    if names and (unfit or len(set(names)) < len(names)):
        raise EmbedjitError(
            "Name a text column alone, a list column as item, or different item, group and order columns."
        )
    batches = table_files.batches(source, names, format, delimiter, **decoding)
    first = next(batches, None)
    if first is None:
        return Builder().finish()
    batches = itertools.chain([first], batches)
    is_list = hasattr(first.schema.types[0], "value_field")
    if text is not None and not is_list:
        return encode_text(_lines(batches, text), tokenizer, lowercase)
    if is_list == (group is not None):
        need = "holds lists, so it takes no group" if is_list else "has one item a row, so it needs --group (group=)"
        raise EmbedjitError(f"The column {names[0]!r} {need}.")

    from_text = table_files.is_paths(source) and (format or table_format(list_files(source)[-1])) != "parquet"
    builder = Builder()
    for values, codes, ends in _lists(batches, names[0]) if is_list else [_events(batches, names, time_format)]:
        keys: list[Key] = [composed(str(value)) for value in values] if from_text else values
        keys = [key.lower() if isinstance(key, str) else key for key in keys] if lowercase else keys
        first_places = np.full(len(keys), len(codes))
        for part in slices(len(codes), _STEP):
            np.minimum.at(first_places, codes[part], np.arange(part.start, part.stop))
        appearance, ids = np.argsort(first_places), np.empty(len(keys), np.int32)
        ids[appearance] = builder.ids_of(map(keys.__getitem__, appearance.tolist()))
        builder.add(ids.take(codes), ends)
    return builder.finish()


def _plain(column: Any) -> Any:
    """The column in a type that Arrow's functions take, with NaN and empty text as missing."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if pa.types.is_floating(kind):
        return pc.if_else(pc.is_nan(column.cast(kind)), None, column.cast(kind))
    if not (pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)):
        return column.cast(kind)
    column = column.cast(pa.large_string())
    empty = pc.equal(pc.binary_length(column), 0)
    return pc.if_else(empty, None, column) if pc.any(empty).as_py() else column


def _lines(batches: Iterable[Any], name: str) -> Iterator[str]:
    for batch in batches:
        for rows in slices(len(batch), 2**14):
            cells = _plain(pa.chunked_array(batch.column(0)[rows])).drop_null().combine_chunks()
            if len(cells) and not pa.types.is_large_string(cells.type):
                raise EmbedjitError(
                    f"The column {name!r} holds {cells.type}, not text. For ids, use --item and --group."
                )
            if len(cells):
                cells = pa.LargeListArray.from_arrays([0, len(cells)], pc.replace_substring(cells, "\n", " "))
                yield pc.binary_join(cells, pa.scalar("\n", pa.large_string()))[0].as_py() + "\n"


def _coded(column: Any, name: str) -> tuple[Any, np.ndarray]:
    """The distinct values, and which of them each cell holds."""
    if pa.types.is_floating(column.type):  # pandas turns integers into floats when one is missing.
        numbers = column.to_numpy()
        if (numbers != np.rint(numbers)).any() or np.abs(numbers).max(initial=0) >= 2 / np.finfo(numbers.dtype).eps:
            raise EmbedjitError(f"The column {name!r} holds floats, which cannot keep ids exact. Use integers or text.")
        column = column.cast(pa.int64())
    if not (len(column) and pa.types.is_large_string(column.type)):
        coded = column.dictionary_encode().combine_chunks()
        return coded.dictionary, coded.indices.to_numpy()
    interner, parts, values = Interner(), [], []  # On text, it is several times as fast as Arrow's dictionary.
    for chunk in filter(len, column.chunks):
        offsets = np.frombuffer(chunk.buffers()[1], np.int64)[chunk.offset : chunk.offset + len(chunk) + 1]
        text = np.frombuffer(chunk.buffers()[2][offsets[0] : offsets[-1]].to_pybytes() + bytes(PADDING), np.uint8)
        known, offsets = interner.size, offsets - offsets[0]
        parts.append(interner.number(text, offsets[:-1], offsets[1:])[0])
        values.append(chunk.filter(np.diff(np.maximum.accumulate(np.append(known - 1, parts[-1]))) > 0))
    return pa.chunked_array(values), np.concatenate(parts)


def _lists(batches: Iterable[Any], name: str) -> Iterator[tuple[list[Key], np.ndarray, np.ndarray]]:
    for batch in batches:
        lists = pa.chunked_array(batch.column(0))
        items = _plain(pc.list_flatten(lists))
        ends = np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy())
        values, codes = _coded(items.drop_null(), name)
        yield values.to_pylist(), codes, np.append(0, np.cumsum(items.is_valid().to_numpy()))[ends]


def _events(
    batches: Iterable[Any], names: list[str], time_format: str | None
) -> tuple[list[Key], np.ndarray, np.ndarray]:
    """Groups come in order of first appearance, and events with equal times in the table's order."""
    parts = in_threads(
        lambda batch: pa.table([*map(_plain, batch.columns)], batch.schema.names), batches, usable_cores()
    )
    try:
        table = pa.concat_tables(parts, promote_options="default")
    except pa.ArrowException as error:
        raise EmbedjitError(f"The files' columns differ in type: {error}") from None
    if table[0].null_count or table[1].null_count:
        has_item, has_group = table[0].is_valid(), table[1].is_valid()
        if partial := pc.sum(pc.xor(has_item, has_group)).as_py():
            log.warning("%s rows have no %r or no %r, and are left out.", f"{partial:,}", *names[:2])
        table = table.filter(pc.and_(has_item, has_group))
    if len(names) > 2 and table[2].null_count:
        raise EmbedjitError(
            f"{table[2].null_count:,} rows have no {names[2]!r}, so their order is unknown. Fill or drop them."
        )
    if not len(table):
        return [], np.zeros(0, int), np.zeros(0, int)

    def prepare(index: int) -> Any:
        if index < 2:
            return _coded(table[index], names[index])
        return _stable_order(sort_keys(table[2], names[2], time_format)) if len(names) > 2 else np.arange(len(table))

    by_time, (values, items), (owners, groups) = in_threads(prepare, (2, 0, 1), 3)
    if pa.types.is_large_string(owners.type) and not pc.all(pc.string_is_ascii(owners)).as_py():
        groups = _coded(pc.utf8_normalize(owners, "NFD"), names[1])[1][groups]  # An accent typed either way.
    items, timed_groups = in_threads(lambda column: column.take(by_time), (items, groups), 2)
    return values.to_pylist(), items.take(_stable_order(timed_groups)), np.cumsum(np.bincount(groups))


def _stable_order(keys: np.ndarray) -> np.ndarray:
    """A stable argsort. With each key's row packed under it, NumPy's far faster plain sort does the work."""
    bits = len(keys).bit_length()
    if keys.dtype.kind not in "iu" or (int(keys.max()) - int(keys.min())).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    packed = keys.astype(np.int64)
    packed -= packed[keys.argmin()]
    packed <<= bits
    for part in slices(len(keys), _STEP):
        packed[part] |= np.arange(part.start, part.stop)
    packed.sort()
    packed &= (1 << bits) - 1
    return packed
