"""The `Corpus`, and every way to make one."""

import dataclasses
import functools
import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from embedjit.corpus.builder import Builder, check_offsets
from embedjit.errors import EmbedjitError, import_extra
from embedjit.formats import store
from embedjit.formats.files import PathLike, list_files, table_format, text_blocks, write_lines
from embedjit.keys import Key, preview

_BLOCK = 2**20  # tokens


class Corpus:
    """Sentences as flat arrays: sentence s is `words[i] for i in ids[offsets[s]:offsets[s + 1]]`.

    `words` are in order of first appearance, and `counts` are theirs. Make one with a `from_` method or `load`.
    """

    def __init__(self, ids: np.ndarray, offsets: np.ndarray, words: list[Key], counts: np.ndarray) -> None:
        self.ids, self.offsets, self.words, self.counts = ids.view(), offsets.view(), words, counts
        # Kernels trust these; and mapped or not, read-only arrays share one compiled version.
        self.ids.flags.writeable = self.offsets.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Corpus, (self.ids, self.offsets, self.words, self.counts)

    @staticmethod
    def from_files(
        paths: PathLike | Iterable[PathLike],
        encoding: str = "utf-8-sig",
        errors: str = "strict",
        tokenizer: str | Callable[[str], Iterable[str]] = "whitespace",
        lowercase: bool = False,
    ) -> "Corpus":
        """Reads text files, plain or compressed; folders of them; or "-", standard input. A line is a sentence.

        `tokenizer` is "whitespace" (as `str.split`), "words" (no punctuation), "chars", or a function of a line.
        """
        return TextFiles(paths, encoding, errors, tokenizer, lowercase).to_corpus()

    @staticmethod
    def from_sentences(sentences: Iterable[Iterable[Key]]) -> "Corpus":
        """Reads token lists once, so a generator will do. Tokens are kept exactly as given."""
        from embedjit.corpus.lists import encode_sentences  # Here, because opening a stored corpus needs no Numba.

        return Corpus(*encode_sentences(sentences))

    @staticmethod
    def from_ids(ids: Any, offsets: Any = None, pad: int | None = None) -> "Corpus":
        """Takes integers: a 2-D array with a sentence in each row, or a flat one with `offsets`. `pad` is dropped."""
        from embedjit.corpus.lists import encode_ids

        return Corpus(*encode_ids(ids, offsets, pad))

    @staticmethod
    def from_table(
        table: Any,
        *,
        text: str | None = None,
        item: str | None = None,
        group: str | None = None,
        order: str | None = None,
        **reading: Any,
    ) -> "Corpus":
        """Reads CSV, TSV, JSON Lines or Parquet files, or a pandas, Polars or Arrow table.

        Name a `text` column, a list column as `item`, or an `item` column to `group` and perhaps to `order` by others.
        `reading` takes the keywords of `from_files`, and also `delimiter`, `time_format` and `format`.
        """
        import_extra("pyarrow", "table")
        from embedjit.corpus.tables import encode_table

        return Corpus(*encode_table(table, text, item, group, order, **reading))

    @staticmethod
    def concatenate(corpora: Sequence["Corpus"]) -> "Corpus":
        if len(corpora) == 1:
            return corpora[0]
        builder = Builder()
        for corpus in corpora:
            new_ids = builder.ids_of(corpus.words)
            for block, ends in corpus.blocks():
                builder.add(new_ids[block], ends)
        return Corpus(*builder.finish())

    @staticmethod
    def load(path: PathLike) -> "Corpus":
        """Maps a file written by `save`."""
        stored = store.load(path, "corpus")
        words, ids = stored.keys(), stored.array("ids", np.int32, None)
        stored.require(not len(ids) or ids.view(np.uint32).max() < len(words), "an id has no word")
        offsets = check_offsets(stored.array("offsets", np.int64, None), len(ids))
        return Corpus(ids, offsets, words, stored.array("counts", np.int64, len(words)))

    def save(self, path: PathLike) -> None:
        arrays = {"ids": self.ids, "offsets": self.offsets, "keys": store.pack_keys(self.words), "counts": self.counts}
        store.save(path, "corpus", arrays, {})

    def save_text(self, path: PathLike) -> None:
        """Writes a sentence on each line, with spaces between its tokens."""
        words = list(map(str, self.words))
        if unfit := [word for word in words if word.split() != [word]]:
            raise EmbedjitError(f"Text cannot hold the tokens {preview(unfit)}. Save as .safetensors.")
        write_lines(path, map(" ".join, Corpus(self.ids, self.offsets, list(words), self.counts)))  # type: ignore[arg-type]

    @property
    def token_count(self) -> int:
        return len(self.ids)

    @functools.cached_property
    def longest_sentence(self) -> int:
        starts = range(0, len(self), _BLOCK)
        return max((int(np.diff(self.offsets[at : at + _BLOCK + 1]).max()) for at in starts), default=0)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Differs whenever a token or a sentence end does."""
        digest = hashlib.sha256()
        for array in (self.ids, self.offsets, store.pack_keys(self.words)):
            digest.update(array.data)
        return digest.hexdigest()

    def select(self, chosen: np.ndarray) -> "Corpus":
        """The sentences that are true in `chosen`. The words stay as they are, though some counts may now be 0."""
        builder, done = Builder(keep_empty=True), 0
        builder.ids_of(self.words)
        for ids, ends in self.blocks():
            lengths, taken = np.diff(ends, prepend=0), chosen[done : done + len(ends)]
            builder.add(ids[np.repeat(taken, lengths)], np.cumsum(lengths[taken]))
            done += len(ends)
        return Corpus(*builder.finish())

    def has_pair_of(self, wanted: np.ndarray) -> bool:
        """Whether any sentence has two tokens whose ids are true in `wanted`."""
        running = (np.append(0, np.cumsum(wanted[ids]))[ends] for ids, ends in self.blocks())
        return any(np.diff(counts, prepend=0).max() > 1 for counts in running)

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The ids in pieces of whole sentences, each with the positions in it at which they end."""
        cuts = np.unique([0, *np.searchsorted(self.offsets, np.arange(0, self.token_count, _BLOCK)), len(self)])
        for first, last in itertools.pairwise(cuts):
            offsets = self.offsets[first : last + 1]
            yield self.ids[offsets[0] : offsets[-1]], offsets[1:] - offsets[0]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[list[Key]]:
        words = np.array(self.words, object)
        for ids, ends in self.blocks():
            tokens = words[ids].tolist()
            for start, end in itertools.pairwise([0, *ends.tolist()]):
                yield tokens[start:end]

    def __repr__(self) -> str:
        return f"<Corpus: {self.token_count:,} tokens, {len(self):,} sentences, {len(self.words):,} distinct words>"


@dataclasses.dataclass(frozen=True)
class TextFiles:
    """Files and how to read them, not yet read, so that a cluster's workers can do it. See `Corpus.from_files`."""

    paths: PathLike | Iterable[PathLike]
    encoding: str = "utf-8-sig"
    errors: str = "strict"
    tokenizer: str | Callable[[str], Iterable[str]] = "whitespace"
    lowercase: bool = False
    surely_text: bool = False  # whatever the files' names suggest

    def files(self) -> list[Path]:
        files = list_files(self.paths)
        for file in () if self.surely_text else files:
            _refuse_other_kinds(file)
        return files

    def text_of(self, file: Path) -> Iterator[str]:
        yield from text_blocks(file, self.encoding, self.errors)
        yield "\n"

    def encode(self, text: Iterable[str]) -> Corpus:
        from embedjit.corpus.text import encode_text

        return Corpus(*encode_text(text, self.tokenizer, self.lowercase))

    def to_corpus(self) -> Corpus:
        return self.encode(itertools.chain.from_iterable(map(self.text_of, self.files())))


def _refuse_other_kinds(file: Path) -> None:
    """Tables and hyperwords' counts would also read as text, and give nonsense."""
    if table_format(file):
        Corpus.from_table(file)  # Refused for naming no column, with a list of them.
    if os.path.exists(f"{file}.words.vocab"):
        raise EmbedjitError(
            f"{file} has a .words.vocab beside it, so it looks like hyperwords' counts. To read it as that, give "
            "--input-format hyperwords; to read it as text, --input-format text."
        )
    if kind := store.kind_of(file):
        raise EmbedjitError(f"{file} holds {kind} data, not text.")


def as_corpus(source: Any) -> Corpus:
    """Whatever users pass as a corpus: a `Corpus`, a path or list of paths, token lists, or a 2-D integer array."""
    if isinstance(source, Corpus):
        return source
    if hasattr(source, "to_corpus"):
        return source.to_corpus()
    if isinstance(source, np.ndarray) and source.dtype.kind in "iuf":
        return Corpus.from_ids(source)
    if hasattr(source, "columns"):
        return Corpus.from_table(source)
    if isinstance(source, str | os.PathLike):
        source = [Path(source)]
    if isinstance(source, list | tuple) and source and all(isinstance(path, str | os.PathLike) for path in source):
        if isinstance(source[0], str) and source[0] != "-" and not os.path.exists(source[0]):
            raise EmbedjitError(
                f"Item 0 of the corpus is {source[0]!r:.60}, which is neither a list of tokens nor a file that exists. "
                "Split each text first, as in text.split()."
            )
        if all(map(store.is_stored, source)):
            return Corpus.concatenate([Corpus.load(path) for path in source])
        return Corpus.from_files(source)
    if not isinstance(source, Iterable):
        raise EmbedjitError(f"A corpus is a path, token lists, a 2-D integer array or a Corpus; not {source!r:.60}.")
    return Corpus.from_sentences(source)
