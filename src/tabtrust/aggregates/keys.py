"""Numbering cells when there are too many possible ones to give each a place."""

import numpy as np
from numpy.typing import NDArray

from tabtrust.arrays import Ints
from tabtrust.kernels import kernel

Keys = NDArray[np.uint64]
"""One number for each row, equal for rows in the same cell."""


def salts(size: int, *seed: int) -> Keys:
    """A random key for each of `size` values. The sum of a row's keys stands for the row.

    This is tabulation hashing. Two different rows get the same sum with a chance of one in 2 ** 64.
    """
    return np.random.default_rng(seed).integers(2**64, size=size, dtype=np.uint64)


def renumber(keys: Keys | Ints) -> tuple[Ints, int]:
    """Number the distinct `keys` in order of first appearance, and say how many there are."""
    numbers = np.empty(keys.size, dtype=np.int32)
    bits = (2 * keys.size).bit_length() or 1
    return numbers, _renumber(keys.astype(np.uint64, copy=False), bits, numbers)


@kernel
def _renumber(keys: Keys, bits: int, numbers: Ints) -> int:
    # Open addressing. A slot holds a key's number, counted from 1, so that 0 is empty.
    slots = np.zeros(1 << bits, dtype=np.uint32)
    seen = np.empty(keys.size + 1, dtype=np.uint64)
    mask, shift, distinct = np.uint64(slots.size - 1), np.uint64(64 - bits), 0
    for row in range(keys.size):
        key = keys[row]
        # Fibonacci hashing: the multiplier is 2 ** 64 over the golden ratio.
        slot = (key * np.uint64(0x9E3779B97F4A7C15)) >> shift
        while slots[slot] and seen[slots[slot]] != key:
            slot = (slot + np.uint64(1)) & mask
        if not slots[slot]:
            distinct += 1
            slots[slot], seen[distinct] = distinct, key
        numbers[row] = slots[slot] - 1
    return distinct
