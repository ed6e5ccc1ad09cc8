"""Calls to a store: retried while it may come back, with faults that name no secret."""

import errno
import os
import re
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.storage.scratch import FULL_DISK

PATIENCE = 60.0  # seconds for which a call is tried again: enough for a server to restart
AT_ONCE = 8  # calls for different files, to hide the wait for each

_OUR_FAULTS = (InputError, AssertionError, AttributeError, LookupError, NameError, TypeError)
_S3 = ("s3", "s3a")


def request[T](url: str, call: Callable[[Any, str], T], patient: bool = True) -> T:
    """`call(file system, path)` for `url`. It must be safe to repeat."""
    deadline, pause = time.monotonic() + patient * PATIENCE, 0.0
    while True:
        try:
            return call(*_connect(url))
        except _OUR_FAULTS:
            raise
        except Exception as error:  # each store's client has exceptions of its own
            reason = without_secrets(str(error)).rstrip(".") or type(error).__name__
            if final := _final(error, url, reason):
                raise final from None
        if time.monotonic() >= deadline:
            raise ConnectionError(
                f"The store behind {url} does not answer: {reason}. Once it does, run the same "
                "command again to resume."
            )
        if not pause:
            log.warning("%s: %s. Trying again for up to %.0f s.", url, reason, PATIENCE)
        time.sleep(pause := min(2 * pause or 0.25, 8))


def map_requests[T, R](function: Callable[[T], R], files: Iterable[T]) -> list[R]:
    """`function` for each file, several at once, since most of a request's time is a wait."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(function, files))


def without_secrets(text: str) -> str:
    """`text` with no user, password or query in any URL, and no key from the environment."""
    for name, value in os.environ.items():
        if re.search("KEY|SECRET|TOKEN|PASSWORD", name) and len(value.strip()) >= 8:
            text = text.replace(value.strip(), f"${name}")
    return re.sub(r"(://[^\s?]*)\?[^\s\"']*", r"\1", re.sub(r"(?<=://)\S*@", "", text))


def _connect(url: str) -> tuple[Any, str]:
    scheme = url.partition(":")[0]
    try:
        import fsspec

        kind = fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        advice = "pip install 'gsla4rec[s3]'" if scheme in _S3 else error
        raise InputError(f"{scheme}:// URLs need a package that is missing: {advice}") from None
    except ValueError:
        raise InputError(f"fsspec knows no {scheme}:// URLs. Check {url}.") from None
    # An object store's client would remember listings, and miss what others have written since.
    options: dict[str, Any] = {"use_listings_cache": False} if kind.async_impl else {}
    if scheme in _S3:  # or s3fs keeps ten chunks of 50 MB of each file in memory
        options["max_concurrency"] = fsspec.config.conf.get("s3", {}).get("max_concurrency", 1)
    return fsspec.url_to_fs(str(url), **options)


def _final(error: Exception, url: str, reason: str) -> Exception | None:
    """What to raise for a fault that will not pass."""
    # fsspec reports any fault of a web server as a missing file, caused by that fault.
    cause, number = error.__cause__, getattr(error, "errno", None)
    status = getattr(cause or error, "status", None) or 0
    if re.search("(token|credentials|session).* expired|ExpiredToken", reason, re.IGNORECASE):
        return InputError(
            f"The credentials for {url} have expired. Renew them, and run the same command again "
            "to resume."
        )
    is_refused = isinstance(error, PermissionError) or number == errno.EROFS or status in (401, 403)
    if is_refused or _is_named(error, "Credential"):
        return InputError(
            f"Access to {url} was refused: {reason}. Check the credentials in the environment."
        )
    if status >= 500 or status in (408, 429) or (cause and _is_named(cause, "Connect", "Timeout")):
        return None
    if isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError):
        return FileNotFoundError(f"{url}: there is no such file or bucket.")
    is_invalid = isinstance(error, ValueError | NotImplementedError) or number == errno.EINVAL
    if number == errno.EINVAL and reason.endswith("Bad Request"):  # the reply to HEAD has no body
        reason += ". S3 says that when a session token has expired. If so, renew the credentials"
    if is_invalid or status >= 400 or _is_named(error, "Param", "Profile"):
        return InputError(f"{url} cannot be used: {reason}.")
    return error if number in FULL_DISK else None


def _is_named(error: BaseException, *words: str) -> bool:
    """The exceptions of botocore and aiohttp, told apart without importing them."""
    return any(word in type(error).__name__ for word in words)
