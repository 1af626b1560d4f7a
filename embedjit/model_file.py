"""A whole `Word2Vec` in one file, which is also what a checkpoint is."""

import dataclasses
from typing import Any

import numpy as np

from embedjit.errors import DivergedError, FormatError
from embedjit.formats import store
from embedjit.formats.files import PathLike
from embedjit.huffman import Huffman
from embedjit.settings import Settings
from embedjit.training import Run
from embedjit.vectors import KeyedVectors
from embedjit.vocab import Vocab
from embedjit.weights import Weights, is_sound, row_counts


def save(model: Any, path: PathLike) -> None:
    if not is_sound(model.wv.vectors):
        raise DivergedError("The vectors hold NaN or infinity, so nothing was written.")
    arrays = model.wv.stored_arrays() | {
        "outputs": model.weights.outputs,
        "nodes": model.weights.nodes,
        "old_counts": model.weights.old_counts,
        "old_vectors": model.weights.old_vectors,
        "frozen": model.frozen,
        "losses": np.array(model.losses, float),
        "validation_losses": np.array(model.validation_losses, float),
    }
    if model.hs and len(model.vocab):
        arrays |= {"word_links": model.vocab.huffman.word_links, "node_links": model.vocab.huffman.node_links}
    details = {
        "settings": dataclasses.asdict(model.settings),
        "run": model.run and dataclasses.asdict(model.run),
        "sentences": model.corpus_count,
        "tokens": model.corpus_total_words,
    }
    store.save(path, "model", arrays, details)


def load(model_class: Any, path: PathLike) -> Any:
    if not store.is_stored(path):
        open(path).close()  # A missing file has its own error.
        raise FormatError(
            f"{path} is not an embedjit model. Open vector files with KeyedVectors.load. Pickles, such as gensim's "
            "own files, are never opened: export those with save_word2vec_format."
        )
    stored = store.load(path, "model")
    with stored.checking():
        settings = Settings(**stored.details["settings"])
        model = model_class(**dataclasses.asdict(settings))
        model.run = stored.details["run"] and Run(**stored.details["run"])
        model.corpus_count, model.corpus_total_words = int(stored.details["sentences"]), int(stored.details["tokens"])
    wv, model.frozen = KeyedVectors.from_stored(stored), stored.array("frozen", bool, None).copy()
    words, size = len(model.frozen), settings.vector_size  # wv may go on with keys that the user added.
    _, outputs, nodes = row_counts(settings, words)
    counts = stored.array("counts", np.int64, len(wv))[:words] if words else np.zeros(0)
    stored.require(words <= len(wv) and wv.vector_size == size and (counts >= 0).all(), "its parts do not match")
    tree = None
    if settings.hs and words:
        tree = Huffman(
            *(stored.array(name, np.int64, n).copy() for name, n in (("word_links", words), ("node_links", nodes)))
        )
        stored.require(tree.is_tree(), "its Huffman links are not a tree")
    model.vocab = Vocab(wv.index_to_key[:words], counts, settings.sample, settings.ns_exponent, tree)
    matrices = stored.array("outputs", np.float32, outputs, size), stored.array("nodes", np.float32, nodes, size)
    model.weights = Weights(wv, *matrices)
    model.weights.old_counts = stored.array("old_counts", np.int64, None).copy()
    model.weights.old_vectors = stored.array("old_vectors", np.float32, None, size).copy()
    model.losses = stored.array("losses", np.float64, None).tolist()
    model.validation_losses = stored.array("validation_losses", np.float64, None).tolist()
    return model


def is_unfinished(path: PathLike) -> bool:
    """Whether a file is a checkpoint with work left, which a new run must not overwrite."""
    if store.kind_of(path) != "model":
        return False
    run = store.load(path).details["run"]
    return bool(run and run["corpus"] and not Run(**run).finished)
