"""Private copies of rows, and the one rule that merges them.

A Hogwild worker holds copies of the hottest rows only, because cores that write one cache line wait for each other.
An isolated worker, a replica, holds a copy of every row that it touches.
"""

import numpy as np

from embedjit.jit import Int, inline, kernel, subroutine
from embedjit.layout import Job, Model, Scratch, copy_row, fetch, is_frozen, row_at
from embedjit.simd import LANES, add, fma, keep_rolled, load, spread, store, subtract, total

_AHEAD = 8  # Rows are fetched this many before their use.
_OVERSHOOT = 1.5  # At 1, rows that have far to go learn too slowly; at 2, those that have arrived swing for ever.


@inline
def merge_row(base: int, copies: np.ndarray, count: int, width: int) -> None:
    """Adds the copies' changes d to `base`, scaled by min(1, _OVERSHOOT * sum |d|^2 / |sum d|^2).

    So unrelated changes add up. Equal ones, which may each have gone the whole way already, nearly average.
    """
    apart = together = spread(0)
    for k in range(0, width, LANES):
        keep_rolled()
        start, summed = load(base, k), spread(0)
        for i in range(count):
            keep_rolled()
            change = subtract(load(copies[i], k), start)
            summed, apart = add(summed, change), fma(change, change, apart)
        together = fma(summed, summed, together)
        store(copies[0], k, summed)
    scale = spread(_OVERSHOOT * total(apart) / total(together) if total(together) > _OVERSHOOT * total(apart) else 1)
    for k in range(0, width, LANES):
        keep_rolled()
        store(base, k, fma(load(copies[0], k), scale, load(base, k)))


@subroutine
def exchange_hot_rows(model: Model, own: Scratch, trained: bool) -> None:
    """Hogwild: merges this worker's changes with those that others have shared since, and takes fresh copies."""
    hot, theirs = own.held[0], row_at(own.spare, 0)
    for slot in range(1, hot + 1):
        fetch(row_at(model.weights, own.held[min(slot + _AHEAD, hot)]), model.width)
        shared, mine = row_at(model.weights, own.held[slot]), row_at(own.private, slot)
        base = row_at(own.private, hot + slot)
        if trained:
            copy_row(shared, theirs, model.width)
            own.inputs[0], own.inputs[1] = mine, theirs
            merge_row(base, own.inputs, Int(2), model.width)
            copy_row(base, shared, model.width)
        else:
            copy_row(shared, base, model.width)
        copy_row(base, mine, model.width)


@inline
def _claim(own: Scratch, row: int) -> bool:
    """Gives the row a slot, and says whether it needed one. No branch: it would be mispredicted."""
    slot, free = own.slots[np.uint64(row)], own.held[0] + 1
    own.held[np.uint64(free)] = row
    own.slots[np.uint64(row)] = slot + free * (slot == 0)
    own.held[0] += slot == 0
    return slot == 0


@subroutine
def claim_rows(model: Model, job: Job, own: Scratch, words: int, noise_words: int) -> None:
    """A replica: copies each row that the planned chunk can write to, unless it holds that row already."""
    first_new = own.held[0] + 1
    for word in own.words[:words]:
        if not is_frozen(model, word):
            _claim(own, word)
        if job.negative:
            _claim(own, model.first_output + word)
        if job.hs:
            for at in range(model.paths[word + 1] - 1, model.paths[word] - 1, -1):
                if not _claim(own, model.first_node + model.points[at]):
                    break  # The nodes above it are held too.
    for word in own.noise[:noise_words]:
        _claim(own, model.first_output + word)
    for slot in range(first_new, own.held[0] + 1):
        ahead = min(slot + _AHEAD, own.held[0])
        fetch(row_at(model.weights, own.held[ahead]), model.width)
        copy_row(row_at(model.weights, own.held[slot]), row_at(own.private, slot), model.width)


@kernel
def merge_replicas(weights: np.ndarray, width: int, team: Scratch, part: int, parts: int, copies: np.ndarray) -> None:
    """Merges the replicas' rows into `weights`, or this thread's part of them. The result is the same for any parts."""
    replicas = len(team.held)
    for first in range(replicas):
        held = team.held[first]
        start, stop = 1 + held[0] * part // parts, 1 + held[0] * (part + 1) // parts
        for slot in range(start, stop):
            count = 0
            for replica in range(replicas):
                theirs = team.slots[replica, held[min(slot + _AHEAD, stop - 1)]]
                fetch(row_at(team.private[replica], theirs), width)
                theirs = team.slots[replica, held[slot]]
                if theirs and replica < first:
                    break  # The first replica that holds a row merges it.
                copies[count] = row_at(team.private[replica], theirs)
                count += theirs > 0
            fetch(row_at(weights, held[min(slot + _AHEAD, stop - 1)]), width)
            if count == 1:
                copy_row(copies[0], row_at(weights, held[slot]), width)
            elif count:
                merge_row(row_at(weights, held[slot]), copies, count, width)
