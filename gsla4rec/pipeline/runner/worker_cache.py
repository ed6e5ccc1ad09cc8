"""A cache of one object that all tasks of a worker process share: the history that they search.

Mapped pages count as the process's memory, so the old object is dropped before the next is opened.
"""

import threading
from collections.abc import Callable, Hashable
from typing import Any

_cache: dict[Hashable, Any] = {}
_lock = threading.Lock()


def get[T](key: Hashable, open_it: Callable[[], T]) -> T:
    with _lock:
        if key not in _cache:
            clear()
            _cache[key] = open_it()
        return _cache[key]


def clear() -> None:
    _cache.clear()
