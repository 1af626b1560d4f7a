"""Whether the fast vectors are as good, and the measurements behind the defaults."""

import logging

import data
import gensim
import numpy as np
from harness import WORKERS, check, row, seconds, table, timed

import embedjit

SCORES = ("Similarity", "Google", "MSR")


def over_seeds(train, seeds=(1, 2, 3), **settings):
    """The mean time and quality on wiki17m."""
    runs = (timed(train, data.corpus("wiki17m"), seed=seed, **{"workers": WORKERS} | settings) for seed in seeds)
    return np.mean([[time, *data.quality(model.wv)] for time, model in runs], axis=0)


def equal_quality():
    """wiki17m, five epochs at gensim's defaults; one seed of gensim, and the mean of three of ours"""
    table("Mode", "Tool", "Time", *SCORES, "Bar")
    sentences, peers = data.sentences("wiki17m"), {}
    for name, mode in data.MODES.items():
        time, theirs = timed(gensim.models.Word2Vec, sentences, workers=WORKERS, **mode)
        peers[name], ours = np.array([time, *data.quality(theirs.wv)]), over_seeds(embedjit.Word2Vec, **mode)
        row(name, "gensim", seconds(time), *peers[name][1:], "")
        row("", "embedjit", seconds(ours[0]), *ours[1:], check(name, (ours[1:] >= peers[name][1:] - 0.01).all()))
    ours, default = over_seeds(embedjit.train), peers["CBOW, negative sampling"]
    beats = ours[0] < default[0] / 3 and ours[1] >= default[1] + 0.06 and ours[2] >= default[2] + 0.07
    row("`embedjit train`, no options", "embedjit", seconds(ours[0]), *ours[1:], check("no options", beats))


def stability():
    """node accuracy after one skip-gram epoch over graph walks"""
    table("Loss", "Window", "Rate", "gensim", "embedjit", "Within 2 points")
    walks = data.walks().astype(str).tolist()
    for loss, mode in (("Negative", {}), ("Huffman", {"hs": 1, "negative": 0})):
        for window, alpha in ((window, alpha) for window in (5, 10, 40) for alpha in (0.025, 0.05)):
            settings = {
                "sg": 1,
                "window": window,
                "alpha": alpha,
                "epochs": 1,
                "min_count": 1,
                "workers": WORKERS,
            } | mode
            theirs, ours = (
                data.node_accuracy(kind(walks, **settings).wv) for kind in (gensim.models.Word2Vec, embedjit.Word2Vec)
            )
            row(loss, window, alpha, theirs, ours, check(f"stability {settings}", ours >= theirs - 0.02))


def rule():
    """`embedjit.train`'s chosen settings, beside gensim's defaults for the same mode"""
    table("Corpus and measure", "Mode", "Epochs", "Sample", "Rate", "Time", "Chosen", "gensim's defaults")

    def on_text(vectors):
        return "{:.3f}, {:.3f}".format(*data.quality(vectors))

    for name, corpus, score in (
        ("100,000 tokens: similarity, Google", data.first_tokens("wiki17m", 10**5), on_text),
        ("1 million tokens", data.first_tokens("wiki17m", 10**6), on_text),
        ("17 million tokens", data.corpus("wiki17m"), on_text),
        ("Graph walks: node accuracy", data.walks(), data.node_accuracy),
        ("MovieLens: hit rate", data.histories()[0], data.hit_rate),
    ):
        for flag, mode in zip(("", "`--cbow`", "`--hs`"), data.MODES.values()):
            time, model = timed(embedjit.train, corpus, **mode)
            chosen = model.epochs, f"{model.sample:g}", f"{model.alpha:g}", seconds(time)
            row("" if flag else name, flag, *chosen, score(model.wv), score(embedjit.Word2Vec(corpus, **mode).wv))


def counting_defaults():
    """an SVD of size 300: similarity, Google"""
    table("Window", "Sample", "wiki17m", "news8m, lower case")
    corpora = data.corpus("wiki17m"), embedjit.Corpus.from_files(data.corpus_path("news8m"), lowercase=True)
    for window, sample in ((2, 0), (5, 0), (10, 0), (5, 1e-4), (10, 1e-4), (5, 1e-5)):
        scores = [data.quality(embedjit.svd_vectors(embedjit.cooccurrences(c, window, sample=sample))) for c in corpora]
        row(window, f"{sample:g}", *("{:.3f}, {:.3f}".format(*each) for each in scores))


def methods():
    """wiki17m, encoded, with each method's defaults"""
    table("Method", "Time", *SCORES)
    corpus = data.corpus("wiki17m")
    for name, make in (
        ("Skip-gram, size 100", lambda: embedjit.train(corpus).wv),
        ("Skip-gram, size 300", lambda: embedjit.train(corpus, vector_size=300).wv),
        ("CBOW, size 100", lambda: embedjit.train(corpus, sg=0).wv),
        ("PPMI", lambda: embedjit.pmi_matrix(embedjit.cooccurrences(corpus))),
        ("SVD, size 100", lambda: embedjit.svd_vectors(embedjit.cooccurrences(corpus), 100)),
        ("SVD, size 300", lambda: embedjit.svd_vectors(embedjit.cooccurrences(corpus))),
    ):
        time, vectors = timed(make)
        row(name, seconds(time), *data.quality(vectors))


def replicas():
    """wiki17m, the mean of three seeds; within 0.01 and 2 points of Hogwild"""
    table("Settings", "Workers", *SCORES, "Bar")
    for name, train in (("`embedjit train`", embedjit.train), ("gensim's defaults (CBOW)", embedjit.Word2Vec)):
        free = over_seeds(train)[1:]
        row(name, "Hogwild, 2", *free, "")
        for count in (2, 8):
            fixed = over_seeds(train, deterministic=True, workers=count)[1:]
            row(
                "",
                f"{count} replicas",
                *fixed,
                check(f"{count} replicas, {name}", (fixed >= free - [0.01, 0.02, 0.02]).all()),
            )


def updates():
    """a wiki17m model grown with news8m in lower case; its similarity score on the words that it knew"""
    table("Model", "Before", "After", "Bar", "Neighbours of new words")
    news = embedjit.Corpus.from_files(data.corpus_path("news8m"), lowercase=True)
    for sg in (1, 0):
        for loss in ({}, {"hs": 1}):
            model = embedjit.train(data.corpus("wiki17m"), sg=sg, **loss)
            before, known = data.quality(model.wv)[0], len(model.wv)
            model.build_vocab(news, update=True)
            model.train(news)
            after = data.quality(
                embedjit.KeyedVectors.from_arrays(model.vocab.words[:known], model.wv.vectors[:known])
            )[0]
            new = [word for word in model.vocab.words[known:] if word.isalpha()][2:300:100]
            near = "; ".join(
                f"{word}: {' '.join(key for key, _ in model.wv.most_similar(word, topn=2))}" for word in new
            )
            row(model.settings.method, before, after, check("update", after >= before - 0.02), near)


def drift():
    """wiki17m's lines split at random, with ten pairs of words ranked 2,000 to 5,000 swapped in one half"""
    table("Swapped words", "In the top 30", "Flagged", "Other words flagged", "Time", "Bar")
    corpus, random = data.corpus("wiki17m"), np.random.default_rng(0)
    half = random.random(len(corpus)) < 0.5
    for pairs in (10, 0):
        before, after = corpus.select(half), corpus.select(~half)
        first, second = np.argsort(-corpus.counts)[random.choice(np.arange(2000, 5000), (2, pairs), replace=False)]
        for a, b in zip(first, second):
            after.words[a], after.words[b] = after.words[b], after.words[a]
        swapped = {corpus.words[index] for index in (*first, *second)}
        time, found = timed(embedjit.compare_corpora, before, after)
        top, flagged = (
            swapped & {each.key for each in found.rows[:30]},
            {each.key for each in found.rows if each.flagged},
        )
        others = f"{len(flagged - swapped)} of {len(found.rows):,}"
        row(
            len(swapped),
            len(top),
            len(flagged & swapped),
            others,
            seconds(time),
            check("drift", len(top) >= 1.8 * pairs and len(flagged - swapped) < 10),
        )


def cluster():
    """`embedjit.train` on wiki17m, with one-thread Dask workers on loopback"""
    import distributed

    table("Shards", "Rounds", "Changed rows of a shard, a round", "Merged rows, a round", "Time", *SCORES)
    logger, handler, rounds = logging.getLogger("embedjit.cluster"), logging.Handler(), []
    handler.emit = lambda record: rounds.append(record.args)
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    options = {"n_workers": WORKERS, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as local, local.get_client() as client:
        for shards in (2, 8):
            rounds.clear()
            time, model = timed(embedjit.train, data.corpus_path("wiki17m"), client=client, workers=shards)
            changed, merged = np.mean(rounds, axis=0) / 1e6
            row(
                shards,
                len(rounds),
                f"{changed / shards:.1f} MB",
                f"{merged:.1f} MB",
                seconds(time),
                *data.quality(model.wv),
            )


GROUPS = (equal_quality, stability, rule, counting_defaults, methods, replicas, updates, drift, cluster)
