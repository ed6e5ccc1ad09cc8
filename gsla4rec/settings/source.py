"""Where the log is, and how to read it."""

from dataclasses import dataclass

from gsla4rec.settings.section import Duration, Section


@dataclass(frozen=True)
class Source(Section):
    path: tuple[str, ...] = ()
    train: tuple[str, ...] = ()
    valid: tuple[str, ...] = ()
    test: tuple[str, ...] = ()
    session: str | None = None
    item: str | None = None
    time: str | None = None
    user: str | None = None
    order: str | None = None
    unnest: str | None = None
    columns: tuple[str, ...] = ()
    where: str | None = None
    gap: Duration = Duration("30m")
