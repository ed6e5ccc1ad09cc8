"""Events to the tables `sessions` and `items`.

`stages` plans the work and imports no engine; the other modules hold the tasks that it runs.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gsla4rec.pipeline.clean.stages import Cleaned, clean_sessions
from gsla4rec.settings.resources import Resources

if TYPE_CHECKING:
    import pyarrow as pa

    from gsla4rec.pipeline.ingest import Events

__all__ = ["Cleaned", "clean_sessions", "ordered_sessions"]


def ordered_sessions(events: Events, resources: Resources) -> Iterator[pa.RecordBatch]:
    """Every session of a log, uncleaned: `session`, and its `items` and `times` in click order."""
    from gsla4rec.pipeline.buckets.dealing import read_bucket
    from gsla4rec.pipeline.clean.ordering import order_clicks

    for buckets in events.buckets.values():
        for bucket in buckets:
            clicks = order_clicks(read_bucket(bucket, resources))
            yield from clicks.to_sessions(clicks.items.dictionary_decode()).to_batches(50_000)
