"""Where the log is, and how to read it."""

from dataclasses import dataclass

from gsla4rec.settings.section import Duration, Section, Share

PATH_KEYS = ("path", "train", "valid", "test")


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
    keep: tuple[str, ...] = ()  # further columns to store with each click, as text
    where: str | None = None
    gap: Duration = Duration("30m")  # noqa: RUF009 (a str)
    time_format: str | None = None  # only for times that can be read in two ways
    encoding: str = "utf-8"
    max_rejected: Share = 0.05
    download: str | None = None  # where to get the files, shown when one is absent
