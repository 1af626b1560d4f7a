"""The vocabulary: which words are kept, and their subsampling thresholds, noise table and Huffman codes."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from embedjit.corpus import as_corpus
from embedjit.errors import EmbedjitError, real_number, whole_number
from embedjit.huffman import Huffman
from embedjit.jit import kernel
from embedjit.keys import Key, plain_keys, positions, preview

# What a `trim_rule(word, count, min_count)` may return; None also defers. gensim.utils has the same values.
RULE_DEFAULT, RULE_DISCARD, RULE_KEEP = range(3)
TrimRule = Callable[[Key, int, int], int | None]

NULL_WORD = "\0"
ALWAYS = 2**32 - 1  # The threshold of probability 1.


class Vocab:
    """The kept `words`, by falling count, and their int64 `counts`. Words added by an update come last."""

    def __init__(
        self,
        words: list[Key],
        counts: np.ndarray,
        sample: float = 1e-3,
        ns_exponent: float = 0.75,
        huffman: Huffman | None = None,
    ) -> None:
        self.words, self.counts = words, np.array(counts, np.int64)
        self.sample, self.ns_exponent = real_number("sample", sample, 0), real_number("ns_exponent", ns_exponent)
        self._last_asked: tuple[list[Key], np.ndarray] = [], np.zeros(0, np.int32)
        if huffman is not None:
            self.huffman = huffman

    @staticmethod
    def from_corpus(corpus: Any, **options: Any) -> "Vocab":
        """Takes the keywords of `from_counts`."""
        corpus = as_corpus(corpus)
        return Vocab.select(corpus.words, corpus.counts, **options)

    @staticmethod
    def from_counts(counts: Mapping[Key, int], min_count: int = 5, **options: Any) -> "Vocab":
        """Takes gensim's `max_final_vocab`, `max_vocab_size`, `trim_rule`, `sorted_vocab`, `null_word`, `sample` and
        `ns_exponent`."""
        return Vocab.select(*split_counts(counts), min_count=min_count, **options)

    @staticmethod
    def select(
        words: Sequence[Key],
        counts: np.ndarray,
        *,
        sorted_vocab: bool = True,
        null_word: bool = False,
        sample: float = 1e-3,
        ns_exponent: float = 0.75,
        **trimming: Any,
    ) -> "Vocab":
        """Scales and finalises a scan: `words` in order of first appearance, which settles ties."""
        kept = _trim(words, counts, **trimming)
        if not len(kept):
            raise _nothing_kept(words, counts, trimming.get("min_count", 5), trimming.get("trim_rule"))
        kept = kept if sorted_vocab else np.sort(kept)
        chosen = [words[i] for i in kept.tolist()]
        if null_word and NULL_WORD not in chosen:
            return Vocab([*chosen, NULL_WORD], np.append(counts[kept], 1), sample, ns_exponent)
        vocab, indices = Vocab(chosen, counts[kept], sample, ns_exponent), np.full(len(words), -1, np.int32)
        indices[kept] = np.arange(len(kept))
        vocab._last_asked = list(words), indices
        return vocab

    def updated(self, words: Sequence[Key], counts: np.ndarray, keep_tree: bool, **trimming: Any) -> "Vocab":
        """This vocabulary after a scan of more text: counts add up, and every known word keeps its index."""
        index = self.indices_of(words)
        summed = self.counts.copy()
        summed[index[index >= 0]] += counts[index >= 0]
        unknown = np.flatnonzero(index < 0)
        new = unknown[_trim([words[i] for i in unknown.tolist()], counts[unknown], taken=len(self), **trimming)]
        summed = np.concatenate([summed, counts[new]])
        tree = self.huffman.grown(summed) if keep_tree else None
        return Vocab(self.words + [words[i] for i in new.tolist()], summed, self.sample, self.ns_exponent, tree)

    @functools.cached_property
    def key_to_index(self) -> dict[Key, int]:
        return positions(self.words)

    def indices_of(self, words: Sequence[Key]) -> np.ndarray:
        """The index of each word, or -1. Every run asks about its corpus's words, so the last answer is kept."""
        asked, indices = self._last_asked
        if asked != (words := list(words)):
            indices = np.fromiter(map(self.key_to_index.get, words, itertools.repeat(-1)), np.int32, len(words))
            self._last_asked = words, indices
        return indices.copy()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last_asked": ([], np.zeros(0, np.int32))}

    def require_pairs(self, corpus: Any, name: str = "corpus") -> None:
        """Refuses a corpus in which no window would hold two of these words."""
        known = self.indices_of(corpus.words) >= 0
        if not corpus.has_pair_of(known):
            raise EmbedjitError(
                f"No sentence of the {name} has two words of the vocabulary: it has {len(corpus):,} sentences and "
                f"{corpus.token_count:,} tokens, {corpus.counts[known].sum():,} of them known. Put a whole sentence "
                "on each line, lower min_count, or add its words with build_vocab(update=True)."
            )

    @property
    def keep_probabilities(self) -> np.ndarray:
        """The chance that subsampling keeps a token of each word."""
        if self.sample == 0:
            return np.ones(len(self))
        is_count = self.sample >= 1
        threshold = (
            int(self.sample * (3 + math.sqrt(5)) / 2) if is_count else self.sample * self.counts.sum(dtype=float)
        )
        ratio = threshold / np.maximum(self.counts, 1e-9)
        return np.minimum(1, np.sqrt(ratio) + ratio)

    @property
    def keep_thresholds(self) -> np.ndarray:
        """The same chances as uint32 thresholds."""
        return (self.keep_probabilities * ALWAYS).astype(np.uint32)

    @property
    def noise_probabilities(self) -> np.ndarray:
        """The chance that a negative is each word: in proportion to count ** ns_exponent."""
        seen = self.counts > 0 if self.counts.any() else np.ones(len(self), bool)
        logs = np.where(seen, self.ns_exponent * np.log(np.maximum(self.counts, 1)), -np.inf)
        weights = np.exp(logs - logs.max())
        return weights / weights.sum()

    @property
    def noise_table(self) -> np.ndarray:
        """An alias table: pick a row i evenly, then word i if a draw passes table[i, 0], else word table[i, 1]."""
        table = np.empty((len(self), 2), np.uint32)
        table[:, 0], table[:, 1] = ALWAYS, np.arange(len(self))
        shares = self.noise_probabilities * len(self)
        _fill_alias_table(shares, np.flatnonzero(shares < 1), np.flatnonzero(shares >= 1), table)
        return table

    @functools.cached_property
    def huffman(self) -> Huffman:
        return Huffman.from_counts(self.counts)

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: Key) -> bool:
        return word in self.key_to_index

    def __repr__(self) -> str:
        return f"<Vocab: {len(self):,} words, {int(self.counts.sum()):,} tokens: {preview(self.words)}>"


def split_counts(counts: Mapping[Key, int]) -> tuple[list[Key], np.ndarray]:
    values = [whole_number(f"The count of {word!r}", count, 0, 2**62) for word, count in counts.items()]
    return plain_keys(counts), np.array(values, np.int64)


def _trim(
    words: Sequence[Key],
    counts: np.ndarray,
    min_count: int = 5,
    max_final_vocab: int | None = None,
    max_vocab_size: int | None = None,
    trim_rule: TrimRule | None = None,
    taken: int = 0,
) -> np.ndarray:
    """The positions of the words to keep, commonest first. `taken` places under the caps are already used."""
    keep = counts >= whole_number("min_count", min_count, 0)
    insisted = np.zeros(len(words), bool)
    if trim_rule is not None:
        verdicts = [trim_rule(word, count, min_count) or RULE_DEFAULT for word, count in zip(words, counts.tolist())]
        insisted = np.equal(verdicts, RULE_KEEP)
        keep = insisted | (keep & np.not_equal(verdicts, RULE_DISCARD))
    kept = np.flatnonzero(keep)
    kept = kept[np.argsort(-counts[kept], kind="stable")]
    for name, cap in (("max_final_vocab", max_final_vocab), ("max_vocab_size", max_vocab_size)):
        if cap is not None:
            room = whole_number(name, cap, 1) - taken - insisted.sum()
            kept = kept[insisted[kept] | (np.cumsum(~insisted[kept]) <= room)]
    return kept


def _nothing_kept(words: Sequence[Key], counts: np.ndarray, min_count: int, trim_rule: TrimRule | None) -> Exception:
    if not len(words):
        return EmbedjitError(
            "The corpus is empty: it has 0 tokens. Check the path, or that an iterator was not used up."
        )
    return EmbedjitError(
        f"No word is kept: the corpus has {int(counts.sum()):,} tokens of {len(words):,} distinct words, and the "
        f"commonest occurs {counts.max():,} times. Lower min_count (--min-count) from {min_count}"
        + (", loosen trim_rule," if trim_rule else "")
        + " or give more text."
    )


@kernel
def _fill_alias_table(shares: np.ndarray, poor: np.ndarray, rich: np.ndarray, table: np.ndarray) -> None:
    """Vose's method: each word whose share is below 1 is topped up by one above; a donor that runs low is next."""
    donor = 0
    for word in poor:
        while donor < len(rich):
            table[word, 0], table[word, 1] = shares[word] * ALWAYS, rich[donor]
            shares[rich[donor]] -= 1 - shares[word]
            if shares[rich[donor]] >= 1:
                break
            word = rich[donor]
            donor += 1
