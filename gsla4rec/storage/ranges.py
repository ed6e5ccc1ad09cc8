"""Reads stored files in place, a range of bytes at a time, so that each range can be retried."""

from datetime import UTC, datetime
from typing import IO, Any
from urllib.parse import quote, unquote

from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from gsla4rec.common.errors import InputError
from gsla4rec.storage.urls import Url

_PROTOCOL = "stored"


class StoredFiles(AbstractFileSystem):
    """Any store's files under one protocol, for DuckDB. `address` gives a file's name here."""

    protocol = _PROTOCOL
    cachable = False

    def __init__(self) -> None:
        super().__init__()
        self.sizes: dict[Url, int] = {}  # stored files never change

    def glob(self, path: str, *_: Any, **__: Any) -> list[str]:
        return [self._strip_protocol(path)]

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        if (url := _url(path)) not in self.sizes:
            self.sizes[url] = url.stat().st_size
        return {"name": path, "size": self.sizes[url], "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)

    def _open(self, path: str, *_: Any, **__: Any) -> "_File":
        return _File(self, path, block_size=2**20, size=self.info(path)["size"])


class _File(AbstractBufferedFile):
    def _fetch_range(self, start: int, end: int) -> bytes:
        url, end = _url(self.path), min(end, self.size)
        content = url.read_bytes(start, end) if start < end else b""
        if len(content) != max(end - start, 0):
            raise InputError(f"{url} has changed, or its server cannot send a part of a file.")
        return content


def address(url: Url) -> str:
    return f"{_PROTOCOL}://{quote(url, safe='')}"


def open_in_place(url: Url, size: int) -> IO[bytes]:
    """Each read is one request, for just the bytes asked for."""
    return _File(None, address(url), cache_type="none", size=size)


def _url(address: str) -> Url:
    return Url(unquote(address.removeprefix(f"{_PROTOCOL}://")))
