"""Finds the tokens in UTF-8 text. A tokenizer is a table that gives each character a role."""

import functools
import sys
import unicodedata

import numpy as np

from embedjit.jit import Int, inline, kernel

TOKENIZERS = ("whitespace", "words", "chars")

# GAP separates tokens, PART continues one, and SOLO starts its own. A LINK (an apostrophe) is a PART between two PARTs,
# a POINT (in a number) is one between two digits, and elsewhere both are GAPs.
GAP, PART, SOLO, LINK, POINT = range(5)

_LAST_SPACE = 0x3000
_NEWLINE, _ZERO, _NINE = b"\n09"


@functools.cache
def roles_for(tokenizer: str) -> np.ndarray:
    """The role of every code point."""
    roles = np.full(sys.maxunicode + 1, PART, np.uint8)
    if tokenizer != "whitespace":
        assigned = [*range(0x40000), *range(0xE0000, 0xE1000)]  # Other planes are empty or private.
        classes = np.array([unicodedata.category(chr(code))[0] for code in assigned])
        roles[:] = GAP if tokenizer == "words" else SOLO
        roles[np.compress(np.isin(classes, list("LMN" if tokenizer == "words" else "M")), assigned)] = PART
        roles[0x1160:0x1200] = PART  # The later letters of a decomposed Hangul syllable.
        roles[0x200C:0x200E] = PART  # Zero-width joiners.
    if tokenizer == "words":
        roles[[ord(mark) for mark in "_'’\xad.,"]] = PART, LINK, LINK, LINK, POINT, POINT
        roles[0xFE00:0xFE10] = GAP  # Variation selectors are marks, but they follow emoji.
    roles[[code for code in range(_LAST_SPACE + 1) if chr(code).isspace()]] = GAP
    return roles


@inline
def _decode(text: np.ndarray, at: int) -> tuple[int, int]:
    """The code point at text[at], and its length in bytes."""
    code = Int(text[np.uint64(at)])
    if code < 0x80:
        return code, 1
    length = 2 + (code >= 0xE0) + (code >= 0xF0)
    code &= 0x7F >> length
    for k in range(1, length):
        code = code << 6 | text[np.uint64(at + k)] & 0x3F
    return code, length


@kernel
def split(
    text: np.ndarray, size: int, roles: np.ndarray, starts: np.ndarray, ends: np.ndarray, line_ends: np.ndarray
) -> tuple[int, int]:
    """Token i of text[:size] is text[starts[i]:ends[i]], and line_ends[j] tokens come before newline j.

    The text must be valid UTF-8 and end in a gap. Returns the numbers of tokens and of newlines.
    """
    at = started = ended = lines = 0
    inside = False
    while at < size:
        code, length = _decode(text, at)
        role = roles[np.uint64(code)]
        if role >= LINK:
            following = _decode(text, at + length)[0]
            if role == LINK:
                joins = inside and roles[following] == PART
            else:
                joins = inside and _ZERO <= text[at - 1] <= _NINE and _ZERO <= following <= _NINE
            role = np.uint8(PART if joins else GAP)
        # Always write, and count only what is real: a branch here would be mispredicted at every word.
        starts[np.uint64(started)] = ends[np.uint64(ended)] = at
        ended += inside & (role != PART)
        started += (role == SOLO) | ((role == PART) & (not inside))
        inside = role != GAP
        if code == _NEWLINE:
            line_ends[lines] = started
            lines += 1
        at += length
    return started, lines
