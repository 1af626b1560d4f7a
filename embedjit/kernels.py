"""The Hogwild SGD kernels.

Skip-gram and CBOW only choose the input rows; the two losses only choose the output rows and their signs. The update
itself is in step.py. Read from the bottom up: `hogwild` starts workers, which pull chunks, which hold windows.
"""

import os
from typing import NamedTuple

import numpy as np
from numba import prange

from embedjit.jit import inline, kernel, parallel_kernel, subroutine
from embedjit.simd import (
    LANES,
    LINE,
    add,
    add_to,
    address_of,
    fma,
    keep_rolled,
    load,
    multiply,
    prefetch,
    spread,
    store,
    subtract,
    take_ticket,
    total,
)
from embedjit.step import TILE, descend, loss_of, score, tile_at
from embedjit.windows import Text, draw_noise, plan_windows

MAX_BLOCK = 10  # The most context words in one step, and so the most that share negatives.
AHEAD = 2  # Rows are fetched this many windows before their use.
SEEN = 4096  # Entries in the table that spots a word repeated within a block.


class Model(NamedTuple):
    """The weights, and the vocabulary's tables. Word w has input row w."""

    weights: np.ndarray  # float32, from simd.aligned_zeros
    width: int  # the vector size, rounded up to whole lanes
    first_output: int  # Negative sampling gives word w the row first_output + w,
    first_node: int  # and hierarchical softmax gives node n the row first_node + n.
    noise: np.ndarray
    codes: np.ndarray
    points: np.ndarray
    paths: np.ndarray  # Word w owns codes and points [paths[w]:paths[w + 1]].
    frozen: np.ndarray  # bool, by word; empty if none is


class Job(NamedTuple):
    """What to do with ids[start:stop] of a `Text`."""

    sg: bool
    hs: bool
    negative: int
    cbow_mean: bool
    left: int
    right: int
    shrink: bool
    chunk: int  # tokens that a worker takes at a time
    loss_every: int  # The loss is measured on one window in this many.
    start: int
    stop: int
    seed: int
    rate: float  # at position 0
    slope: float  # its change per token
    budget: float
    reuse: int
    lag: int


class Scratch(NamedTuple):
    """A worker's own memory. For several workers, each array has one more axis in front."""

    slots: np.ndarray  # int32, by row: n > 0 if this worker uses private[n] in its place
    private: np.ndarray  # float32 rows
    words: np.ndarray  # int64; these three are filled by plan_windows
    firsts: np.ndarray
    ends: np.ndarray
    rows: np.ndarray  # int64: the address of each of those words' input row
    noise: np.ndarray  # int64: addresses of the output rows of noise words
    inputs: np.ndarray  # int64: the addresses in the current block
    outputs: np.ndarray
    signs: np.ndarray  # float32, one per output
    scores: np.ndarray  # float32
    spare: np.ndarray  # float32 rows: MAX_BLOCK for inputs that are not weights, then one that fills tiles
    seen: np.ndarray  # int64
    tally: np.ndarray  # float64: measured loss, measured predictions, all predictions


@inline
def row_at(table: np.ndarray, row: int) -> int:
    return address_of(table) + row * table.strides[0]


@inline
def locate(model: Model, own: Scratch, row: int) -> int:
    slot = own.slots[np.uint64(row)]
    return row_at(own.private, slot) if slot else row_at(model.weights, row)


@inline
def fetch(row: int, width: int) -> None:
    for k in range(0, width, LINE):
        keep_rolled()
        prefetch(row + 4 * k)


@inline
def copy_row(source: int, target: int, width: int) -> None:
    for k in range(0, width, LANES):
        keep_rolled()
        store(target, k, load(source, k))


@inline
def is_frozen(model: Model, word: int) -> bool:
    return len(model.frozen) > 0 and model.frozen[word]


@inline
def list_path(model: Model, own: Scratch, word: int) -> int:
    """Hierarchical softmax: the outputs are the nodes above the word, signed by the branch taken."""
    first = model.paths[word]
    length = model.paths[word + 1] - first
    for j in range(length):
        keep_rolled()
        at = np.uint64(first + j)
        own.outputs[j] = locate(model, own, model.first_node + model.points[at])
        own.signs[j] = 1 - 2 * np.int32(model.codes[at])
    return length


@inline
def list_samples(model: Model, job: Job, own: Scratch, word: int, listed: int, cursor: int) -> int:
    """Negative sampling: adds the word itself and its negatives to the outputs. Returns the next cursor."""
    target = locate(model, own, model.first_output + word)
    own.outputs[np.uint64(listed)], own.signs[np.uint64(listed)] = target, 1
    uses = 0
    for j in range(job.negative):
        keep_rolled()
        if uses == 0:
            cursor += 1
            fetch(own.noise[np.uint64(cursor + (min(job.reuse, job.negative) - 1) * job.lag + AHEAD)], model.width)
        row = own.noise[np.uint64(cursor + uses * job.lag)]
        at = np.uint64(listed + 1 + j)
        own.outputs[at], own.signs[at] = row, -np.int32(row != target)
        uses = uses + 1 if uses + 1 < job.reuse else 0
    return cursor


@inline
def update(model: Model, own: Scratch, inputs: int, outputs: int, rate: float, measured: bool) -> None:
    """Steps the listed inputs against the listed outputs, a tile at a time."""
    for j in range(TILE - 1):
        own.outputs[np.uint64(outputs + j)], own.signs[np.uint64(outputs + j)] = row_at(own.spare, MAX_BLOCK), 0
    for first in range(0, outputs, TILE):
        tile = tile_at(own.outputs, first)
        score(own.inputs, inputs, tile, model.width, own.scores)
        if measured:
            own.tally[0] += loss_of(own.scores, inputs, own.signs, first)
        descend(own.inputs, inputs, tile, address_of(own.signs) + 4 * first, rate, model.width, own.scores)
    own.tally[1] += inputs * measured
    own.tally[2] += inputs


@inline
def list_contexts(model: Model, own: Scratch, centre: int, at: int, limit: int, block: int) -> tuple[int, int]:
    """Skip-gram: lists context words from `at` as inputs, up to a repeat. Returns their number and where it stopped."""
    count, end = 0, own.ends[centre]
    while at < end and count < limit:
        word = own.words[np.uint64(at)]
        if own.seen[np.uint64(word & (SEEN - 1))] == block:
            break
        own.seen[np.uint64(word & (SEEN - 1))] = block
        row = own.rows[np.uint64(at)]
        if is_frozen(model, word):
            copy_row(row, row_at(own.spare, count), model.width)
            row = row_at(own.spare, count)
        own.inputs[np.uint64(count)] = row
        count += 1
        at += 1 + (at + 1 == centre)
    return count, at


@inline
def pool_contexts(model: Model, job: Job, own: Scratch, centre: int) -> None:
    """CBOW: lists one input, the mean or sum of the contexts. A second copy remembers where it started."""
    first, count = own.firsts[centre], own.ends[centre] - own.firsts[centre] - 1
    for i in range(count):
        keep_rolled()
        own.inputs[i + 1] = own.rows[np.uint64(first + i + (first + i >= centre))]
    pooled = (row_at(own.spare, 0), row_at(own.spare, 1))
    own.inputs[0] = pooled[0]
    scale = spread(1 / count if job.cbow_mean else 1)
    for k in range(0, model.width, LINE):
        keep_rolled()
        low = high = spread(0)
        for i in range(count):
            keep_rolled()
            low, high = add(low, load(own.inputs[i + 1], k)), add(high, load(own.inputs[i + 1], k + LANES))
        store(pooled, k, multiply(low, scale))
        store(pooled, k + LANES, multiply(high, scale))


@inline
def spread_error(model: Model, job: Job, own: Scratch, centre: int) -> None:
    """CBOW: moves the contexts so that their mean or sum moves as the pooled input did."""
    first, count = own.firsts[centre], own.ends[centre] - own.firsts[centre] - 1
    if len(model.frozen):
        for i in range(count):
            keep_rolled()
            if model.frozen[own.words[first + i + (first + i >= centre)]]:
                own.inputs[i + 1] = row_at(own.spare, 2)
    after, before = row_at(own.spare, 0), row_at(own.spare, 1)
    scale = spread(1 if job.cbow_mean else 1 / count)
    for k in range(0, model.width, LINE):
        keep_rolled()
        low = multiply(subtract(load(after, k), load(before, k)), scale)
        high = multiply(subtract(load(after, k + LANES), load(before, k + LANES)), scale)
        for i in range(count):
            keep_rolled()
            row = own.inputs[i + 1]
            add_to(row, k, low)
            add_to(row, k + LANES, high)


@inline
def fetch_outputs(model: Model, job: Job, own: Scratch, word: int, later_word: int) -> None:
    if job.negative:
        fetch(locate(model, own, model.first_output + word), model.width)
    if job.hs:
        prefetch(row_at(model.points, model.paths[later_word + 1] - 1))
        prefetch(row_at(model.codes, model.paths[later_word + 1] - 1))
        for at in range(model.paths[word] + 8, model.paths[word + 1]):  # Nodes nearer the root stay in cache.
            fetch(locate(model, own, model.first_node + model.points[at]), model.width)


@inline
def block_limit(model: Model, job: Job, own: Scratch, size: int, rate: float) -> int:
    squares, sampled = spread(0), 0
    for at in range(0, size, 1 + size // 64):
        sampled += 1
        for k in range(0, model.width, LANES):
            keep_rolled()
            squares = fma(load(own.rows[at], k), load(own.rows[at], k), squares)
    stiffness = rate * total(squares) / sampled
    return max(1, int(job.budget / stiffness)) if stiffness * MAX_BLOCK > job.budget else MAX_BLOCK


@subroutine
def train_windows(model: Model, job: Job, own: Scratch, start: int, stop: int, planned: tuple[int, int, int], draws: int) -> None:
    first, end, size = planned
    for at in range(size):
        own.rows[at] = locate(model, own, own.words[at])
    for at in range(draws + job.reuse * job.lag + job.negative + AHEAD if job.negative else 0):
        own.noise[at] = locate(model, own, model.first_output + own.noise[at])
    for at in range(SEEN):
        own.seen[at] = 0
    rate, slope = job.rate + job.slope * start, job.slope * (stop - start) / (end - first)
    limit, cursor, block = MAX_BLOCK, 0, 0

    for centre in range(first, end):
        if (centre - first) % 256 == 0:
            limit = block_limit(model, job, own, size, rate)
        fetch(own.rows[min(centre + job.right + AHEAD, size - 1)], model.width)
        fetch_outputs(model, job, own, own.words[min(centre + AHEAD, size - 1)], own.words[min(centre + 2 * AHEAD, size - 1)])
        rate += slope
        if own.ends[centre] - own.firsts[centre] < 2:
            continue
        word = own.words[centre]
        measured = (centre + job.seed) & (job.loss_every - 1) == 0
        nodes = list_path(model, own, word) if job.hs else 0
        outputs = nodes + (job.negative + 1 if job.negative else 0)
        at = own.firsts[centre] + (own.firsts[centre] == centre)
        while at < own.ends[centre]:
            if job.negative:
                cursor = list_samples(model, job, own, word, nodes, cursor if cursor < draws else 0)
            if job.sg:
                block += 1
                count, at = list_contexts(model, own, centre, at, limit, block)
                update(model, own, count, outputs, rate, measured)
            else:
                pool_contexts(model, job, own, centre)
                update(model, own, 1, outputs, rate, measured)
                spread_error(model, job, own, centre)
                break


@inline
def plan_chunk(text: Text, model: Model, job: Job, own: Scratch, start: int, stop: int):
    planned = plan_windows(text, start, stop, job.left, job.right, job.shrink, job.seed, own.words, own.firsts, own.ends)
    spare = job.reuse * job.lag + job.negative + AHEAD
    draws = (len(own.noise) - spare) * (planned[1] - planned[0]) // job.chunk
    for at in range(draws + spare if job.negative else 0):
        own.noise[at] = draw_noise(model.noise, job.seed + 1, start * len(own.noise) + at)
    return planned, draws


@inline
def merge_hot(model: Model, own: Scratch, hot: np.ndarray) -> None:
    for slot in range(len(hot)):
        shared, mine, base = row_at(model.weights, hot[slot]), row_at(own.private, 1 + slot), row_at(own.private, 1 + len(hot) + slot)
        apart = together = spread(0)
        for k in range(0, model.width, LANES):
            keep_rolled()
            a, b = subtract(load(mine, k), load(base, k)), subtract(load(shared, k), load(base, k))
            apart, together = fma(a, a, fma(b, b, apart)), fma(add(a, b), add(a, b), together)
        scale = spread(total(apart) / total(together) if total(together) > total(apart) else 1)
        for k in range(0, model.width, LANES):
            keep_rolled()
            a, b = subtract(load(mine, k), load(base, k)), subtract(load(shared, k), load(base, k))
            store((shared, mine, base), k, fma(add(a, b), scale, load(base, k)))


@kernel
def work(text: Text, model: Model, job: Job, team: Scratch, worker: int, hot: np.ndarray, tickets: np.ndarray) -> None:
    own = Scratch(
        team.slots[0], team.private[worker], team.words[worker], team.firsts[worker], team.ends[worker], team.rows[worker],
        team.noise[worker], team.inputs[worker], team.outputs[worker], team.signs[worker], team.scores[worker],
        team.spare[worker], team.seen[worker], team.tally[worker],
    )
    for slot in range(len(hot)):
        copy_row(row_at(model.weights, hot[slot]), row_at(own.private, 1 + slot), model.width)
        copy_row(row_at(own.private, 1 + slot), row_at(own.private, 1 + len(hot) + slot), model.width)
    while True:
        start = job.start + take_ticket(tickets) * job.chunk
        if start >= job.stop:
            break
        stop = min(start + job.chunk, job.stop)
        planned, draws = plan_chunk(text, model, job, own, start, stop)
        if planned[1] > planned[0]:
            train_windows(model, job, own, start, stop, planned, draws)
            merge_hot(model, own, hot)


@parallel_kernel
def hogwild(text: Text, model: Model, job: Job, team: Scratch, workers: int, hot: np.ndarray, tickets: np.ndarray) -> None:
    for worker in prange(workers):
        work(text, model, job, team, np.int64(worker), hot, tickets)
