"""gensim's corpus readers, as thin ways into `Corpus` that take its fast path."""

import codecs
import io
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from embedjit.corpus.corpus import Corpus, TextFiles
from embedjit.errors import whole_number
from embedjit.formats.files import BLOCK, PathLike, list_files
from embedjit.keys import Key


class LineSentence:
    """A file, by path or opened, with a sentence on each line. `limit` keeps only the first lines of each file.

    No sentence is cut unless `max_sentence_length` is given.
    """

    def __init__(self, source: PathLike | IO[Any], max_sentence_length: int | None = None, limit: int | None = None):
        self.source, self.max_sentence_length, self.limit = source, max_sentence_length, limit

    def to_corpus(self) -> Corpus:
        text = (piece for file in self._files() for piece in _first_lines(file, self.limit))
        corpus = TextFiles(()).encode(text)
        if self.max_sentence_length is None:
            return corpus
        longest = whole_number("max_sentence_length", self.max_sentence_length, 1)
        starts, ends = corpus.offsets[:-1], corpus.offsets[1:]
        cuts = [np.arange(starts[s], ends[s], longest) for s in np.flatnonzero(ends - starts > longest)]
        return Corpus(corpus.ids, np.unique(np.concatenate([corpus.offsets, *cuts])), corpus.words, corpus.counts)

    def _files(self) -> list[Iterable[str]]:
        file: Any = self.source
        if not hasattr(file, "read"):
            return [TextFiles(path).text_of(path) for path in list_files(file)]
        if file.seekable():
            file.seek(0)
        pieces = iter(lambda: file.read(BLOCK), file.read(0))
        return [pieces if isinstance(file, io.TextIOBase) else codecs.iterdecode(pieces, "utf-8-sig")]

    def __iter__(self) -> Iterator[list[Key]]:
        return iter(self.to_corpus())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.source!r})"


class PathLineSentences(LineSentence):
    """All files in a folder, in order of name."""


class Text8Corpus(LineSentence):
    """A file that is one long line, such as text8."""

    def __init__(self, fname: PathLike, max_sentence_length: int | None = None):
        super().__init__(fname, max_sentence_length)


def _first_lines(pieces: Iterable[str], limit: int | None) -> Iterator[str]:
    if limit is None:
        yield from pieces
        return
    for piece in pieces:
        lines = piece.split("\n", limit)
        if len(lines) > limit:
            yield "\n".join(lines[:limit]) + "\n"
            return
        limit -= len(lines) - 1
        yield piece
