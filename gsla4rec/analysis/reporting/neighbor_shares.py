"""The share of samples that would have a neighbour under each `neighbors.threshold`.

From the folder's own threshold up, the stored neighbours give the answer exactly. Below it they
say nothing of the samples that have none, so a draw of those is searched again with no threshold.
"""

from dataclasses import dataclass, replace

import numpy as np
from duckdb import DuckDBPyConnection

from gsla4rec.analysis.inspection.queries import fetch
from gsla4rec.settings.samples import Neighbors
from gsla4rec.tables.artifacts import Artifacts
from gsla4rec.tables.database import query
from gsla4rec.tables.ragged import Ragged
lazy from gsla4rec.neighbors.search import search_neighbors
lazy from gsla4rec.pipeline.samples.indexing import MappedArrays, open_history

SEARCHED = 5000  # samples of each split


@dataclass(frozen=True)
class NeighborShares:
    settings: Neighbors
    curves: dict[str, dict[float, float]]  # by split, then by rising threshold

    def stored(self, split: str) -> float:
        return self.curves[split][self.settings.threshold]


def measure_neighbor_shares(artifacts: Artifacts, connection: DuckDBPyConnection) -> NeighborShares:
    settings = Neighbors(**artifacts.manifest["settings"]["neighbors"])
    thresholds = sorted({step / 100 for step in range(101)} | {settings.threshold})
    curves: dict[str, dict[float, float]] = {}
    for row in fetch(connection, "report/neighbor_shares", thresholds=thresholds):
        curves.setdefault(row["split"], {})[row["threshold"]] = row["share"]
    lower = [threshold for threshold in thresholds if threshold < settings.threshold]
    for split, curve in curves.items():
        if lower and (unmatched := 1 - curve[settings.threshold]):
            best = _search_unmatched(artifacts, connection, split, settings)
            for threshold in lower:
                curve[threshold] += unmatched * float(np.mean(best >= threshold))
    return NeighborShares(settings, curves)


def _search_unmatched(
    artifacts: Artifacts, connection: DuckDBPyConnection, split: str, settings: Neighbors
) -> np.ndarray:
    """The best Jaccard similarity of each drawn sample, or −1 if it shares no item with any."""
    parameters = {"split": split, "most": SEARCHED}
    drawn = connection.sql(query("report/unmatched_prefixes.sql"), params=parameters)
    samples = drawn.to_arrow_table()
    for array in artifacts.index:
        array.verify()
    index = MappedArrays({array.table: array.path for array in artifacts.index})
    sessions = (part.path for part in artifacts.history())  # read only if there is no index
    visible = sum(part.rows for part in artifacts.history(split))
    found = search_neighbors(
        open_history(sessions, artifacts.manifest["tables"]["items"]["rows"], index),
        Ragged.from_arrow(samples["prefix"]),
        samples["session_id"].to_numpy().clip(max=visible),
        replace(settings, threshold=0.0),
    ).jaccard
    best = np.full(len(samples), -1.0)
    np.maximum.at(best, found.rows, found.values)
    return best
