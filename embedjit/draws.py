"""Random draws that depend only on a seed and a position, so any thread or machine can repeat them."""

import numpy as np

from embedjit.jit import Int, inline

Bits = np.uint64

_STEP = 0x9E3779B97F4A7C15


@inline
def draw(seed: int, position: int) -> np.uint64:
    """64 random bits: output number `position` of the SplitMix64 generator."""
    bits = Bits(seed) + Bits(position) * Bits(_STEP)
    bits = (bits ^ (bits >> Bits(30))) * Bits(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> Bits(27))) * Bits(0x94D049BB133111EB)
    return bits ^ (bits >> Bits(31))


@inline
def below(bits: np.uint64, limit: int) -> int:
    """A number in range(limit), from the high half of `bits`."""
    return Int(((bits >> Bits(32)) * Bits(limit)) >> Bits(32))


@inline
def passes(bits: np.uint64, threshold: int) -> bool:
    """True with probability threshold / (2^32 - 1), from the low half of `bits`: never at 0, always at the top."""
    return Int(((bits & Bits(0xFFFFFFFF)) * Bits(0xFFFFFFFF)) >> Bits(32)) < threshold


def skip(seed: int, positions: int) -> int:
    """The seed whose draws are those of `seed` from that many positions on."""
    return (seed + positions * _STEP + 2**63) % 2**64 - 2**63


def derive_seed(*numbers: int) -> int:
    """One seed for `draw` from several numbers, such as the user's seed and the epoch."""
    return int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0] >> 2)
