import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import gensim
import numpy as np
import pandas as pd
import pytest
from conftest import separates_topics, topic_sentences

import embedjit
from embedjit import KeyedVectors


def test_train_then_query(cli):
    result = cli("train corpus.txt -o m.safetensors --dim 16 --cbow --hs --window 3,2")
    assert "CBOW with hierarchical softmax: vector_size=16, window=(3, 2)" in result.stderr and not result.stdout
    vectors = KeyedVectors.load("m.safetensors")
    assert separates_topics(vectors)
    found = json.loads(cli("similar m.safetensors a1 -n 3 --json").stdout)
    assert [(row["key"], row["similarity"]) for row in found] == vectors.most_similar("a1", topn=3)
    assert cli("analogy m.safetensors a1 a2 b1").stdout.split()[0] == vectors.most_similar(["a2", "b1"], ["a1"])[0][0]
    facts = json.loads(cli("info m.safetensors --json").stdout)
    assert (facts["kind"], facts["words"], facts["settings"]["negative"]) == ("model", 40, 0)
    cli("similar m.safetensors a11x", fails="Did you mean 'a11'")


def test_the_launcher_reads_standard_input(here):
    launcher = Path(__file__).parents[1] / "cli.py"
    with open("corpus.txt") as text:
        subprocess.run(
            [sys.executable, launcher, "train", "-", "-o", "v.txt.gz", "--epochs", "1"], stdin=text, check=True
        )
    assert len(gensim.models.KeyedVectors.load_word2vec_format("v.txt.gz")) == 40


def test_the_demo_finds_neighbours(cli):
    assert "\nmatrix " in cli("train --demo --epochs 5 -o demo.bin --workers 1").stdout
    vectors = KeyedVectors.load("demo.bin")
    assert vectors.similarity("matrix", "determinant") > vectors.similarity("matrix", "socket") + 0.1


def test_a_dry_run_writes_nothing(cli):
    shown = cli("train corpus.txt -o m.bin --dry-run --epochs 9").stdout
    assert "40 words" in shown and "epochs=9" in shown and "MB of weights" in shown
    assert os.listdir() == ["corpus.txt"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train corpus.txt -o corpus.txt", "also an input"),
        ("train . -o corpus.txt", "also an input"),
        ("train corpus.txt -o missing/m.bin", "Cannot write"),
        ("train corpus.txt -o m.xyz", "--format"),
        ("train corpus.txt -o m.safetensors.gz", "cannot be compressed"),
        ("train corpus.txt -o m.bin --checkpoint corpus.txt", "also an input"),
        ("train missing.txt -o m.bin", "missing.txt: No such file"),
        ("train corpus.txt -o m.bin --alpha 50", "alpha=50"),
        ("train corpus.txt -o m.bin --min-count 99999", "Lower min_count"),
        ("train corpus.txt -o m.bin --resume", "no --checkpoint"),
        ("train corpus.txt -o m.bin --patience 2", "--validation"),
        ("train corpus.txt -o m.bin --window wide", "LEFT,RIGHT"),
        ("train corpus.txt -o m.bin --encoding klingon", "unknown encoding"),
        ("train corpus.txt", "-o"),
        ("svd corpus.txt -o m.bin", "at most 40 dimensions"),
        ("count corpus.txt -o c.txt", ".safetensors"),
        ("similar corpus.txt a1", "not a vector file"),
    ],
)
def test_a_mistake_names_its_cause_and_writes_nothing(cli, line, message):
    before = Path("corpus.txt").read_bytes()
    cli(line, fails=message)
    assert os.listdir() == ["corpus.txt"] and Path("corpus.txt").read_bytes() == before


def test_each_counting_step_takes_any_earlier_file(cli):
    cli("svd corpus.txt -o direct.bin --dim 4 --window 2 --cds 1 --eig 1")
    cli("encode corpus.txt -o e.safetensors")
    cli("count e.safetensors -o c.safetensors --window 2")
    cli("pmi c.safetensors -o p.safetensors --cds 1")
    cli("svd p.safetensors -o s.safetensors --dim 8")
    cli("svd s.safetensors -o stepwise.bin --dim 4 --eig 1")
    np.testing.assert_allclose(
        KeyedVectors.load("stepwise.bin").vectors, KeyedVectors.load("direct.bin").vectors, atol=1e-5
    )
    assert all(cli(f"similar {name}.safetensors a1").stdout.startswith("a") for name in "ps")
    cosine = embedjit.WordMatrix.load("p.safetensors").similarity("a1", "a2")
    assert f"cosine, {cosine:.4f}" in cli("explain p.safetensors a1 a2").stdout
    assert [json.loads(cli(f"info {name}.safetensors --json").stdout)["kind"] for name in "ecps"] == [
        "corpus",
        "counts",
        "pmi",
        "svd",
    ]
    cli("pmi c.safetensors -o x.safetensors --window 5", fails="--window cannot apply")
    cli("svd p.safetensors -o x.bin --cds 0.75", fails="--cds cannot apply")
    cli("count e.safetensors -o x.safetensors --lowercase", fails="already encoded")
    cli("count p.safetensors -o x.safetensors", fails="holds pmi data")


def test_growing_and_freezing(cli):
    cli("train corpus.txt -o old.safetensors --dim 16")
    embedjit.Corpus.from_sentences(topic_sentences(topics="ac")).save_text("more.txt")
    Path("keep.txt").write_text("a1\r\n\r\n")
    cli("train more.txt -o new.safetensors --from old.safetensors --freeze keep.txt --validation corpus.txt")
    old, new = KeyedVectors.load("old.safetensors"), KeyedVectors.load("new.safetensors")
    assert len(new) == 60 and (new["a1"] == old["a1"]).all() and (new["a2"] != old["a2"]).any()
    cli("train more.txt -o x.bin --from old.safetensors --dim 8", fails="vector_size=16")
    cli("plot new.safetensors --loss -o loss.svg")
    cli("plot old.safetensors a2 --after new.safetensors -o move.png")
    assert "held-out" in Path("loss.svg").read_text() and Path("move.png").read_bytes().startswith(b"\x89PNG")


def test_typed_words_find_their_keys_and_keys_stay_text(cli):
    keys = ["cafe\u0301", "\x1b]0;title\x07[red]", "=SUM(A1)", "naïve"]
    KeyedVectors.from_arrays(keys, np.tri(4)).save("v.safetensors")
    assert "\\x1b]0;title\\x07[red]" in cli("similar v.safetensors café nai\u0308ve").stdout
    cli("neighbours v.safetensors -o near.csv -n 1")
    assert pd.read_csv("near.csv").key[2] == "'=SUM(A1)"
    KeyedVectors.from_arrays([31, 2**40], np.tri(2)).save("ids.safetensors")
    assert json.loads(cli("similar ids.safetensors 31 --json").stdout)[0]["key"] == 2**40
    cli("neighbours ids.safetensors -o near.parquet")
    assert pd.read_parquet("near.parquet").neighbour.tolist() == [2**40, 31]


def test_evaluate_shows_models_side_by_side(cli):
    cli("svd corpus.txt -o v.txt --dim 2")
    cli("convert v.txt glove.txt --format glove")
    cli("pmi corpus.txt -o p.safetensors")
    Path("pairs.txt").write_text("a1 a2 9\na1 b1 1\na1 unknown 5\n")
    Path("analogies.txt").write_text("a1 a2 b1 b2\n")
    lines = cli("evaluate v.txt glove.txt p.safetensors pairs.txt analogies.txt").stdout.splitlines()
    assert lines[1].count("1.0000 (2/3)") == 3 and "3cosmul" in lines[3] and "skipped" in lines[-1]


def test_word2vec_cs_command_line(cli):
    flags = "-size 16 -window 4 -sample 0 -hs 1 -negative 0 -threads 1 -iter 2 -min-count 2 -debug 0"
    assert not cli(f"word2vec -train corpus.txt -output a {flags} -cbow 1 -binary 1 -save-vocab vocab").output
    settings = {"vector_size": 16, "window": 4, "sample": 0, "hs": 1, "negative": 0, "workers": 1, "epochs": 2}
    expected = embedjit.Word2Vec("corpus.txt", alpha=0.05, min_alpha=0.05 * 1e-4, **settings).wv.vectors
    assert (gensim.models.KeyedVectors.load_word2vec_format("a", binary=True).vectors == expected).all()
    cli(f"word2vec -train corpus.txt -output b {flags} -cbow 0 -alpha 0.03 -read-vocab vocab -classes 2")
    assert len({(line[0], line[-1]) for line in Path("b").read_text().splitlines()}) == 2


def test_phrases_and_drift(cli):
    Path("city.txt").write_text("".join(f"x{n} bank of england y{n}\n" for n in range(50)))
    cli("phrases city.txt -o joined.txt --connector-words english --threshold 1")
    assert Path("joined.txt").read_text().startswith("x0 bank_of_england y0\n")
    for name, seed in (("a", 1), ("b", 2)):
        sentences = topic_sentences(1500, "abcd", seed=seed)
        embedjit.Corpus.from_sentences(
            [w if (w, name) != ("a1", "b") else "b1" for w in s] for s in sentences
        ).save_text(name)
    shown = cli("drift a b --dim 8 --epochs 3 --controls 2 -o all.csv").stdout
    rows = list(csv.DictReader(Path("all.csv").read_text().splitlines()))
    assert shown.splitlines()[1].startswith("b1 ") and (rows[0]["key"], rows[0]["flagged"], len(rows)) == (
        "b1",
        "True",
        79,
    )


def test_a_missing_extra_gives_the_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    cli("train corpus.txt --text body -o v.bin", fails='pip install ".[table]"')
