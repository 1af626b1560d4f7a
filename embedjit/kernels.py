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
    LANES,
    LINE,
    add,
    add_to,
    address_of,
    keep_rolled,
    load,
    multiply,
    prefetch,
    spread,
    store,
    subtract,
    take_ticket,
)
from embedjit.step import TILE, descend, loss_of, score, tile_at
from embedjit.windows import Text, draw_noise, plan_windows

MAX_BLOCK = 10  # The most context words in one step, and so the most that share negatives.
AHEAD = 2  # Rows are fetched this many windows before their use.
SEEN = 4096  # Entries in the table that spots a word repeated within a block.
USES = 5  # A noise word serves as a negative in this many blocks, so memory is asked for it only once,
LAG = 16  # and these blocks are this far apart, so that they seldom share a context word.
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
    slope, cursor, block = job.slope / (end - first), Int(0), own.seen[SEEN]
    loss, measured, predictions = 0.0, 0, 0
    for centre in range(first, end):
        fetch_ahead(model, job, own, centre, size - 1)
        rate += slope
        word, measuring = own.words[centre], (centre + luck) & (job.loss_every - 1) == 0
        nodes = list_path(model, own, word) if job.hs else Int(0)
        at = own.firsts[centre] + (own.firsts[centre] == centre)
        while at < own.ends[centre]:
            if job.negative:
                cursor *= cursor + NOISE_MARGIN + job.negative < draws  # Repeated words make more blocks than planned.
                cursor = list_samples(model, job, own, word, nodes, cursor)
            block += 1
            if job.sg:
                inputs, at = list_contexts(model, own, centre, at, block)
            else:
                inputs, at = pool_contexts(model, job, own, centre)
            loss += update(model, own, inputs, nodes + job.negative + (job.negative > 0), rate, measuring)
            if not job.sg:
                spread_error(model, job, own, centre)
            measured += inputs * measuring
            predictions += inputs
    own.seen[SEEN] = block
    return loss, measured, predictions


@inline
def update(model: Model, own: Scratch, inputs: int, outputs: int, rate: float, measuring: bool) -> float:
    """Steps the listed inputs against the listed outputs, a tile at a time. Returns their loss, if `measuring`."""
    for j in range(TILE - 1):
        own.outputs[np.uint64(outputs + j)], own.signs[np.uint64(outputs + j)] = row_at(own.spare, MAX_BLOCK), 0
    loss = 0.0
    for first in range(0, outputs, TILE):
        tile = tile_at(own.outputs, first)
        score(own.inputs, inputs, tile, model.width, own.scores)
        if measuring:
            loss += loss_of(own.scores, inputs, own.signs, first)
        descend(own.inputs, inputs, tile, address_of(own.signs) + 4 * first, rate, model.width, own.scores)
    return loss


# The outputs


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
            fetch(own.noise[np.uint64(cursor + (min(USES, job.negative) - 1) * LAG + AHEAD)], model.width)
        row = own.noise[np.uint64(cursor + uses * LAG)]
        at = np.uint64(listed + 1 + j)
        own.outputs[at], own.signs[at] = row, -np.int32(row != target)
        uses = uses + 1 if uses + 1 < USES else 0
    return cursor


# The inputs


@inline
def list_contexts(model: Model, own: Scratch, centre: int, at: int, block: int) -> tuple[int, int]:
    """Skip-gram: lists context words from `at` as inputs, up to a repeat. Returns their number and where it stopped."""
    count, end = Int(0), own.ends[centre]
    while at < end and count < MAX_BLOCK:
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
def pool_contexts(model: Model, job: Job, own: Scratch, centre: int) -> tuple[int, int]:
    """CBOW: lists one input, the mean or sum of all the contexts. A second copy remembers where it started."""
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
    return Int(1), own.ends[centre]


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
def fetch_ahead(model: Model, job: Job, own: Scratch, centre: int, last: int) -> None:
    """Asks memory for the rows of the coming windows."""
    fetch(own.rows[min(centre + job.right + AHEAD, last)], model.width)
    word = own.words[min(centre + AHEAD, last)]
    if job.negative:
        fetch(locate(model, own, model.first_output + word), model.width)
    if job.hs:
        later = model.paths[own.words[min(centre + 2 * AHEAD, last)] + 1] - 1
        prefetch(row_at(model.points, later))
        prefetch(row_at(model.codes, later))
        for at in range(model.paths[word] + 8, model.paths[word + 1]):  # Nodes nearer the root stay in cache.
            fetch(locate(model, own, model.first_node + model.points[at]), model.width)
