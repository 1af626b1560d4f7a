"""Turns a stretch of the corpus into what the kernel trains on: the kept words, their windows, and noise words."""

from typing import NamedTuple

import numpy as np

from embedjit.corpus import Corpus
from embedjit.draws import below, draw, passes
from embedjit.jit import Int, inline, subroutine
from embedjit.vocab import Vocab


class Text(NamedTuple):
    """A corpus, seen through a vocabulary."""

    ids: np.ndarray  # int32: the corpus's own id of each token
    offsets: np.ndarray  # int64: sentence s is ids[offsets[s]:offsets[s + 1]]
    words: np.ndarray  # int32, by id: the index in the vocabulary
    keep: np.ndarray  # uint32, by id: the subsampling threshold; 0 for a word outside the vocabulary


def text_of(corpus: Corpus, vocab: Vocab) -> Text:
    words = vocab.indices_of(corpus.words)
    return Text(corpus.ids, corpus.offsets, words, np.where(words >= 0, vocab.keep_thresholds[words], np.uint32(0)))


@inline
def is_kept(text: Text, seed: int, position: int) -> bool:
    return passes(draw(seed, position), text.keep[np.uint32(text.ids[position])])


@inline
def sentence_at(offsets: np.ndarray, position: int) -> int:
    low, high = Int(0), len(offsets) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if offsets[middle] <= position:
            low = middle
        else:
            high = middle
    return low


@subroutine
def plan_windows(
    text: Text,
    start: int,
    stop: int,
    left: int,
    right: int,
    shrink: bool,
    seed: int,
    words: np.ndarray,
    firsts: np.ndarray,
    ends: np.ndarray,
) -> tuple[int, int, int]:
    """Lists the kept words of ids[start:stop], between the neighbours that their windows reach outside it.

    Returns (first, end, size): words[:size] is filled, words[first:end] are the centres, and centre c has the window
    words[firsts[c]:ends[c]].
    """
    sentence = sentence_at(text.offsets, start)
    position, first = start, 0
    while position > text.offsets[sentence] and first < left:
        position -= 1
        first += is_kept(text, seed, position)

    size = end = 0
    while position < stop:
        sentence_start, sentence_end = size, text.offsets[sentence + 1]
        for position in range(position, min(stop, sentence_end)):  # noqa: B020
            words[size] = text.words[np.uint32(text.ids[position])]
            size += is_kept(text, seed, position)  # No branch: it would be mispredicted.
        position, end = min(stop, sentence_end), size
        while position < sentence_end and size < end + right and end > max(first, sentence_start):
            words[size] = text.words[np.uint32(text.ids[position])]
            size += is_kept(text, seed, position)
            position += 1
        for centre in range(sentence_start, end):
            bits = draw(~seed, start + centre) if shrink else np.uint64(0)
            firsts[centre] = max(sentence_start, centre - left + below(bits, left))
            ends[centre] = min(size, centre + 1 + right - below(bits, right))
        sentence += 1
    return first, end, size


@inline
def draw_noise(table: np.ndarray, seed: int, position: int) -> int:
    """A word from the noise distribution, through its alias table of (threshold, other word) rows."""
    bits = draw(seed, position)
    word = below(bits, len(table))
    other = Int(table[word, 1])
    return other + (word - other) * passes(bits, table[word, 0])
