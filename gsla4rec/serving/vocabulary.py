"""Raw ids to item ids and back."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# A dictionary of more would be slow to build and large, so each look-up reads the column instead.
MOST_IN_DICTIONARY = 200_000


class Vocabulary:
    def __init__(self, column: pa.ChunkedArray) -> None:
        """The raw id of item i is at i − 1."""
        self.column = column.combine_chunks()

    def __len__(self) -> int:
        return len(self.column)

    def decode(self, items: np.ndarray) -> pa.Array:
        return self.column.take(items - 1)

    def encode(self, names: pa.Array) -> np.ndarray:
        """Item ids, with 0 for an unknown one."""
        given = names.dictionary_encode()
        indices = pc.index_in(self.column.cast(names.type), given.dictionary)
        ids = np.zeros(len(given.dictionary), np.int32)
        ids[indices.drop_null().to_numpy()] = np.flatnonzero(indices.is_valid()) + 1
        return ids[given.indices.to_numpy()]

    def encode_texts(self, names: Sequence[str]) -> np.ndarray:
        if len(self) > MOST_IN_DICTIONARY:
            # A text that is not Unicode is no item's id, but Arrow would refuse it.
            texts = [name.encode(errors="surrogatepass") for name in names]
            return self.encode(pa.array(texts, pa.binary()))
        return np.array([self._ids.get(name, 0) for name in names], np.int32)

    def decode_texts(self, items: np.ndarray) -> list[str]:
        if len(self) > MOST_IN_DICTIONARY:
            return self.decode(items).to_pylist()
        return [self._names[item - 1] for item in items.tolist()]

    @cached_property
    def _names(self) -> list[str]:
        return self.column.to_pylist()

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {name: item for item, name in enumerate(self._names, 1)}
