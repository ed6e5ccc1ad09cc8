"""Evaluates the user's SQL: the row filter, and roles that are not plain columns.

CSV and JSON hold only text. Where the SQL needs a number, a time or a truth value, a text column
is cast to the type that its values have, which is the type that it would have in Parquet.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain, combinations, islice, product
from typing import NamedTuple

import duckdb
import pyarrow as pa

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.ingest.columns import Column
from gsla4rec.pipeline.ingest.database import select
from gsla4rec.pipeline.ingest.names import simplify
from gsla4rec.pipeline.ingest.syntax import Mention, Syntax
from gsla4rec.tables.database import query

_WIDEST_FIRST = ("TIMESTAMPTZ", "DATE", "TIME", "DOUBLE", "HUGEINT", "BIGINT", "BOOLEAN", "VARCHAR")
_MISSING = ["", "na", "n/a", "nan", "null", "none", "\\n"]
_CHANGING = {
    *("now", "today", "random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "localtimestamp"),
    *("current_date", "current_time", "current_timestamp", "get_current_timestamp"),
}
_NULLS = ("NULL", "NULL::TIMESTAMPTZ")  # for a column with no value; strftime needs the second
_ABSENT = re.compile("Referenced (column|table) .* not found")
_MAX_ATTEMPTS = 1000
_MAX_KEYWORDS = 200  # a column with more distinct values holds ids


class _Type(NamedTuple):
    name: str | None  # None if every value is missing
    is_certain: bool  # no value is other text, or an id such as 007


class Expression:
    def __init__(self, key: str, text: str, columns: list[Column]) -> None:
        self._key, self._text, self._columns = key, text, columns
        with self._explaining():
            self._syntax = syntax = Syntax(text, columns)
        self._comparisons = list(syntax.comparisons())
        self.inputs = [mention.column.path[0] for mention in syntax.mentions]
        if changing := _CHANGING & (syntax.functions | syntax.unknown_names):
            raise InputError(
                f"source.{key} uses {min(changing)}, which changes from run to run while the "
                "result is cached. Write the value itself."
            )

    def evaluate(self, table: pa.Table) -> tuple[pa.Array, set[str]]:
        """The value for each row, and the text columns that // divides, as COLUMN::TYPE."""
        if not len(table):  # no value shows a type
            return pa.array([], pa.bool_() if self._key == "where" else pa.string()), set()
        self._refuse_near_misses(table)
        type_of = cache(partial(_type_of, table))
        with self._explaining():
            casts, sql = self._bind(table, type_of)
            values = select(f"SELECT {sql} FROM batch", table)[0].combine_chunks()
        divided = self._syntax.mentions_under("//")
        return values, {f"{m.column}::{type_of(m.column).name}" for m in divided if m in casts}

    def _bind(
        self, table: pa.Table, type_of: Callable[[Column], _Type]
    ) -> tuple[set[Mention], str]:
        """The SQL with the casts that its comparisons need, and the fewest more that bind."""
        needed = set(self._compared_as_values(type_of))
        optional = [m for m in self._syntax.mentions if m.column.is_text and m not in needed]
        choices = chain.from_iterable(combinations(optional, n) for n in range(len(optional) + 1))
        errors = []
        for more, null in product(islice(choices, _MAX_ATTEMPTS), _NULLS):
            casts = needed.union(more)
            sql = self._rewrite({mention: type_of(mention.column) for mention in casts}, null)
            try:
                # WHERE refuses aggregates and windows, which would see one batch at a time.
                select(f"SELECT 1 FROM batch WHERE {sql} IS NULL", table[:0])
                return casts, sql
            except duckdb.BinderException as error:
                errors.append(error)
        raise errors[0]

    def _compared_as_values(self, type_of: Callable[[Column], _Type]) -> Iterator[Mention]:
        """Mentions that DuckDB would accept as text, where '9' > '10' and '3.6' = 4."""
        for comparison in self._comparisons:
            texts = [mention for mention in comparison.mentions if mention.column.is_text]
            if comparison.strings:
                numeric = all(text.lstrip("-")[:1].isdigit() for text in comparison.strings)
                typed = comparison.ordered and numeric
            elif comparison.ordered:
                typed = all(type_of(mention.column).name != "VARCHAR" for mention in texts)
            else:
                typed = all(type_of(mention.column).is_certain for mention in texts)
            if typed:
                yield from texts

    def _rewrite(self, casts: dict[Mention, _Type], null: str) -> str:
        sql = self._syntax.sql
        for mention in reversed(self._syntax.mentions):
            name = ".".join('"' + part.replace('"', '""') + '"' for part in mention.column.path)
            if mention in casts:
                # Text that is no number fails in the cast, whose error shows the value.
                kind = casts[mention].name
                value = f"if(lower({name}) IN {_MISSING}, NULL, {name})"
                name = f"CAST({value} AS {kind.replace('VARCHAR', 'DOUBLE')})" if kind else null
            sql = sql[: mention.start] + name.encode() + sql[mention.end :]
        value = sql.decode().removeprefix("SELECT ")
        return f"CAST({value} AS BOOLEAN)" if self._key == "where" else value

    def _refuse_near_misses(self, table: pa.Table) -> None:
        """With type = 'view', a few rows typed as View would be left out unnoticed."""
        named = {text for comparison in self._comparisons for text in comparison.strings}
        for comparison in self._comparisons:
            words = {simplify(text): text for text in comparison.strings if text[:1].isalpha()}
            for column in (mention.column for mention in comparison.mentions):
                if not (words and column.is_text) or comparison.ordered:
                    continue
                for value in column.values_in(table).unique()[:_MAX_KEYWORDS].to_pylist():
                    if value and value not in named and (word := words.get(simplify(value))):
                        raise InputError(
                            f"source.{self._key} names '{word}', but '{column}' also holds "
                            f"{value!r}. Name that spelling too, to keep it or to leave it out, "
                            f"or compare lower({column})."
                        )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.ProgrammingError, duckdb.DataError, duckdb.PermissionException) as error:
            reason = " ".join(str(error).split("\n")[0].split()).rstrip(".!")
            raise InputError(
                f"source.{self._key} ({self._text}) cannot be evaluated: {reason}. The columns "
                f"are: {', '.join(map(str, self._columns))}. Write text in 'single quotes', and "
                "use TRY_CAST(column AS type) where only some values have that type.",
                absent_for=self._key if _ABSENT.search(reason) else None,
            ) from None


def _type_of(table: pa.Table, column: Column) -> _Type:
    values = pa.table({"text": column.values_in(table).unique()})
    found = select(query("ingest/text_types.sql"), values, missing=_MISSING).to_pydict()
    name = next((kind for kind in _WIDEST_FIRST if kind in found["type"]), None)
    return _Type(name, "VARCHAR" not in found["type"] and not any(found["padded"]))
