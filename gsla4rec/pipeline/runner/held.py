"""The one history that a process holds open for all its tasks.

Mapped pages count as the process's memory, so the last stage's history goes when the next opens.
"""

import threading
from collections.abc import Callable, Hashable
from typing import Any

_held: dict[Hashable, Any] = {}
_opening = threading.Lock()


def hold[T](key: Hashable, open_it: Callable[[], T]) -> T:
    with _opening:
        if key not in _held:
            release()
            _held[key] = open_it()
        return _held[key]


def release() -> None:
    _held.clear()
