"""Compares two sets of vectors, or two corpora: which words changed their meaning, and is it more than chance?"""

import dataclasses
import logging
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from embedjit.errors import EmbedjitError, real_number, whole_number
from embedjit.keys import Key
from embedjit.space import unit
from embedjit.vectors import KeyedVectors

log = logging.getLogger(__name__)

_FEWEST_SENTENCES = 100
_FEWEST_WORDS = 50
_BAND = 400  # Words of about one frequency, from which chance at that frequency is estimated.


class Drift(NamedTuple):
    key: Key
    distance: float  # 1 - cosine, after alignment
    count_before: int | None
    count_after: int | None
    neighbours_before: list[Key]
    neighbours_after: list[Key]
    chance: float | None = None  # the distance that random splits give this word
    excess: float | None = None  # by how many standard deviations its own is larger
    flagged: bool | None = None


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    """`rows` by falling excess, and the vectors of the two corpora, aligned."""

    rows: list[Drift]
    before: KeyedVectors
    after: KeyedVectors

    def __repr__(self) -> str:
        return f"<Comparison: {sum(bool(row.flagged) for row in self.rows):,} of {len(self.rows):,} words flagged>"


def align(vectors: KeyedVectors, reference: KeyedVectors, anchors: Iterable[Key] | None = None) -> KeyedVectors:
    """A copy of `vectors`, rotated so that the `anchors` (by default all shared keys) best match the reference's."""
    if vectors.vector_size != reference.vector_size:
        raise EmbedjitError(f"Vectors of size {vectors.vector_size} and {reference.vector_size} cannot be aligned.")
    anchors = _shared(reference, vectors) if anchors is None else list(anchors)
    if len(anchors) < vectors.vector_size:
        raise EmbedjitError(
            f"Aligning vectors of size {vectors.vector_size} needs at least as many anchors, and there are "
            f"{len(anchors)}. Give more shared words, or train smaller vectors."
        )
    rotation = scipy.linalg.orthogonal_procrustes(
        *(unit(side[anchors]).astype(float) for side in (vectors, reference))
    )[0]
    return KeyedVectors.from_arrays(vectors.index_to_key, vectors.vectors @ rotation.astype(np.float32), vectors.counts)


def drift(
    before: KeyedVectors,
    after: KeyedVectors,
    anchors: Iterable[Key] | None = None,
    min_count: int = 0,
    topn: int | None = None,
    neighbours: int = 5,
) -> list[Drift]:
    """The shared keys by distance after alignment, largest first. Rare words move by chance: see `compare_corpora`."""
    after, keys = align(after, before, anchors), _shared(before, after, min_count)
    distances = _distances(before, after, keys)
    order = np.argsort(-distances, kind="stable")[:topn]
    return _describe(before, after, [keys[i] for i in order], distances[order], neighbours)


def compare_corpora(
    before: Any,
    after: Any,
    controls: int = 4,
    min_count: int = 20,
    false_alarms: float = 1e-4,
    neighbours: int = 5,
    **settings: Any,
) -> Comparison:
    """Ranks words by how far their change exceeds that between `controls` random re-splits of the pooled sentences.

    An unchanged word is flagged with probability `false_alarms`. `settings` are those of `embedjit.train`.
    """
    from embedjit.corpus import Corpus, as_corpus
    from embedjit.planning import plan
    from embedjit.word2vec import Word2Vec

    controls, rate = whole_number("controls", controls, 2, 1000), real_number("false_alarms", false_alarms, 0, 1)
    sides = [as_corpus(before), as_corpus(after)]
    if min(map(len, sides)) < _FEWEST_SENTENCES:
        raise EmbedjitError(
            f"The control re-splits sentences, so each corpus needs {_FEWEST_SENTENCES}; these have {len(sides[0]):,} "
            f"and {len(sides[1]):,}. Put each sentence or paragraph on its own line."
        )
    pooled = Corpus.concatenate(sides)
    chosen = plan(min(sides, key=lambda side: side.token_count), settings)[0]
    random, is_before = np.random.default_rng(chosen.seed), np.arange(len(pooled)) < len(sides[0])
    log.info("Training %d models: %s.", 2 * controls + 2, chosen)

    def train_pair(split: np.ndarray) -> tuple[KeyedVectors, KeyedVectors]:
        keywords = [dataclasses.asdict(dataclasses.replace(chosen, seed=n)) for n in random.integers(2**32, size=2)]
        first, second = (Word2Vec(pooled.select(half), **each).wv for half, each in zip((split, ~split), keywords))
        return first, align(second, first)

    real = train_pair(is_before)
    keys = _shared(*real, whole_number("min_count", min_count, 0))
    measured = [
        _measure(*real, keys),
        *(_measure(*train_pair(random.permutation(is_before)), keys) for _ in range(controls)),
    ]
    distances, frequencies = np.array(measured).transpose(1, 0, 2)
    usable = np.isfinite(distances).all(axis=0)
    if usable.sum() < _FEWEST_WORDS:
        raise EmbedjitError(f"Only {usable.sum()} words occur {min_count} times in both corpora. Lower min_count.")
    keys, distances = [key for key, kept in zip(keys, usable) if kept], distances[:, usable]
    chance, excess, null = _excess(np.log(np.maximum(distances, 1e-9)), frequencies[:, usable])
    order, bar = np.argsort(-excess, kind="stable"), np.quantile(null, 1 - rate, method="higher")
    rows = _describe(*real, [keys[i] for i in order], distances[0, order], neighbours)
    verdicts = zip(rows, np.exp(chance[order]).tolist(), excess[order].tolist())
    return Comparison([row._replace(chance=c, excess=e, flagged=bool(e > bar)) for row, c, e in verdicts], *real)


def _measure(first: KeyedVectors, second: KeyedVectors, keys: list[Key]) -> np.ndarray:
    """Each key's distance, and the log of its counts' harmonic mean, on which noise depends. NaN if a side lacks it."""
    result, known = np.full((2, len(keys)), np.nan), [key in first and key in second for key in keys]
    keys = [key for key, is_known in zip(keys, known) if is_known]
    rarity = sum(1 / np.array([side.get_vecattr(key, "count") for key in keys]) for side in (first, second))
    result[:, known] = _distances(first, second, keys), np.log(2 / rarity)
    return result


def _excess(logs: np.ndarray, frequencies: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row 0 is the real split's log distances, and the others are the controls'.

    Chance is the controls' trend with frequency, plus the word's own mean offset from it, since some words are less
    stable than others as common. Returns that, the excess over it, and each control's excess over the other controls.
    """
    controls = len(logs) - 1
    trend = _by_frequency(frequencies[1:].ravel(), logs[1:].ravel(), frequencies, _BAND * controls)
    offsets = logs - trend
    usual = offsets[1:].mean(axis=0)
    spread = np.sqrt(_by_frequency(frequencies[1:].mean(axis=0), offsets[1:].var(axis=0, ddof=1), frequencies, _BAND))
    scaled = (offsets - usual) / np.maximum(spread, 1e-9)
    return trend[0] + usual, scaled[0] / np.sqrt(1 + 1 / controls), scaled[1:] / np.sqrt(1 - 1 / controls)


def _by_frequency(frequencies: np.ndarray, values: np.ndarray, wanted: np.ndarray, band: int) -> np.ndarray:
    bands = np.array_split(np.argsort(frequencies), max(4, len(values) // band))
    return np.interp(wanted, [frequencies[part].mean() for part in bands], [values[part].mean() for part in bands])


def _shared(first: KeyedVectors, second: KeyedVectors, min_count: int = 0) -> list[Key]:
    keys = [key for key in first if key in second]
    if min_count and (first.counts is None or second.counts is None):
        raise EmbedjitError("min_count needs counts, which word2vec's formats do not keep. Use .safetensors files.")
    return [
        k for k in keys if not min_count or min(side.get_vecattr(k, "count") for side in (first, second)) >= min_count
    ]


def _distances(first: KeyedVectors, second: KeyedVectors, keys: list[Key]) -> np.ndarray:
    return np.maximum(0, 1 - np.einsum("ij,ij->i", unit(first[keys]), unit(second[keys])))


def _describe(
    before: KeyedVectors, after: KeyedVectors, keys: list[Key], distances: np.ndarray, neighbours: int
) -> list[Drift]:
    counts = [
        [None if side.counts is None else side.get_vecattr(key, "count") for key in keys] for side in (before, after)
    ]
    near = [
        np.array(side.index_to_key, object)[side.neighbours(keys, neighbours)[0]].tolist() for side in (before, after)
    ]
    return [Drift(*row) for row in zip(keys, distances.tolist(), *counts, *near)]
