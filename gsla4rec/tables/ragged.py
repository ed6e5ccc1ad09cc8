"""Rows of different lengths as flat values and offsets, which is how Arrow holds a list column."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa


class Ragged(NamedTuple):
    """Row i is `values[offsets[i]:offsets[i + 1]]`."""

    offsets: np.ndarray
    values: np.ndarray

    @classmethod
    def from_arrow(cls, column: pa.Array | pa.ChunkedArray) -> Self:
        if isinstance(column, pa.ChunkedArray):
            column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        offsets = column.offsets.to_numpy().astype(np.int64)
        return cls(offsets - offsets[0], column.flatten().to_numpy())

    @classmethod
    def of_slices(cls, values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Self:
        """Row i is `values[starts[i]:ends[i]]`."""
        offsets = offsets_of(lengths := ends - starts)
        positions = np.repeat(starts - offsets[:-1], lengths)
        positions += np.arange(len(positions))
        return cls(offsets, values[positions])

    def to_arrow(self) -> pa.ListArray:
        return pa.ListArray.from_arrays(self.offsets.astype(np.int32), self.values)

    def take(self, rows: np.ndarray) -> Self:
        return self.of_slices(self.values, self.offsets[rows], self.offsets[rows + 1])

    def frozen(self) -> Self:
        """With read-only values, as Arrow's are, so that the same compiled kernels serve."""
        self.values.flags.writeable = False
        return self

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def rows(self) -> np.ndarray:
        """The row that each value belongs to."""
        return np.repeat(np.arange(len(self.offsets) - 1), self.lengths)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets
