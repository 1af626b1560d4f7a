"""Reads the named columns of a table, from a file or a data frame, as Arrow batches."""

import csv
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

from embedjit.corpus.builder import GrowingArray, spill_budget
from embedjit.errors import EmbedjitError, FormatError, one_of
from embedjit.formats.files import TABLE_FORMATS, list_files, table_format, text_blocks
from embedjit.keys import composed, preview
from embedjit.threads import ahead_in_threads, usable_cores

_HEAD = 2**18  # bytes in which the header must lie
_BLOCK = 2**23  # bytes; also the longest row
_JSON_TYPES = [
    wrap(kind) for kind in (pa.string(), pa.int64(), pa.uint64(), pa.float64()) for wrap in (lambda k: k, pa.list_)
]


def is_paths(source: Any) -> bool:
    return isinstance(source, str | os.PathLike | list | tuple)


def batches(source: Any, names: list[str], format: str | None, delimiter: str | None, **decoding: str) -> Iterator[Any]:
    """Tables that hold the columns `names`, in that order."""
    if not is_paths(source):
        yield _from_memory(source, names)
        return
    for path in list_files(source):
        kind = format or table_format(path)
        if kind is None and path.name.startswith("_"):
            continue  # Spark leaves such markers beside its output.
        one_of(f"The format of {path} (--input-format)", kind, TABLE_FORMATS)
        try:
            if kind == "parquet":
                with pyarrow.parquet.ParquetFile(path) as file:
                    _require_columns(path, file.schema_arrow.names, names)
                    yield from (batch.select(names) for batch in file.iter_batches(2**18, columns=names))
            elif kind == "jsonl":
                yield _from_json(path, _as_utf8(path, **decoding), names)
            else:
                yield from _from_csv(path, _as_utf8(path, **decoding), names, delimiter, kind == "tsv")
        except pa.ArrowException as error:
            raise FormatError(f"{path} cannot be read as {kind}: {error!s:.300}") from None


def _require_columns(where: Any, columns: list[Any], names: list[str]) -> None:
    listed = preview([column for column in columns if column != ""], 40)
    if not listed:
        raise EmbedjitError(f"{where} is empty: it has no columns.")
    if not names:
        raise EmbedjitError(
            f"{where} is a table, with the columns {listed}. Name its text column with --text (text=), or its events "
            "with --item, --group and --order (item=, group=, order= in Corpus.from_table)."
        )
    for name in names:
        if columns.count(name) != 1:
            problem = "more than one" if name in columns else "no"
            raise EmbedjitError(f"{where} has {problem} column {name!r}. Its columns are {listed}.")


def _from_memory(table: Any, names: list[str]) -> Any:
    columns = getattr(table, "column_names", getattr(table, "columns", table if isinstance(table, dict) else None))
    if columns is None:
        raise EmbedjitError(f"A table is a file, or a pandas, Polars or Arrow table; not {table!r:.60}.")
    _require_columns("The input", list(columns), names)
    try:
        return pa.table([_to_arrow(table[name]) for name in names], list(map(str, names)))
    except (pa.ArrowException, OverflowError) as error:
        raise EmbedjitError(f"Each of the columns {preview(names)} must hold values of one type: {error}") from None


def _to_arrow(column: Any) -> Any:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    return column.to_arrow() if hasattr(column, "to_arrow") else pa.array(column, from_pandas=True)


def _as_utf8(path: Path, **decoding: str) -> memoryview:
    data, size, budget = GrowingArray(np.uint8), 0, spill_budget()
    for text in itertools.chain(text_blocks(path, **decoding), "\n"):
        data.extend(encoded := np.frombuffer(text.encode("utf-8", "replace"), np.uint8))
        if (size := size + len(encoded)) > budget:
            data.spill()
    return data.finish().data


def _head_lines(data: memoryview) -> list[bytes]:
    return bytes(data[:_HEAD]).split(b"\n")[:100]


def _find_header(
    path: Path, data: memoryview, names: list[str], delimiters: Iterable[str]
) -> tuple[int, str, list[str]]:
    """The header is the first line that has the named columns. Returns where it ends, its delimiter and its cells."""
    end, widest = 0, [""][:0]
    for line in _head_lines(data):
        end += len(line) + 1
        for delimiter in delimiters:
            text = composed(line[: csv.field_size_limit()].decode(errors="replace"))
            cells = [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])]
            if names and set(names) <= set(cells) and (len(cells) > 1 or not widest[1:]):
                _require_columns(path, cells, names)
                return end, delimiter, cells
            if sum(map(bool, widest)) < 2 and sum(map(bool, cells)) > sum(map(bool, widest)):
                widest = cells
    _require_columns(path, widest, names)
    raise FormatError(f"{path} has no header line.")


def _from_csv(path: Path, data: memoryview, names: list[str], delimiter: str | None, tabs: bool) -> Iterator[Any]:
    if delimiter is not None and len(delimiter.encode()) != 1:
        raise EmbedjitError(f"The delimiter must be one ASCII character, not {delimiter!r}.")
    wanted = list(map(composed, names))
    start, delimiter, header = _find_header(path, data, wanted, delimiter or ("\t,;|" if tabs else ",;\t|"))
    # Arrow would let a stray opening quote swallow the rows after it.
    inner = b"[^\n%s]" % re.escape(delimiter.encode())
    tidy = re.compile(rb'(?:[^"]++|(?<!%s)"(?:[^"]++|"")*+"(?!%s)|(?<=%s)")*+' % (inner, inner, inner))
    has_quotes = re.compile(b'"').search(data, start) is not None
    stray = tidy.match(data, start).end() if has_quotes else len(data)  # type: ignore[union-attr]
    if stray < len(data) and delimiter != "\t":
        line = bytes(data[:stray]).count(b"\n") + 1
        raise FormatError(f"{path}, line {line}: a cell opens with a quote that does not close at the cell's end.")
    if not re.compile(rb"\S").search(data, start):
        return
    numbers = [str(header.index(name)) for name in wanted]
    arguments = (
        pa.py_buffer(data[start:]),
        pyarrow.csv.ReadOptions(column_names=list(map(str, range(len(header)))), block_size=_BLOCK),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            quote_char='"' if stray == len(data) else False,  # Many TSV files have no quoting at all.
            newlines_in_values=has_quotes,
            invalid_row_handler=lambda row: "error" if row.text.strip(delimiter + " \t") else "skip",
        ),
        pyarrow.csv.ConvertOptions(include_columns=numbers, column_types=dict.fromkeys(numbers, pa.large_string())),
    )
    # Events must fit in memory anyway, and all cores can parse them at once. Text is streamed.
    reader = pyarrow.csv.read_csv(*arguments).to_batches() if names[1:] else pyarrow.csv.open_csv(*arguments)
    yield from ahead_in_threads(
        lambda batch: pa.table([*map(pc.utf8_trim_whitespace, batch.columns)], names), reader, usable_cores()
    )


def _from_json(path: Path, data: memoryview, names: list[str]) -> Any:
    """Each column's type is tried, because Arrow would guess a float for a 19-digit id, and a time for a date."""
    try:
        first = json.loads(re.compile(rb"\S[^\n]*|$").search(data)[0])  # type: ignore[index]
        columns = [*first.keys()]
    except (ValueError, AttributeError):
        raise FormatError(f"{path} is not JSON Lines: its first line is not one whole object.") from None
    found = {}
    for name in names:
        for kind in _JSON_TYPES:
            schema = pyarrow.json.ParseOptions(pa.schema([(name, kind)]), unexpected_field_behavior="ignore")
            try:
                column = pyarrow.json.read_json(
                    pa.py_buffer(data), pyarrow.json.ReadOptions(block_size=_BLOCK), schema
                )[0]
            except pa.ArrowInvalid as error:
                problem = error
                continue
            if column.null_count < len(column):
                found[name] = column
            break
        else:
            raise FormatError(f"{path}: a line is not JSON, or {name!r} mixes numbers, text or lists ({problem}).")
    _require_columns(path, list(dict.fromkeys([*(c for c in columns if c not in names), *found])), names)
    return pa.table(found)
