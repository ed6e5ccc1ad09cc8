"""Top-k selection of votes, without sorting them."""

import numpy as np

from gsla4rec.neighbors.jit import borrowing_kernel, inlined

FINE_BITS = 19  # below the exponent and 4 more bits, which few values share with the threshold


@borrowing_kernel
def mark_largest(values: np.ndarray, count: int, marks: np.ndarray, scratch: np.ndarray) -> None:
    """Set the marks of the `count` largest positive float32 values. Ties go to the first.

    Non-negative floats order as their bits do, so the threshold is found bit by bit, each by a
    vectorised count. All values settle its high bits, and those that share these settle the rest.
    """
    bits = values.view(np.int32)
    threshold = _raise_threshold(bits, count, np.int32(0), 31, FINE_BITS)
    lowest, beyond, n_near = np.int32(max(threshold, 1)), np.int32(threshold + (1 << FINE_BITS)), 0
    for at in range(len(bits)):
        marks[at] |= bits[at] >= beyond
    count -= _count_from(bits, beyond)
    for at in range(len(bits)):
        scratch[n_near] = at
        n_near += (lowest <= bits[at]) & (bits[at] < beyond)
    positions, near = scratch[:n_near], scratch[n_near : 2 * n_near]
    for at in range(n_near):
        near[at] = bits[positions[at]]
    if n_near > count:
        threshold = _raise_threshold(near, count, threshold, FINE_BITS, 0)
    ties = count - _count_from(near, np.int32(threshold + 1))
    for at in range(n_near):
        ties -= near[at] == threshold
        marks[positions[at]] |= (near[at] > threshold) | ((near[at] == threshold) & (ties >= 0))


@inlined
def _raise_threshold(bits: np.ndarray, count: int, start: np.int32, top: int, end: int) -> np.int32:
    """Set each bit from `top` − 1 down to `end` that leaves `count` values at or over it."""
    threshold = start
    for bit in range(top - 1, end - 1, -1):
        trial = np.int32(threshold | 1 << bit)
        threshold = trial if _count_from(bits, trial) >= count else threshold
    return threshold


@inlined
def _count_from(bits: np.ndarray, lowest: np.int32) -> np.int32:
    count = np.int32(0)
    for at in range(len(bits)):
        count = np.int32(count + (bits[at] >= lowest))
    return count
