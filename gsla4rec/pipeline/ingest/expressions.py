"""Evaluates the user's SQL: the row filter, and roles that are not plain columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, islice, product

import duckdb
import pyarrow as pa

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.ingest.columns import Column
from gsla4rec.pipeline.ingest.database import select
from gsla4rec.pipeline.ingest.names import simplify

_NAME = r'(?:[^\W\d]\w*|"(?:[^"]|"")+")'
_STRING = r"'(?:[^']|'')*'"
# Strings, type names, functions and keywords match too, so that no name is found inside them.
_TOKEN = re.compile(
    rf"{_STRING}|(?:::|\bas\s)\s*\w+|\w+\s*\(|\b(?:date|timestamp)\s*{_STRING}|\d\w*"
    rf"|\binterval\s+(?:\d+|'\d+')\s+\w+|(?P<name>{_NAME}(?:\.{_NAME})*)",
    re.IGNORECASE,
)
_NUMBER, _TIME = "DECIMAL(38, 9)", "TIMESTAMPTZ"
_TYPES = (_NUMBER, "BIGINT", _TIME)
# DuckDB accepts these comparisons on text, where '9' > '10' and '3.6' = 4. @ is the column.
_NEEDS_CAST = {
    r"@\s*(?:[<>]=?|(?:not\s+)?between)\s*'\d{4}-": (_TIME,),
    r"@\s*(?:=|!=|<>|(?:not\s+)?in\s*\()\s*-?\d|\d\s*(?:=|!=|<>)\s*@": (_NUMBER,),
    r'@\s*[<>]=?\s*[\w"]': _TYPES,
}
_COMPARED_WITH_TEXT = re.compile(r"\s*(?:=|!=|<>|(?:not\s+)?in\s*\()\s*'", re.IGNORECASE)
_CHANGING = re.compile(r"\b(?:(?:now|today|random|uuid)\s*\(|current_(?:date|time))", re.IGNORECASE)
_MISSING = "('', 'na', 'n/a', 'nan', 'null', 'none', '\\n')"
_MAX_ATTEMPTS = 1000
_MAX_KEYWORDS = 200  # a column with more distinct values holds ids


@dataclass(frozen=True)
class Expression:
    """SQL over raw rows. A text column acts as a number or a time where the SQL needs one."""

    key: str
    text: str
    columns: tuple[Column, ...]

    def inputs(self) -> list[str]:
        return [column.path[0] for _, column in self._mentions()]

    def evaluate(self, table: pa.Table) -> pa.ChunkedArray:
        self._refuse_near_misses(table)
        try:
            return select(f"SELECT {_bind(self, table.schema)} FROM batch", table)[0]
        except (duckdb.ProgrammingError, duckdb.DataError, duckdb.PermissionException) as error:
            reason = " ".join(str(error).split("\n")[0].split()).rstrip(".!")
            raise InputError(
                f"source.{self.key} ({self.text}) cannot be evaluated: {reason}. The columns are: "
                f"{', '.join(map(str, self.columns))}. Write text in 'single quotes', and use "
                "TRY_CAST(column AS type) where only some values have that type."
            ) from None

    def spellings(self) -> Iterator[str]:
        """The expression with the casts that it needs, then with one more, two more and so on."""
        texts = [(token, c) for token, c in self._mentions() if c.is_text]
        needed = {
            column: types
            for pattern, types in reversed(_NEEDS_CAST.items())
            for token, column in texts
            if re.search(pattern, f"{self.text[: token.start()]}@{self.text[token.end() :]}", re.I)
        }
        optional = list(dict.fromkeys(column for _, column in texts if column not in needed))
        for count in range(len(optional) + 1):
            for more in combinations(optional, count):
                options = needed | dict.fromkeys(more, _TYPES)
                for types in product(*options.values()):
                    yield self._spell(dict(zip(options, types, strict=True)))

    def _refuse_near_misses(self, table: pa.Table) -> None:
        """With type = 'view', a few rows typed as View would be left out unnoticed."""
        literals = {text[1:-1] for text in re.findall(_STRING, self.text)}
        words = {simplify(text): text for text in sorted(literals) if text[:1].isalpha()}
        for token, column in self._mentions():
            if words and column.is_text and _COMPARED_WITH_TEXT.match(self.text, token.end()):
                for value in column.values_in(table).unique()[:_MAX_KEYWORDS].to_pylist():
                    if value and value not in literals and (word := words.get(simplify(value))):
                        raise InputError(
                            f"source.{self.key} names '{word}', but '{column}' also holds "
                            f"{value!r}. Name that spelling too, to keep it or to leave it out, "
                            f"or compare lower({token[0]})."
                        )

    def _spell(self, casts: dict[Column, str]) -> str:
        sql = self.text
        for token, column in reversed(self._mentions()):
            name = token[0]
            if name != str(column):
                name = ".".join('"' + part.replace('"', '""') + '"' for part in column.path)
            if column in casts:
                name = f"CAST(if(lower({name}) IN {_MISSING}, NULL, {name}) AS {casts[column]})"
            sql = sql[: token.start()] + name + sql[token.end() :]
        return f"CAST(({sql}\n) AS BOOLEAN)" if self.key == "where" else f"({sql}\n)"

    def _mentions(self) -> list[tuple[re.Match[str], Column]]:
        known = {simplify(str(column)): column for column in self.columns}
        exact = {str(column): column for column in self.columns}
        return [
            (token, column)
            for token in _TOKEN.finditer(self.text)
            if token["name"]
            and (
                column := exact.get(token["name"].replace('"', ""))
                or known.get(simplify(token["name"]))
            )
        ]


@lru_cache(maxsize=64)
def _bind(expression: Expression, schema: pa.Schema) -> str:
    """The first spelling that DuckDB accepts. It depends on no row, so all batches agree."""
    if changing := _CHANGING.search(re.sub(_STRING, "", expression.text)):
        raise InputError(
            f"source.{expression.key} uses {changing[0].rstrip('( ')}, which changes from run to "
            "run while the result is cached. Write the value itself."
        )
    errors = []
    for sql in islice(expression.spellings(), _MAX_ATTEMPTS):
        try:
            # WHERE refuses aggregates and windows, which would see one batch at a time.
            select(f"SELECT 1 FROM batch WHERE {sql} IS NULL", schema.empty_table())
            return sql
        except (duckdb.BinderException, duckdb.ParserException) as error:
            errors.append(error)
    raise errors[0]
