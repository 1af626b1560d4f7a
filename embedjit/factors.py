"""`Factors`: a truncated SVD, from which vectors of any smaller size or other weighting follow at once."""

import dataclasses
from typing import Any

import numpy as np

from embedjit.errors import EmbedjitError, one_of, real_number
from embedjit.formats import hyperwords, store
from embedjit.formats.files import PathLike
from embedjit.keys import Key, positions


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Factors:
    """The matrix is close to left.T @ diag(values) @ right."""

    left: np.ndarray  # size by words
    values: np.ndarray  # largest first
    right: np.ndarray  # size by contexts
    words: list[Key]
    contexts: list[Key]
    counts: np.ndarray | None = None
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)

    def leading(self, size: int) -> "Factors":
        if size > len(self.values):
            raise EmbedjitError(f"These factors have size {len(self.values)}. For {size}, factor the matrix again.")
        return dataclasses.replace(self, left=self.left[:size], values=self.values[:size], right=self.right[:size])

    def embed(
        self, eig: float | None = None, add_contexts: bool | None = None
    ) -> tuple[list[Key], np.ndarray, np.ndarray | None]:
        """The words, their vectors and their counts. What is not given comes from `settings`."""
        eig = real_number("eig", self.settings.get("eig", 0.5) if eig is None else eig, 0, 2)
        vectors = self.left.T.copy()
        if self.settings.get("add_contexts") if add_contexts is None else add_contexts:
            column_of = positions(self.contexts)
            rows = [row for row, word in enumerate(self.words) if word in column_of]
            if not rows or self.settings.get("positional"):
                raise EmbedjitError("add_contexts needs contexts that are words, and these are not.")
            vectors[rows] += self.right.T[[column_of[self.words[row]] for row in rows]]
        vectors *= (self.values**eig).astype(np.float32)
        return self.words, vectors, None if self.counts is None else self.counts.copy()

    def save(self, path: PathLike, format: str = "safetensors") -> None:
        """Writes our own format, or "hyperwords"."""
        one_of("format", format, hyperwords.FORMATS)
        if format == "hyperwords":
            return hyperwords.write_svd(path, self.left, self.values, self.right, self.words, self.contexts)
        arrays = {"left": self.left, "values": self.values, "right": self.right}
        store.save(path, "svd", arrays | store.pack_labels(self.words, self.contexts, self.counts), self.settings)

    @staticmethod
    def load(path: PathLike, format: str | None = None) -> "Factors":
        if format == "hyperwords":
            return Factors(*hyperwords.read_svd(path))
        stored = store.load(path, "svd")
        (words, contexts, counts), values = stored.labels(), stored.array("values", np.float64, None)
        left = stored.array("left", np.float32, len(values), len(words))
        right = stored.array("right", np.float32, len(values), len(contexts))
        return Factors(left, values, right, words, contexts, counts, stored.details)

    def __repr__(self) -> str:
        return f"<Factors: size {len(self.values)}, {len(self.words):,} words, {len(self.contexts):,} contexts>"
