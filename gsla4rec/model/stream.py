"""Streams shards in constant memory, a few row groups at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from gsla4rec.artifacts import Part

WINDOW_GROUPS = 32  # row groups shuffled together


def shuffled_batches(
    shards: Sequence[Part], batch_size: int, random: np.random.Generator
) -> Iterator[pa.Table]:
    """Every sample once. Row groups are drawn at random from all files, then mixed in windows."""
    footers = [shard.parquet().metadata for shard in shards]
    groups = [
        (at, group) for at, footer in enumerate(footers) for group in range(footer.num_row_groups)
    ]
    drawn = random.permutation(groups)
    left_over: list[pa.Table] = []
    for start in range(0, len(drawn), WINDOW_GROUPS):
        tables = []
        for at, group in drawn[start : start + WINDOW_GROUPS].tolist():
            with shards[at].parquet(footers[at]) as file:
                tables.append(file.read_row_group(group, use_threads=False))
        window = pa.concat_tables(left_over + tables)
        window = window.take(random.permutation(len(window)))
        whole = len(window) - len(window) % batch_size
        yield from (window.slice(row, batch_size) for row in range(0, whole, batch_size))
        left_over = [window.slice(whole)]
    yield from filter(len, left_over)
