"""Raw files or frames to the `events` and `rejects` tables.

    sources → inputs → formats/ → lists → roles, expressions → ids, times → convert → gaps

`stage` runs `convert` once for each input, or for each partition of a large one. What it imports
loads no engine.
"""

from gsla4rec.pipeline.ingest.stage import Events, read_events

__all__ = ["Events", "read_events"]
