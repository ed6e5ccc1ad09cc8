import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gsla4rec.neighbors.selection import mark_largest

# Ties, values that differ only in their last bits, and any others.
votes = st.sampled_from([0, 0.5, 1, 1 + 2**-23, 1 + 2**-22]) | st.floats(0, 2.0**100, width=32)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(votes, max_size=40), st.integers(1, 12))
def test_the_largest_positive_values_are_marked_and_ties_go_to_the_first(values, count):
    marks = np.zeros(len(values), bool)

    mark_largest(np.array(values, np.float32), count, marks, np.empty(80, np.int32))

    best = sorted(range(len(values)), key=lambda at: -values[at])[:count]
    assert set(np.flatnonzero(marks)) == {at for at in best if values[at]}
