"""Wall time and memory, beside the peers."""

import functools
import os
import shutil
import statistics

import data
import gensim
import numpy as np
import pandas as pd
import scipy.sparse.linalg
from harness import SCRATCH, WORKERS, check, command, python, race, race_table, row, seconds, table, timed

import embedjit


def race_training(name, sentences, bar=2, **settings):
    """Times `train` alone, each side on its fastest input: lists in memory, and a Corpus."""
    settings = {"epochs": 1, "workers": WORKERS} | settings
    corpus, ours, theirs = (
        embedjit.Corpus.from_sentences(sentences),
        embedjit.Word2Vec(**settings),
        gensim.models.Word2Vec(**settings),
    )
    ours.build_vocab(corpus)
    theirs.build_vocab(sentences)
    race(
        name,
        lambda: ours.train(corpus),
        lambda: theirs.train(sentences, total_examples=len(sentences), epochs=theirs.epochs),
        bar,
    )


def training():
    """one epoch over wiki17m, at gensim's defaults"""
    race_table("gensim")
    sentences = data.sentences("wiki17m")
    for (name, mode), bar in zip(data.MODES.items(), (10, 4, 4, 3)):
        race_training(name, sentences, bar, **mode)
    path = data.corpus_path("wiki17m")
    race(
        "File to vocabulary",
        lambda: embedjit.Word2Vec().build_vocab(path),
        lambda: gensim.models.Word2Vec().build_vocab(gensim.models.word2vec.LineSentence(str(path))),
        4,
    )


def grid():
    """one epoch over a million tokens of news8m, unless the row says otherwise"""
    race_table("gensim")
    news = data.sentences("news8m", 1_000_000)
    tokens = [word for sentence in news for word in sentence]
    cells = {
        "size 50": (news, {"vector_size": 50}),
        "size 300": (news, {"vector_size": 300}),
        "window 2": (news, {"window": 2}),
        "window 15": (news, {"window": 15}),
        "25 negatives": (news, {"negative": 25}),
        "Huffman, size 300": (news, {"vector_size": 300, "hs": 1, "negative": 0}),
        "one thread": (news, {"workers": 1}),
        "three-word sentences": ([tokens[at : at + 3] for at in range(0, len(tokens), 3)], {}),
        "50,000 tokens, 5 epochs": (data.sentences("news8m", 50_000), {"epochs": 5}),
        "chinese1m": (data.sentences("chinese1m"), {}),
        "graph walks": (data.walks()[:12_000].astype(str).tolist(), {}),
    }
    for name, (sentences, settings) in cells.items():
        for sg, method in ((1, "Skip-gram"), (0, "CBOW")):
            race_training(f"{method}, {name}", sentences, sg=sg, **settings)
    for name, corpora in (("nine sentences, 100 times", [news[:9]] * 100), ("a million tokens", [news])):
        ours, theirs = (
            lambda kind=kind, corpora=corpora: [kind(lists, min_count=1, workers=WORKERS) for lists in corpora]
            for kind in (embedjit.Word2Vec, gensim.models.Word2Vec)
        )
        race(f"`Word2Vec(lists)` on {name}", ours, theirs)


def counting():
    """wiki17m, window 5, no subsampling"""
    os.environ["TQDM_DISABLE"] = "1"
    import hyperhyper

    race_table("Peer")
    corpus, options = data.corpus("wiki17m"), {"window": 5, "subsample": None, "dynamic_window": "deter"}
    theirs = hyperhyper.Corpus.from_sents(data.sentences("wiki17m"), preproc_func=list, no_below=5, keep_n=None)
    hyperhyper.Bunch(SCRATCH / "bunch", theirs).close()
    ppmi, _ = race(
        "Counts and PPMI, beside hyperhyper",
        lambda: embedjit.pmi_matrix(embedjit.cooccurrences(corpus, 5, sample=0, workers=WORKERS), workers=WORKERS),
        lambda: hyperhyper.pmi.PPMIEmbedding(
            hyperhyper.pmi.calc_pmi(hyperhyper.pair_counts.count_pairs(theirs, **options), 0.75), False
        ),
        20,
    )
    for size in (100, 300):
        ours, (left, values, _) = race(
            f"SVD of size {size}, beside `svds`",
            lambda size=size: embedjit.svd_vectors(embedjit.WordMatrix(ppmi.matrix), size, workers=WORKERS),
            lambda size=size: scipy.sparse.linalg.svds(ppmi.matrix, size),
            4,
        )
        exact, asked = embedjit.KeyedVectors.from_arrays(ours, left * values**0.5), range(0, len(ours), 20)
        kept = np.mean(
            [len(set(a) & set(b)) / 10 for a, b in zip(ours.neighbours(asked)[0], exact.neighbours(asked)[0])]
        )
        row("Top-10 neighbours kept", "", f"{kept:.2%}", "", f"99% {check('SVD neighbours', kept >= 0.99)}")


def vectors():
    """68,000 words of size 100; phrases on news8m"""
    race_table("gensim")
    ours = embedjit.train(data.corpus("wiki17m"), epochs=1).wv
    theirs, words = ours.to_gensim(), ours.index_to_key[:10_000:10]
    for name, binary, bar in (("text", False, 5), ("binary", True, 1)):
        path = str(SCRATCH / f"vectors.{name}")
        for action, method in (("Save", "save_word2vec_format"), ("Load", "load_word2vec_format")):
            race(
                f"{action} {name}",
                *(functools.partial(getattr(side, method), path, binary=binary) for side in (ours, theirs)),
                bar,
            )
    analogies, pairs = (
        str(data.path("eval/analogy/questions-words.txt")),
        str(data.path("eval/similarity/wordsim353.tsv")),
    )
    for name, work, bar in (
        ("Google analogies", lambda side: side.evaluate_word_analogies(analogies), 5),
        ("WS-353", lambda side: side.evaluate_word_pairs(pairs), 1),
        ("1,000 single queries", lambda side: [side.most_similar(word) for word in words], 1),
        ("100,000 lookups", lambda side: [side[word] for word in words * 100], 1),
    ):
        race(name, lambda work=work: work(ours), lambda work=work: work(theirs), bar)
    race(
        "1,000 queries in a batch",
        lambda: ours.most_similar_batch(words),
        lambda: list(map(theirs.most_similar, words)),
        5,
    )
    news = data.sentences("news8m")
    joined, _ = race(
        "Phrases, learn and apply",
        lambda: embedjit.Phrases(corpus := embedjit.Corpus.from_sentences(news))[corpus],
        lambda: list(gensim.models.Phrases(news).freeze()[news]),
        5,
    )
    expected = list(gensim.models.Phrases(news)[news])  # Freezing would lose the phrases that hold the word "_".
    row("The same tokens as gensim", "", "", "", check("same phrases", list(joined) == expected))


def tables():
    """10 million events of 500,000 users and 100,000 items, beside pandas' group-by and gensim's build_vocab"""
    race_table("pandas and gensim")
    random, rows = np.random.default_rng(0), 10**7
    frame = pd.DataFrame(
        {
            "user": random.integers(500_000, size=rows),
            "item": data.zipf_ids(rows, 100_000),
            "time": random.integers(10**9, size=rows),
        }
    )
    frame.to_parquet(parquet := SCRATCH / "events.parquet")
    frame.to_csv(csv := SCRATCH / "events.csv", index=False)

    def with_pandas(frame):
        gensim.models.Word2Vec().build_vocab(frame.sort_values("time").groupby("user")["item"].agg(list).tolist())

    for name, source, read in (
        ("Data frame", frame, lambda same: same),
        ("Parquet", parquet, pd.read_parquet),
        ("CSV", csv, pd.read_csv),
    ):
        race(
            name,
            lambda source=source: embedjit.Corpus.from_table(source, item="item", group="user", order="time"),
            lambda source=source, read=read: with_pandas(read(source)),
            5,
        )


def commands():
    """whole processes, start-up included; the median of three"""
    table("Command", "Time", "Peak memory", "Bar")
    shutil.copy(data.corpus_path("wiki17m"), SCRATCH)
    shutil.copy(data.corpus_path("news8m"), SCRATCH)
    shutil.copytree(data.path("eval/analogy"), SCRATCH / "analogy", dirs_exist_ok=True)
    data.first_tokens("news8m", 50_000).save_text(SCRATCH / "small.txt")
    small = "train small.txt -o small.bin --epochs 5"
    time, peak = command(small, env=os.environ | {"NUMBA_CACHE_DIR": str(SCRATCH / "cache")})
    row(f"`{small}`, first run", seconds(time), f"{peak:.0f} MB", f"15 s {check('first run', time <= 15)}")
    for line, most_seconds, most_megabytes in (
        (small, None, None),
        ("train --help", None, None),
        ("train wiki17m.txt.gz -o m.safetensors", None, 450),
        ("similar m.safetensors king", 0.6, None),
        ("evaluate m.safetensors analogy", None, None),
        ("neighbours m.safetensors -o near.parquet", None, None),
        ("convert m.safetensors m.txt", None, None),
        ("similar m.txt king", None, None),
        ("encode wiki17m.txt.gz -o e.safetensors", None, None),
        ("pmi wiki17m.txt.gz -o p.safetensors", None, None),
        ("explain p.safetensors king queen", None, None),
        ("svd wiki17m.txt.gz --dim 300 -o s.bin", None, 1500),
        ("phrases news8m.txt.gz -o joined.safetensors", None, None),
    ):
        time, peak = map(statistics.median, zip(*(command(line) for _ in range(3))))
        bar = f"{most_seconds} s {check(line, time <= most_seconds)}" if most_seconds else ""
        bar = f"{most_megabytes} MB {check(line, peak <= most_megabytes)}" if most_megabytes else bar
        row(f"`{line}`", seconds(time), f"{peak:.0f} MB", bar)
    race_table("gensim script")
    script = "from gensim.models import *; "
    for line, theirs in (
        (small, "Word2Vec(corpus_file='small.txt', sg=1).wv.save_word2vec_format('g.bin', binary=True)"),
        ("similar small.bin the", "KeyedVectors.load_word2vec_format('small.bin', binary=True).most_similar('the')"),
        ("similar m.txt king", "KeyedVectors.load_word2vec_format('m.txt').most_similar('king')"),
    ):
        race(f"`{line}`", lambda line=line: command(line), lambda theirs=theirs: python("-c", script + theirs), 1)


_AT_SCALE = """
import sys, threading, time, psutil, embedjit
def watch():
    while not time.sleep(0.02):
        memory = psutil.Process().memory_info()
        unmapped.append(memory.rss - memory.shared)
unmapped = []
threading.Thread(target=watch, daemon=True).start()
embedjit.train(["large.txt"] * int(sys.argv[1]), min_count=1, epochs=1, sample=1e-4).save("large.safetensors")
open("unmapped", "w").write(str(max(unmapped) / 1e6))
"""


def scale():
    """generated text with a million distinct words, in sentences of 20; read, train one epoch and save (Linux)"""
    table("Tokens", "Spill budget", "Time per token", "Peak memory", "Without mapped pages", "Bar")
    ids = data.zipf_ids(17_000_000, 1_000_000)
    embedjit.Corpus.from_ids(ids.reshape(-1, 20)).save_text(SCRATCH / "large.txt")
    base = None
    for copies, budget in ((1, ""), (10, ""), (3, "100"), (10, "100")):
        time, peak = python("-c", _AT_SCALE, copies, env=os.environ | {"EMBEDJIT_SPILL_MB": budget})
        tokens, unmapped = copies * len(ids), float((SCRATCH / "unmapped").read_text())
        base, allowed = base or time / tokens, 800 + 500 + (5 + 8 / 20) * tokens / 1e6
        passed = time / tokens <= 1.5 * base and peak <= allowed
        verdict = f"1.5x and {allowed:.0f} MB {check('scale', passed)}" if copies == 10 else ""
        row(
            f"{tokens:,}",
            budget and f"{budget} MB",
            f"{time / tokens * 1e9:.0f} ns",
            f"{peak:.0f} MB",
            f"{unmapped:.0f} MB",
            verdict,
        )


def overheads():
    """wiki17m at gensim's defaults, the median of three; deterministic runs as a share of Hogwild's speed"""
    table("Mode", "Hogwild", "Deterministic", "Share", "Bar")
    for name, mode in data.MODES.items():
        runs = [
            timed(embedjit.Word2Vec, data.corpus("wiki17m"), workers=WORKERS, deterministic=n % 2, **mode)
            for n in range(6)
        ]
        free, fixed = (statistics.median(time for time, _ in runs[side::2]) for side in (0, 1))
        repeats = len({model.wv.vectors.tobytes() for _, model in runs[1::2]}) == 1
        row(
            name,
            seconds(free),
            seconds(fixed),
            f"{free / fixed:.0%}",
            f"70% {check(name, repeats and free / fixed >= 0.7)}",
        )


GROUPS = (training, grid, counting, vectors, tables, commands, scale, overheads)
