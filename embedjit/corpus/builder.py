"""Collects blocks of tokens into a corpus's flat arrays, in memory or past a budget in a temporary file."""

import collections
import itertools
import mmap
import os
import tempfile
from collections.abc import Iterable
from typing import IO, Any, NamedTuple

import numpy as np

from embedjit import limits, progress
from embedjit.errors import EmbedjitError
from embedjit.keys import Key, plain_keys

_BYTES_PER_WORD = 200  # A Python string, its dictionary entry, and its slots in the tokenizer's tables.


class Encoded(NamedTuple):
    ids: np.ndarray
    offsets: np.ndarray
    words: list[Key]
    counts: np.ndarray


def spill_budget() -> float:
    """Bytes of tokens to hold in memory."""
    megabytes = os.environ.get("EMBEDJIT_SPILL_MB")
    if megabytes and not megabytes.isdigit():
        raise EmbedjitError(f"EMBEDJIT_SPILL_MB must be a whole number of megabytes, not {megabytes!r}.")
    return int(megabytes) * 1e6 if megabytes else limits.available_memory() / 4


class GrowingArray:
    def __init__(self, dtype: Any) -> None:
        self._dtype = dtype
        self._memory = bytearray()
        self._file: IO[bytes] | None = None

    def spill(self) -> None:
        if self._file is None:
            # It has no name, so the system removes it however this process ends.
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            self.extend(np.frombuffer(self._memory, self._dtype))
            self._memory = bytearray()

    def extend(self, values: np.ndarray) -> None:
        data = np.ascontiguousarray(values, self._dtype).data
        if self._file is None:
            self._memory += data
            return
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            advice = f"The corpus spills to {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a larger disk."
            raise OSError(error.errno, advice) from error

    def finish(self) -> np.ndarray:
        if self._file is None:
            return np.frombuffer(self._memory, self._dtype)
        with self._file:
            return np.frombuffer(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ), self._dtype)


class Builder:
    """A blank line is no sentence, but an empty list keeps its place among its caller's: hence `keep_empty`."""

    def __init__(self, keep_empty: bool = False) -> None:
        self._keep_empty = keep_empty
        self._id_of: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
        self._ids, self._offsets = GrowingArray(np.int32), GrowingArray(np.int64)
        self._counts = np.zeros(0, np.int64)
        self._tokens = self._sentences = self._last_end = 0
        self._budget = spill_budget()
        self._offsets.extend(np.zeros(1))

    def ids_of(self, words: Iterable[Any]) -> np.ndarray:
        """The id of each word; a new word gets the next one."""
        ids = np.fromiter(map(self._id_of.__getitem__, words), np.int32)
        if (distinct := len(self._id_of)) > limits.MAX_DISTINCT_WORDS:
            raise EmbedjitError(f"The corpus has more than {limits.MAX_DISTINCT_WORDS:,} distinct words, the limit.")
        if distinct > len(self._counts):
            growth = distinct // 4
            remedy = "Check the tokenizer, or drop rare words first."
            limits.require_memory(growth * _BYTES_PER_WORD, f"Reading on past {distinct:,} distinct words", remedy)
            self._counts = np.pad(self._counts, (0, distinct + growth - len(self._counts)))
        return ids

    def add(self, ids: np.ndarray, sentence_ends: np.ndarray) -> None:
        """Appends tokens. Sentences end after the given numbers of them, and an open one goes on in the next block."""
        ends = self._tokens + np.asarray(sentence_ends, np.int64)
        ends = ends if self._keep_empty else ends[np.diff(ends, prepend=self._last_end) > 0]
        self._last_end = int(ends[-1]) if len(ends) else self._last_end
        self._tokens += len(ids)
        self._sentences += len(ends)
        self._ids.extend(ids)
        self._offsets.extend(ends)
        np.add.at(self._counts, ids, 1)
        if 4 * self._tokens + 8 * self._sentences > self._budget:
            self._ids.spill()
            self._offsets.spill()
        progress.report("Reading", self._tokens, None, "tokens")

    def finish(self) -> Encoded:
        self.add(np.zeros(0, np.int32), np.zeros(int(self._tokens > self._last_end)))
        words = plain_keys(self._id_of)
        return Encoded(self._ids.finish(), self._offsets.finish(), words, self._counts[: len(words)])


class IdsByNumber:
    """The corpus's id for each word that an interner has numbered."""

    def __init__(self) -> None:
        self.ids, self._known = np.zeros(0, np.int32), 0

    def extend(self, ids: np.ndarray) -> None:
        known = self._known + len(ids)
        if known > len(self.ids):
            self.ids = np.pad(self.ids, (0, known))
        self.ids[self._known : known], self._known = ids, known


def check_offsets(offsets: Any, tokens: int) -> np.ndarray:
    offsets = np.asarray(offsets)
    usable = offsets.ndim == 1 and len(offsets) > 0 and offsets.dtype.kind in "iu"
    if not usable or offsets[0] != 0 or offsets[-1] != tokens or (offsets[1:] < offsets[:-1]).any():
        raise EmbedjitError(f"offsets must be integers that rise from 0 to the number of ids, {tokens:,}.")
    return offsets.astype(np.int64, copy=False)
