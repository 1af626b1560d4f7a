"""Fast word2vec and PMI/SVD embeddings for text, sessions and graph walks."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from embedjit.compare import align, compare_corpora, drift
    from embedjit.cooccur import cooccurrences
    from embedjit.corpus import Corpus, LineSentence, PathLineSentences, Text8Corpus
    from embedjit.display import show_progress
    from embedjit.errors import DivergedError, EmbedjitError, FormatError
    from embedjit.evaluation import evaluate
    from embedjit.factors import Factors
    from embedjit.matrix import Counts, WordMatrix
    from embedjit.phrases import ENGLISH_CONNECTOR_WORDS, Phrases
    from embedjit.planning import train
    from embedjit.plot import plot_drift, plot_losses, plot_words
    from embedjit.pmi import pmi_matrix
    from embedjit.progress import on_progress
    from embedjit.svd import factorize, svd_vectors
    from embedjit.vectors import KeyedVectors
    from embedjit.vocab import RULE_DEFAULT, RULE_DISCARD, RULE_KEEP, Vocab
    from embedjit.word2vec import CallbackAny2Vec, Word2Vec

__version__ = "0.1.0"

# Each name is imported on first use, so that `--help` and queries never pay for Numba.
_MODULES = {
    "compare": "align compare_corpora drift",
    "cooccur": "cooccurrences",
    "corpus": "Corpus LineSentence PathLineSentences Text8Corpus",
    "display": "show_progress",
    "errors": "DivergedError EmbedjitError FormatError",
    "evaluation": "evaluate",
    "factors": "Factors",
    "matrix": "Counts WordMatrix",
    "phrases": "ENGLISH_CONNECTOR_WORDS Phrases",
    "planning": "train",
    "plot": "plot_drift plot_losses plot_words",
    "pmi": "pmi_matrix",
    "progress": "on_progress",
    "svd": "factorize svd_vectors",
    "vectors": "KeyedVectors",
    "vocab": "RULE_DEFAULT RULE_DISCARD RULE_KEEP Vocab",
    "word2vec": "CallbackAny2Vec Word2Vec",
}
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names.split()}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'embedjit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"embedjit.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
