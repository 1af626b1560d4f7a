"""Joins collocations such as "new york" into one token, with gensim's scores and results.

A block's ids are spelled out as one run of bytes with the delimiter between words. Every candidate phrase is then a
span of it, which the interner numbers without a Python string being made.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from embedjit import progress
from embedjit.corpus import Corpus, as_corpus
from embedjit.corpus.builder import Builder
from embedjit.corpus.interner import PADDING, Interner, Spans
from embedjit.errors import EmbedjitError, one_of, real_number, whole_number
from embedjit.formats import store
from embedjit.formats.files import PathLike
from embedjit.jit import kernel
from embedjit.keys import Key, preview
from embedjit.simd import LANES, address_of, load
from embedjit.simd import store as store_lanes
from embedjit.threads import ahead_in_threads, usable_cores

ENGLISH_CONNECTOR_WORDS = frozenset(
    ("a", "an", "and", "at", "by", "for", "from", "in", "of", "on", "or", "the", "to", "with", "without")
)

_MOVE = 4 * LANES  # Words are copied this many bytes at a time.


class _Candidates(NamedTuple):
    """Neighbouring words in a block, but for connectors between them: their places, and their joined spellings."""

    ids: np.ndarray
    ends: np.ndarray  # of its sentences
    firsts: np.ndarray
    lasts: np.ndarray
    spans: Spans


class Phrases:
    """Learns which neighbours belong together. `phrases[tokens]` joins them in a sentence, `phrases[corpus]` in all.

    `scoring` is "default", "npmi" or a function as in gensim. Counts are exact, so `max_vocab_size` has no effect.
    """

    def __init__(
        self,
        sentences: Any = None,
        min_count: int = 5,
        threshold: float = 10.0,
        max_vocab_size: int | None = None,
        delimiter: str = "_",
        progress_per: int = 0,
        scoring: str | Callable[..., float] = "default",
        connector_words: Iterable[Key] = frozenset(),
    ) -> None:
        if not callable(scoring):
            one_of("scoring", scoring, ("default", "npmi"))
        bounds = {"npmi": (-1, 1), "default": (1e-30,)}.get(str(scoring), ())
        self.threshold = real_number(f"With {scoring} scoring, threshold", threshold, *bounds)
        self.min_count, self.scoring = whole_number("min_count", min_count, 1), scoring
        if not isinstance(delimiter, str) or isinstance(connector_words, str):
            raise EmbedjitError("delimiter must be a string, and connector_words a set of words.")
        self.delimiter, self.connector_words = delimiter, frozenset(connector_words)
        self.corpus_word_count = 0
        # Words and phrases share one numbering, since a second pass may spell a phrase as an existing word.
        self._numbers: Interner | None = Interner()
        self._counts, self._parts = np.zeros(0, np.int64), np.zeros((2, 0), np.int32)
        self._scored: tuple[Any, dict[str, float]] = (None, {})
        if sentences is not None:
            self.add_vocab(sentences)

    def add_vocab(self, sentences: Any) -> None:
        """Counts more text."""
        if self._numbers is None:
            raise EmbedjitError("These phrases are frozen, so they have no counts to add to.")
        corpus, done = as_corpus(sentences), 0
        counted = np.array([word not in self.connector_words for word in corpus.words], bool)
        numbers = self._number(words := self._spell(corpus.words))
        np.add.at(self._counts, numbers[counted], corpus.counts[counted])
        for ids, _, firsts, lasts, spans in self._candidates(corpus, words, lambda same: same):
            phrases = self._number(spans)
            _tally(phrases, numbers, ids, firsts, lasts, self._counts, self._parts)
            progress.report("Counting phrases", done := done + len(ids), corpus.token_count, "tokens")
        self.corpus_word_count += corpus.token_count

    def _number(self, spans: Spans) -> np.ndarray:
        assert self._numbers is not None
        numbers = self._numbers.number(*spans)[0]
        if self._numbers.size > len(self._counts):
            more = 2 * self._numbers.size - len(self._counts)
            self._counts, self._parts = np.pad(self._counts, (0, more)), np.pad(self._parts, ((0, 0), (0, more)))
        return numbers

    def _spell(self, words: Iterable[Key]) -> Spans:
        """Words as spans, each with the delimiter after it."""
        spelled = [f"{word}{self.delimiter}".encode("utf-8", "surrogatepass") or b"\xff" for word in words]
        offsets = np.cumsum([0, *map(len, spelled)])
        return np.frombuffer(b"".join(spelled) + bytes(_MOVE), np.uint8), offsets[:-1], offsets[1:]

    def _candidates(self, corpus: Corpus, words: Spans, then: Callable[[_Candidates], Any]) -> Iterator[Any]:
        """What `then` makes of each block's candidates, on other threads."""
        connects = np.array([word in self.connector_words for word in corpus.words], bool)
        lengths = words[2] - words[1]

        def find(block: tuple[np.ndarray, np.ndarray]) -> Any:
            ids, ends = block
            text = np.empty(lengths.take(ids).sum() + _MOVE + PADDING, np.uint8)
            marks = np.empty((4, len(ids)), np.int64)
            found = _find_candidates(ids, ends, connects, *words, text, marks)
            text.flags.writeable = False
            firsts, lasts, starts, stops = (row[:found] for row in marks)
            return then(_Candidates(ids, ends, firsts, lasts, (text, starts, stops)))

        return ahead_in_threads(find, corpus.blocks(), usable_cores())

    def export_phrases(self) -> dict[str, float]:
        """Each phrase that passes the threshold, with its score."""
        return dict(self.phrasegrams)

    @property
    def phrasegrams(self) -> dict[str, float]:
        state = self.corpus_word_count, self.min_count, self.threshold, self.scoring
        if self._numbers is not None and self._scored[0] != state:
            rare = 0 if callable(self.scoring) else self.min_count - 1
            phrases = np.flatnonzero((self._counts > rare) & (self._parts[0] > 0))
            first, last = self._counts[self._parts[:, phrases] - 1].astype(float)
            scores = self._score(first, last, self._counts[phrases])
            passing = zip(phrases[scores > self.threshold].tolist(), scores[scores > self.threshold].tolist())
            spelled = ((self._numbers.spelling(n).decode("utf-8", "surrogatepass"), score) for n, score in passing)
            self._scored = state, {text.removesuffix(self.delimiter): score for text, score in spelled}
        return self._scored[1]

    def _score(self, first: np.ndarray, last: np.ndarray, both: np.ndarray) -> np.ndarray:
        distinct, tokens = np.count_nonzero(self._counts), self.corpus_word_count
        if callable(self.scoring):
            fixed = {"len_vocab": distinct, "min_count": self.min_count, "corpus_word_count": tokens}
            counts = zip(first.tolist(), last.tolist(), both.tolist())
            return np.array([self.scoring(worda_count=a, wordb_count=b, bigram_count=n, **fixed) for a, b, n in counts])
        if self.scoring == "npmi":
            return np.log(both / tokens / ((first / tokens) * (last / tokens))) / -np.log(both / tokens)
        return (both - self.min_count) / (first * last) * distinct

    def apply(self, sentences: Any) -> Corpus:
        """The corpus with its phrases joined, from left to right."""
        corpus, phrases, known, builder = as_corpus(sentences), list(self.phrasegrams), Interner(), Builder(True)
        known.number(*self._spell(phrases))
        tokens = np.array([*corpus.words, *phrases], object)
        new_ids = np.full(len(tokens), -1, np.int32)

        def join(block: _Candidates) -> tuple[np.ndarray, np.ndarray]:
            found, out, ends = known.find(*block.spans), np.empty_like(block.ids), block.ends.copy()
            return out[: _join(block.ids, ends, block.firsts, block.lasts, found, len(corpus.words), out)], ends

        for joined, ends in self._candidates(corpus, self._spell(corpus.words), join):
            fresh = list(dict.fromkeys(joined[new_ids[joined] < 0].tolist()))
            new_ids[fresh] = builder.ids_of(tokens[fresh])
            builder.add(new_ids[joined], ends)
        return Corpus(*builder.finish())

    def __getitem__(self, sentences: Any) -> Any:
        is_sentence = isinstance(sentences, list | tuple) and (not sentences or isinstance(sentences[0], Key))
        return self._join_sentence(sentences) if is_sentence else self.apply(sentences)

    def _join_sentence(self, words: Sequence[Key]) -> list[Key]:
        """`apply` for one sentence, where making arrays would cost more than the work."""
        phrases, connectors, delimiter = self.phrasegrams, self.connector_words, self.delimiter
        joined: list[Key] = []
        start, spelled = 0, None
        for word in words:
            if spelled is not None and (word in connectors or f"{spelled}{delimiter}{word}" in phrases):
                spelled = f"{spelled}{delimiter}{word}"
                if word not in connectors:
                    joined[start:], spelled = [spelled], None
                    continue
            elif word not in connectors:
                start, spelled = len(joined), word
            joined.append(word)
        return joined

    def find_phrases(self, sentences: Any) -> dict[str, float]:
        """The phrases that are joined in a corpus, with their scores."""
        return {
            str(word): self.phrasegrams[str(word)] for word in self.apply(sentences).words if word in self.phrasegrams
        }

    def freeze(self) -> "Phrases":
        """A small copy that joins the same phrases, without the counts."""
        frozen = copy.copy(self)
        frozen._scored = None, self.export_phrases()
        frozen._numbers, frozen._counts, frozen._parts = None, self._counts[:0].copy(), self._parts[:, :0].copy()
        return frozen

    def save(self, path: PathLike) -> None:
        """Writes the frozen phrases."""
        arrays = {
            "keys": store.pack_keys(list(self.phrasegrams)),
            "scores": np.array([*self.phrasegrams.values()], float),
        }
        details = {"delimiter": self.delimiter, "connector_words": sorted(self.connector_words, key=str)}
        store.save(path, "phrases", arrays, details)

    @staticmethod
    def load(path: PathLike) -> "Phrases":
        stored = store.load(path, "phrases")
        with stored.checking():
            phrases, keys = Phrases(**stored.details).freeze(), stored.keys()
        phrases._scored = None, dict(zip(map(str, keys), stored.array("scores", np.float64, len(keys)).tolist()))
        return phrases

    def __repr__(self) -> str:
        return f"<Phrases: {len(self.phrasegrams):,} phrases: {preview(list(self.phrasegrams))}>"


@kernel
def _find_candidates(
    ids: np.ndarray,
    ends: np.ndarray,
    connects: np.ndarray,
    spellings: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    text: np.ndarray,
    marks: np.ndarray,
) -> int:
    """Spells the block into `text`. Each column of `marks` gets a candidate's first and last place, and its span."""
    found = size = start = 0
    for end in ends:
        first = first_byte = -1
        for place in range(start, end):
            word = np.uint32(ids[place])
            length = stops[word] - starts[word]
            for k in range(0, length, _MOVE):
                store_lanes(address_of(text) + size + k, 0, load(address_of(spellings) + starts[word] + k, 0))
            if not connects[word]:
                marks[0, found], marks[1, found], marks[2, found], marks[3, found] = (
                    first,
                    place,
                    first_byte,
                    size + length,
                )
                found += first >= 0
                first, first_byte = place, size
            size += length
        start = end
    return found


@kernel
def _tally(
    phrases: np.ndarray,
    numbers: np.ndarray,
    ids: np.ndarray,
    firsts: np.ndarray,
    lasts: np.ndarray,
    counts: np.ndarray,
    parts: np.ndarray,
) -> None:
    """Counts each phrase, and notes one more than the numbers of its first and last word."""
    for i, phrase in enumerate(phrases):
        counts[phrase] += 1
        parts[0, phrase], parts[1, phrase] = numbers[ids[firsts[i]]] + 1, numbers[ids[lasts[i]]] + 1


@kernel
def _join(
    ids: np.ndarray,
    ends: np.ndarray,
    firsts: np.ndarray,
    lasts: np.ndarray,
    found: np.ndarray,
    words: int,
    out: np.ndarray,
) -> int:
    """Copies ids, with words + found[i] in place of each phrase whose first word is still free. Updates `ends`."""
    size = place = candidate = 0
    for sentence in range(len(ends)):
        while place < ends[sentence]:
            while candidate < len(found) and firsts[candidate] < place:
                candidate += 1
            out[size] = ids[place]
            if candidate < len(found) and firsts[candidate] == place and found[candidate] >= 0:
                out[size], place = words + found[candidate], lasts[candidate]
            size, place = size + 1, place + 1
        ends[sentence] = size
    return size
