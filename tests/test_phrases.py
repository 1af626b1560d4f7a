import itertools

import gensim
import pytest
from hypothesis import given
from hypothesis import strategies as st

import embedjit
from embedjit import Phrases

WORDS = ["a", "b", "c", "of", "the", "é" * 40]


@given(
    st.lists(st.lists(st.sampled_from(WORDS), max_size=12), min_size=2, max_size=30),
    st.sampled_from([{"threshold": 0.1}, {"threshold": 0.1, "scoring": "npmi"}, {"threshold": 0.3, "delimiter": " "}]),
    st.sampled_from([frozenset(), frozenset(["of", "the"])]),
)
def test_phrases_equal_gensims(sentences, options, connectors):
    ours, theirs = (
        kind(sentences[:1], 2, connector_words=connectors, **options) for kind in (Phrases, gensim.models.Phrases)
    )
    for each in (ours, theirs):
        each.add_vocab(sentences[1:])
    expected = [theirs[sentence] for sentence in sentences]
    assert list(ours[sentences]) == [ours.freeze()[sentence] for sentence in sentences] == expected
    assert ours.export_phrases() == pytest.approx(theirs.export_phrases())
    assert ours.find_phrases(sentences) == pytest.approx(theirs.find_phrases(sentences))


def test_a_scoring_function_and_a_changed_threshold():
    phrases = Phrases([["a", "b"]] * 3 + [["c", "d"]], threshold=2, scoring=lambda bigram_count, **_: bigram_count)
    assert phrases.export_phrases() == {"a_b": 3}
    phrases.threshold = 0
    assert phrases.export_phrases() == {"a_b": 3, "c_d": 1}


def test_two_passes_on_news_equal_gensims(data):
    ours = theirs = list(itertools.islice(embedjit.LineSentence(data / "corpora/news8m.txt.gz", limit=20_000), None))
    assert embedjit.ENGLISH_CONNECTOR_WORDS == gensim.models.phrases.ENGLISH_CONNECTOR_WORDS
    for _ in range(2):
        ours = Phrases(ours, connector_words=embedjit.ENGLISH_CONNECTOR_WORDS)[ours]
        theirs = list(gensim.models.Phrases(theirs, connector_words=embedjit.ENGLISH_CONNECTOR_WORDS)[theirs])
        assert list(ours) == theirs
    assert "New_York" in embedjit.Word2Vec(ours, epochs=1).wv
