"""Input of every kind, read once into flat arrays."""

from embedjit.corpus.corpus import Corpus, TextFiles, as_corpus
from embedjit.corpus.sources import LineSentence, PathLineSentences, Text8Corpus

__all__ = ["Corpus", "LineSentence", "PathLineSentences", "Text8Corpus", "TextFiles", "as_corpus"]
