"""The pickled splits of SR-GNN and its successors: whole sessions, or (prefixes, targets)."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.ingest.formats.log import Log, Partition, Rows, damaged
from gsla4rec.pipeline.ingest.formats.prefixes import rebuild_sessions


class PickledLog(Log):
    schema = pa.schema([("items", pa.list_(pa.string()))])

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            try:
                content = _PlainData(file, encoding="utf-8").load()
            except InputError:
                raise
            except Exception as error:  # a damaged pickle can raise nearly anything
                raise damaged(error) from None
        self._sessions = [list(map(str, session)) for session in _sessions_in(content)]

    def batches(self, columns: list[str], partition: Partition = None) -> Iterator[Rows]:
        table = pa.table([self._sessions], schema=self.schema)
        yield Rows(table, np.arange(len(table)) + 1)


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise InputError(
            f"This pickle asks for {module}.{name}, and loading that could run code. Only lists "
            "of numbers or text are read: save the sessions as such, or as Parquet."
        )


def _sessions_in(content: Any) -> list[Any]:
    if _are_sessions(content):
        return list(content)
    if isinstance(content, list | tuple) and len(content) == 2:
        prefixes, targets = content
        if _are_sessions(prefixes) and _are_ids(targets) and len(prefixes) == len(targets):
            samples = [[*prefix, target] for prefix, target in zip(prefixes, targets, strict=True)]
            return list(rebuild_sessions(samples).values())
    raise InputError(
        "This pickle is neither a list of sessions nor a pair (prefixes, targets). Save the "
        "sessions as lists of item ids."
    )


def _are_sessions(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(map(_are_ids, value))


def _are_ids(value: Any) -> bool:
    return isinstance(value, list | tuple) and set(map(type, value)) <= {int, str}
