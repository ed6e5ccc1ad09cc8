"""Streams a text file, compressed or not, as blocks of whole lines in UTF-8."""

import codecs
from collections.abc import Callable, Iterator
from compression import bz2, lzma, zstd
from dataclasses import dataclass
from itertools import batched, chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from isal import igzip, isal_zlib

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.ingest.formats.log import Log, Partition, damaged

BLOCK_BYTES = 16 << 20
PARTITION_BLOCKS = 10
MAX_LINE_BYTES = 16 << 20

_READ_BYTES = 1 << 17  # making room for a whole block at once slows a small file down
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": igzip.open,  # ISA-L inflates over twice as fast as zlib
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\xfd7zX": lzma.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
}
_ENCODING_ADVICE = "Name its encoding, as in --set source.encoding=cp1252 (or utf-16)."


@dataclass(frozen=True)
class Block:
    data: bytes
    first_line: int
    lines: int

    def decode(self) -> str:
        try:
            return self.data.decode()
        except UnicodeDecodeError as error:
            line = self.first_line + self.data.count(b"\n", 0, error.start)
            raise InputError(f"Line {line:,} is not UTF-8 text. {_ENCODING_ADVICE}") from None


class TextFile:
    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self._encoding = path, encoding
        with path.open("rb") as file:
            start = file.read(4)
        self._open = next((f for key, f in _DECOMPRESSORS.items() if start.startswith(key)), None)
        self.rest = _blocks(self._read())
        first = next(self.rest, Block(b"", 1, 0))
        if first.data.startswith((b"ustar\0", b"ustar  \0"), 257):
            raise InputError("This is a tar archive. Unpack it, and pass its files or its folder.")
        if first.data[:64].count(0) > 8:
            raise InputError(f"This is not a log in {encoding} text. {_ENCODING_ADVICE}")
        self.first = Block(first.data.removeprefix(codecs.BOM_UTF8), 1, first.lines)

    def partitions(self) -> list[Partition]:
        """Runs of blocks, each block as (offset, size, first line, lines). Nothing is parsed."""
        if self._open or codecs.lookup(self._encoding).name != "utf-8":
            return [None]  # its bytes on disk are not the blocks'
        blocks, offset = [], 0
        for block in _blocks(self._read()):
            blocks.append((offset, len(block.data), block.first_line, block.lines))
            offset += len(block.data)
        return list(map(list, batched(blocks, PARTITION_BLOCKS, strict=False)))

    def _read(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            try:
                stream = pa.input_stream(self._open(file) if self._open else file, compression=None)
                stream = pa.transcoding_input_stream(stream, self._encoding, "utf-8")
                step = min(_READ_BYTES, BLOCK_BYTES)
                reads = iter(lambda: stream.read(step), b"")
                while data := b"".join(islice(reads, BLOCK_BYTES // step)):
                    yield data
            except LookupError:
                raise InputError(
                    f"source.encoding '{self._encoding}' is unknown. Try cp1252."
                ) from None
            except ValueError:
                raise InputError(f"This is not {self._encoding} text. {_ENCODING_ADVICE}") from None
            except (OSError, EOFError, lzma.LZMAError, zstd.ZstdError, isal_zlib.error) as error:  # type: ignore[misc]
                raise damaged(error) from None


class TextLog(Log):
    """A log in blocks of text. `first` replaces the file's first block, as to drop a header."""

    def __init__(self, text: TextFile, first: Block) -> None:
        self._text, self._first = text, first

    def partitions(self) -> list[Partition]:
        return self._text.partitions()

    def batches(self, columns: list[str], partition: Partition = None) -> Iterator[Block]:
        if partition is None:
            yield from chain([self._first], self._text.rest)
            return
        with self._text.path.open("rb") as file:
            for offset, size, first_line, lines in partition:
                file.seek(offset)
                yield Block(file.read(size), first_line, lines) if offset else self._first


def _blocks(reads: Iterator[bytes]) -> Iterator[Block]:
    line, data = 1, next(reads, b"")
    for more in chain(reads, [b""]):
        if len(data) > MAX_LINE_BYTES and not any(
            data.find(end, 0, MAX_LINE_BYTES + 1) >= 0 for end in b"\n\r"
        ):
            raise InputError(
                f"Line {line:,} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB. Write one "
                "click or one session on each line."
            )
        if not more and data.endswith((b"\n\n", b"\n\r\n")):
            data = data.rstrip(b"\r\n")  # blank lines would need the slow parser
        end = _last_row_end(data) if more else len(data)
        if end:
            block = data[:end]
            lines = (_count(block, b"\n") or _count(block, b"\r")) + (block[-1] not in b"\r\n")
            yield Block(block, line, lines)
            line += lines
        data = data[end:] + more


def _last_row_end(data: bytes) -> int:
    """The offset after the last line break that is outside quotes, or 0 if there is no break."""
    newline = b"\n" if b"\n" in data else b"\r"
    last = end = data.rfind(newline) + 1
    quotes = _count(data[:end], b'"') if b'"' in data else 0
    while quotes % 2 and last - end < 1 << 20:
        previous = data.rfind(newline, 0, end - 1) + 1
        quotes -= data.count(b'"', previous, end)
        end = previous
    # An odd count that reaches this far back comes from a stray quote, as in 27" monitor.
    return end if end and not quotes % 2 else last


def _count(data: bytes, character: bytes) -> int:
    """As `bytes.count`, but faster and without holding the GIL."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))
