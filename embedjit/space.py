"""Queries by cosine, with gensim's names and results, for dense and sparse vectors alike."""

import abc
import contextlib
import difflib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from embedjit import evaluation, progress
from embedjit.errors import EmbedjitError, UnknownKeyError, whole_number
from embedjit.formats.files import PathLike
from embedjit.keys import Key, composed, positions, preview
from embedjit.threads import ahead_in_threads, serial_blas, slices, usable_cores

Ranking = list[tuple[Key, float]]

_BATCH_CELLS = 2**23  # The most scores that a thread holds at once.
_LAST, _EXCLUDED = -1e30, -np.inf  # A zero vector has no direction, so it ranks below all that do.


class _Lengths(NamedTuple):
    norms: np.ndarray
    inverses: np.ndarray
    zero: np.ndarray  # the rows of length 0


class Space(abc.ABC):
    """Keys with a row each. Subclasses say how the rows are held."""

    index_to_key: list[Key]
    key_to_index: dict[Key, int]
    counts: np.ndarray | None  # Each key's count in the corpus, if known.
    _norms: _Lengths | None = None

    def set_keys(self, keys: list[Key], counts: np.ndarray | None) -> None:
        self.index_to_key, self.key_to_index, self.counts = keys, positions(keys), counts
        if len(self.key_to_index) < len(keys):
            repeated = [key for index, key in enumerate(keys) if self.key_to_index[key] != index]
            raise EmbedjitError(f"Each key must be given once, but these repeat: {preview(repeated)}.")

    @abc.abstractmethod
    def _rows(self, indices: Any) -> np.ndarray:
        """A dense copy of some rows."""

    @abc.abstractmethod
    def _products(self, queries: np.ndarray, limit: int | None) -> np.ndarray:
        """The dot product of each dense query with each of the first `limit` rows."""

    @abc.abstractmethod
    def _measure_norms(self) -> np.ndarray: ...

    @property
    def _lengths(self) -> _Lengths:
        if self._norms is None:
            norms = self._measure_norms()
            self._norms = _Lengths(norms, 1 / np.maximum(norms, np.finfo(np.float32).tiny), np.flatnonzero(norms == 0))
        return self._norms

    @property
    def norms(self) -> np.ndarray:
        return self._lengths.norms

    def fill_norms(self, force: bool = True) -> None:
        """Forgets the norms. Needed only after changing rows through an array obtained before the last query."""
        self._norms = None

    def __len__(self) -> int:
        return len(self.index_to_key)

    def __contains__(self, key: Any) -> bool:
        return key in self.key_to_index

    def __iter__(self) -> Iterator[Key]:
        return iter(self.index_to_key)

    has_index_for = __contains__

    def get_index(self, key: Key, default: int | None = None) -> int:
        """The key's row. An integer is a key like any other, never a row number."""
        index = self.key_to_index.get(key, default)
        if index is None:
            raise UnknownKeyError(key, self.close_keys)
        return index

    def close_keys(self, key: Key) -> list[Key]:
        """Known keys that are spelled like `key`."""
        text = composed(str(key))
        variants: list[Key] = [text, text.lower(), text.title(), text.upper()]
        if isinstance(key, str) and key.removeprefix("-").isdecimal():
            variants.append(int(key))
        start, end = text[:1].lower(), text[-2:].lower()  # difflib is slow, and a typo seldom spoils both ends.
        common = self.index_to_key[:300_000] if isinstance(key, str) else []
        near = [k for k in common if type(k) is str and (k.startswith(start) or k.endswith(end))]
        found = [variant for variant in variants if variant in self] + difflib.get_close_matches(text, near, 3, 0.75)
        return list(dict.fromkeys(found))[:3]

    def get_vector(self, key: Key, norm: bool = False) -> np.ndarray:
        vector = self._rows([self.get_index(key)])[0]
        return unit(vector) if norm else vector

    def __getitem__(self, keys: Key | Iterable[Key]) -> np.ndarray:
        if isinstance(keys, str) or not isinstance(keys, Iterable):
            return self.get_vector(keys)
        return self._rows([self.get_index(key) for key in keys])

    def get_mean_vector(
        self,
        keys: Sequence[Any],
        weights: Any = None,
        pre_normalize: bool = True,
        post_normalize: bool = False,
        ignore_missing: bool = True,
    ) -> np.ndarray:
        """The weighted mean of keys' vectors, and of any vectors among them."""
        weights = np.ones(len(keys)) if weights is None else np.asarray(weights)
        if not len(keys) or len(weights) != len(keys):
            raise EmbedjitError(
                f"A mean needs at least one key, and a weight for each: got {len(keys)} and {len(weights)}."
            )
        mean, total = self._rows([]).sum(axis=0), 0.0
        for key, weight in zip(keys, weights.tolist()):
            if isinstance(key, np.ndarray) or key in self or not ignore_missing:
                mean += weight * self._vector_for(key, pre_normalize)
                total += abs(weight)
        return unit(mean) if post_normalize else mean / (total or 1)

    def _vector_for(self, item: Any, norm: bool) -> np.ndarray:
        if not isinstance(item, np.ndarray):
            return self.get_vector(item, norm)
        if item.shape != (shape := self._rows([]).shape[1:]) or not np.isfinite(item).all():
            raise EmbedjitError(f"A query vector must hold {shape[0]} finite numbers; this has the shape {item.shape}.")
        return item.astype(np.float32, copy=False)

    def cosines(self, queries: np.ndarray, limit: int | None = None) -> np.ndarray:
        """The cosine of each query vector with each of the first `limit` rows; 0 for a zero vector."""
        scores = self._products(unit(queries), limit)
        scores *= self._lengths.inverses[:limit]
        return scores

    def row_cosines(self, indices: np.ndarray, limit: int | None = None) -> np.ndarray:
        """The same for rows as the queries."""
        return self.cosines(self._rows(indices), limit)

    def pair_cosines(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The cosine of row first[i] with row second[i]."""
        return np.einsum("ij,ij->i", unit(self._rows(first)), unit(self._rows(second)))

    def _best(self, scores: np.ndarray, topn: int) -> tuple[np.ndarray, np.ndarray]:
        if len(zero := self._lengths.zero):
            scores[zero[zero < len(scores)]] += _LAST
        best = largest(scores, topn)
        return best, np.where(scores[best] == np.float32(_LAST), 0, scores[best]) if len(zero) else scores[best]

    def _ranking(self, scores: np.ndarray, topn: int | None, asked: list[Any], start: int = 0) -> Any:
        if topn is None:
            return scores[start:]
        indices = [self.get_index(item) for item in asked if not isinstance(item, np.ndarray)]
        scores[[index for index in indices if index < len(scores)]] = scores[:start] = _EXCLUDED
        best, values = self._best(scores, max(0, topn))
        return [(self.index_to_key[i], value) for i, value in zip(best.tolist(), values.tolist()) if value != _EXCLUDED]

    def most_similar(
        self,
        positive: Any = None,
        negative: Any = None,
        topn: int | None = 10,
        clip_start: int = 0,
        clip_end: int | None = None,
        restrict_vocab: int | None = None,
    ) -> Any:
        """(key, cosine) pairs nearest to the sum of `positive` less the sum of `negative`, those keys aside.

        Each is a key, a vector, or a list of those or of (key, weight) pairs. `topn=None` gives every row's cosine.
        """
        terms = [*_weighted(positive, 1), *_weighted(negative, -1)]
        items, weights = [item for item, _ in terms], [weight for _, weight in terms]
        query = self.get_mean_vector(items, weights, ignore_missing=False)
        start, end = (0, restrict_vocab) if restrict_vocab else (clip_start, clip_end or None)
        return self._ranking(self.cosines(query[None], end)[0], topn, items, start)

    def most_similar_cosmul(
        self, positive: Any = None, negative: Any = None, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Any:
        """Like `most_similar`, by Levy and Goldberg's 3CosMul: a ratio of products of cosines."""
        above, below = ([item for item, _ in _weighted(side, 1)] for side in (positive, negative))
        if not above:
            raise EmbedjitError("most_similar_cosmul needs at least one positive key.")
        queries = np.array([self._vector_for(item, True) for item in above + below])
        shifted = (1 + self.cosines(queries, restrict_vocab or None)) / 2
        scores = shifted[: len(above)].prod(axis=0) / (shifted[len(above) :].prod(axis=0) + evaluation.COSMUL_EPSILON)
        return self._ranking(scores, topn, above + below)

    def similar_by_key(self, key: Key, topn: int | None = 10, restrict_vocab: int | None = None) -> Any:
        return self.most_similar([key], topn=topn, restrict_vocab=restrict_vocab)

    def similar_by_word(self, word: Key, topn: int | None = 10, restrict_vocab: int | None = None) -> Any:
        return self.similar_by_key(word, topn, restrict_vocab)

    def similar_by_vector(self, vector: Any, topn: int | None = 10, restrict_vocab: int | None = None) -> Any:
        return self.most_similar([np.asarray(vector)], topn=topn, restrict_vocab=restrict_vocab)

    def neighbours(self, keys: Iterable[Key] | None = None, topn: int = 10) -> tuple[np.ndarray, np.ndarray]:
        """The rows nearest to each key (to all keys by default) and their cosines, as two (keys, topn) arrays."""
        keys = [keys] if isinstance(keys, str | int) else keys
        asked = np.arange(len(self)) if keys is None else np.array([self.get_index(key) for key in keys], int)
        topn = min(whole_number("topn", topn, 1), max(0, len(self) - 1))
        rows, cosines = np.empty((len(asked), topn), np.int64), np.empty((len(asked), topn), np.float32)
        inverses, batches = self._lengths.inverses, slices(len(asked), max(16, _BATCH_CELLS // max(1, len(self))))

        def answer(batch: slice) -> int:
            for at, products in enumerate(self._products(unit(self._rows(asked[batch])), None), batch.start):
                scores = products * inverses  # A row at a time stays in the cache.
                scores[asked[at]] = _EXCLUDED
                rows[at], cosines[at] = self._best(scores, topn)
            return batch.stop

        with serial_blas() if len(batches) > 1 else contextlib.nullcontext():
            for done in ahead_in_threads(answer, batches, usable_cores()):
                progress.report("Finding neighbours", done, len(asked), "keys")
        return rows, cosines

    def most_similar_batch(self, keys: Iterable[Key] | None = None, topn: int = 10) -> list[Ranking]:
        """`most_similar` for each key (for all keys by default), many times faster than one by one."""
        rows, cosines = self.neighbours(keys, topn)
        return [[(self.index_to_key[i], c) for i, c in zip(*found)] for found in zip(rows.tolist(), cosines.tolist())]

    def similarity(self, w1: Key, w2: Key) -> float:
        return float(self.get_vector(w1, norm=True) @ self.get_vector(w2, norm=True))

    def n_similarity(self, ws1: Sequence[Key], ws2: Sequence[Key]) -> float:
        """The cosine between the means of two sets of keys; unknown keys are left out."""
        first, second = (self.get_mean_vector(keys, pre_normalize=False, post_normalize=True) for keys in (ws1, ws2))
        return float(first @ second)

    def distance(self, w1: Key, w2: Key) -> float:
        return 1 - self.similarity(w1, w2)

    def distances(self, word_or_vector: Any, other_words: Iterable[Key] = ()) -> np.ndarray:
        """Cosine distances to `other_words`, or to every key."""
        query, others = self._vector_for(word_or_vector, False), list(other_words)
        return 1 - (unit(self[others]) @ unit(query) if others else self.cosines(query[None])[0])

    def closer_than(self, key1: Key, key2: Key) -> list[Key]:
        distances = self.distances(key1)
        closer = np.flatnonzero(distances < distances[self.get_index(key2)])
        return [self.index_to_key[index] for index in closer if index != self.get_index(key1)]

    def rank(self, key1: Key, key2: Key) -> int:
        """1 if `key2` is the nearest to `key1`, 2 if it is the next, and so on."""
        return len(self.closer_than(key1, key2)) + 1

    def doesnt_match(self, words: Iterable[Key]) -> Key:
        """The known key that is furthest from the mean of them all."""
        known = [word for word in words if word in self]
        if not known:
            raise EmbedjitError("doesnt_match needs at least one key that is in the vocabulary.")
        return known[int(np.argmax(self.distances(self.get_mean_vector(known), known)))]

    def evaluate_word_pairs(
        self,
        pairs: PathLike,
        delimiter: str | None = None,
        encoding: str = "utf-8-sig",
        restrict_vocab: int | None = evaluation.RESTRICT_VOCAB,
        case_insensitive: bool = True,
        dummy4unknown: bool = False,
    ) -> tuple[Any, Any, float]:
        """SciPy's Pearson and Spearman results on a similarity set, and the percentage of unknown pairs."""
        from scipy import stats

        questions = evaluation.read_pairs(pairs, delimiter, encoding)
        gold, found, known = evaluation.pair_scores(self, questions, restrict_vocab, case_insensitive, dummy4unknown)
        if len(gold) < 2:
            raise EmbedjitError(f"Only {known} of the {len(questions)} pairs in {pairs} are in the vocabulary.")
        return stats.pearsonr(gold, found), stats.spearmanr(gold, found), 100 * (1 - known / len(questions))

    def evaluate_word_analogies(
        self,
        analogies: PathLike,
        restrict_vocab: int | None = evaluation.RESTRICT_VOCAB,
        case_insensitive: bool = True,
        dummy4unknown: bool = False,
        similarity_function: str = "most_similar",
    ) -> tuple[float, list[dict[str, Any]]]:
        """The accuracy on an analogy set, and each section's correct and incorrect questions, then their total."""
        method = {"most_similar": "add", "most_similar_cosmul": "mul"}.get(similarity_function, similarity_function)
        questions = evaluation.read_analogies(analogies)
        sections = evaluation.analogy_sections(self, questions, method, restrict_vocab, case_insensitive, dummy4unknown)
        right, wrong = len(sections[-1]["correct"]), len(sections[-1]["incorrect"])
        return right / max(1, right + wrong), sections


def largest(scores: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` largest scores, largest first; of equal ones, the earliest."""
    depth, floor = int((len(scores) / max(count, 1)) ** 0.5), -np.inf
    if count and depth > 1:
        # Deal the scores into groups: the best `count` groups' maxima bound the winners, and maxima are cheap.
        maxima = scores[: len(scores) // depth * depth].reshape(depth, -1).max(axis=0)
        maxima.partition(-count)
        floor = maxima[-count]
    (places,) = (scores >= floor).nonzero()
    return places[(-scores[places]).argsort(kind="stable")[:count]]


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each vector scaled to length 1; a zero vector stays zero."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    return vectors / np.where(lengths > 0, lengths, 1)


def _weighted(items: Any, weight: float) -> list[tuple[Any, float]]:
    if items is None:
        return []
    is_vector = isinstance(items, np.ndarray) and items.ndim == 1 and items.dtype.kind == "f"
    if is_vector or isinstance(items, str) or not isinstance(items, Iterable):
        items = [items]
    return [(item[0], item[1]) if isinstance(item, tuple | list) else (item, weight) for item in items]
