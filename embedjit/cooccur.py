"""Counts word-context pairs straight into CSR, with no table of pairs.

The kept words are laid out in a line, a shard at a time. Each word's places in it are indexed, so that one thread can
add up that word's whole row in a dense array. Weights are whole numbers of a small unit, so all sums are exact.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numba.cpython.unsafe.numbers import trailing_zeros

from embedjit import progress
from embedjit.corpus import Corpus
from embedjit.draws import Bits, derive_seed, skip
from embedjit.errors import EmbedjitError, one_of
from embedjit.jit import Int, inline, kernel
from embedjit.limits import available_memory, require_memory
from embedjit.matrix import Counts, csr_from
from embedjit.reading import read_corpus
from embedjit.settings import SENTENCE, Window, check_seed, check_window, window_sides
from embedjit.simd import address_of, prefetch
from embedjit.threads import ahead_in_threads, balanced_ranges, in_threads, resolve_workers
from embedjit.vocab import Vocab
from embedjit.windows import Text, is_kept, text_of

WEIGHTINGS = ("linear", "flat", "harmonic")

SHARD = 2**25  # places in a line
_TASK = 2**21  # pairs that a thread counts at a time
_HARMONIC_UNIT = 16 * math.lcm(*range(1, 17))  # 1/d is exact up to d = 16, and beyond it within d / 2e7 of itself.
_END = -1  # Stands between sentences. A gap is the word after the vocabulary's last.


class Plan(NamedTuple):
    """How to count."""

    words: int
    left: int
    right: int
    weights: np.ndarray  # float64 whole numbers, for the offsets -left to right
    columns_per_word: int  # 1, or for positional contexts one for each offset
    keep_gaps: bool
    subsampled: bool
    seed: int


class _Row(NamedTuple):
    """A dense row. Two levels of bits give its filled columns in order, without a sort or a scan of them all."""

    sums: np.ndarray
    bits: np.ndarray  # one for each column
    groups: np.ndarray  # one for each word of `bits`


def cooccurrences(
    corpus: Any,
    window: Window = 10,
    min_count: int = 5,
    sample: float = 0,
    weighting: str = "linear",
    keep_gaps: bool = False,
    positional: bool = False,
    seed: int | None = 1,
    workers: int | None = None,
    max_final_vocab: int | None = None,
    client: Any = None,
) -> Counts:
    """The weighted count of each word with each context in its window.

    A pair at distance d weighs (window - d + 1) / window if `weighting` is "linear", 1 if "flat", 1/d if "harmonic".
    `keep_gaps` leaves a dropped token's place empty. `positional` makes contexts such as "dog_-2".
    """
    window, seed, threads = check_window(window), check_seed(seed), resolve_workers(workers)
    one_of("weighting", weighting, WEIGHTINGS)
    if window == SENTENCE and positional:
        raise EmbedjitError("Positional contexts need a window of a fixed size.")
    corpus = read_corpus(corpus, client, workers)
    vocab = Vocab.select(
        corpus.words, corpus.counts, min_count=min_count, max_final_vocab=max_final_vocab, sample=sample
    )
    vocab.require_pairs(corpus)
    left, right = window_sides(window, corpus.longest_sentence)
    weights, unit = _weights("flat" if (window, weighting) == (SENTENCE, "linear") else weighting, left, right)
    per_word = len(weights) if positional else 1
    plan = Plan(len(vocab), left, right, weights, per_word, bool(keep_gaps), vocab.sample > 0, derive_seed(seed))
    if isinstance(corpus, Corpus):
        matrix = count_pairs(corpus, 0, vocab, plan, threads)
    else:
        matrix = corpus.summed(count_pairs, vocab, plan, 1)
    matrix.data /= unit

    contexts = list(vocab.words)
    if positional:
        used = np.bincount(matrix.indices, minlength=matrix.shape[1]) > 0
        contexts = [
            f"{vocab.words[c // len(weights)]}_{c % len(weights) - left}" for c in np.flatnonzero(used).tolist()
        ]
        matrix = csr_from(matrix.data, (np.cumsum(used) - 1)[matrix.indices], matrix.indptr, len(contexts))
    settings = {"window": window, "min_count": int(min_count), "sample": vocab.sample, "weighting": weighting}
    settings |= {"keep_gaps": bool(keep_gaps), "positional": bool(positional), "seed": seed}
    return Counts(matrix, vocab.words, contexts, vocab.counts, settings)


def _weights(weighting: str, left: int, right: int) -> tuple[np.ndarray, int]:
    """Each offset's weight, as a whole number of 1/unit, and that unit."""
    unit = {"flat": 1, "linear": math.lcm(left or 1, right or 1), "harmonic": _HARMONIC_UNIT}[weighting]

    def side(reach: int) -> np.ndarray:
        distance = np.arange(1, reach + 1)
        shares = {"flat": np.ones(reach), "linear": (reach - distance + 1) / max(1, reach), "harmonic": 1 / distance}
        return np.rint(unit * shares[weighting])

    return np.concatenate([side(left)[::-1], [0], side(right)]), unit


def count_pairs(corpus: Corpus, tokens_before: int, vocab: Vocab, plan: Plan, workers: int) -> scipy.sparse.csr_array:
    """The counts in whole units. `tokens_before` places this corpus in a larger one, whose draws it then repeats."""
    columns = plan.words * plan.columns_per_word
    require_memory(12 * columns * workers, f"Counting {columns:,} contexts", "Narrow the window, or raise min_count.")
    total = scipy.sparse.csr_array((plan.words, columns))
    plan = plan._replace(seed=skip(plan.seed, tokens_before))
    for line, first, end, read in _lines(text_of(corpus, vocab), plan):
        shard = _count_line(line, first, end, plan, workers, read, corpus.token_count)
        require_memory(12 * (total.nnz + shard.nnz) * bool(total.nnz), "Counting on", "Raise min_count or sample.")
        total = total + shard if total.nnz else shard
    return total


def _lines(text: Text, plan: Plan) -> Iterator[tuple[np.ndarray, int, int, tuple[int, int]]]:
    """Each shard's line, in which the places from `first` to `end` have whole windows, and the tokens that it adds."""
    line = np.full(min(SHARD, len(text.ids) + len(text.offsets)) + plan.left + plan.right + 4, _END, np.int32)
    position, first, size = 0, 1, 1
    while position < len(text.ids):
        before, sentence = position, int(np.searchsorted(text.offsets, position, "right"))
        position, size = _lay_out(text, plan, position, sentence, line, size)
        end = size if position == len(text.ids) else max(first, size - plan.right)
        yield line, first, end, (before, position)
        kept = max(0, end - plan.left - 1)
        line[: size - kept] = line[kept:size]
        first, size = end - kept, size - kept


def _count_line(
    line: np.ndarray, first: int, end: int, plan: Plan, workers: int, read: tuple[int, int], tokens: int
) -> scipy.sparse.csr_array:
    starts, places = _index_places(line, first, end, plan.words, workers)
    columns, reach = plan.words * plan.columns_per_word, plan.left + plan.right
    row_ends = np.zeros(plan.words + 1, np.int64)
    most_cells = np.minimum(np.diff(starts) * reach, columns)

    def count_rows(rows: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        room, blocks = most_cells[rows[0] : rows[1]].sum(), (columns + plan.columns_per_word) // 64 + 1
        indices, values = np.empty(room, np.int32), np.empty(room)
        row = _Row(np.zeros(64 * blocks), np.zeros(blocks, Bits), np.zeros(blocks // 64 + 1, Bits))
        found = _count_rows(line, starts, places, *rows, plan, row, indices, values, row_ends[1:])
        return indices[:found], values[:found]

    # The system gives memory only to the part of these that is filled.
    room, cells = min(int(most_cells.sum()), available_memory() // 16), 0
    indices, values = np.empty(room, np.int32), np.empty(room)
    tasks = balanced_ranges((starts - starts[0]) * reach, max(_TASK, 4 * columns))
    for done, part in enumerate(ahead_in_threads(count_rows, tasks, workers), 1):
        start, cells = cells, cells + len(part[0])
        if cells > room:
            raise EmbedjitError(f"Memory has room for only {room:,} counts. Narrow the window, or raise min_count.")
        indices[start:cells], values[start:cells] = part
        progress.report("Counting", read[0] + (read[1] - read[0]) * done / len(tasks), tokens, "tokens")
    indices.resize(cells, refcheck=False)
    values.resize(cells, refcheck=False)
    return csr_from(values, indices, np.cumsum(row_ends), columns)


@kernel
def _lay_out(text: Text, plan: Plan, position: int, sentence: int, line: np.ndarray, size: int) -> tuple[int, int]:
    """Adds tokens from `position` to line[:size] until it is full. Returns the new position and size."""
    while position < len(text.ids) and size < len(line) - 1:
        stop = min(text.offsets[sentence], position + len(line) - 1 - size)
        for at in range(position, stop):
            word = text.words[np.uint32(text.ids[np.uint64(at)])]
            kept = is_kept(text, plan.seed, at) if plan.subsampled else word >= 0
            line[np.uint64(size)] = plan.words + (word - plan.words) * kept
            size += kept | plan.keep_gaps
        position = stop
        if position == text.offsets[sentence]:
            line[size] = _END
            size += 1
            sentence += 1
    return position, size


def _index_places(line: np.ndarray, first: int, end: int, words: int, workers: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort, which returns (starts, places): word w is at the places[starts[w]:starts[w + 1]]."""
    threads = min(workers, 1 + (end - first) // (_TASK + words))
    cuts, places = np.linspace(first, end, threads + 1).astype(int).tolist(), np.empty(end - first, np.int32)
    tallies = np.zeros((threads, words + 2), np.int64)  # The ends of sentences come first, and gaps last.
    in_threads(lambda n: _deal(line, cuts[n], cuts[n + 1], tallies[n], places[:0]), range(threads), threads)
    cursors = np.ascontiguousarray(np.cumsum(tallies.T).reshape(-1, threads).T - tallies)
    starts = cursors[0, 1:].copy()
    in_threads(lambda n: _deal(line, cuts[n], cuts[n + 1], cursors[n], places), range(threads), threads)
    return starts, places


@kernel
def _deal(line: np.ndarray, first: int, end: int, cursors: np.ndarray, places: np.ndarray) -> None:
    """Writes each place at its word's cursor, and moves that on. With no `places`, it only counts."""
    for place in range(first, end):
        word = np.uint64(line[np.uint64(place)] + 1)
        if len(places):
            places[np.uint64(cursors[word])] = place
        cursors[word] += 1


@inline
def _add_side(line: np.ndarray, place: int, step: int, reach: int, plan: Plan, row: _Row, marking: bool) -> None:
    for distance in range(1, reach + 1):
        word, offset = line[np.uint64(place + step * distance)], plan.left + step * distance
        if word == _END:
            break
        column = np.uint64(word if plan.columns_per_word == 1 else word * plan.columns_per_word + offset)
        row.sums[column] += plan.weights[np.uint64(offset)]
        if marking:
            row.bits[column >> Bits(6)] |= Bits(1) << (column & Bits(63))
            row.groups[column >> Bits(12)] |= Bits(1) << (column >> Bits(6) & Bits(63))


@inline
def _mark_by_scan(row: _Row) -> None:
    for block in range(len(row.bits)):
        filled = Bits(0)
        for bit in range(64):
            filled |= Bits(row.sums[np.uint64(64 * block + bit)] != 0) << Bits(bit)
        row.bits[block] = filled
        row.groups[block >> 6] |= Bits(1) << Bits(block & 63)


@kernel
def _count_rows(
    line: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
    first: int,
    end: int,
    plan: Plan,
    row: _Row,
    indices: np.ndarray,
    values: np.ndarray,
    sizes: np.ndarray,
) -> int:
    """Writes the rows of the words from `first` to `end`, one after the other. Returns the number of cells."""
    found, (sums, bits, groups) = 0, row
    for word in range(first, end):
        before, marking = found, (starts[word + 1] - starts[word]) * (plan.left + plan.right) < len(sums) // 6
        for at in range(starts[word], starts[word + 1]):
            soon = address_of(line) + 4 * places[np.uint64(min(at + 16, len(places) - 1))]
            prefetch(soon - 4 * plan.left)
            prefetch(soon + 4 * plan.right)
            _add_side(line, places[at], -1, plan.left, plan, row, marking)
            _add_side(line, places[at], 1, plan.right, plan, row, marking)
        if not marking:  # A common word has so many pairs that a scan is cheaper.
            _mark_by_scan(row)
        for group in range(len(groups)):
            while groups[group]:
                block = 64 * group + Int(trailing_zeros(groups[group]))
                groups[group] &= groups[group] - Bits(1)
                left, bits[block] = bits[block], 0
                while left:
                    column = 64 * block + Int(trailing_zeros(left))
                    left &= left - Bits(1)
                    if column < plan.words * plan.columns_per_word:
                        indices[np.uint64(found)], values[np.uint64(found)] = column, sums[np.uint64(column)]
                        found += 1
                    sums[np.uint64(column)] = 0
        sizes[word] = found - before
    return found
