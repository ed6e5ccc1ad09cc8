"""Reads a new log as a run's own log was read."""

from typing import Any

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.ingest import Events, read_events
from gsla4rec.pipeline.ingest.sources import Dataset
from gsla4rec.pipeline.runner.store import Store
from gsla4rec.settings import Settings, flatten
from gsla4rec.training.run import Run

# What a remembered setting depends on: it is dropped with any of these.
_GOES_WITH = {
    "session": ("user",),
    "user": ("session",),
    "sessions_per_user": ("session", "user"),
    "time_format": ("time",),
    "gap": ("time",),
    "unnest": ("item",),
    "target": ("item",),
}


def read_as_run(
    store: Store, run: Run, dataset: Dataset, given: dict[str, Any], may_overlap: bool = False
) -> Events:
    """The run's `source` settings apply, under `given`. For an absent column, usual names do."""
    if fixed := [key for key in given if not key.startswith("source.")]:
        raise InputError(f"{fixed[0]} was settled in training. Only source.* can be set here.")
    stated = flatten(dataset.overrides) | given
    remembered = dict(run.clicks["source"])

    def forget(key: str) -> None:
        for name in (key, *(name for name, keys in _GOES_WITH.items() if key in keys)):
            remembered.pop(name, None)

    for role in ("session", "user", "item"):
        if stated.get(f"source.{role}") not in (None, remembered.get(role)):
            forget(role)
    while True:
        source = Settings().override({"source": remembered}, stated).source
        try:
            return read_events(store, source, dataset.frames, may_overlap)
        except InputError as error:
            key = error.absent_for
            if key is None or key not in remembered or f"source.{key}" in stated:
                raise
            if key == "where":
                raise InputError(
                    f"The run learnt only rows where {source.where}, and this log lacks a column "
                    f"of that filter. Give another with --where, or --where true for none. {error}"
                ) from None
            forget(key)
