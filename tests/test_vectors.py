"""Queries and evaluation, with gensim as the oracle."""

import gensim
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import embedjit
from embedjit import EmbedjitError, KeyedVectors
from embedjit.evaluation import read_pairs
from embedjit.space import largest

pytestmark = pytest.mark.filterwarnings("ignore:.*init_sims")  # gensim's own

QUERIES = [
    lambda v, k: v.most_similar(k[0]),
    lambda v, k: v.most_similar([k[0], (k[1], 0.3)], [k[2]], topn=5),
    lambda v, k: v.most_similar(k[0], restrict_vocab=9),
    lambda v, k: v.most_similar(k[0], topn=None),
    lambda v, k: v.most_similar([v[k[0]], k[1]]),
    lambda v, k: v.most_similar_cosmul(k[:2], k[2:3]),
    lambda v, k: v.similar_by_word(k[1], 3),
    lambda v, k: v.similar_by_key(k[1]),
    lambda v, k: v.similar_by_vector(v[k[2]]),
    lambda v, k: v.similarity(k[0], k[1]),
    lambda v, k: v.n_similarity(k[:2], k[2:5]),
    lambda v, k: v.distance(k[0], k[1]),
    lambda v, k: v.distances(k[0]),
    lambda v, k: v.distances(k[0], k[3:6]),
    lambda v, k: v.doesnt_match([*k[:5], "unknown"]),
    lambda v, k: v.rank(k[0], k[4]),
    lambda v, k: v.get_vector(k[0], norm=True),
    lambda v, k: v.get_mean_vector(k[:3], [1, -2, 3], post_normalize=True),
    lambda v, k: v.get_mean_vector([*k[:3], "unknown"], pre_normalize=False),
    lambda v, k: v.get_normed_vectors(),
    lambda v, k: v[k[:3]],
    lambda v, k: (len(v), v.get_index(k[3]), k[3] in v, "unknown" in v),
]


def assert_queries_agree(ours, theirs):
    for query in QUERIES:
        found, expected = (query(vectors, ours.index_to_key[3:]) for vectors in (ours, theirs))
        if isinstance(expected, list):
            assert [key for key, _ in found] == [key for key, _ in expected]
            found, expected = dict(found), dict(expected)
        assert found == (expected if isinstance(expected, str | tuple) else pytest.approx(expected, abs=1e-5, rel=1e-4))


@pytest.fixture(scope="module")
def vectors():
    keys = [f"w{n}" for n in range(60)] + [f"W{n}" for n in range(10)]
    return KeyedVectors.from_arrays(keys, np.random.default_rng(0).normal(size=(70, 3)), np.arange(70, 0, -1))


def test_queries_agree_with_gensim(vectors):
    assert_queries_agree(vectors, vectors.to_gensim())
    back = KeyedVectors.from_gensim(vectors.to_gensim())
    assert (back.vectors == vectors.vectors).all() and back.get_vecattr("w1", "count") == 69


@pytest.mark.parametrize("name", ["euclidean_vectors.bin", "similarity.bin", "lee_fasttext.vec", "word2vec_pre_kv_c"])
def test_queries_on_published_files_agree_with_gensim(data, name):
    path = data / "vectors" / name
    ours, theirs = KeyedVectors.load(path), gensim.models.KeyedVectors.load_word2vec_format(path, binary=".bin" in name)
    assert_queries_agree(ours, theirs)
    if len(ours) > 1000:
        assert_evaluators_agree(
            ours, theirs, data / "eval/similarity/wordsim353.tsv", data / "eval/analogy/questions-words.txt"
        )


def assert_evaluators_agree(ours, theirs, pairs, analogies, **policy):
    found, expected = (each.evaluate_word_pairs(pairs, **policy) for each in (ours, theirs))
    assert [found[0][0], found[1][0], found[2]] == pytest.approx(
        [expected[0][0], expected[1][0], expected[2]], abs=1e-4
    )
    assert ours.evaluate_word_analogies(analogies, **policy) == theirs.evaluate_word_analogies(analogies, **policy)


@pytest.fixture
def sets(tmp_path, vectors):
    random = np.random.default_rng(1)
    words = [[f"w{n}" for n in random.choice(66, 4, replace=False)] for _ in range(300)]
    for row in words[::2]:
        row[3] = vectors.most_similar(row[1:3], row[:1])[0][0] if all(w in vectors for w in row) else row[3]
    (tmp_path / "pairs.txt").write_text("".join(f"{a}\t{b}\t{random.random():.2f}\n" for a, b, *_ in words))
    (tmp_path / "analogies.txt").write_text(
        "".join(": part\n" * (n % 100 == 0) + " ".join(row) + "\n" for n, row in enumerate(words))
    )
    return tmp_path / "pairs.txt", tmp_path / "analogies.txt"


@pytest.mark.parametrize("policy", [{}, {"case_insensitive": False}, {"dummy4unknown": True}, {"restrict_vocab": 40}])
def test_evaluators_agree_with_gensim(vectors, sets, policy):
    assert_evaluators_agree(vectors, vectors.to_gensim(), *sets, **policy)


def test_3cosmul_agrees_with_single_queries(vectors, sets):
    rows = [line.split() for line in sets[1].read_text().splitlines() if all(word in vectors for word in line.split())]
    right = [vectors.to_gensim().most_similar_cosmul([b, c], [a])[0][0] == d for a, b, c, d in rows]
    score = next(s for s in embedjit.evaluate(vectors, sets[1], case_insensitive=False) if s.measure == "3cosmul")
    assert (score.value, score.covered, score.total) == (np.mean(right), len(rows), 300)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "My ratings\nWord 1\tWord 2\tHuman (mean)\n" + text,
        lambda text: text.replace("\t", ","),
        lambda text: text.replace("\t", "  "),
        lambda text: text.replace("\t", ";").replace(".", ",").replace("\n", ";;\n"),
    ],
)
def test_a_set_as_people_save_it(vectors, sets, resave):
    expected = embedjit.evaluate(vectors, sets[0])
    sets[0].write_bytes(resave(sets[0].read_text()).encode())
    assert embedjit.evaluate(vectors, sets[0]) == expected


@given(st.integers(1, 3000), st.integers(0, 12), st.integers(0, 99))
def test_the_largest_scores_equal_a_sort(columns, count, seed):
    scores = np.random.default_rng(seed).integers(500, size=columns) / 500
    assert largest(scores, count).tolist() == np.argsort(-scores, kind="stable")[:count].tolist()


def test_a_batch_equals_single_queries(vectors, monkeypatch):
    monkeypatch.setattr(embedjit.space, "_BATCH_CELLS", 1)
    for key, found in zip(vectors, vectors.most_similar_batch(), strict=True):
        assert dict(found) == pytest.approx(dict(vectors.most_similar(key)), abs=1e-5)


def test_zero_rows_rank_last_and_norms_stay_fresh():
    vectors = KeyedVectors(2)
    vectors.add_vectors(["a", "opposite", "zero"], [[1, 0], [-1, 0], [0, 0]])
    assert vectors.most_similar("a") == vectors.most_similar_batch(["a"])[0] == [("opposite", -1), ("zero", 0)]
    vectors.vectors[2] = 5, 0
    assert vectors.most_similar("a", topn=1) == [("zero", 1)]
    with pytest.raises(EmbedjitError, match="size 2"):
        vectors.add_vectors(["b"], [[1, 2, 3]])


def test_an_unknown_key_is_an_error_with_suggestions():
    with pytest.raises(KeyError):
        KeyedVectors.from_arrays([10, 20], np.eye(2))[1]
    with pytest.raises(KeyError, match="Did you mean 'garden'"):
        KeyedVectors.from_arrays(["garden", "house"], np.eye(2)).most_similar("gardn")


@pytest.mark.parametrize("score", ["n/a", "NaN", "#DIV/0!", "about 7.35"])
def test_a_spoiled_first_score_is_not_taken_for_a_header(score, tmp_path):
    (path := tmp_path / "pairs.csv").write_text(f"cat,dog,{score}\nking,queen,8.5\n")
    with pytest.raises(embedjit.FormatError, match="line 1"):
        read_pairs(path)


def test_skipped_titles_are_named(tmp_path, caplog):
    (path := tmp_path / "pairs.csv").write_text("a,b,score\ncat,dog,\nking,queen,８．５\ncar,bus,1\n", "utf-8")
    assert read_pairs(path) == [("king", "queen", 8.5), ("car", "bus", 1)]
    assert "cat dog" in caplog.text
