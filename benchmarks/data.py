"""The benchmarks' inputs and quality measures."""

import functools
import gzip
import itertools
import os
from pathlib import Path

import numpy as np

import embedjit

SIMILARITY_SETS = ["SimLex-999", "bruni_men", "luong_rare", "radinsky_mturk", "ws353"]


def path(name):
    if "EMBEDJIT_DATA" not in os.environ:
        raise SystemExit("Set EMBEDJIT_DATA to the data folder that docs/benchmarks.md describes.")
    return Path(os.environ["EMBEDJIT_DATA"], name)


def corpus_path(name):
    return path(f"corpora/{name}.txt.gz")


def sentences(name, tokens=None):
    """Token lists, with one string object for each word, as is kindest to gensim."""
    lists, shared, seen = [], {}, 0
    with gzip.open(corpus_path(name), "rt", encoding="utf-8") as file:
        for line in file:
            lists.append([shared.setdefault(word, word) for word in line.split()])
            seen += len(lists[-1])
            if tokens and seen >= tokens:
                break
    return lists


def quality(vectors):
    """Mean Spearman on five similarity sets; Google and MSR analogy accuracy among the 30,000 commonest words."""
    if type(vectors).__module__.startswith("gensim"):
        vectors = embedjit.KeyedVectors.from_gensim(vectors)
    similarity = embedjit.evaluate(vectors, [path(f"eval/similarity/{name}.txt") for name in SIMILARITY_SETS])
    analogies = [path(f"eval/analogy/{name}.txt") for name in ("questions-words", "msr")]
    accuracy = [vectors.evaluate_word_analogies(file, restrict_vocab=30_000)[0] for file in analogies]
    return np.array([np.mean([score.value or 0 for score in similarity]), *accuracy])


@functools.cache
def walks(per_node=10, steps=80):
    """Uniform walks over the wiki graph, in rounds that each start once from every node."""
    edges = np.loadtxt(path("sequences/wiki.edgelist"), int)
    edges = np.unique(np.vstack([edges, edges[:, ::-1]]), axis=0)
    first = np.searchsorted(edges[:, 0], np.arange(edges.max() + 2))
    random = np.random.default_rng(0)
    here = np.concatenate([random.permutation(np.unique(edges)) for _ in range(per_node)])
    columns = []
    for _ in range(steps):
        columns.append(here)
        here = edges[random.integers(first[here], first[here + 1]), 1]
    return np.column_stack(columns)


def node_accuracy(vectors):
    """Logistic regression on unit vectors, over 3 folds."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    nodes, labels = np.loadtxt(path("sequences/wiki.labels"), int).T
    kind = type(vectors.index_to_key[0])
    features = np.array([vectors.get_vector(kind(node), norm=True) for node in nodes])
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    return cross_val_score(LogisticRegression(max_iter=300), features, labels, cv=folds).mean()


@functools.cache
def histories():
    """Each MovieLens user's films in order of time, and the last five of each held out."""
    table = path("sequences/movielens/ratings.csv")
    lists = list(embedjit.Corpus.from_table(table, item="movieId", group="userId", order="timestamp"))
    return [films[:-5] for films in lists], [films[-6:] for films in lists]


def hit_rate(vectors):
    """How often a held-out film is among the 50 nearest to the film before it."""
    pairs = [(a, b) for films in histories()[1] for a, b in itertools.pairwise(films) if a in vectors and b in vectors]
    rows = vectors.neighbours([a for a, _ in pairs], 50)[0]
    return np.mean([vectors.get_index(b) in near for (_, b), near in zip(pairs, rows)])


def zipf_ids(tokens, words, seed=0):
    """Generated ids whose frequencies fall as in text, and in which every id occurs."""
    random = np.random.default_rng(seed)
    ids = np.empty(tokens, np.int32)
    for start in range(0, tokens, 10**6):
        part = ids[start : start + 10**6]
        part[:] = (words + 1) ** random.random(len(part)) - 1
    ids[:: tokens // words][:words] = random.permutation(words)
    return ids


@functools.cache
def corpus(name):
    return embedjit.Corpus.from_files(corpus_path(name))


def first_tokens(name, tokens):
    return corpus(name).select(corpus(name).offsets[1:] <= tokens)


MODES = {
    "Skip-gram, negative sampling": {"sg": 1},
    "CBOW, negative sampling": {"sg": 0},
    "Skip-gram, hierarchical softmax": {"sg": 1, "hs": 1, "negative": 0},
    "CBOW, hierarchical softmax": {"sg": 0, "hs": 1, "negative": 0},
}
