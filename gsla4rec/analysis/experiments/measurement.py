"""What a sweep measures of one finished model. It is kept, so that test is read once."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gsla4rec.evaluation.evaluate import CUTOFFS, assess
from gsla4rec.evaluation.outcomes import MODEL
from gsla4rec.model.batch import Queries
from gsla4rec.model.device import choose_device, torch_threads
from gsla4rec.storage.files import atomic
from gsla4rec.tables.artifacts import Artifacts
from gsla4rec.tables.held_out import read_scored
from gsla4rec.training.run import Run

TIMED_SAMPLES = 4096
_FIGURES = b"figures"


@dataclass(frozen=True)
class Measurement:
    evaluation: dict[str, Any]  # as `evaluate` reports the test split
    inference: dict[str, float]
    ranks: pa.Table  # of each test sample's target


def measure(run: Run, data: Artifacts, path: Path, device: str, threads: int | None) -> Measurement:
    """As stored at `path`, or else taken now and stored there."""
    with suppress(OSError, pa.ArrowInvalid):
        ranks = pq.read_table(path)
        return Measurement(**json.loads(ranks.schema.metadata[_FIGURES]), ranks=ranks)
    evaluation, outcomes = assess(run, data, "test", CUTOFFS, device, threads)
    inference = time_inference(run, data, device, threads)
    figures = json.dumps({"evaluation": evaluation, "inference": inference})
    columns = {"session_id": outcomes.session_ids, "length": outcomes.lengths}
    ranks = pa.table(columns | {"rank": outcomes.ranks[MODEL]}, metadata={_FIGURES: figures})
    with atomic(path) as temporary:
        pq.write_table(ranks, temporary)
    return Measurement(evaluation, inference, ranks)


def time_inference(run: Run, data: Artifacts, device: str, threads: int | None) -> dict[str, float]:
    """Milliseconds of wall time and of CPU time to rank the catalogue for one prepared sample."""
    hops = run.settings.neighbors.hops
    groups = [Queries.from_arrow(*rows, hops) for rows in read_scored(data, "test", TIMED_SAMPLES)]
    with torch_threads(threads):
        ranker = run.ranker(choose_device(device))
        ranker.rank(groups[0], CUTOFFS[-1])  # to warm up
        wall, cpu = time.perf_counter(), time.process_time()
        samples = sum(len(ranker.rank(queries, CUTOFFS[-1]).model.items) for queries in groups)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return {"inference_ms": 1000 * wall / samples, "inference_cpu_ms": 1000 * cpu / samples}
