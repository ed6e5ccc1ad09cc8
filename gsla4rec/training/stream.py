"""Streams shards in constant memory, a few row groups at a time."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gsla4rec.common.threads import prefetch
from gsla4rec.storage.requests import AT_ONCE
from gsla4rec.tables.artifacts import Part

MIXED_FILES = 64  # whose footers are held at once, at up to a megabyte each
WINDOW_GROUPS = 32  # row groups shuffled together


def shuffled_batches(
    shards: Sequence[Part], columns: Sequence[str], batch_size: int, random: np.random.Generator
) -> Iterator[pa.Table]:
    """Every sample once. Row groups are drawn at random from many files, then mixed in windows."""
    left_over: list[pa.Table] = []
    for tables in prefetch(_windows(shards, columns, *random.spawn(1)), ahead=1):
        window = pa.concat_tables(left_over + tables)
        window = window.take(random.permutation(len(window)))
        whole = len(window) - len(window) % batch_size
        yield from (window.slice(row, batch_size) for row in range(0, whole, batch_size))
        left_over = [window.slice(whole)]
    yield from filter(len, left_over)


def _windows(
    shards: Sequence[Part], columns: Sequence[str], random: np.random.Generator
) -> Iterator[list[pa.Table]]:
    def read(place: tuple[Part, pq.FileMetaData, int]) -> pa.Table:
        shard, footer, group = place
        with shard.parquet(footer) as file:
            return file.read_row_group(group, columns, use_threads=False)

    rounds = math.ceil(len(shards) / MIXED_FILES)
    with ThreadPoolExecutor(AT_ONCE) as readers:
        for drawn in np.array_split(random.permutation(len(shards)), rounds):
            mixed = [shards[at] for at in drawn]
            places = [
                (shard, footer, group)
                for shard, footer in zip(mixed, readers.map(_footer, mixed), strict=True)
                for group in range(footer.num_row_groups)
            ]
            random.shuffle(places)
            while places:
                yield list(readers.map(read, places[:WINDOW_GROUPS]))
                del places[:WINDOW_GROUPS]


def _footer(shard: Part) -> pq.FileMetaData:
    with shard.parquet() as file:
        return file.metadata
