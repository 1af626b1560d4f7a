"""The kernels against a plain NumPy statement of the block step."""

import numba
import numpy as np
import pytest
from conftest import MODES, topic_sentences
from hypothesis import given
from hypothesis import strategies as st

import embedjit
from embedjit import kernels
from embedjit.team import Stretch, Team, job_for, model_of
from embedjit.windows import plan_windows, text_of


def block_step(x, scored, weights, outputs, signs, rate):
    """Scores every pair first, then adds all gradients. Returns the inputs' change and the loss."""
    margins = signs * (x @ scored[outputs].T)
    gradients = rate * signs / (1 + np.exp(margins))
    change = gradients @ weights[outputs]
    np.add.at(weights, outputs, gradients.T @ x)
    return change, (np.logaddexp(0, -margins) * (signs != 0)).sum()


def blocks_of(contexts, most):
    """Runs of at most so many words, none of them twice."""
    blocks = [[]]
    for word in contexts:
        if word in blocks[-1] or len(blocks[-1]) == most:
            blocks.append([])
        blocks[-1].append(word)
    return blocks


def reference(weights, sentences, model, noise, rate, most):
    """One pass with full windows. `noise` is the stream of noise words. Returns the summed loss."""
    words, loss, cursor = len(model.vocab), 0.0, 0
    for sentence in sentences:
        for at, centre in enumerate(sentence):
            contexts = sentence[max(0, at - model.window) : at] + sentence[at + 1 : at + 1 + model.window]
            for block in (blocks_of(contexts, most) if model.sg else [contexts]) if contexts else []:
                outputs, signs = [], []
                if model.hs:
                    tree = model.vocab.huffman
                    path = slice(*tree.offsets[centre : centre + 2])
                    outputs += list(words * (1 + (model.negative > 0)) + tree.points[path])
                    signs += list(1 - 2 * tree.codes[path].astype(int))
                if model.negative:
                    places = [
                        cursor + 1 + j // kernels.USES + j % kernels.USES * kernels.LAG for j in range(model.negative)
                    ]
                    cursor += -(-model.negative // kernels.USES)
                    outputs += [words + centre, *(words + noise[places])]
                    signs += [1, *-(noise[places] != centre).astype(int)]
                pool = np.mean if model.cbow_mean else np.sum
                start = weights[block] if model.sg else pool(weights[block], axis=0, keepdims=True)
                x, before = start.copy(), weights.copy()
                for tile in (slice(at, at + 6) for at in range(0, len(outputs), 6)):
                    seen = (x, weights) if model.sg else (start, before)  # CBOW scores all its tiles first.
                    change, part = block_step(*seen, weights, outputs[tile], np.array(signs[tile]), rate)
                    x, loss = x + change, loss + part
                share = 1 if model.sg or model.cbow_mean else 1 / len(block)
                np.add.at(weights, block, np.broadcast_to((x - start) * share, (len(block), x.shape[1])))
    return loss


CASES = MODES | {
    "both-losses": {"sg": 1, "hs": 1},
    "cbow-sum": {"cbow_mean": 0},
    "many-negatives": {"sg": 1, "negative": 13},
    "one-negative": {"negative": 1},
}


@pytest.mark.parametrize("size", [1, 7, 100, 300])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("words", "block"), [(3, 10), (150, 10), (150, 3)])
def test_update_and_loss_equal_the_reference(case, size, words, block):
    random = np.random.default_rng(size)
    sentences = [(words * random.random(length) ** 2).astype(int).tolist() for length in (1, 2, 30, 5, 14)]
    model = embedjit.Word2Vec(vector_size=size, window=7, min_count=0, sample=0, shrink_windows=False, **CASES[case])
    model.build_vocab_from_freq({word: 1000 // (word + 1) + words - word for word in range(words)})
    corpus = embedjit.Corpus.from_sentences(sentences + [[word] for word in [0] * 400])
    with model.weights.packed() as table:
        table[:, :size] = random.normal(0, size**-0.25, (len(table), size))
        expected = table[:, :size].astype(float)
        job = job_for(model.settings, words, corpus)._replace(chunk=corpus.token_count, loss_every=1, block=block)
        team = Team(text_of(corpus, model.vocab), model_of(table, model.vocab, model.settings, model.frozen), job, 1)
        loss, measured, predictions = team.train(np.zeros(1, np.int64), Stretch(5, 0.01, 0.01))
        noise = (team.scratch.noise[0] - table.ctypes.data) // table.strides[0] - words
        assert loss == pytest.approx(reference(expected, sentences, model, noise, 0.01, block), rel=1e-4)
        assert measured == predictions > 0
        np.testing.assert_allclose(table[:, :size], expected, atol=1e-4)
        assert not table[:, size:].any()


@pytest.mark.parametrize(
    ("length", "window", "alpha", "block"),
    [(80, 10, 0.05, 10), (80, 40, 0.025, 3), (80, 40, 0.05, 1), (8, 40, 0.05, 10)],
)
def test_blocks_shrink_only_where_a_wide_window_meets_a_high_rate(length, window, alpha, block):
    corpus = embedjit.Corpus.from_ids(np.ones((5, length), int))
    assert job_for(embedjit.Word2Vec(sg=1, window=window, alpha=alpha).settings, 1, corpus).block == block


planned = numba.njit(plan_windows.py_func)


@given(
    st.lists(st.lists(st.integers(0, 5), max_size=12), min_size=1, max_size=8).filter(any),
    st.integers(0, 4),
    st.integers(0, 4),
    st.integers(1, 9),
)
def test_windows_do_not_depend_on_where_chunks_are_cut(sentences, left, right, chunk):
    corpus = embedjit.Corpus.from_sentences(sentences)
    vocab = embedjit.Vocab.from_counts({word: 9 - word for word in range(4)}, sample=0)
    kept = [[word for word in sentence if word < 4] for sentence in sentences]
    expected = [(s[max(0, at - left) : at], s[at], s[at + 1 : at + 1 + right]) for s in kept for at in range(len(s))]
    found, (words, firsts, ends) = [], np.zeros((3, 40), np.int64)
    for start in range(0, corpus.token_count, chunk):
        stop = min(start + chunk, corpus.token_count)
        first, end, _ = planned(text_of(corpus, vocab), start, stop, left, right, False, 1, words, firsts, ends)
        found += [(list(words[firsts[c] : c]), words[c], list(words[c + 1 : ends[c]])) for c in range(first, end)]
    assert found == expected


def predictions(sentences, **settings):
    """Untrained, each prediction with one negative has the loss 2 ln 2, unless that negative is its own word."""
    model = embedjit.Word2Vec(min_count=1, sg=1, negative=1, epochs=1, alpha=1e-9, min_alpha=0, **settings)
    model.build_vocab(sentences)
    model.train(sentences)
    return model.get_latest_training_loss() / (2 * np.log(2))


def test_the_radius_is_uniform_and_subsampling_closes_gaps():
    line = [list(range(5000)) * 20]
    assert predictions(line, sample=0, window=5) == pytest.approx(100_000 * 6, rel=0.02)
    assert predictions(line, sample=0, window=(3, 0), shrink_windows=False) == pytest.approx(300_000, rel=0.01)
    kept = 0.05**0.5 + 0.05  # The threshold is 1 token, and each word has 20.
    assert predictions(line, sample=1e-5, window=1) == pytest.approx(200_000 * kept, rel=0.03)


def test_a_sentence_window_joins_every_pair():
    sentences = np.arange(40_000).reshape(-1, 20) % 4000
    assert predictions(sentences, sample=0, window="sentence") == pytest.approx(2000 * 20 * 19, rel=0.01)


@pytest.mark.parametrize("words", [2, 3, 5, 10, 50])
@pytest.mark.parametrize("workers", [1, 2])
def test_tiny_vocabularies_and_long_runs_stay_finite(mode, words, workers):
    random = np.random.default_rng(words)
    runs = np.repeat(random.integers(words, size=100), 300).reshape(-1, 1000)
    for ids in (random.integers(words, size=(30, 1000)), runs):
        model = embedjit.Word2Vec(ids, window=40, alpha=0.05, sample=0, epochs=1, workers=workers, **mode)
        assert np.abs(model.wv.vectors).max() < 100


def test_the_sampled_loss_is_close_to_the_full_one_on_any_workers(mode):
    corpus = embedjit.Corpus.from_sentences(topic_sentences(30_000, "abcdef", 100))
    one, two = (embedjit.Word2Vec(corpus, epochs=3, workers=n, validation=corpus, **mode) for n in (1, 2))
    assert one.losses[-1] == pytest.approx(two.losses[-1], rel=0.02)
    assert two.losses[-1] == pytest.approx(two.validation_losses[-1], rel=0.02)
