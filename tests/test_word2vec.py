import copy
import inspect
import pickle

import gensim
import numpy as np
import pytest
from conftest import separates_topics, topic_sentences

import embedjit
from embedjit import EmbedjitError, Word2Vec

SMALL = {"vector_size": 16, "sample": 0, "epochs": 2, "workers": 1}


@pytest.mark.parametrize("workers", [1, 2, 7])
def test_every_mode_separates_two_topics(topics, mode, workers):
    assert separates_topics(Word2Vec(topics, **SMALL | mode | {"workers": workers}).wv)


def test_one_worker_and_one_seed_give_the_same_bytes(topics, mode):
    first, second, other = (Word2Vec(topics, **SMALL, **mode, seed=seed).wv.vectors.tobytes() for seed in (3, 3, 4))
    assert first == second != other


def test_keywords_order_and_defaults_are_gensims():
    ours, theirs = (inspect.signature(kind).parameters for kind in (Word2Vec, gensim.models.Word2Vec))
    assert list(ours)[: len(theirs)] == list(theirs)
    assert [name for name in theirs if ours[name].default != theirs[name].default] == ["workers"]


@pytest.mark.parametrize(("old", "new"), [("size", "vector_size"), ("iter", "epochs"), ("windw", "window")])
def test_a_wrong_keyword_names_the_right_one(old, new):
    with pytest.raises(TypeError, match=f"Use {new}="):
        Word2Vec(**{old: 5})


@pytest.mark.parametrize(
    "setting",
    [
        {"vector_size": 10**6},
        {"window": 10**9},
        {"workers": 10**5},
        {"negative": -1},
        {"alpha": float("nan")},
        {"sg": 2},
    ],
)
def test_a_setting_past_its_limit_is_refused(setting):
    with pytest.raises(EmbedjitError, match=next(iter(setting))):
        Word2Vec(**setting)


def test_the_end_of_a_long_line_is_trained():
    model = Word2Vec(**SMALL | {"workers": 2})
    model.build_vocab(line := [["a", "b"] * 6000 + ["x", "y"] * 50])
    before = model.wv["x"]
    model.train(line)
    assert np.linalg.norm(model.wv["x"] - before) > 0.1


def test_windows_stop_at_sentence_ends():
    model = Word2Vec(**SMALL, min_count=1, sg=1)
    model.build_vocab(sentences := [["a", "b"], ["alone"], ["c", "d"]] * 50)
    before = model.wv["alone"]
    model.train(sentences)
    assert (model.wv["alone"] == before).all()


def test_an_iterator_gives_the_same_as_a_list():
    lines = [" ".join(sentence) for sentence in topic_sentences(200)]
    expected = Word2Vec([line.split() for line in lines], **SMALL).wv.vectors
    assert (Word2Vec(map(str.split, lines), **SMALL).wv.vectors == expected).all()
    model, once = Word2Vec(**SMALL), map(str.split, lines)
    model.build_vocab(once)
    model.train(once, total_examples=model.corpus_count, epochs=model.epochs)
    assert (model.wv.vectors == expected).all()


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        ([["a"], "b c"], "Item 1 of the corpus is 'b c'"),
        (["a b", "c d"], "Item 0"),
        ([], "0 tokens"),
        ([["a", "b"]], "2 tokens of 2 distinct words.*Lower min_count"),
        ([["a"], ["b"]] * 9, "18 sentences and 18 tokens"),
        ([["a", f"rare{n}"] for n in range(9)], "two words of the vocabulary"),
        ([[0.5, 1.5]], "string or an integer"),
    ],
)
def test_nothing_to_train_on_is_an_error(corpus, message):
    with pytest.raises(EmbedjitError, match=message):
        Word2Vec(corpus)


def test_divergence_names_the_rate(topics, mode):
    with pytest.raises(embedjit.DivergedError, match="alpha=50"):
        Word2Vec(topics, alpha=50, **SMALL, **mode)


def test_a_model_larger_than_memory_is_refused_at_the_start(monkeypatch):
    monkeypatch.setattr(embedjit.limits, "available_memory", lambda: 10**9)
    with pytest.raises(EmbedjitError, match=r"needs about 4\.0 GB"):
        Word2Vec(vector_size=10_000).build_vocab_from_freq(dict.fromkeys(range(50_000), 5))


def test_the_loss_is_a_mean_and_its_sum_passes_float32():
    ids = np.random.default_rng(0).integers(5000, size=(3000, 200))
    model = Word2Vec(ids, sg=1, vector_size=8, window=40, negative=5, epochs=3, alpha=1e-6, min_alpha=0, sample=0)
    assert model.losses == pytest.approx([6 * np.log(2)] * 3, rel=1e-3)
    assert model.get_latest_training_loss() > 2**28


def test_queries_are_fresh_after_more_training(topics):
    model = Word2Vec(topics, **SMALL)
    model.wv.most_similar("a1")
    model.train(topics, epochs=1)
    near, cosine = model.wv.most_similar("a1")[0]
    a, b = model.wv["a1"], model.wv[near]
    assert cosine == pytest.approx(a @ b / np.linalg.norm(a) / np.linalg.norm(b), abs=1e-5)
    assert model.wv.vectors.flags.c_contiguous


def test_predict_output_word_agrees_with_gensim(topics):
    ours, theirs = Word2Vec(topics, **SMALL), gensim.models.Word2Vec(vector_size=16)
    theirs.wv, theirs.syn1neg = ours.wv.to_gensim(), ours.weights.outputs
    context = ["a1", "a2", "unknown"]
    assert dict(ours.predict_output_word(context)) == pytest.approx(dict(theirs.predict_output_word(context)), rel=1e-4)


def test_settings_are_attributes(topics):
    model = Word2Vec(topics, **SMALL)
    model.alpha -= 0.005
    assert (model.alpha, model.corpus_count, model.corpus_total_words) == (pytest.approx(0.02), 3000, 30_000)
    with pytest.raises(EmbedjitError, match="do not fit hs=1"):
        model.hs = 1
    with pytest.raises(EmbedjitError, match="update=True"):
        model.build_vocab(topics)
    with pytest.raises(AttributeError, match=r"model\.wv\.most_similar"):
        model.most_similar("a1")


def test_saved_pickled_and_copied_models_train_on_alike(topics, mode, tmp_path):
    model = Word2Vec(topics, **SMALL, **mode)
    model.save(tmp_path / "word2vec.model")
    twins = [Word2Vec.load(tmp_path / "word2vec.model"), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    for each in (model, *twins):
        each.train(topics, epochs=1)
    assert all((twin.wv.vectors == model.wv.vectors).all() and twin.losses == model.losses for twin in twins)


def test_the_calls_of_graph_libraries(topics, tmp_path):
    walks = list(topics)
    pecanpy = Word2Vec(walks, vector_size=8, window=10, sg=1, min_count=0, workers=2, epochs=1, seed=None)
    pecanpy.wv.save_word2vec_format(tmp_path / "nodes.emb")
    assert gensim.models.KeyedVectors.load_word2vec_format(tmp_path / "nodes.emb").vectors.shape == (40, 8)
    keywords = {"window": 10, "negative": 5, "epochs": 1, "batch_words": 128, "workers": 2}
    nodevectors = Word2Vec(sentences=[tuple(walk) for walk in walks], vector_size=8, **keywords)
    assert nodevectors.wv.__getitem__("a1").shape == (8,)
    karateclub = Word2Vec(walks, hs=1, alpha=0.05, epochs=1, vector_size=8, window=5, min_count=1, workers=4, seed=42)
    assert separates_topics(karateclub.wv)


def test_train_chooses_settings_and_given_ones_win(topics):
    chosen = embedjit.train(topics)
    assert chosen.sg == 1 and separates_topics(chosen.wv)
    given = embedjit.train(topics, epochs=1, sample=0.5, hs=1, alpha=0.01)
    assert (given.epochs, given.sample, given.alpha, given.negative) == (1, 0.5, 0.01, 0)
    assert embedjit.train(topics, epochs=1, hs=1, negative=3).negative == 3


def test_an_update_adds_counts_and_keeps_vectors(topics, mode):
    model = Word2Vec(topics, **SMALL, **mode)
    words, vectors, nodes = list(model.wv), model.wv.vectors.copy(), model.weights.nodes.copy()
    count = model.wv.get_vecattr("a1", "count")
    more = topic_sentences(topics="ac", seed=1)
    model.build_vocab(more, update=True)
    assert model.vocab.words[:40] == words and len(model.wv) == 60
    assert (model.wv.vectors[:40] == vectors).all() and (model.weights.nodes[: len(nodes)] == nodes).all()
    assert model.wv.get_vecattr("a1", "count") == count + sum(sentence.count("a1") for sentence in more)
    weights = model.vocab.counts**0.75
    np.testing.assert_allclose(model.vocab.noise_probabilities, weights / weights.sum())
    model.train(more, epochs=2)
    assert separates_topics(model.wv)


def test_an_update_weighs_old_and_new_vectors_by_their_counts(topics, tmp_path):
    old, more = Word2Vec(topics, **SMALL), topic_sentences(500, "ac", seed=1)
    unblended = embedjit.train(more, start_from=copy.deepcopy(old), blend=False).wv

    class Broken:
        def on_epoch_end(self, model):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        embedjit.train(more, start_from=copy.deepcopy(old), checkpoint=tmp_path / "c", callbacks=[Broken()])
    blended = embedjit.train(more, checkpoint=tmp_path / "c", resume=True).wv
    counts = [old.wv.get_vecattr("a1", "count"), sum(sentence.count("a1") for sentence in more)]
    np.testing.assert_allclose(blended["a1"], np.average([old.wv["a1"], unblended["a1"]], 0, counts), atol=1e-6)
    assert (blended["b1"] == old.wv["b1"]).all() and (blended["c1"] == unblended["c1"]).all()


@pytest.mark.parametrize("threads", [{"workers": 1}, {"workers": 2}, {"workers": 2, "deterministic": True}])
def test_frozen_rows_keep_their_bytes(topics, mode, threads, tmp_path):
    start = Word2Vec(topics, **SMALL).wv
    start = embedjit.KeyedVectors.from_arrays(keys := [f"a{n}" for n in range(10)], start[keys])
    start.vectors[0, 0] = -0.0
    start.save(tmp_path / "start.bin")
    model = embedjit.train(topics, start_from=tmp_path / "start.bin", freeze=True, epochs=3, **mode, **threads)
    assert model.wv[keys].tobytes() == start.vectors.tobytes()
    assert separates_topics(model.wv)
