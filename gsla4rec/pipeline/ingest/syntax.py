"""Finds the columns in a user's SQL expression, and how each is used, with DuckDB's parser."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa

from gsla4rec.pipeline.ingest.columns import Column
from gsla4rec.pipeline.ingest.database import select
from gsla4rec.pipeline.ingest.names import simplify

type Node = dict[str, Any]  # of the tree that json_serialize_sql gives

_EQUALITY = re.compile(
    r"COMPARE_(EQUAL|NOTEQUAL|(NOT_)?IN|(NOT_)?DISTINCT_FROM)|OPERATOR_IS_(NOT_)?NULL"
    r"|SUBQUERY|nullif|(list_)?contains"
)
_ORDERING = re.compile(r"COMPARE_(LESS|GREATER|(NOT_)?BETWEEN).*|greatest|least")
# These yield one of their operands, which is then what the expression around them compares.
_CHOICE = re.compile(r"CASE_EXPR|OPERATOR_COALESCE|if|ifnull|nullif|greatest|least")


@dataclass(frozen=True)
class Mention:
    """One use of a column, as bytes of the SQL."""

    start: int
    end: int
    column: Column


@dataclass(frozen=True)
class Comparison:
    ordered: bool  # as with < and BETWEEN, and not = or IN
    mentions: list[Mention]
    strings: list[str]  # the literals among its operands


class Syntax:
    """A parsed expression. `sql` is the SELECT of it that mentions point into."""

    def __init__(self, text: str, columns: list[Column]) -> None:
        self._exact = {str(column): column for column in columns}
        self._similar = {simplify(name): column for name, column in self._exact.items()}
        self.sql, tree = self._parse(f"SELECT ({text}\n)".encode())
        self._nodes = list(_descendants(tree))
        self.mentions = self._mentions_in(self._nodes)
        self.functions = {node["function_name"] for node in self._nodes if "function_name" in node}
        self.unknown_names = {
            node["column_names"][-1].lower()
            for node in self._nodes
            if node["class"] == "COLUMN_REF" and not self._mentions_in([node])
        }

    def mentions_under(self, *operators: str) -> list[Mention]:
        """The mentions at any depth below one of `operators`."""
        nodes = [node for node in self._nodes if _operator(node) in operators]
        return self._mentions_in(list(_descendants(nodes)))

    def comparisons(self) -> Iterator[Comparison]:
        for node in self._nodes:
            ordered = bool(_ORDERING.fullmatch(_operator(node)))
            if ordered or _EQUALITY.fullmatch(_operator(node)):
                values = list(_operands(node))
                literals = [value["literal"] for value in values if "literal" in value]
                strings = [literal["text"] for literal in literals if literal["kind"] == "STRING"]
                yield Comparison(ordered, self._mentions_in(values), strings)

    def _mentions_in(self, nodes: list[Node]) -> list[Mention]:
        found = set()
        for node in nodes:
            start, length = node.get("query_location", 0), node.get("query_location_length")
            if length and (column := self._column(".".join(node.get("column_names", ())))):
                found.add(Mention(start, start + length, column))
        return sorted(found, key=lambda mention: mention.start)

    def _column(self, name: str) -> Column | None:
        return (self._exact.get(name) or self._similar.get(simplify(name))) if name else None

    def _parse(self, sql: bytes) -> tuple[bytes, Any]:
        """The SQL and its tree. A keyword that stops the parser and names a column is quoted."""
        batch = pa.table({"sql": [sql.decode()]})
        tree = json.loads(select("SELECT json_serialize_sql(sql) FROM batch", batch)[0][0].as_py())
        if not tree["error"]:
            return sql, tree["statements"]
        word = re.compile(rb"\w+").match(sql, int(tree.get("position", 0)))
        if not (word and word.start() and self._column(word[0].decode())):
            raise duckdb.ParserException(tree["error_message"])
        return self._parse(b'%s"%s"%s' % (sql[: word.start()], word[0], sql[word.end() :]))


def _operator(node: Node) -> str:
    return node.get("function_name") or node["type"]


def _operands(node: Node) -> Iterator[Node]:
    """The expressions whose values reach `node`, directly or through a choice such as CASE."""
    for child in _children(list(node.values())):
        if _CHOICE.fullmatch(_operator(child)) or _operator(child) == "list_value":
            yield from _operands(child)
        else:
            yield child


def _children(tree: Any) -> Iterator[Node]:
    """The outermost expressions in any part of the tree."""
    if isinstance(tree, dict) and "class" in tree:
        yield tree
    elif isinstance(tree, dict | list):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from _children(part)


def _descendants(tree: Any) -> Iterator[Node]:
    for node in _children(tree):
        yield node
        yield from _descendants(list(node.values()))
