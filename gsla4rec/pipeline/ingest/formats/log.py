"""What every format provides: a schema, and rows in batches of bounded size."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from gsla4rec.common.errors import InputError

# Which batches of a file one task reads, in the format's own terms. None stands for all.
type Partition = list[Any] | None


class EmptyFileError(InputError):
    def __str__(self) -> str:
        return "It is empty, without even a header. Export it again, or leave it out."


@dataclass(frozen=True)
class Rows:
    table: pa.Table
    lines: np.ndarray  # each row's line in a text file, or else its number, from 1
    malformed: dict[int, str] = field(default_factory=dict)  # line: text that is not a row

    def filter(self, wanted: np.ndarray) -> Rows:
        if wanted.all():
            return self
        return Rows(self.table.filter(wanted), self.lines[wanted], self.malformed)


class Log(ABC):
    schema: pa.Schema

    def partitions(self) -> list[Partition]:
        """The file as partitions that can be read independently."""
        return [None]

    @abstractmethod
    def batches(self, columns: list[str], partition: Partition = None) -> Iterator[Any]:
        """The file in order. Where it is cut depends on its content alone.

        The first batch may be asked for again, as long as no later one was.
        """

    def parse(self, batch: Any, columns: list[str]) -> Rows:
        """One batch's rows. Batches are parsed on several threads."""
        return batch


def damaged(error: Exception) -> InputError:
    reason = " ".join(str(error).split()) or type(error).__name__
    return InputError(f"It is cut short or damaged ({reason}). Fetch it again.")
