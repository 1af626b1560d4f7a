import bz2
import gzip
import io
import lzma
import os
import tempfile
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import embedjit
from embedjit import Corpus, EmbedjitError
from embedjit.corpus import TextFiles, as_corpus, text

CLEAN = [["café", "au", "lait"], ["naïve", "café"]]
SAVED = "café au lait\nnaïve café\n"


def tokenize(content, **options):
    return list(TextFiles((), **options).encode([content]))


@given(
    st.text(
        st.sampled_from("ab \n\t\x0b\x1c\x85\xa0\u2003\u3000\u200bé中😀") | st.characters(codec="utf-8"), max_size=200
    )
)
def test_splitting_equals_str_split(content):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "_BLOCK", 8)
        lines = [[unicodedata.normalize("NFC", word) for word in line.split()] for line in content.split("\n")]
        assert tokenize(content) == [line for line in lines if line]


def test_many_words_keep_their_order_of_appearance_and_counts():
    numbers = np.random.default_rng(0).integers(60_000, size=400_000)
    words = [f"{'long' * (n % 5)}{n}" for n in numbers]
    corpus = TextFiles(()).encode([" ".join(words)])
    assert list(corpus) == [words] and corpus.words == list(dict.fromkeys(words))
    assert corpus.counts[0] == words.count(words[0])


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("crlf.txt", SAVED.replace("\n", "\r\n").encode(), "utf-8-sig"),
        ("cr.txt", SAVED.replace("\n", "\r").encode(), "utf-8-sig"),
        ("bom.txt", SAVED.encode("utf-8-sig"), "utf-8-sig"),
        ("blank.txt", ("\n \n" + SAVED.replace("\n", " \n\n", 1).rstrip()).encode(), "utf-8-sig"),
        ("nfd.txt", unicodedata.normalize("NFD", SAVED).encode(), "utf-8-sig"),
        ("a.gz", gzip.compress(SAVED.encode()), "utf-8-sig"),
        ("a.bz2", bz2.compress(SAVED.encode()), "utf-8-sig"),
        ("a.xz", lzma.compress(SAVED.encode()), "utf-8-sig"),
        ("windows.txt", SAVED.encode("cp1252"), "cp1252"),
        ("notepad.txt", SAVED.encode("utf-16"), "utf-16"),
    ],
)
def test_files_as_people_save_them(name, content, encoding, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert list(Corpus.from_files(tmp_path / name, encoding)) == CLEAN


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"fine\n" + SAVED.encode("cp1252"), r"a\.txt, line 2.*--encoding"),
        ("a.txt", SAVED.encode("utf-16-le"), "--encoding"),
        ("a.gz", gzip.compress(SAVED.encode() * 999)[:-20], "cut short"),
        ("a.txt", b"x" * 3_000_000, "limit of 1,000,000"),
        ("a.csv", b"user,item\n1,2\n", "columns 'user', 'item'"),
    ],
    ids=range(5),
)
def test_a_file_that_cannot_be_read_says_why(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(EmbedjitError, match=message):
        Corpus.from_files(tmp_path / name)


def test_folders_and_gensims_readers(tmp_path):
    for name, content in (("2.txt", "e f"), ("1.txt", "a b c\nd"), (".hidden", "no")):
        (tmp_path / name).write_text(content)
    expected = [["a", "b", "c"], ["d"], ["e", "f"]]
    assert list(as_corpus(tmp_path)) == list(embedjit.PathLineSentences(tmp_path)) == expected
    assert list(embedjit.LineSentence(tmp_path / "1.txt", limit=1)) == expected[:1]
    assert list(embedjit.LineSentence(io.BytesIO(b"a b c\nd"))) == expected[:2]
    assert list(embedjit.Text8Corpus(tmp_path / "1.txt", 2)) == [["a", "b"], ["c"], ["d"]]


def test_tokenizers():
    line = "“Don’t,” said Émile—paying $3.50, 'twice'. हिन्दी"
    assert tokenize(line, tokenizer="words", lowercase=True) == [
        ["don't", "said", "émile", "paying", "3.50", "twice", "हिन्दी"]
    ]
    assert tokenize("我爱 e\u0301你", tokenizer="chars") == [["我", "爱", "é", "你"]]
    assert tokenize("A-b\n\nc", tokenizer=lambda line: line.split("-"), lowercase=True) == [["a", "b"], ["c"]]
    with pytest.raises(EmbedjitError, match="not a list of tokens"):
        tokenize("A b", tokenizer=str.strip, lowercase=True)


def test_unsegmented_text_gets_a_warning(caplog):
    tokenize("我们 在 北京 工作\n" * 9)
    assert not caplog.text
    tokenize("我们今天都在北京的办公室里工作。\n" * 9)
    assert "--tokenizer chars" in caplog.text


def test_too_many_distinct_words_are_refused(monkeypatch):
    monkeypatch.setattr(embedjit.limits, "MAX_DISTINCT_WORDS", 10)
    with pytest.raises(EmbedjitError, match="more than 10 distinct"):
        Corpus.from_ids(np.arange(20).reshape(2, 10))


@given(st.lists(st.lists(st.text(max_size=3) | st.integers(), max_size=5), max_size=5))
def test_lists_are_kept_exactly_and_stored_whole(tmp_path, sentences):
    Corpus.from_sentences(sentences).save(tmp_path / "corpus.safetensors")
    assert list(as_corpus(tmp_path / "corpus.safetensors")) == sentences


def test_lists_may_change_their_kind_of_token_between_batches(monkeypatch):
    monkeypatch.setattr("embedjit.corpus.lists._BLOCK", 2)
    sentences = [["a", "", "b\n"], [7, "a"], ["7", "c\0"], ["", "7", "\n", "a"], [], ["\ud800", np.str_("b\n")]]
    corpus = Corpus.from_sentences(sentences)
    assert list(corpus) == sentences
    assert corpus.words == ["a", "", "b\n", 7, "7", "c\0", "\n", "\ud800"]
    assert corpus.counts.tolist() == [3, 2, 2, 1, 2, 1, 1, 1]


def test_id_arrays_keep_their_integers(tmp_path):
    big = 2**63 - 1
    np.save(tmp_path / "ids.npy", np.array([[big, 0, -1], [7, -1, -1]]))
    mapped = np.load(tmp_path / "ids.npy", mmap_mode="r")
    assert list(Corpus.from_ids(mapped, pad=-1)) == [[big, 0], [7]]
    assert list(Corpus.from_ids(np.array([2**64 - 1, 1, 1], np.uint64), [0, 2, 3])) == [[2**64 - 1, 1], [1]]
    with pytest.raises(EmbedjitError, match="pad=-1"):
        as_corpus(mapped)
    with pytest.raises(EmbedjitError, match="offsets must"):
        Corpus.from_ids([1, 2, 3], [0, 5])


def test_a_spilled_corpus_trains_the_same_and_leaves_no_file(monkeypatch, tmp_path):
    ids = np.random.default_rng(0).integers(99, size=(6000, 100))
    expected = embedjit.Word2Vec(ids, workers=1, epochs=1).wv.vectors
    monkeypatch.setenv("EMBEDJIT_SPILL_MB", "1")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    corpus = Corpus.from_ids(ids)
    assert "mmap" in repr(corpus.ids.base.base.obj) and not os.listdir(tmp_path)
    assert (embedjit.Word2Vec(corpus, workers=1, epochs=1).wv.vectors == expected).all()
