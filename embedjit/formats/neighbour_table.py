"""A table with a row for each key and neighbour: key, rank, neighbour, similarity."""

import re
from collections.abc import Sequence

import numpy as np

from embedjit.errors import EmbedjitError, import_extra
from embedjit.formats.files import PathLike, table_format, writing
from embedjit.keys import Key
from embedjit.threads import slices

_FORMULA = re.compile(r"[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def spreadsheet_text(key: Key) -> str:
    """For CSV: an apostrophe stops a spreadsheet from running a key as a formula."""
    text = str(key)
    return f"'{text}" if _FORMULA.match(text) and len(text) > 1 and not _NUMBER.fullmatch(text) else text


def check_name(path: PathLike) -> None:
    if table_format(path) not in ("parquet", "csv"):
        raise EmbedjitError(f"End {path} in .parquet or .csv.")
    import_extra("pyarrow", "table")


def write(path: PathLike, keys: Sequence[Key], rows: np.ndarray, cosines: np.ndarray) -> None:
    """`rows` and `cosines` are the result of `neighbours()` for all keys."""
    check_name(path)
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    is_csv, topn = table_format(path) == "csv", rows.shape[1]
    if all(type(key) is int and -(2**63) <= key < 2**63 for key in keys):
        labels = pa.array(keys, pa.int64())
    elif all(type(key) is int and 0 <= key < 2**64 for key in keys):
        labels = pa.array(keys, pa.uint64())
    else:
        labels = pa.array(list(map(spreadsheet_text if is_csv else str, keys)), pa.string())
    schema = pa.schema({"key": labels.type, "rank": pa.int32(), "neighbour": labels.type, "similarity": pa.float32()})
    with (
        writing(path) as file,
        (pyarrow.csv.CSVWriter if is_csv else pyarrow.parquet.ParquetWriter)(file, schema) as writer,
    ):
        for part in slices(len(keys), 1 + 2**20 // max(1, topn)):
            own, rank = np.divmod(np.arange(part.start * topn, part.stop * topn), max(1, topn))
            columns = labels.take(own), rank + 1, labels.take(rows[part].ravel()), cosines[part].ravel()
            writer.write_table(pa.table(list(columns), schema=schema))
