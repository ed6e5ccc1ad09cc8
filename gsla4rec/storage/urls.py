"""A location is a local `Path` or a `Url`. `locate` tells which of the two a user named."""

import os
import posixpath
import re
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

from gsla4rec.common.errors import InputError
from gsla4rec.storage.requests import request

# `Path("s3://bucket")` keeps only one of the slashes. Any other name with a colon is a folder's.
_URL = r"(?i)([a-z][\w+]+(?=://)|s3a?|gc?s|az|abfss?|hdfs|https?|s?ftp|memory|file)://?(.*)"
_SECRET = r"[^/]*:(?!\d+/).*@|.*\?[^/]*="  # user:password@host, or ?signature=
_WEB = ("http", "https")


class Stat(NamedTuple):
    st_size: int
    etag: str | None  # changes whenever the bytes do. None if the store has no such tag


class Url(str):
    """A file or folder in a store, with the methods of `Path` that mean the same there."""

    __slots__ = ()

    @property
    def scheme(self) -> str:
        return self.partition("://")[0]

    @property
    def name(self) -> str:
        return self.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> "Url":
        return Url(self.rpartition("/")[0]) if self.count("/") > 2 else self

    def __truediv__(self, name: str) -> "Url":
        return Url(f"{self}/{name}")

    def absolute(self) -> "Url":
        return self

    def resolve(self) -> "Url":
        return Url(f"{self.scheme}://{posixpath.normpath(self.partition('://')[2])}")

    def exists(self) -> bool:
        return self._type() is not None

    def is_file(self) -> bool:
        return self._type() == "file"

    def is_dir(self) -> bool:
        return self._type() == "directory"

    def stat(self) -> Stat:
        info = request(self, lambda store, path: store.info(path))
        # A web server's tag is often made of the file's date and size alone.
        etag = None if self.scheme in _WEB else info.get("ETag") or info.get("etag")
        return Stat(info["size"], etag.strip('"') if etag else None)

    def files(self, depth: int | None = None) -> list["Url"]:
        """Every file below this folder, down to `depth`."""
        path, names = request(self, lambda store, path: (f"{path}/", store.find(path, depth)))
        # Some programs put an empty object where a folder is.
        below = [name for name in names if name.startswith(path) and not name.endswith("/")]
        return [self / name.removeprefix(path) for name in below]

    def read_bytes(self) -> bytes:
        return request(self, lambda store, path: store.cat_file(path))

    def open(self, mode: str = "rb", size: int | None = None) -> IO[bytes]:
        """The file for reading. Each read is one request, for just the bytes asked for."""
        from gsla4rec.storage.ranges import RangeFile

        assert mode == "rb"
        return RangeFile(None, self, cache_type="none", size=size or self.stat().st_size)

    def download(self, target: Path) -> None:
        request(self, lambda store, path: store.get_file(path, str(target)))

    def upload(self, source: Path) -> None:
        self._write(lambda store, path: store.put_file(str(source), path))

    def write_bytes(self, content: bytes) -> None:
        self._write(lambda store, path: store.pipe_file(path, content))

    def unlink(self, missing_ok: bool = False) -> None:
        try:
            request(self, lambda store, path: store.rm_file(path))
        except FileNotFoundError:
            if not missing_ok:
                raise

    def _write(self, put: Any) -> None:
        """Write atomically."""

        def write(store: Any, path: str) -> None:
            if store.async_impl:  # an object store, where every upload is atomic
                put(store, path)
                return
            folder = posixpath.dirname(path)
            temporary = f"{folder}/.{self.name}.{os.urandom(16).hex()}.tmp"
            store.makedirs(folder, exist_ok=True)
            put(store, temporary)
            if self.scheme == "memory":  # whose `mv` takes a name for a glob
                store.cp_file(temporary, path)
                store.rm_file(temporary)
            else:
                store.mv(temporary, path)

        if self.scheme in _WEB:
            raise InputError(f"Cannot write {self}: the web is read-only. Name a store or a path.")
        try:
            request(self, write)
        except FileNotFoundError as error:
            raise InputError(f"Cannot write {error} Create its bucket first.") from None

    def _type(self) -> str | None:
        """fsspec's `exists` and `isfile` would take a store that is down for an empty one."""
        try:
            return request(self, lambda store, path: store.info(path))["type"]
        except FileNotFoundError:
            return None


Location = Path | Url


def locate(given: str | os.PathLike[str]) -> Location:
    """What `given` names. A URL with a secret in it stops here, so none is ever stored or shown."""
    text = os.fspath(given)
    if isinstance(text, Url):
        return text
    if re.match(r"[\w+]+::[\w+]+:/", text) or ("::" in text and re.match(_URL, text)):
        raise InputError("Chained URLs (with ::) are not supported. Name the file's own URL.")
    if not (match := re.fullmatch(_URL, text, re.DOTALL)):
        return Path(text)
    scheme, rest = match[1].lower(), match[2]
    if scheme == "file":
        return Path("/", unquote(rest))
    if re.match(_SECRET, rest) or (scheme in _WEB and re.match(r"[^/]*@|.*\?", rest)):
        raise InputError(
            f"One of the {scheme}:// URLs holds a password or a query, which would be stored with "
            "the results. Give the bare URL, and put credentials in the environment."
        )
    if not rest.strip("/"):
        raise InputError(f"The URL {text} names no bucket or host.")
    return Url(f"{scheme}://{re.sub('/+', '/', rest).rstrip('/')}")


def locate_from(folder: Location, given: str) -> Location:
    """What `given` names, when a file in `folder` gives it."""
    location = locate(given)
    if isinstance(location, Url) or location.is_absolute():
        return location
    return (folder / given).resolve() if isinstance(folder, Url) else folder / given


def relative_path(location: Location, start: Location) -> str | None:
    """The path that leads from `start` to `location`, unless they are in different stores."""
    ends = [location.resolve(), start.resolve()]
    buckets = [end.split("/")[:3] if isinstance(end, Url) else [] for end in ends]
    return os.path.relpath(*ends) if buckets[0] == buckets[1] else None


def as_typed(given: str | os.PathLike[str]) -> str:
    """A path as it was typed, or a URL that has passed the checks of `locate`."""
    return str(location) if isinstance(location := locate(given), Url) else os.fspath(given)


def local_only(given: str | os.PathLike[str], what: str) -> Path:
    if isinstance(location := locate(given), Url):
        raise InputError(f"{what} cannot be at a URL such as {location}. Name a local path.")
    return location
