"""A column of a log, or a field nested in one."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

_TEXT = (pa.string(), pa.large_string(), pa.string_view())


@dataclass(frozen=True)
class Column:
    path: tuple[str, ...]  # a column's name, then those of nested fields
    type: pa.DataType

    def __str__(self) -> str:
        return ".".join(self.path)

    @property
    def is_text(self) -> bool:
        return self.type in _TEXT

    def values_in(self, table: pa.Table) -> pa.Array:
        values = table[self.path[0]]
        for name in self.path[1:]:
            values = pc.struct_field(values, [name])
        if pa.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        if values.type in _TEXT:
            values = values.cast(pa.string())
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def with_fields(path: tuple[str, ...], kind: pa.DataType, expand: bool = False) -> list[Column]:
    """A column and every field below it. With `expand`, a list stands for its elements."""
    if expand and is_list(kind):
        kind = kind.value_type
    fields = list(kind) if pa.types.is_struct(kind) else []
    return [Column(path, kind), *(c for f in fields for c in with_fields((*path, f.name), f.type))]


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
