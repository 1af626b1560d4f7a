"""Alignment, drift and pictures."""

import itertools

import numpy as np
import pytest
import scipy.stats
from conftest import topic_sentences
from matplotlib import font_manager, pyplot

import embedjit
from embedjit import EmbedjitError, KeyedVectors


@pytest.fixture
def turned():
    original = KeyedVectors.from_arrays(range(200), np.random.default_rng(0).normal(size=(200, 12)), np.arange(200))
    rotated = original.vectors @ scipy.stats.ortho_group.rvs(12, random_state=0)
    yield original, KeyedVectors.from_arrays(range(199, -1, -1), rotated[::-1], np.full(200, 500))
    pyplot.close("all")


def test_align_recovers_a_rotation(turned):
    original, rotated = turned
    np.testing.assert_allclose(embedjit.align(rotated, original)[range(200)], original.vectors, atol=1e-4)
    rotated[range(100, 200)] = np.ones((100, 12))
    np.testing.assert_allclose(
        embedjit.align(rotated, original, range(20))[range(100)], original.vectors[:100], atol=1e-4
    )
    with pytest.raises(EmbedjitError, match="at least as many anchors"):
        embedjit.align(rotated, original, [1, 2])


def test_drift_finds_the_moved_key(turned):
    original, rotated = turned
    rotated[7] = rotated[8]
    first, second = embedjit.drift(original, rotated)[:2]
    assert (first.key, first.count_before, first.count_after, first.neighbours_after[0]) == (7, 7, 500, 8)
    assert first.distance == pytest.approx(original.distance(7, 8), abs=0.03) and second.distance < 0.01


def test_the_control_flags_swapped_words_and_hardly_any_other():
    before, after = (topic_sentences(4000, "abcdefgh", 30, seed=seed) for seed in (1, 2))
    settings = {"vector_size": 16, "epochs": 5, "workers": 1}
    assert sum(row.flagged for row in embedjit.compare_corpora(before, after, **settings).rows) <= 2
    swap = {"a1": "b1", "b1": "a1"}
    rows = embedjit.compare_corpora(before, [[swap.get(w, w) for w in s] for s in after], **settings).rows
    assert {(row.key, row.flagged) for row in rows[:2]} == {("a1", True), ("b1", True)}
    assert rows[0].distance > 3 * rows[0].chance


def test_labels_stay_text_and_do_not_overlap(turned, tmp_path):
    keys = ["$x^$", "a\x1b[31m", *(f"word{n}" for n in range(98))]
    vectors = KeyedVectors.from_arrays(keys, np.repeat(turned[0].vectors[:10], 10, axis=0))
    figure = embedjit.plot_words(vectors, keys[::10], topn=9)
    figure.savefig(tmp_path / "map.png")
    texts = figure.axes[0].texts
    assert len(texts) == 100 and {"$x^$", "a\\x1b[31m"} < {text.get_text() for text in texts}
    assert not any(a.overlaps(b) for a, b in itertools.combinations([text.get_window_extent() for text in texts], 2))


def test_a_missing_font_is_named(monkeypatch, turned):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    with pytest.raises(EmbedjitError, match="Noto Sans CJK"):
        embedjit.plot_words(KeyedVectors.from_arrays(["北京", "上海"], np.eye(2)), ["北京"])


def test_drift_and_loss_pictures(turned, topics):
    labels = {text.get_text() for text in embedjit.plot_drift(*turned, 7, topn=2).axes[0].texts}
    assert labels - {""} == {"7 (before)", "7 (after)", *(str(key) for key, _ in turned[0].most_similar(7, topn=2))}
    model = embedjit.Word2Vec(topics, epochs=3, validation=topics)
    lines = embedjit.plot_losses(model).axes[0].lines
    assert [list(line.get_ydata()) for line in lines] == [model.losses, model.validation_losses]


def test_reprs_are_short_and_say_the_size(topics):
    model, counts = embedjit.Word2Vec(topics, epochs=1, hs=1), embedjit.cooccurrences(topics)
    for thing in (topics, model, model.wv, model.vocab, model.vocab.huffman, counts, embedjit.factorize(counts, 2)):
        assert "40 " in repr(thing) and len(repr(thing)) < 130
