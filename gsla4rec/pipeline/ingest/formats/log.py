"""What every format provides: a schema, and rows in pieces of bounded size."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from gsla4rec.common.errors import InputError

# Which pieces of a file one task reads, in the format's own terms. None stands for all.
Portion = list[Any] | None


@dataclass(frozen=True)
class Rows:
    table: pa.Table
    lines: np.ndarray  # each row's line in a text file, or else its number, from 1
    malformed: dict[int, str] = field(default_factory=dict)  # line: text that is not a row


class Log(Protocol):
    schema: pa.Schema

    def portions(self) -> list[Portion]:
        """The file as parts that can be read independently."""

    def pieces(self, columns: list[str], portion: Portion = None) -> Iterator[Any]:
        """The file in order. Where it is cut depends on its content alone.

        The first piece may be asked for again, as long as no later one was.
        """

    def parse(self, piece: Any, columns: list[str]) -> Rows:
        """One piece's rows. Pieces may be parsed at the same time."""


def damaged(error: Exception) -> InputError:
    reason = " ".join(str(error).split()) or type(error).__name__
    return InputError(f"It is cut short or damaged ({reason}). Fetch it again.")
