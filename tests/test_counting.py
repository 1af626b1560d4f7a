"""Counts, PMI and SVD against loops, formulas and LAPACK."""

import collections
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from conftest import separates_topics
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import embedjit
from embedjit import EmbedjitError, WordMatrix, cooccur, cooccurrences, factorize, pmi_matrix, svd_vectors
from embedjit.draws import derive_seed


def cells(counts):
    return {(counts.words[i], counts.contexts[j]): value for (i, j), value in counts.matrix.todok().items()}


def uniform(seed, position):
    """SplitMix64's low 32 bits, from its published definition."""
    bits = (seed + position * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return (bits ^ bits >> 31) % 2**32 / 2**32


@settings(max_examples=300)
@given(
    st.lists(st.lists(st.sampled_from("aabbcdefg"), max_size=25), min_size=1, max_size=6),
    st.integers(1, 6) | st.tuples(st.integers(0, 3), st.integers(1, 20)) | st.sampled_from([(2, 0), "sentence"]),
    st.sampled_from(cooccur.WEIGHTINGS),
    st.fixed_dictionaries({"keep_gaps": st.booleans(), "positional": st.booleans(), "min_count": st.integers(0, 4)}),
    st.sampled_from([0, 0.05]),
    st.sampled_from([3, 17, 2**25]),
)
def test_counts_equal_a_loop(sentences, window, weighting, options, sample, shard):
    totals = collections.Counter(word for sentence in sentences for word in sentence)
    totals = {word: n for word, n in totals.items() if n >= options["min_count"]}
    assume(any(sum(word in totals for word in sentence) > 1 for sentence in sentences))
    assume(window != "sentence" or not options["positional"])
    left, right = (99, 99) if window == "sentence" else window if isinstance(window, tuple) else (window, window)
    expected, position = collections.Counter(), 0
    for sentence in sentences:
        line = []
        for word in sentence:
            ratio = sample * sum(totals.values()) / totals.get(word, 1) if sample else 1
            kept = word in totals and uniform(derive_seed(1), position) < ratio**0.5 + ratio
            line += [word] if kept else [None] * options["keep_gaps"]
            position += 1
        for i, word in enumerate(line):
            for j, context in enumerate(line):
                if word and context and i != j and -left <= j - i <= right:
                    reach, distance = right if j > i else left, abs(j - i)
                    linear = 1 if window == "sentence" else (reach - distance + 1) / reach
                    weight = {"flat": 1, "harmonic": 1 / distance, "linear": linear}[weighting]
                    expected[word, f"{context}_{j - i}" if options["positional"] else context] += weight
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cooccur, "SHARD", shard)
        patch.setattr(cooccur, "_TASK", 1)  # So that even this little is split between threads.
        found = cooccurrences(sentences, window, sample=sample, weighting=weighting, **options)
    assert cells(found) == pytest.approx(dict(expected), rel=1e-6)


def test_counts_are_exact_past_2_to_the_24():
    counts = cooccurrences(np.zeros((1, 900_001), int), window=10, weighting="flat", sample=0)
    assert cells(counts) == {(0, 0): 2 * sum(900_001 - d for d in range(1, 11))}


def test_counts_do_not_depend_on_workers_or_shards(monkeypatch):
    ids = (60_000 ** np.random.default_rng(0).random((9000, 100))).astype(int)
    expected = cooccurrences(ids, min_count=1, weighting="harmonic", sample=1e-3, workers=1).matrix
    monkeypatch.setattr(cooccur, "SHARD", 400_000)
    found = cooccurrences(ids, min_count=1, weighting="harmonic", sample=1e-3, workers=3).matrix
    assert (found != expected).nnz == 0 and scipy.sparse.csr_array(
        expected.tocoo()
    ).indices.tolist() == expected.indices.tolist()


@given(
    arrays(np.int64, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([0, 0, 1, 2, 50, 3 * 10**9])),
    st.sampled_from([0.75, 1, 0.3]),
    st.sampled_from([1, 5]),
    st.booleans(),
    st.sampled_from([scipy.sparse.csr_array, scipy.sparse.coo_matrix, scipy.sparse.csc_array, scipy.sparse.lil_array]),
)
@example(np.array([[3 * 10**9, 1], [1, 1]]), 1, 1, True, scipy.sparse.csr_array)
def test_pmi_equals_the_dense_formula(dense, cds, neg, positive, kind):
    smoothed, counts = dense.sum(axis=0) ** cds, kind(dense)
    with np.errstate(all="ignore"):
        expected = np.log(dense * 1.0 * smoothed.sum() / (dense.sum(axis=1, keepdims=True) * 1.0 * smoothed) / neg)
    expected = np.where(dense > 0, np.maximum(expected, 0) if positive else expected, 0)
    result = pmi_matrix(counts, cds, neg, positive).matrix
    np.testing.assert_allclose(result.toarray(), expected, atol=1e-5)
    assert (counts.toarray() == dense).all() and (not positive or result.data.all())


def test_unfit_counts_are_refused():
    with pytest.raises(EmbedjitError, match="not negative"):
        pmi_matrix(scipy.sparse.csr_array([[1, -1]]))
    with pytest.raises(EmbedjitError, match="malformed"):
        pmi_matrix(scipy.sparse.csr_array(([1.0], [99], [0, 1]), shape=(1, 2)))


def test_sparse_queries_agree_with_dense_ones(topics):
    sparse = pmi_matrix(cooccurrences(topics))
    dense = embedjit.KeyedVectors.from_arrays(sparse.words, sparse.matrix.toarray())
    for query in (lambda v: v.most_similar(["a1", "a2"], ["a3"]), lambda v: v.most_similar_batch()[7]):
        assert dict(query(sparse)) == pytest.approx(dict(query(dense)), abs=1e-5)
    assert sum(part for _, part in sparse.explain("a1", "a2")) == pytest.approx(dense.similarity("a1", "a2"), abs=1e-5)
    assert sparse.top_contexts("a1", 1) == [(sparse.contexts[dense["a1"].argmax()], dense["a1"].max())]
    assert separates_topics(svd_vectors(sparse, 4))


def sample_matrix(name):
    random = np.random.default_rng(0)

    def scattered(rows, columns):
        return random.random((rows, columns)) * (random.random((rows, columns)) < 0.02)

    return {
        "small": lambda: random.random((30, 25)),
        "wide": lambda: scattered(700, 1200),
        "tall": lambda: scattered(1200, 700) * (np.arange(1200) > 5)[:, None],
        "low rank": lambda: random.random((800, 5)) @ random.random((5, 800)),
        "identity": lambda: np.eye(800),
        "repeated values": lambda: np.diag(np.repeat([5.0, 3, 2, 1], [18, 100, 100, 600])),
        "slowly falling": lambda: np.diag(np.linspace(1, 0.9, 3000)),
    }[name]().astype(np.float32)


@pytest.mark.parametrize("name", ["small", "wide", "tall", "low rank", "identity", "repeated values", "slowly falling"])
def test_the_svd_agrees_with_lapack(name):
    dense = sample_matrix(name)
    expected = np.sort(dense.diagonal())[::-1] if name == "slowly falling" else np.linalg.svd(dense, compute_uv=False)
    found, again = (factorize(scipy.sparse.csr_array(dense), 20, workers) for workers in (1, 2))
    np.testing.assert_allclose(found.values, expected[:20], atol=1e-4 * expected[0])
    np.testing.assert_allclose(found.left @ dense @ found.right.T, np.diag(found.values), atol=1e-4 * expected[0])
    np.testing.assert_allclose(found.left @ found.left.T, np.diag(found.values > 0), atol=1e-4)
    assert (found.left == again.left).all() and (found.left.max(axis=1) >= -found.left.min(axis=1)).all()
    assert not found.left[:, ~dense.any(axis=1)].any()


@pytest.mark.parametrize(("matrix", "message"), [(np.zeros((9, 9)), "nothing to factor"), (np.eye(2), "at most 2")])
def test_an_impossible_svd_is_refused(matrix, message):
    with pytest.raises(EmbedjitError, match=message):
        svd_vectors(scipy.sparse.csr_array(matrix), 3)


def test_another_eig_or_a_smaller_size_does_not_factor_again(topics, monkeypatch):
    ppmi = pmi_matrix(cooccurrences(topics))
    factors = factorize(ppmi, 8)
    monkeypatch.setattr(embedjit.svd, "_solve", None)
    expected = (factors.left + factors.right)[:3].T * factors.values[:3]
    np.testing.assert_allclose(svd_vectors(ppmi, 3, eig=1, add_contexts=True).vectors, expected, atol=1e-5)
    ppmi.matrix.data[0] += 1
    with pytest.raises(TypeError):
        svd_vectors(ppmi, 3)


def test_hyperwords_files_worked_on_paper(cli):
    """Rows sum to 4 and 4, columns to 3, 2 and 3, so with cds=1, e^PMI = 8 n / (4 n(c))."""
    Path("counts").write_text("      3 dog bark\n      1 dog fur\n      1 cat fur\n      3 cat purr\n")
    Path("counts.words.vocab").write_text("dog 4\ncat 4\n")
    Path("counts.contexts.vocab").write_text("bark 3\npurr 3\nfur 2\n")
    cli("pmi counts -o no.safetensors", fails="--input-format hyperwords")
    cli("pmi counts --input-format hyperwords --cds 1 --format hyperwords -o pmi")
    with np.load("pmi.npz") as parts:
        powers = scipy.sparse.csr_array((parts["data"], parts["indices"], parts["indptr"]), shape=parts["shape"])
    np.testing.assert_allclose(powers.toarray(), [[0, 1, 2], [2, 1, 0]], atol=1e-6)
    assert (Path("pmi.words.vocab").read_text(), Path("pmi.contexts.vocab").read_text()) == (
        "cat\ndog\n",
        "bark\nfur\npurr\n",
    )

    cli("svd pmi --input-format hyperwords --dim 2 --format hyperwords -o svd")
    left, values, right = (np.load(f"svd.{part}.npy") for part in ("ut", "s", "vt"))
    np.testing.assert_allclose(left.T * values @ right, np.log(2) * np.array([[0, 0, 1], [1, 0, 0]]), atol=1e-6)
    assert embedjit.KeyedVectors.load("svd", "hyperwords").similarity("cat", "dog") == pytest.approx(0, abs=1e-6)

    cli("count counts --input-format hyperwords --format hyperwords -o again")
    assert sorted(Path("again").read_text().splitlines()) == ["1 cat fur", "1 dog fur", "3 cat purr", "3 dog bark"]
    assert Path("again.contexts.vocab").read_text() == Path("counts.contexts.vocab").read_text()
    cli("count corpus.txt --format hyperwords -o fractions", fails="--weighting flat")
    with pytest.raises(EmbedjitError, match="positive=False"):
        pmi_matrix(WordMatrix.load("counts", "hyperwords")).save("clamped", "hyperwords")
