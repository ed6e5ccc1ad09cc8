"""The one error that is the user's to fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Bad input or settings. The message says what was found, where, and what to do."""

    def __init__(self, message: str = "", absent_for: str | None = None) -> None:
        """`absent_for` is the key of `source` that names a column which the log lacks."""
        super().__init__(message)
        self.absent_for = absent_for


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them all."""
    names = list(known)
    if nearest := get_close_matches(name, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}."
