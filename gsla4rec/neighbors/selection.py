"""Picks the largest of many votes without sorting them."""

import numpy as np

from gsla4rec.neighbors.jit import inlined, uncounted_kernel

COARSE_BITS = 12  # the exponent and a little more: few values agree with the bar on so many


@uncounted_kernel
def mark_largest(values: np.ndarray, count: int, marks: np.ndarray, scratch: np.ndarray) -> None:
    """Set the marks of the `count` largest positive float32 values. Ties go to the first.

    Non-negative floats order as their bits do, so the least value to mark is built bit by bit,
    each bit by a count that has no branch and runs in vector registers.
    """
    bits = values.view(np.int32)
    bar = _raise_bar(bits, count, np.int32(0), 31, 31 - COARSE_BITS)
    beyond, n_near = np.int32(bar + (1 << 31 - COARSE_BITS)), 0
    for at in range(len(bits)):
        marks[at] |= bits[at] >= beyond
    count -= _count_from(bits, beyond)
    lowest = np.int32(max(bar, 1))
    for at in range(len(bits)):
        scratch[n_near] = at
        n_near += (lowest <= bits[at]) & (bits[at] < beyond)
    places, near = scratch[:n_near], scratch[n_near : 2 * n_near]
    for at in range(n_near):
        near[at] = bits[places[at]]
    bar = _raise_bar(near, count, bar, 31 - COARSE_BITS, 0) if n_near > count else bar
    ties = count - _count_from(near, np.int32(bar + 1))
    for at in range(n_near):
        ties -= near[at] == bar
        marks[places[at]] |= (near[at] > bar) | ((near[at] == bar) & (ties >= 0))


@inlined
def _raise_bar(bits: np.ndarray, count: int, bar: np.int32, above: int, lowest: int) -> np.int32:
    """Set each bit of `bar` below place `above` that leaves `count` values at or over it."""
    for place in range(above - 1, lowest - 1, -1):
        trial = np.int32(bar | 1 << place)
        bar = trial if _count_from(bits, trial) >= count else bar
    return bar


@inlined
def _count_from(bits: np.ndarray, lowest: np.int32) -> np.int32:
    count = np.int32(0)
    for at in range(len(bits)):
        count = np.int32(count + (bits[at] >= lowest))
    return count
