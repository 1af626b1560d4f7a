"""`KeyedVectors`: dense vectors by key."""

import logging
from collections.abc import Iterable
from typing import Any

import numpy as np

from embedjit.errors import EmbedjitError, one_of, whole_number
from embedjit.factors import Factors
from embedjit.formats import exports, store, word2vec
from embedjit.formats.files import PathLike, ending, write_lines
from embedjit.keys import Key, plain_keys, preview
from embedjit.space import Space, unit

log = logging.getLogger(__name__)

WRITE_FORMATS = ("safetensors", "binary", "text", "glove", "projector", "numpy")
READ_FORMATS = ("safetensors", "binary", "text", "glove", "hyperwords")

_FORMAT_OF_ENDING = {store.ENDING: "safetensors", ".bin": "binary", ".txt": "text", ".vec": "text", ".npy": "numpy"}


class KeyedVectors(Space):
    """A float32 matrix, `vectors`, whose row i belongs to `index_to_key[i]`."""

    def __init__(self, vector_size: int) -> None:
        self.vectors = np.zeros((0, whole_number("vector_size", vector_size, 1)), np.float32)
        self.set_keys([], None)
        self._attributes: dict[str, dict[Key, Any]] = {}

    @staticmethod
    def from_arrays(keys: Iterable[Key], vectors: Any, counts: np.ndarray | None = None) -> "KeyedVectors":
        """Wraps a matrix with a row for each key, without copying it if it is float32."""
        keys, vectors = plain_keys(keys), np.asarray(vectors, np.float32)
        if vectors.ndim != 2 or len(vectors) != len(keys):
            raise EmbedjitError(f"{len(keys):,} keys need a matrix of as many rows, not the shape {vectors.shape}.")
        result = KeyedVectors(vectors.shape[1])
        result.vectors = vectors
        result.set_keys(keys, counts)
        return result

    @property
    def vectors(self) -> np.ndarray:
        self._norms = None  # The caller may write to them.
        return self._vectors

    @vectors.setter
    def vectors(self, vectors: np.ndarray) -> None:
        self._vectors, self._norms = np.asarray(vectors, np.float32), None

    @property
    def vector_size(self) -> int:
        return self._vectors.shape[1]

    def _rows(self, indices: Any) -> np.ndarray:
        return self._vectors[indices]

    def _products(self, queries: np.ndarray, limit: int | None) -> np.ndarray:
        return queries @ self._vectors[:limit].T

    def _measure_norms(self) -> np.ndarray:
        norms = np.sqrt(np.einsum("ij,ij->i", self._vectors, self._vectors))
        if not np.isfinite(norms).all():
            broken = [self.index_to_key[index] for index in np.flatnonzero(~np.isfinite(norms))]
            raise EmbedjitError(f"The vectors of {preview(broken)} are NaN or too large, so they have no cosines.")
        return norms

    def get_vector(self, key: Key, norm: bool = False) -> np.ndarray:
        """A copy of the key's row; with `norm`, of length 1."""
        vector = self._vectors[self.get_index(key)]
        return unit(vector) if norm else vector.copy()

    def __getitem__(self, keys: Key | Iterable[Key]) -> np.ndarray:
        if type(keys) is str and (index := self.key_to_index.get(keys)) is not None:  # the common case, made quick
            return self._vectors[index].copy()
        return super().__getitem__(keys)

    def get_normed_vectors(self) -> np.ndarray:
        return unit(self._vectors)

    def clusters(self, count: int) -> np.ndarray:
        """Each row's class, from ten rounds of k-means on the unit vectors."""
        from scipy.cluster.vq import kmeans2

        normed, count = self.get_normed_vectors(), whole_number("The number of classes", count, 1, len(self))
        return kmeans2(normed, normed[np.random.default_rng(0).permutation(len(self))[:count]], 10, minit="matrix")[1]

    def get_vecattr(self, key: Key, attr: str) -> Any:
        """The key's "count" in the corpus, or a value given to `set_vecattr`."""
        index = self.get_index(key)
        if attr == "count" and self.counts is not None:
            return int(self.counts[index])
        if key not in self._attributes.get(attr, ()):
            raise KeyError(f"{key!r} has no {attr!r}. Counts are known after training, or from an fvocab file.")
        return self._attributes[attr][key]

    def set_vecattr(self, key: Key, attr: str, val: Any) -> None:
        """Of these values, only counts are saved."""
        index = self.get_index(key)
        if attr == "count":
            self.counts = np.zeros(len(self), np.int64) if self.counts is None else self.counts
            self.counts[index] = val
        else:
            self._attributes.setdefault(attr, {})[key] = val

    def add_vectors(self, keys: Any, weights: Any, extras: dict[str, Any] | None = None, replace: bool = False) -> None:
        """Adds keys with their vectors. A known key keeps its vector unless `replace` is set."""
        if isinstance(keys, str) or not isinstance(keys, Iterable):
            keys, weights = [keys], np.reshape(weights, (1, -1))
        given = KeyedVectors.from_arrays(keys, weights)
        if given.vector_size != self.vector_size:
            raise EmbedjitError(f"These vectors have size {self.vector_size}, and the new ones {given.vector_size}.")
        known = [key for key in given if key in self]
        if replace and known:
            self.vectors[[self.key_to_index[key] for key in known]] = given[known]
        if new := [key for key in given if key not in self]:
            self.vectors = np.vstack([self._vectors, given[new]])
            self.key_to_index.update(zip(new, range(len(self), len(self._vectors))))
            self.index_to_key.extend(new)
            self.counts = None if self.counts is None else np.pad(self.counts, (0, len(new)))
        for attr, values in (extras or {}).items():
            for key in given if replace else new:
                self.set_vecattr(key, attr, values[given.key_to_index[key]])

    def __setitem__(self, keys: Any, weights: Any) -> None:
        self.add_vectors(keys, weights, replace=True)

    def to_gensim(self) -> Any:
        """A copy as gensim's own `KeyedVectors`."""
        from gensim.models import KeyedVectors as Theirs

        result = Theirs(self.vector_size)
        result.index_to_key, result.key_to_index = list(self.index_to_key), dict(self.key_to_index)
        result.vectors, result.next_index = self._vectors.copy(), len(self)
        if self.counts is not None:
            result.expandos["count"] = self.counts.copy()
        return result

    @staticmethod
    def from_gensim(source: Any) -> "KeyedVectors":
        """A copy of gensim's `KeyedVectors`, or of a gensim model's."""
        source = getattr(source, "wv", source)
        counts = np.array(source.expandos["count"], np.int64) if "count" in source.expandos else None
        return KeyedVectors.from_arrays(source.index_to_key, np.array(source.vectors), counts)

    def save(self, path: PathLike, format: str | None = None) -> None:
        """Writes the format that `format` or else the ending names; with any other ending, our own."""
        format = format_for(path, format) or "safetensors"
        if format == "safetensors":
            store.save(path, "vectors", self.stored_arrays(), {})
        elif format == "projector":
            exports.write_projector(path, self.index_to_key, self._vectors)
        elif format == "numpy":
            exports.write_numpy(path, self.index_to_key, self._vectors)
        else:
            self.save_word2vec_format(path, binary=format == "binary", write_header=format != "glove")

    def stored_arrays(self) -> dict[str, np.ndarray]:
        counts = {} if self.counts is None else {"counts": self.counts}
        return {"keys": store.pack_keys(self.index_to_key), "vectors": self._vectors, **counts}

    def save_word2vec_format(
        self, fname: PathLike, fvocab: PathLike | None = None, binary: bool | None = None, write_header: bool = True
    ) -> None:
        """Writes word2vec's text or binary format (by default, as the ending says), and the counts to `fvocab`."""
        counts = [self.get_vecattr(key, "count") for key in self] if fvocab else []
        binary = ending(fname) == ".bin" if binary is None else binary
        word2vec.write(fname, self.index_to_key, self._vectors, binary, write_header)
        if fvocab:
            write_lines(fvocab, (f"{key} {count}" for key, count in zip(self, counts)))

    @staticmethod
    def load(
        path: PathLike, format: str | None = None, *, limit: int | None = None, mmap: str | None = None, **decoding: str
    ) -> "KeyedVectors":
        """Opens any vector file or stored model, telling them apart by content. Our own format is always mapped.

        `limit` keeps the first keys only. `decoding` takes `encoding` and `unicode_errors`.
        """
        one_of("format", format or "text", READ_FORMATS)
        limit = None if limit is None else whole_number("limit", limit, 1)
        if format == "hyperwords" or store.kind_of(path) == "svd":
            keys, matrix, counts = Factors.load(path, format).embed()
            return KeyedVectors.from_arrays(keys[:limit], matrix[:limit], None if counts is None else counts[:limit])
        if format == "safetensors" or (format is None and store.is_stored(path)):
            return KeyedVectors.from_stored(store.load(path, "vectors", "model"), limit)
        keys, matrix = word2vec.read(path, format, limit, **decoding)
        first_rows = dict(zip(reversed(keys), range(len(keys) - 1, -1, -1)))
        if len(first_rows) < len(keys):
            repeats = [key for row, key in enumerate(keys) if first_rows[key] != row]
            log.warning("%s repeats %s; the first vector of each key is kept.", path, preview(repeats))
            keys, matrix = list(dict.fromkeys(keys)), matrix[sorted(first_rows.values())]
        return KeyedVectors.from_arrays(keys, matrix)

    @staticmethod
    def from_stored(stored: store.Stored, limit: int | None = None) -> "KeyedVectors":
        keys = stored.keys()
        counts = stored.array("counts", np.int64, len(keys))[:limit].copy() if "counts" in stored.arrays else None
        return KeyedVectors.from_arrays(
            keys[:limit], stored.array("vectors", np.float32, len(keys), None)[:limit], counts
        )

    @staticmethod
    def load_word2vec_format(
        fname: PathLike,
        fvocab: PathLike | None = None,
        binary: bool | None = None,
        encoding: str = "utf-8",
        unicode_errors: str = "strict",
        limit: int | None = None,
        datatype: Any = np.float32,
        no_header: bool = False,
    ) -> "KeyedVectors":
        """gensim's name for `load`. `fvocab` is a file of "word count" lines."""
        one_of("datatype", np.dtype(datatype).name, ["float32"])
        format = "glove" if no_header else {None: None, True: "binary", False: "text"}[binary]
        result = KeyedVectors.load(fname, format, limit=limit, encoding=encoding, unicode_errors=unicode_errors)
        if fvocab:
            counts = word2vec.read_counts(fvocab)
            result.counts = np.array([counts.get(str(key), 0) for key in result], np.int64)
        return result

    def __repr__(self) -> str:
        return f"<KeyedVectors: {len(self):,} keys of size {self.vector_size}: {preview(self.index_to_key)}>"


def format_for(path: PathLike, format: str | None) -> str | None:
    """The format to write: the one named, or else the one that the ending stands for, if any."""
    if format is not None:
        one_of("format", format, WRITE_FORMATS)
    return format or _FORMAT_OF_ENDING.get(ending(path))


def check_keys(keys: list[Key], format: str) -> None:
    """Refuses keys that `format` cannot hold, so that a caller can ask before any long work."""
    if format == "projector":
        exports.spell_labels(keys)
    elif format not in ("safetensors", "numpy"):
        word2vec.spell_keys(keys)
