"""Keeps tables in a file instead of in memory."""

import os
from threading import Lock
from typing import IO, NamedTuple

import torch
from torch import Tensor


class Slot(NamedTuple):
    offset: int
    shape: torch.Size
    dtype: torch.dtype


class Spill:
    """Any thread may use it, but none should read a slot that is being written."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.writing = file, Lock()

    def put(self, table: Tensor, over: Slot | None = None) -> Slot:
        """At the end, or `over` a table of as many bytes."""
        with self.writing:
            offset = self.file.seek(over.offset) if over else self.file.seek(0, os.SEEK_END)
            self.file.write(_bytes(table))
            self.file.flush()
        return Slot(offset, table.shape, table.dtype)

    def get(self, slot: Slot) -> Tensor:
        table = torch.empty(slot.shape, dtype=slot.dtype)
        os.preadv(self.file.fileno(), [_bytes(table)], slot.offset)
        return table


def _bytes(table: Tensor) -> memoryview:
    return table.view(-1).view(torch.uint8).numpy().data
