import json
import os
import pickle
import random
import tracemalloc
from pathlib import Path

import gensim
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import embedjit
from embedjit import EmbedjitError, FormatError, KeyedVectors
from embedjit.formats import store, word2vec

STORED = Path(__file__).parent / "stored"


def awkward_vectors(rows, size):
    """Any finite float32 at all, and in half of the rows the usual small ones."""
    random = np.random.default_rng(0)
    numbers = random.integers(2**32, size=(rows, size), dtype=np.uint32).view(np.float32)
    numbers[~np.isfinite(numbers)] = -0.0
    numbers[::2] = random.normal(0, 0.3, numbers[::2].shape)
    return KeyedVectors.from_arrays([f"é\xa0{n}" for n in range(rows)], numbers)


@pytest.mark.parametrize("name", ["v.bin", "v.txt", "v.vec.gz"])
@pytest.mark.parametrize("rows", [5, 4000])
def test_files_go_both_ways_with_gensim_bit_for_bit(name, rows, tmp_path):
    ours, path, binary = awkward_vectors(rows, 50), str(tmp_path / name), name == "v.bin"
    ours.save(path)
    theirs = gensim.models.KeyedVectors.load_word2vec_format(path, binary=binary)
    first = KeyedVectors.load(path)
    theirs.save_word2vec_format(path, binary=binary)
    for found in (first, theirs, KeyedVectors.load(path)):
        assert found.index_to_key == ours.index_to_key and found.vectors.tobytes() == ours.vectors.tobytes()
    assert KeyedVectors.load(path, limit=2).vectors.tobytes() == ours.vectors[:2].tobytes()


@pytest.mark.parametrize(
    "content",
    [
        "2 2\nat 5 0.1 0.2\nb 1e-1 2\n",
        "\ufeff2 2\r\nat 5 0.1 0.2 \r\n\r\nb .1 +2.0\r\n",
        "2 2\rat 5 0.1 0.2\rb 0.1  2",
    ],
)
@pytest.mark.parametrize("block", [16, 2**22])
def test_text_as_people_save_it(content, block, tmp_path, monkeypatch):
    monkeypatch.setattr(word2vec, "_BLOCK", block)
    (tmp_path / "v.txt").write_bytes(content.encode())
    found = KeyedVectors.load(tmp_path / "v.txt", "text")
    assert found.index_to_key == ["at 5", "b"] and (found.vectors == np.float32([[0.1, 0.2], [0.1, 2]])).all()


def test_each_published_file_loads_or_is_refused(data):
    refusals = {
        "pretrained.vec": "promises|expected",
        "crime-and-punishment.bin": "not a vector file",
        "utf8-incomplete.bin": "record .*--unicode-errors",
        "utf8-incomplete.dims": "record .*--unicode-errors",
    }
    for path in (data / "vectors").iterdir():
        if path.name in refusals:
            with pytest.raises(FormatError, match=refusals[path.name]):
                KeyedVectors.load(path)
        else:
            headless = path.name in ("similarity.nodims", "test_glove.txt")
            theirs = gensim.models.KeyedVectors.load_word2vec_format(
                path, binary=path.suffix == ".bin", no_header=headless
            )
            assert (KeyedVectors.load(path).vectors == theirs.vectors).all()
    assert len(KeyedVectors.load(data / "vectors/utf8-incomplete.bin", unicode_errors="replace")) > 1


@pytest.mark.parametrize("name", ["v.bin", "v.txt", "v.bin.gz", "v.safetensors"])
@given(seed=st.integers(0, 10**6))
def test_cut_and_altered_files_give_a_clear_error_or_a_result(name, seed, tmp_path):
    path, chance = tmp_path / name, random.Random(seed)
    awkward_vectors(6, 4).save(path)
    whole = path.read_bytes()
    at = chance.choice([0, 1, 2, 3, chance.randrange(len(whole)), chance.randrange(len(whole))])
    altered = chance.choice([whole[:at], whole[:at] + chance.choice([chance.randbytes(1), b"9" * 9]) + whole[at + 1 :]])
    path.write_bytes(altered)
    tracemalloc.start()
    try:
        assert np.isfinite(KeyedVectors.load(path).vectors).all()
        assert altered == whole or name != "v.safetensors"
    except FormatError as error:
        assert name in str(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 30e6


def test_a_pickle_is_never_opened(tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "model").write_bytes(pickle.dumps(Marker()))
    for kind in (KeyedVectors, embedjit.Word2Vec, embedjit.Corpus, embedjit.WordMatrix, embedjit.Phrases):
        with pytest.raises(FormatError, match="Pickles"):
            kind.load(tmp_path / "model")
    assert not (tmp_path / "ran").exists()


def test_our_format_keeps_any_key_and_is_mapped(tmp_path):
    keys, path = ["new york", "", "a\nb", 7, "7", 10**30, "\ud800"], tmp_path / "v.safetensors"
    vectors = KeyedVectors.from_arrays(keys, np.arange(14, dtype=np.float32).reshape(2, 7).T)
    vectors.save(path)
    found = KeyedVectors.load(path)
    assert found.index_to_key == keys and (found.vectors == vectors.vectors).all() and not found.vectors.flags.owndata
    (tmp_path / "plain").touch()
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    with pytest.raises(EmbedjitError, match="'new york'"):
        vectors.save(tmp_path / "v.bin")
    assert not (tmp_path / "v.bin").exists()


def test_exports(tmp_path):
    vectors = KeyedVectors.from_arrays(["a b", 5], [[1, 0.5], [-2, 0]])
    vectors.save(tmp_path / "p", "projector")
    vectors.save(tmp_path / "n.npy")
    assert (np.loadtxt(tmp_path / "p.tsv", delimiter="\t") == np.load(tmp_path / "n.npy")).all()
    assert (tmp_path / "p.metadata.tsv").read_text() == "a b\n5\n"
    assert json.loads((tmp_path / "n.keys.json").read_text()) == ["a b", 5]


LOADERS = {
    "corpus": embedjit.Corpus.load,
    "vectors": KeyedVectors.load,
    "model": embedjit.Word2Vec.load,
    "checkpoint": embedjit.Word2Vec.load,
    "counts": embedjit.WordMatrix.load,
    "pmi": embedjit.WordMatrix.load,
    "svd": embedjit.Factors.load,
    "phrases": embedjit.Phrases.load,
}


@pytest.mark.parametrize("kind", LOADERS)
def test_files_of_format_1_open_whole(kind, tmp_path):
    path, again = STORED / f"v1/{kind}.safetensors", tmp_path / "again.safetensors"
    LOADERS[kind](path).save(again)
    assert again.read_bytes() == path.read_bytes()
    for at in range(0, len(whole := path.read_bytes()), 7):
        again.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(FormatError):
            LOADERS[kind](again)


def test_files_of_format_1_mean_what_they_meant():
    corpus = embedjit.Corpus.load(STORED / "v1/corpus.safetensors")
    assert list(corpus) == [["new", "york", "café"], ["café", 7, "new", "york"]] * 5
    assert embedjit.WordMatrix.load(STORED / "v1/counts.safetensors").top_contexts("new", 1) == [("york", 10)]
    assert embedjit.Phrases.load(STORED / "v1/phrases.safetensors")[["new", "york"]] == ["new_york"]
    resumed = embedjit.Word2Vec.load(STORED / "v1/checkpoint.safetensors")
    resumed.resume(corpus)
    assert len(resumed.losses) == 3


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store, "VERSION", store.VERSION + 1)
        KeyedVectors(2).save(tmp_path / "v.safetensors")
    with pytest.raises(FormatError, match="Upgrade"):
        KeyedVectors.load(tmp_path / "v.safetensors")
