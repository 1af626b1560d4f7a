"""Turns a column of numbers, times or written dates into numbers that sort as it should."""

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from embedjit.errors import EmbedjitError

_ORDERS = ("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y")
_DATES = [order.replace("-", mark) for order in _ORDERS for mark in "-/"] + ["%d.%m.%Y", "%d.%m.%y", "%Y.%m.%d"]
_DATES += ["%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%b %d %Y", "%Y年%m月%d日"]
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def sort_keys(column: Any, name: str, time_format: str | None) -> np.ndarray:
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        try:
            return pc.rank(column, tiebreaker="dense").to_numpy() if column.type.bit_width > 64 else _numbers(column)
        except (ValueError, pa.ArrowException):
            raise EmbedjitError(f"The column {name!r} holds {column.type}, which cannot order events.") from None
    for kind in () if time_format else (pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with contextlib.suppress(pa.ArrowInvalid):
            column.slice(0, 100).cast(kind)  # Fails sooner.
            return _numbers(column.cast(kind))
    coded = column.combine_chunks().dictionary_encode()
    return _rank_written_dates(coded.dictionary, name, time_format)[coded.indices.to_numpy()]


def _numbers(column: Any) -> np.ndarray:
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.int64() if column.type.bit_width == 64 else pa.int32())
    return column.to_numpy()


def _rank_written_dates(texts: Any, name: str, time_format: str | None) -> np.ndarray:
    """Every known spelling that reads the whole column must put it in the same order."""
    readings, example = {}, texts[0].as_py()
    for spellings in [[time_format]] if time_format else [[date + clock for clock in _CLOCKS] for date in _DATES]:
        if _parse(texts[:1], spellings).null_count == 0:
            times = _parse(texts, spellings)
            if times.null_count:
                example = texts.filter(times.is_null())[0].as_py()
            elif time_format or pc.min(pc.year(times)).as_py() > 100:  # %Y also reads a two-digit year.
                readings[spellings[0]] = pc.rank(times, tiebreaker="dense").to_numpy()
    if not readings:
        raise EmbedjitError(
            f"The column {name!r} does not hold numbers or times in one spelling throughout: see {example!r:.60}. Give "
            "the spelling with --time-format (time_format=), such as '%d/%m/%Y %H:%M'."
        )
    ranks = next(iter(readings.values()))
    if any((other != ranks).any() for other in readings.values()):
        raise EmbedjitError(
            f"The dates in the column {name!r}, such as {example!r}, are ambiguous: they read as "
            f"{' and as '.join(readings)}. Say which with --time-format (time_format=)."
        )
    return ranks


def _parse(texts: Any, spellings: list[str]) -> Any:
    return pc.coalesce(*(pc.strptime(texts, spelling, "s", error_is_null=True) for spelling in spellings))
