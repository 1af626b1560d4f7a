"""The Hogwild SGD kernels.

`hogwild` starts workers, which pull chunks of the corpus, which hold windows. Skip-gram and CBOW only choose a window's
input rows; the two losses only choose its output rows and their signs. The update itself is in step.py.
"""

import numpy as np
from numba import prange

from embedjit.draws import draw
from embedjit.jit import Int, inline, kernel, parallel_kernel, subroutine
from embedjit.layout import Job, Model, Scratch, copy_row, fetch, is_frozen, locate, row_at, scratch_of
from embedjit.merging import claim_rows, exchange_hot_rows
from embedjit.simd import (
    IN_LINE,
    LANES,
    LINE,
    add,
    address_of,
    fma,
    keep_rolled,
    load,
    multiply,
    prefetch,
    spread,
    store,
    take_ticket,
    zeros_like,
)
from embedjit.step import TILE, descend, descend_one, loss_of, score, tile_at, to_gradients
from embedjit.windows import Text, draw_noise, plan_windows

MAX_BLOCK = 10  # The largest `job.block`.
AHEAD = 2  # Rows are fetched this many windows before their use.
RING = 4  # So the lists of outputs for this many windows are kept in turn.
SEEN = 4096  # Entries in the table that spots a word repeated within a block.
USES = 5  # A noise word serves as a negative in this many blocks, so memory is asked for it only once,
LAG = 16  # and these blocks are this far apart, so that they seldom share a context word.
CACHED_NODES = 8  # Nodes this near the root need no fetching.
NOISE_MARGIN = USES * LAG + AHEAD  # A block reaches this many noise words past its cursor, and one for each negative.


@parallel_kernel
def hogwild(
    text: Text, model: Model, job: Job, team: Scratch, starts: np.ndarray, tickets: np.ndarray, tallies: np.ndarray
) -> None:
    for worker in prange(len(team.held)):
        work(text, model, job, team, starts, tickets, tallies, Int(worker))


@kernel
def work(
    text: Text,
    model: Model,
    job: Job,
    team: Scratch,
    starts: np.ndarray,
    tickets: np.ndarray,
    tallies: np.ndarray,
    worker: int,
) -> None:
    """Trains on the chunks that begin at `starts`, taking the next one until none is left.

    Each chunk's tally gets its measured loss, the predictions measured, and all its predictions.
    """
    own, trained = scratch_of(team, worker), Int(0)
    while True:
        if not job.isolated:
            exchange_hot_rows(model, own, trained > 0)
        ticket = take_ticket(tickets)
        if ticket >= len(starts):
            return
        start, stop = starts[ticket], min(starts[ticket] + job.chunk, len(text.ids))
        first, end, size = plan_windows(
            text, start, stop, job.left, job.right, job.shrink, job.seed, own.words, own.firsts, own.ends
        )
        margin = NOISE_MARGIN + job.negative
        draws = (len(own.noise) - margin) * (end - first) // job.chunk + margin if job.negative else 0
        for at in range(draws):
            own.noise[at] = draw_noise(model.noise, job.seed + 1, start * len(own.noise) + at)
        if job.isolated:
            claim_rows(model, job, own, size, draws)
        for at in range(size):
            own.rows[at] = locate(model, own, own.words[at])
        for at in range(draws):
            own.noise[at] = locate(model, own, model.first_output + own.noise[at])
        tallies[ticket, 0], tallies[ticket, 1], tallies[ticket, 2] = train_windows(
            model, job, own, first, end, size, draws, job.rate + job.slope * ticket, Int(draw(job.seed + 2, start))
        )
        trained += 1


@subroutine
def train_windows(
    model: Model, job: Job, own: Scratch, first: int, end: int, size: int, draws: int, rate: float, luck: int
) -> tuple[float, int, int]:
    """One pass over a planned chunk. `luck` picks the windows whose loss is measured."""
    slope, cursor, block, span = job.slope / (end - first), Int(0), own.seen[SEEN], len(own.outputs) // RING
    loss, measured, predictions = 0.0, 0, 0
    for centre in range(first - AHEAD, end if end > first else first - AHEAD):
        look_ahead(model, job, own, centre + AHEAD, size - 1, ((centre + AHEAD) & (RING - 1)) * span)
        if centre < first:
            continue
        rate += slope
        word, measuring = own.words[centre], (centre + luck) & (job.loss_every - 1) == 0
        start = (centre & (RING - 1)) * span
        after_path = start + (model.paths[word + 1] - model.paths[word] if job.hs else 0)
        stop = fill_tile(own, after_path + job.negative + (job.negative > 0))
        at = own.firsts[centre] + (own.firsts[centre] == centre)
        while at < own.ends[centre]:
            if job.negative:
                cursor *= cursor + NOISE_MARGIN + job.negative < draws  # Repeated words make more blocks than planned.
                cursor = list_samples(model, job, own, word, after_path, cursor)
            if job.sg:
                block += 1
                inputs, at = list_contexts(model, job, own, centre, at, block)
                loss += step_contexts(model, own, inputs, start, stop, rate, measuring)
            else:
                inputs, at = 1, own.ends[centre]
                pool_contexts(model, job, own, centre)
                loss += step_pooled(model, own, start, stop, rate, measuring)
                spread_change(model, job, own, centre)
            measured += inputs * measuring
            predictions += inputs
    own.seen[SEEN] = block
    return loss, measured, predictions


@inline
def look_ahead(model: Model, job: Job, own: Scratch, centre: int, last: int, start: int) -> None:
    """Asks memory for a coming window's rows, and lists its path."""
    fetch(own.rows[min(centre + job.right, last)], model.width)
    word = own.words[min(centre, last)]
    if job.negative:
        fetch(locate(model, own, model.first_output + word), model.width)
    if job.hs:
        prefetch(row_at(model.paths, own.words[min(centre + 2 * AHEAD, last)]))
        later = model.paths[own.words[min(centre + AHEAD, last)]]
        prefetch(row_at(model.points, later))
        prefetch(row_at(model.points, later + LINE - 1))
        prefetch(row_at(model.codes, later + CACHED_NODES))
        list_path(model, own, word, start)


# The two losses list the outputs.


@inline
def list_path(model: Model, own: Scratch, word: int, start: int) -> None:
    """Hierarchical softmax: the outputs are the nodes above the word, signed by the branch taken."""
    first = model.paths[word]
    for j in range(model.paths[word + 1] - first):
        keep_rolled()
        row = locate(model, own, model.first_node + model.points[np.uint64(first + j)])
        own.outputs[np.uint64(start + j)] = row
        own.signs[np.uint64(start + j)] = 1 - 2 * np.int32(model.codes[np.uint64(first + j)])
        if j >= CACHED_NODES:
            fetch(row, model.width)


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
            fetch(own.noise[np.uint64(cursor + (min(USES, job.negative) - 1) * LAG + AHEAD)], model.width)
        row = own.noise[np.uint64(cursor + uses * LAG)]
        at = np.uint64(listed + 1 + j)
        own.outputs[at], own.signs[at] = row, -np.int32(row != target)
        uses = uses + 1 if uses + 1 < USES else 0
    return cursor


@inline
def fill_tile(own: Scratch, stop: int) -> int:
    """Puts outputs that do nothing after `stop`, to fill the last tile."""
    for j in range(TILE - 1):
        own.outputs[np.uint64(stop + j)], own.signs[np.uint64(stop + j)] = row_at(own.spare, MAX_BLOCK), 0
    return stop


# Skip-gram: the context words are the inputs.


@inline
def list_contexts(model: Model, job: Job, own: Scratch, centre: int, at: int, block: int) -> tuple[int, int]:
    """Skip-gram: lists context words from `at` as inputs, up to a repeat. Returns their number and where it stopped."""
    count, end = Int(0), own.ends[centre]
    while at < end and count < job.block:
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
def step_contexts(
    model: Model, own: Scratch, inputs: int, start: int, stop: int, rate: float, measuring: bool
) -> float:
    """Steps the listed inputs against the listed outputs, a tile at a time. Returns their loss, if `measuring`."""
    loss, scores = 0.0, address_of(own.scores)
    for first in range(start, stop, TILE):
        tile = tile_at(own.outputs, first)
        score(own.inputs, inputs, tile, model.width, scores)
        if measuring:
            loss += loss_of(scores, inputs, row_at(own.signs, first))
        to_gradients(scores, inputs, row_at(own.signs, first), rate)
        descend(own.inputs, inputs, tile, scores, model.width)
    return loss


# CBOW: the one input is the contexts' mean or sum. It is the first spare row, and its change is the second.


@inline
def pool_contexts(model: Model, job: Job, own: Scratch, centre: int) -> None:
    first, count = own.firsts[centre], own.ends[centre] - own.firsts[centre] - 1
    pooled = own.inputs[0] = row_at(own.spare, 0)
    scale = spread(1 / count if job.cbow_mean else 1)
    for i in range(count):
        keep_rolled()
        own.inputs[np.uint64(1 + i)] = own.rows[np.uint64(first + i + (first + i >= centre))]
    last = model.width - LANES
    for k in range(0, model.width, 4 * LANES):
        # Four sums at a time stay in registers. At a row's end, some are the same.
        places = (k, min(k + LANES, last), min(k + 2 * LANES, last), min(k + 3 * LANES, last))
        sums = zeros_like(places)
        for i in range(count):
            keep_rolled()
            sums = add(sums, load(own.inputs[np.uint64(1 + i)], places))
        store(pooled, places, multiply(sums, scale))
        store(row_at(own.spare, 1), places, spread(0))


@inline
def step_pooled(model: Model, own: Scratch, start: int, stop: int, rate: float, measuring: bool) -> float:
    """Like `step_contexts`, but all tiles are scored first, so that their sigmoids overlap in time."""
    loss, slot = 0.0, Int(0)
    for first in range(start, stop, TILE):
        score(own.inputs, Int(1), tile_at(own.outputs, first), model.width, row_at(own.scores, slot))
        if measuring:
            loss += loss_of(row_at(own.scores, slot), Int(1), row_at(own.signs, first))
        to_gradients(row_at(own.scores, slot), Int(1), row_at(own.signs, first), rate)
        slot += LANES
    slot = Int(0)
    for first in range(start, stop, TILE):
        tile = tile_at(own.outputs, first)
        descend_one(own.inputs[0], row_at(own.spare, 1), tile, row_at(own.scores, slot), model.width)
        slot += LANES
    return loss


@inline
def spread_change(model: Model, job: Job, own: Scratch, centre: int) -> None:
    """Moves the contexts so that their mean or sum moves by the pooled input's change."""
    first, count = own.firsts[centre], own.ends[centre] - own.firsts[centre] - 1
    change, scale = row_at(own.spare, 1), spread(1 if job.cbow_mean else 1 / count)
    for at in range(first, first + count):
        context = np.uint64(at + (at >= centre))
        if not is_frozen(model, own.words[context]):
            row = own.rows[context]
            for byte in range(0, 4 * model.width, 4 * LINE):
                keep_rolled()
                store(row + byte, IN_LINE, fma(load(change + byte, IN_LINE), scale, load(row + byte, IN_LINE)))
