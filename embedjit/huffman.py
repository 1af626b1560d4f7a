"""The Huffman tree of hierarchical softmax, in flat arrays.

A tree over n words has n - 1 inner nodes. Each word and each node has a link to its parent: 2 * parent + the bit that
leads down from it, or ROOT.
"""

import dataclasses
import functools

import numpy as np

from embedjit.jit import kernel

ROOT = -1


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Huffman:
    """Word i has the bits codes[offsets[i]:offsets[i + 1]], and passes the same slice of `points` from the root."""

    word_links: np.ndarray
    node_links: np.ndarray

    @staticmethod
    def from_counts(counts: np.ndarray) -> "Huffman":
        """The optimal tree. Node 0 is the root, and later nodes are visited less."""
        order = np.argsort(-counts, kind="stable")[::-1].copy()
        tree = Huffman(np.full(len(counts), ROOT, np.int64), np.full(len(counts) - 1, ROOT, np.int64))
        _pair_lightest(counts.astype(np.float64), order, np.zeros(len(counts) - 1), tree.word_links, tree.node_links)
        return tree

    def grown(self, counts: np.ndarray) -> "Huffman":
        """A tree over `counts`, which go on past this tree's words.

        Every node keeps its number and divides the old words as before, so its trained weights stay right. The new
        words get a tree of their own, joined in where that lengthens the codes least.
        """
        words = len(self.word_links)
        if len(counts) == words:
            return self
        branch = Huffman.from_counts(counts[words:])
        links = np.concatenate([self.word_links, self.node_links])
        weights = np.concatenate([counts[:words], self.node_visits(counts[:words])])
        depths = np.zeros(len(links), np.int64)
        _measure_depths(links, self.node_links, depths)
        sibling = np.argmin(weights + depths * float(counts[words:].sum()))

        joint = len(self.node_links)
        above_joint, links[sibling] = links[sibling], 2 * joint

        def attached(new: np.ndarray) -> np.ndarray:
            return np.where(new == ROOT, 2 * joint + 1, new + 2 * (joint + 1))

        return Huffman(
            np.concatenate([links[:words], attached(branch.word_links)]),
            np.concatenate([links[words:], [above_joint], attached(branch.node_links)]),
        )

    def is_tree(self) -> bool:
        """Whether the links, read from a file, fill every branch once and all lead to the root."""
        links = np.concatenate([self.word_links, self.node_links])
        if not np.array_equal(np.sort(links), np.arange(ROOT, 2 * len(self.node_links))):
            return False
        ancestors = np.append(self.node_links >> 1, ROOT)
        for _ in range(len(ancestors).bit_length()):
            ancestors = ancestors[ancestors]
        return bool((ancestors == ROOT).all())

    def node_visits(self, counts: np.ndarray) -> np.ndarray:
        """For each node, the summed counts of the words under it."""
        visits = np.zeros(len(self.node_links))
        _add_upwards(self.word_links, self.node_links, counts.astype(np.float64), visits)
        return visits

    @functools.cached_property
    def offsets(self) -> np.ndarray:
        lengths = np.zeros(len(self.word_links) + 1, np.int64)
        _measure_depths(self.word_links, self.node_links, lengths[1:])
        return np.cumsum(lengths)

    @functools.cached_property
    def _paths(self) -> tuple[np.ndarray, np.ndarray]:
        codes, points = np.empty(self.offsets[-1], np.uint8), np.empty(self.offsets[-1], np.uint32)
        _trace_paths(self.word_links, self.node_links, self.offsets, codes, points)
        return codes, points

    @property
    def codes(self) -> np.ndarray:
        return self._paths[0]

    @property
    def points(self) -> np.ndarray:
        return self._paths[1]

    def __repr__(self) -> str:
        return f"<Huffman: {len(self.word_links):,} words, codes of up to {np.diff(self.offsets).max()} bits>"


@kernel
def _pair_lightest(
    counts: np.ndarray, order: np.ndarray, weights: np.ndarray, word_links: np.ndarray, node_links: np.ndarray
) -> None:
    """Nodes are made in order of weight, so the lightest item is the next word or the oldest unpaired node."""
    word, node = 0, len(weights) - 1
    for parent in range(len(weights) - 1, -1, -1):
        for bit in range(2):
            if word < len(order) and (node == parent or counts[order[word]] <= weights[node]):
                weights[parent] += counts[order[word]]
                word_links[order[word]] = 2 * parent + bit
                word += 1
            else:
                weights[parent] += weights[node]
                node_links[node] = 2 * parent + bit
                node -= 1


@kernel
def _measure_depths(links: np.ndarray, node_links: np.ndarray, depths: np.ndarray) -> None:
    for item in range(len(links)):
        link = links[item]
        while link != ROOT:
            depths[item] += 1
            link = node_links[link >> 1]


@kernel
def _add_upwards(word_links: np.ndarray, node_links: np.ndarray, counts: np.ndarray, visits: np.ndarray) -> None:
    for word in range(len(word_links)):
        link = word_links[word]
        while link != ROOT:
            visits[link >> 1] += counts[word]
            link = node_links[link >> 1]


@kernel
def _trace_paths(
    word_links: np.ndarray, node_links: np.ndarray, offsets: np.ndarray, codes: np.ndarray, points: np.ndarray
) -> None:
    for word in range(len(word_links)):
        link = word_links[word]
        for at in range(offsets[word + 1] - 1, offsets[word] - 1, -1):
            points[at], codes[at] = link >> 1, link & 1
            link = node_links[link >> 1]
