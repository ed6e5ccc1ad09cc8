"""Reads files at URLs in place, a range of bytes at a time, so that each range can be retried."""

from datetime import UTC, datetime
from functools import cache
from typing import Any

from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from gsla4rec.common.errors import InputError
from gsla4rec.storage.requests import request

PROTOCOL = "stored"


class RangeFile(AbstractBufferedFile):
    """The file at the URL `path`."""

    def _fetch_range(self, start: int, end: int) -> bytes:
        if start >= (end := min(end, self.size)):
            return b""
        content = request(self.path, lambda store, path: store.cat_file(path, start=start, end=end))
        if len(content) != end - start:
            raise InputError(f"{self.path} has changed, or its server cannot send a part of it.")
        return content


class InPlace(AbstractFileSystem):
    """Any store's files for DuckDB, each named as stored://URL and never taken for a glob."""

    protocol = PROTOCOL
    cachable = False

    def __init__(self) -> None:
        super().__init__()
        self._size = cache(lambda url: request(url, lambda store, path: store.size(path)))

    def glob(self, path: str, *_: Any, **__: Any) -> list[str]:
        return [path]

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "size": self._size(self._strip_protocol(path)), "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)

    def _open(self, path: str, *_: Any, **__: Any) -> RangeFile:
        return RangeFile(self, path, block_size=2**20, size=self._size(path))
