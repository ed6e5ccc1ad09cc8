"""Messages and progress bars, both on stderr."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from gsla4rec.common.ranks import is_first_rank

log = logging.getLogger("gsla4rec")


def track[T](steps: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield `steps`, under a bar with the time left when stderr is a terminal."""
    if not sys.stderr.isatty() or not is_first_rank():
        yield from steps
        return
    from rich import progress
    from rich.console import Console

    yield from progress.track(
        steps, description, total=total, console=Console(stderr=True), transient=True
    )


@contextmanager
def silenced() -> Iterator[None]:
    before, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = before
