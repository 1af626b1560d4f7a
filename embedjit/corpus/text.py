"""Text to token ids, on several threads."""

import collections
import contextlib
import itertools
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from embedjit.corpus.builder import Builder, Encoded, IdsByNumber
from embedjit.corpus.interner import PADDING, Interner
from embedjit.corpus.lists import encode_sentences
from embedjit.corpus.tokenizer import GAP, SOLO, TOKENIZERS, roles_for, split
from embedjit.errors import EmbedjitError, one_of
from embedjit.formats.files import split_lines
from embedjit.keys import composed
from embedjit.limits import MAX_TOKEN_LENGTH
from embedjit.threads import usable_cores

log = logging.getLogger(__name__)

Tokenizer = str | Callable[[str], Iterable[str]]

_BLOCK = 2**19  # characters
_MOST_THREADS = 4  # More would wait for the one thread that decompresses and decodes.
_UNSPACED_RUN = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


def encode_text(pieces: Iterable[str], tokenizer: Tokenizer, lowercase: bool) -> Encoded:
    """Tokenizes text that comes in pieces of any size. A newline ends a sentence."""
    if callable(tokenizer):
        lines = (tokenizer(composed(line)) for line in split_lines(pieces) if line.strip())
        corpus = encode_sentences(lines)
        return _lowered(corpus) if lowercase else corpus
    one_of("tokenizer", tokenizer, TOKENIZERS)
    roles, builder = roles_for(tokenizer), Builder()
    lanes = [_Lane(roles) for _ in range(min(usable_cores(), _MOST_THREADS))]

    def collect(lane: _Lane, result: Future[tuple[np.ndarray, bytes, np.ndarray]]) -> None:
        numbers, new_spellings, line_ends = result.result()
        new = new_spellings.decode("utf-8", "surrogatepass")
        if tokenizer == "words":
            new = new.replace("’", "'").replace("\xad", "")
        words = composed(new.lower() if lowercase else new).split("\n")[:-1]
        if len(new) > MAX_TOKEN_LENGTH:
            _check_length(max(words, key=len))
        lane.numbered.extend(builder.ids_of(words))
        builder.add(lane.numbered.ids.take(numbers), line_ends)

    # Blocks are collected in order, so ids follow first appearance whatever the number of threads.
    with contextlib.ExitStack() as stack:
        pending: collections.deque = collections.deque()
        for lane in lanes:
            stack.enter_context(lane.thread)
        for lane, block in zip(itertools.cycle(lanes), _blocks(pieces, roles)):
            pending.append((lane, lane.thread.submit(lane.tokenize, block)))
            if len(pending) > 2 * len(lanes):
                collect(*pending.popleft())
        while pending:
            collect(*pending.popleft())
    encoded = builder.finish()
    if tokenizer != "chars":
        _warn_if_unsegmented(encoded)
    return encoded


def _lowered(corpus: Encoded) -> Encoded:
    builder = Builder(keep_empty=True)
    builder.add(builder.ids_of(str(word).lower() for word in corpus.words)[corpus.ids], corpus.offsets[1:])
    return builder.finish()


class _Lane:
    """A thread with its own numbering of the words that it has seen, and their ids in the corpus."""

    def __init__(self, roles: np.ndarray) -> None:
        self.thread = ThreadPoolExecutor(1)
        self.numbered = IdsByNumber()
        self._roles = roles
        self._interner = Interner()
        self._marks = np.empty((3, 0), np.int32)

    def tokenize(self, block: str) -> tuple[np.ndarray, bytes, np.ndarray]:
        text = np.frombuffer(block.encode("utf-8", "surrogatepass") + b" " * (1 + PADDING), np.uint8)
        if self._marks.shape[1] < len(block) + 2:
            self._marks = np.empty((3, 2 * len(block) + 2), np.int32)
        starts, ends, line_ends = self._marks
        tokens, lines = split(text, len(text) - PADDING, self._roles, starts, ends, line_ends)
        return *self._interner.number(text, starts[:tokens], ends[:tokens]), line_ends[:lines].copy()


def _blocks(pieces: Iterable[str], roles: np.ndarray) -> Iterator[str]:
    """The text again, in blocks that are worth a thread's time and that split no token."""
    text = ""
    for piece in pieces:
        for start in range(0, len(piece), 2 * _BLOCK):
            text += piece[start : start + 2 * _BLOCK]
            if len(text) >= _BLOCK:
                cut = len(text) - 1
                while cut > 0 and int(roles[ord(text[cut])]) not in (GAP, SOLO):
                    cut -= 1
                yield text[:cut]
                text = text[cut:]
                _check_length(text.lstrip())
    yield text


def _check_length(token: str) -> None:
    if len(token) > MAX_TOKEN_LENGTH:
        raise EmbedjitError(
            f"The token that starts {token[:20]!r} is longer than the limit of {MAX_TOKEN_LENGTH:,} characters. "
            "For text without spaces, use --tokenizer chars (tokenizer='chars')."
        )


def _warn_if_unsegmented(encoded: Encoded) -> None:
    """Words of Chinese, Japanese or Thai are short; whole clauses are not."""
    sample = [str(encoded.words[i]) for i in encoded.ids[:: 1 + len(encoded.ids) // 1000]]
    clauses = [token for token in sample if len(_UNSPACED_RUN.findall(token, 0, 200)) >= 8]
    if len(clauses) > len(sample) / 5:
        log.warning(
            "The text looks unsegmented: %r is one token. Use --tokenizer chars (tokenizer='chars'), or pass a word "
            "segmenter as tokenizer=.",
            clauses[0][:30],
        )
