"""Numbers byte strings in order of first appearance, in a hash table that holds no Python object."""

import secrets

import numpy as np

from embedjit.draws import Bits, below, draw
from embedjit.jit import Int, inline, kernel
from embedjit.simd import address_of, load_bits, prefetch

PADDING = 8  # Tokens are read eight bytes at a time, so this many spare bytes must follow the text.
SEPARATOR = 0x0A

_BATCH = 256  # Slots are prefetched for this many tokens before any is looked up.

Spans = tuple[np.ndarray, np.ndarray, np.ndarray]  # text, starts, ends


class Interner:
    def __init__(self) -> None:
        # Two words a slot: the fingerprint, then length << 32 | number. An empty slot is zero.
        self._slots = np.zeros(2 * 2**10, np.uint64)
        self._spellings = np.zeros(2**10, np.uint8)
        self._offsets = np.zeros(2**9 + 1, np.int64)
        self._salt = secrets.randbits(62)  # No text can be prepared to collide. The numbering does not depend on it.
        self.size = 0

    def spelling(self, number: int) -> bytes:
        return self._spellings[self._offsets[number] : self._offsets[number + 1] - 1].tobytes()

    def number(self, text: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, bytes]:
        """The number of each token text[start:end], and the new tokens, each followed by a newline."""
        numbers, first_new, done = np.empty(len(starts), np.int32), self._offsets[self.size], 0
        if len(self._spellings) < (needed := first_new + int((ends - starts).sum()) + len(starts) + PADDING):
            spellings, self._spellings = self._spellings[:first_new], np.zeros(2 * needed, np.uint8)
            self._spellings[:first_new] = spellings
        while True:
            done, self.size = _number(text, starts, ends, done, numbers, *self._table(), True)
            if done == len(starts):
                return numbers, self._spellings[first_new : self._offsets[self.size]].tobytes()
            larger = np.zeros(2 * len(self._slots), np.uint64)
            _move(self._slots, larger, self._salt)
            self._slots = larger
            self._offsets = np.pad(self._offsets, (0, len(self._offsets) - 1))

    def find(self, text: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The number of each token, or -1. It changes nothing, so threads may share it."""
        numbers = np.empty(len(starts), np.int32)
        _number(text, starts, ends, 0, numbers, *self._table(), False)
        return numbers

    def _table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int, int]:
        return np.empty(_BATCH, np.uint64), self._slots, self._spellings, self._offsets, self.size, self._salt


@inline
def _bytes_at(address: int, length: int) -> np.uint64:
    """Up to eight bytes as one number."""
    return load_bits(address) << Bits(64 - 8 * min(length, 8))


@inline
def _fingerprint(address: int, length: int, salt: int) -> np.uint64:
    """The token itself if it has at most eight bytes, so that most need no second comparison; else a hash."""
    bits = _bytes_at(address, length)
    for k in range(8, length, 8):
        bits = draw(salt, Int(bits)) ^ _bytes_at(address + k, length - k)
    return bits


@inline
def _home(slots: np.ndarray, fingerprint: np.uint64, salt: int) -> np.uint64:
    """From the hash's high bits, so that a move to a larger table writes it in order."""
    return Bits(2 * below(draw(salt, Int(fingerprint)), len(slots) // 2))


@inline
def _after(slots: np.ndarray, slot: np.uint64) -> np.uint64:
    return (slot + Bits(2)) & Bits(len(slots) - 2)


@inline
def _same(address: int, other: int, length: int) -> bool:
    difference = Bits(0)
    for k in range(0, length, 8):
        difference |= _bytes_at(address + k, length - k) ^ _bytes_at(other + k, length - k)
    return difference == 0


@kernel
def _number(
    text: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    done: int,
    numbers: np.ndarray,
    fingerprints: np.ndarray,
    slots: np.ndarray,
    spellings: np.ndarray,
    offsets: np.ndarray,
    size: int,
    salt: int,
    add: bool,
) -> tuple[int, int]:
    """Numbers the tokens from `done` on, stopping early if the table may fill. Returns the new `done` and `size`."""
    while done < len(starts) and (size + _BATCH < len(offsets) or not add):
        batch = min(_BATCH, len(starts) - done)
        for i in range(batch):
            at = Bits(done + i)
            fingerprints[i] = _fingerprint(address_of(text) + starts[at], ends[at] - starts[at], salt)
            prefetch(address_of(slots) + 8 * Int(_home(slots, fingerprints[i], salt)))
        for i in range(batch):
            at = Bits(done + i)
            token, length = address_of(text) + starts[at], Int(ends[at] - starts[at])
            slot = _home(slots, fingerprints[i], salt)
            entry = Int(slots[slot + Bits(1)])
            while entry:
                matches = slots[slot] == fingerprints[i] and entry >> 32 == length
                if matches and (length <= 8 or _same(token, address_of(spellings) + offsets[np.uint32(entry)], length)):
                    break
                slot = _after(slots, slot)
                entry = Int(slots[slot + Bits(1)])
            if add and not entry:
                entry = length << 32 | size
                slots[slot], slots[slot + Bits(1)] = fingerprints[i], entry
                for k in range(length):
                    spellings[offsets[size] + k] = text[starts[at] + k]
                spellings[offsets[size] + length] = SEPARATOR
                offsets[size + 1] = offsets[size] + length + 1
                size += 1
            numbers[at] = np.int32(entry) - (entry == 0)
        done += batch
    return done, size


@kernel
def _move(slots: np.ndarray, larger: np.ndarray, salt: int) -> None:
    for old in range(0, len(slots), 2):
        if slots[old + 1]:
            slot = _home(larger, slots[old], salt)
            while larger[slot + Bits(1)]:
                slot = _after(larger, slot)
            larger[slot], larger[slot + Bits(1)] = slots[old], slots[old + 1]
