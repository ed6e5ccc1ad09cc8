"""Why an item was recommended: its signals, and the earlier sessions that voted for it."""

import hashlib
import mmap
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gsla4rec.common.errors import InputError
from gsla4rec.neighbors.evidence import voters
from gsla4rec.serving.live import LiveModel, Sessions
from gsla4rec.tables.signals import POPULARITY, SIGNALS
from gsla4rec.training.run import Run

NEIGHBORS_SHOWN = 3
NETWORK_DEPTH = 1000


class Explainer:
    def __init__(self, run: Run) -> None:
        """Its sessions are mapped now and read later, since retraining deletes their files."""
        self._maps = dict.fromkeys(run.stored("history"), b"")
        for file in self._maps:
            with suppress(InputError, OSError, ValueError), file.path.open("rb") as opened:
                mapped: Any = mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ, trackfd=False)
                self._maps[file] = mapped

    def explain(self, model: LiveModel, session: Sessions, items: list[int]) -> Iterator[dict]:
        prefixes = model.prefixes(session)[0]
        prefix = prefixes.values
        queries, popularity = model.queries(session), model.ranker.popularity
        by_network = model.ranker.rank(queries, NETWORK_DEPTH).network.items[0].tolist()
        signals = dict(zip(queries.items.tolist(), queries.signals.T.tolist(), strict=True))
        matches = list(
            voters(model.history, model.searchable(prefixes).values, model.settings.evidence)
        )
        shown = {item: [m for m in matches if item in m[2]][:NEIGHBORS_SHOWN] for item in items}
        raw_ids = dict(self._raw_ids({match[0] for found in shown.values() for match in found}))
        for item in items:
            yield {
                "signals": {
                    "network_rank": by_network.index(item) + 1 if item in by_network else None,
                    "viewed": int((prefix == item).sum()),
                    **dict(zip(SIGNALS, signals.get(item, [0.0] * len(SIGNALS)), strict=True)),
                    **dict(
                        zip(
                            POPULARITY,
                            popularity[:, item * (item <= model.n_items)].tolist(),
                            strict=True,
                        )
                    ),
                },
                "neighbors": [
                    {
                        "session": raw_ids[session_id],
                        "similarity": similarity,
                        "shared": model.vocabulary.decode_texts(np.intersect1d(clicks, prefix)),
                    }
                    for session_id, similarity, clicks in shown[item]
                ],
            }

    def _raw_ids(self, session_ids: set[int]) -> Iterator[tuple[int, str]]:
        """A session's id is its row in the files. Only the row groups that hold one are read."""
        first = 0
        for file in map(pq.ParquetFile, self._verified):
            for group in range(file.num_row_groups):
                rows = file.metadata.row_group(group).num_rows
                if wanted := [at for at in session_ids if first <= at < first + rows]:
                    names = file.read_row_group(group, ["session"])["session"]
                    yield from ((at, names[at - first].as_py()) for at in wanted)
                first += rows

    @cached_property
    def _verified(self) -> list[pa.Buffer]:
        for file, content in self._maps.items():
            if hashlib.sha256(content).hexdigest() != file.checksum:
                file.refuse()
        return [pa.py_buffer(content) for content in self._maps.values()]
