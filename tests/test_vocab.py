import heapq
import itertools

import gensim
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import embedjit
from embedjit import Vocab

counts_lists = st.lists(st.integers(1, 10**10), min_size=2, max_size=60)


def codes_of(tree):
    return ["".join(map(str, tree.codes[start:end])) for start, end in itertools.pairwise(tree.offsets)]


def assert_prefix_free(tree):
    assert not any(b.startswith(a) for a, b in itertools.pairwise(sorted(codes_of(tree))))


@given(counts_lists)
def test_huffman_codes_are_prefix_free_and_optimal(counts):
    vocab = Vocab.from_counts(dict(enumerate(counts)), min_count=0)
    heap, shortest = sorted(counts), 0
    while len(heap) > 1:
        shortest += (joined := heapq.heappop(heap) + heapq.heappop(heap))
        heapq.heappush(heap, joined)
    assert_prefix_free(vocab.huffman)
    assert np.diff(vocab.huffman.offsets) @ vocab.counts == shortest
    assert (vocab.huffman.codes.dtype, vocab.huffman.points.dtype) == (np.uint8, np.uint32)


def test_codes_have_no_cap_on_depth():
    assert max(map(len, codes_of(Vocab.from_counts({n: 2**n for n in range(60)}, min_count=0).huffman))) == 59


@given(counts_lists, st.lists(st.integers(1, 10**10), min_size=1, max_size=20))
def test_a_grown_tree_keeps_what_each_node_stands_for(counts, more):
    old = Vocab.from_counts(dict(enumerate(counts)), min_count=0).huffman
    new = old.grown(np.array(sorted(counts, reverse=True) + more))

    def turns(tree, word):
        path = slice(*tree.offsets[word : word + 2])
        return [(node, bit) for node, bit in zip(tree.points[path], tree.codes[path]) if node < len(counts) - 1]

    assert new.is_tree()
    assert_prefix_free(new)
    assert all(turns(old, word) == turns(new, word) for word in range(len(counts)))


@given(counts_lists, st.sampled_from([0.75, 0, -0.5, 1]))
def test_the_alias_table_gives_the_noise_distribution(counts, exponent):
    vocab = Vocab.from_counts(dict(enumerate(counts)), min_count=0, ns_exponent=exponent)
    own = vocab.noise_table[:, 0] / (2**32 - 1)
    chances = (own + np.bincount(vocab.noise_table[:, 1], 1 - own, len(counts))) / len(counts)
    weights = vocab.counts.astype(float) ** exponent
    np.testing.assert_allclose(chances, weights / weights.sum(), atol=1e-8)


@pytest.mark.parametrize("sample", [0, 1e-3, 0.05, 20])
def test_words_and_thresholds_agree_with_gensim(sample):
    counts = {f"w{n}": 5000 // n for n in range(1, 1500)}
    theirs = gensim.models.Word2Vec(sample=sample, vector_size=1)
    theirs.build_vocab_from_freq(counts)
    ours = Vocab.from_counts(counts, sample=sample)
    assert set(ours.words) == set(theirs.wv.index_to_key)
    expected = [theirs.wv.get_vecattr(word, "sample_int") for word in ours.words]
    np.testing.assert_allclose(ours.keep_thresholds, expected, rtol=1e-8)


def test_order_caps_and_rules():
    counts = {"rare": 1, "b": 5, "a": 5, "top": 9, "c": 6}
    assert Vocab.from_counts(counts).words == ["top", "c", "b", "a"]
    assert Vocab.from_counts(counts, sorted_vocab=0).words == ["b", "a", "top", "c"]
    assert Vocab.from_counts(counts, max_final_vocab=3).words == ["top", "c", "b"]
    assert Vocab.from_counts(counts, max_vocab_size=1, null_word=1).words == ["top", "\0"]
    verdicts = {"rare": embedjit.RULE_KEEP, "top": embedjit.RULE_DISCARD}
    assert Vocab.from_counts(counts, trim_rule=lambda word, *_: verdicts.get(word)).words == ["c", "b", "a", "rare"]


def test_indices_follow_a_list_that_changes():
    words = ["rare", "b", "a"]
    vocab = Vocab.select(words, np.array([1, 5, 9]))
    assert vocab.indices_of(words).tolist() == [-1, 1, 0]
    words[0] = "a"
    assert vocab.indices_of(words).tolist() == [0, 1, 0]


def test_totals_pass_32_bits():
    vocab = Vocab.from_counts({"a": 3e9, "b": 2e9, "c": 5})
    assert vocab.counts.tolist() == [3_000_000_000, 2_000_000_000, 5]
    assert vocab.keep_probabilities[0] == pytest.approx((5e6 / 3e9) ** 0.5 + 5e6 / 3e9)
    assert list(map(len, codes_of(vocab.huffman))) == [1, 2, 2]
