"""Raw ids to item ids and back."""

from collections.abc import Sequence
from functools import cached_property
from threading import Lock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsla4rec.common.errors import InputError

# A dictionary of more would be slow to build and large, so each look-up reads the column instead.
MOST_IN_DICTIONARY = 200_000
MOST_ADDED = 1_000_000


class Vocabulary:
    def __init__(self, column: pa.Array | pa.ChunkedArray) -> None:
        """The raw id of item i is at i − 1. Items that `add` meets get the ids after those."""
        self.column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        self._added_ids, self._added, self._adding = dict[str, int](), list[str](), Lock()

    def __len__(self) -> int:
        return len(self.column) + len(self._added)

    def with_items(self, names: pa.Array) -> Vocabulary:
        """Another vocabulary, which goes on with those of `names` that this one lacks."""
        names = names.unique().cast(self.column.type)
        new = names.filter(pc.invert(pc.is_in(names, self.column)))
        return Vocabulary(pa.concat_arrays([self.column, new.sort()]))

    def add(self, name: str) -> int:
        """The item's id, which is a new one if the item is unknown. Any thread may call this."""
        if item := self._added_ids.get(name) or self._ids.get(name):
            return item
        with self._adding:
            if name not in self._added_ids:
                if len(self._added) >= MOST_ADDED:
                    raise InputError(
                        f"{MOST_ADDED:,} new items have been observed, which is the limit. "
                        "Update the run, and load it again."
                    )
                self._added.append(name)
                self._added_ids[name] = len(self)
            return self._added_ids[name]

    def decode(self, items: np.ndarray) -> pa.Array:
        return self._whole_column().take(items - 1)

    def encode(self, names: pa.Array) -> np.ndarray:
        """Item ids, with 0 for an unknown one."""
        given = names.dictionary_encode()
        indices = pc.index_in(self._whole_column().cast(names.type), given.dictionary)
        ids = np.zeros(len(given.dictionary), np.int32)
        ids[indices.drop_null().to_numpy()] = np.flatnonzero(indices.is_valid()) + 1
        return ids[given.indices.to_numpy()]

    def encode_texts(self, names: Sequence[str]) -> np.ndarray:
        if self._is_large():
            # A text that is not Unicode is no item's id, but Arrow would refuse it.
            texts = [name.encode(errors="surrogatepass") for name in names]
            return self.encode(pa.array(texts, pa.binary()))
        ids = (self._ids.get(name) or self._added_ids.get(name, 0) for name in names)
        return np.fromiter(ids, np.int32, len(names))

    def decode_texts(self, items: np.ndarray) -> list[str]:
        if self._is_large():
            return self.decode(items).to_pylist()
        names, known = self._names, len(self.column)
        return [names[i - 1] if i <= known else self._added[i - known - 1] for i in items.tolist()]

    def _is_large(self) -> bool:
        """Too large for a dictionary, unless `add` has had to build one."""
        return len(self.column) > MOST_IN_DICTIONARY and "_ids" not in vars(self)

    def _whole_column(self) -> pa.Array:
        if not self._added:
            return self.column
        return pa.concat_arrays([self.column, pa.array(self._added[:], self.column.type)])

    @cached_property
    def _names(self) -> list[str]:
        return self.column.to_pylist()

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {name: item for item, name in enumerate(self._names, 1)}
