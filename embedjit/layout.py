"""What the training kernels work on: the model, the job, and each worker's scratch. team.py fills them."""

from typing import NamedTuple

import numpy as np

from embedjit.jit import inline
from embedjit.simd import LANES, LINE, address_of, keep_rolled, load, prefetch, store


class Model(NamedTuple):
    """The weights, and the vocabulary's tables. Word w has input row w."""

    weights: np.ndarray  # float32, from simd.aligned_zeros
    width: int  # the vector size, which a Team rounds up to whole lanes
    first_output: int  # Negative sampling gives word w the row first_output + w,
    first_node: int  # and hierarchical softmax gives node n the row first_node + n.
    noise: np.ndarray
    codes: np.ndarray
    points: np.ndarray
    paths: np.ndarray  # Word w owns codes and points [paths[w]:paths[w + 1]].
    frozen: np.ndarray  # bool, by word; empty if none is


class Job(NamedTuple):
    """How to train a list of chunks."""

    sg: bool
    hs: bool
    negative: int
    cbow_mean: bool
    left: int
    right: int
    shrink: bool
    block: int  # The most context words in one step, and so the most that share negatives.
    isolated: bool  # Whether a worker writes only to private copies of rows, for a later merge.
    chunk: int  # tokens
    loss_every: int  # The loss is measured on one window in this many, a power of two.
    seed: int
    rate: float  # at the start of the first chunk
    slope: float  # its change per chunk


class Scratch(NamedTuple):
    """A worker's own memory. For a team of workers, each array has one more axis in front."""

    slots: np.ndarray  # int32, by row: n > 0 if this worker uses private[n] in its place
    held: np.ndarray  # int32: private[n] stands for row held[n], and held[0] counts them
    private: np.ndarray  # float32 rows
    words: np.ndarray  # int64; these three are filled by plan_windows
    firsts: np.ndarray
    ends: np.ndarray
    rows: np.ndarray  # int64: the address of each of those words' input row
    noise: np.ndarray  # int64: noise words, then the addresses of their output rows
    inputs: np.ndarray  # int64: the addresses in the current block
    outputs: np.ndarray
    signs: np.ndarray  # float32, one per output
    scores: np.ndarray  # float32
    spare: np.ndarray  # float32 rows, for inputs and outputs that are not weights
    seen: np.ndarray  # int64, by a word's low bits: the last block that it was in


@inline
def scratch_of(team: Scratch, worker: int) -> Scratch:
    return Scratch(
        team.slots[worker % len(team.slots)],  # Hogwild workers share one.
        team.held[worker],
        team.private[worker],
        team.words[worker],
        team.firsts[worker],
        team.ends[worker],
        team.rows[worker],
        team.noise[worker],
        team.inputs[worker],
        team.outputs[worker],
        team.signs[worker],
        team.scores[worker],
        team.spare[worker],
        team.seen[worker],
    )


@inline
def row_at(table: np.ndarray, row: int) -> int:
    return address_of(table) + row * table.strides[0]


@inline
def locate(model: Model, own: Scratch, row: int) -> int:
    """The address at which this worker reads and writes a row."""
    slot = own.slots[np.uint64(row)]
    return row_at(own.private, slot) if slot else row_at(model.weights, row)


@inline
def is_frozen(model: Model, word: int) -> bool:
    return len(model.frozen) > 0 and model.frozen[word]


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
