"""The block step: the one update behind skip-gram and CBOW, negative sampling and hierarchical softmax.

A few input rows x meet a tile of output rows o. Each output has a sign s: +1 if it should score high, -1 if low, and
0 if it only fills the tile. A pair's loss is ln(1 + e^(-s x.o)), so with

    g = rate * s / (1 + e^(s x.o))

descent adds g * o to x and g * x to o. All scores are taken before any row moves. Rows are given by address.
"""

import math

import numpy as np

from embedjit.jit import inline
from embedjit.simd import (
    LANES,
    add,
    add_to,
    address_of,
    fma,
    fma_pair,
    keep_rolled,
    load,
    load_spread,
    magnitude,
    multiply,
    over_one_plus_exp,
    product,
    spread,
    store,
    subtract,
    total,
    totals,
    zeros_like,
)

# Six outputs and their six changes, with an input and a gradient, fill AVX2's sixteen vector registers.
TILE = 6
_IN_TILE = (np.arange(LANES) < TILE).astype(np.float32)

Tile = tuple[int, int, int, int, int, int]


@inline
def tile_at(rows: np.ndarray, first: int) -> Tile:
    return rows[first], rows[first + 1], rows[first + 2], rows[first + 3], rows[first + 4], rows[first + 5]


@inline
def score(inputs: np.ndarray, count: int, tile: Tile, width: int, scores: int) -> None:
    """Sets float i * LANES + j at `scores` to the dot product of input i and output j."""
    for i in range(0, count - 1, 2):  # Two inputs at a time share each load of an output.
        first, second = inputs[i], inputs[i + 1]
        a0 = a1 = a2 = a3 = a4 = a5 = b0 = b1 = b2 = b3 = b4 = b5 = spread(0)
        for k in range(0, width, LANES):
            keep_rolled()
            x, y = load(first, k), load(second, k)
            a0, b0 = fma_pair(load(tile[0], k), x, a0, y, b0)
            a1, b1 = fma_pair(load(tile[1], k), x, a1, y, b1)
            a2, b2 = fma_pair(load(tile[2], k), x, a2, y, b2)
            a3, b3 = fma_pair(load(tile[3], k), x, a3, y, b3)
            a4, b4 = fma_pair(load(tile[4], k), x, a4, y, b4)
            a5, b5 = fma_pair(load(tile[5], k), x, a5, y, b5)
        store(scores, i * LANES, totals((a0, a1, a2, a3, a4, a5)))
        store(scores, (i + 1) * LANES, totals((b0, b1, b2, b3, b4, b5)))
    if count % 2:
        row, last = inputs[count - 1], zeros_like(tile)
        for k in range(0, width, LANES):
            keep_rolled()
            last = fma(load(row, k), load(tile, k), last)
        store(scores, (count - 1) * LANES, totals(last))


@inline
def to_gradients(scores: int, count: int, signs: int, rate: float) -> None:
    """Replaces each score with its g."""
    sign = load(signs, 0)
    signed_rate = multiply(sign, spread(rate))
    for i in range(count):
        keep_rolled()
        store(scores, i * LANES, over_one_plus_exp(signed_rate, multiply(sign, load(scores, i * LANES))))


@inline
def descend(inputs: np.ndarray, count: int, tile: Tile, gradients: int, width: int) -> None:
    """Moves all rows along their gradients. Outputs may repeat; inputs must not."""
    for k in range(0, width, LANES):
        o0, o1, o2, o3, o4, o5 = load(tile, k)
        d0, d1, d2, d3, d4, d5 = zeros_like(tile)
        for i in range(count):
            keep_rolled()
            row, g = inputs[i], i * LANES
            x = load(row, k)
            moved, d0 = fma_pair(load_spread(gradients, g), o0, x, x, d0)
            moved, d1 = fma_pair(load_spread(gradients, g + 1), o1, moved, x, d1)
            moved, d2 = fma_pair(load_spread(gradients, g + 2), o2, moved, x, d2)
            moved, d3 = fma_pair(load_spread(gradients, g + 3), o3, moved, x, d3)
            moved, d4 = fma_pair(load_spread(gradients, g + 4), o4, moved, x, d4)
            moved, d5 = fma_pair(load_spread(gradients, g + 5), o5, moved, x, d5)
            store(row, k, moved)
        add_to(tile, k, (d0, d1, d2, d3, d4, d5))


@inline
def descend_one(row: int, change: int, tile: Tile, gradients: int, width: int) -> None:
    """The same for one input, whose move is added to `change`. Its gradients fit in registers, which is far faster."""
    g = load_spread(gradients, (0, 1, 2, 3, 4, 5))
    for k in range(0, width, LANES):
        keep_rolled()
        x, o = load(row, k), load(tile, k)
        some = fma(g[0], o[0], fma(g[1], o[1], fma(g[2], o[2], load(change, k))))
        store(change, k, fma(g[3], o[3], fma(g[4], o[4], fma(g[5], o[5], some))))
        add_to(tile, k, multiply(g, x))


@inline
def loss_of(scores: int, count: int, signs: int) -> float:
    """The summed loss of a tile's pairs. With z = s x.o, each is max(-z, 0) - ln sigmoid(|z|): no overflow."""
    sign = multiply(load(signs, 0), load(address_of(_IN_TILE), 0))
    wrong, likely = spread(0), spread(1)
    for i in range(count):
        keep_rolled()
        margin = multiply(sign, load(scores, i * LANES))
        wrong = add(wrong, subtract(magnitude(margin), margin))
        likely = multiply(likely, over_one_plus_exp(spread(1), subtract(spread(0), magnitude(margin))))
    counted = magnitude(sign)
    return total(wrong) / 2 - math.log(product(fma(counted, likely, subtract(spread(1), counted))))
