import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from gsla4rec.pipeline.buckets.sorting import stable_order


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.integers(-2, 2)] * 3), max_size=30), st.integers(1, 3))
def test_the_order_is_that_of_a_stable_sort(rows, keys):
    first, *then = np.array(rows, np.int64).reshape(-1, 3).T[:keys]
    expected = sorted(range(len(rows)), key=lambda at: rows[at][:keys])
    assert stable_order(first, *map(pa.array, then)).tolist() == expected
