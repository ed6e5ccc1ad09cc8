"""The trainer and its shard stream."""

import copy
import math
import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import gsla4rec
from benchmarks.timing import timed
from gsla4rec.model.batch import Batch
from gsla4rec.storage.files import checksum
from gsla4rec.tables.artifacts import Artifacts
from gsla4rec.tables.signals import GROUP_SAMPLES
from gsla4rec.training.loader import ShardLoader
from gsla4rec.training.losses import COLUMNS

TWO_BARE_EPOCHS = {"train.epochs": 2, "train.refit": False, "model.rescorer": False}


def train(data: str, samples: int, threads: int) -> dict[str, Any]:
    """Seconds per sample in the second pass over about `samples` of the training shards."""
    with tempfile.TemporaryDirectory() as folder:
        sampled = _sampled(gsla4rec.load(data), samples, Path(folder) / "shard.parquet")
        run = gsla4rec.train(
            sampled, Path(folder) / "run", settings=TWO_BARE_EPOCHS, device="cpu", threads=threads
        )
    (shard,) = sampled.parts("shards")
    return {
        "seconds": run.record["training"]["epochs"][-1]["seconds"] / shard.rows,
        "work": {
            "items": sampled.manifest["tables"]["items"]["rows"],
            "batch size": run.settings.train.batch_size,
        },
        "dim": run.settings.model.dim,
        "precision": run.record["training"]["precision"],
    }


def stream(data: str, batch_size: int) -> dict[str, Any]:
    """Seconds per sample in the second pass from the training shards to batches of tensors."""
    artifacts = gsla4rec.load(data)
    hops = artifacts.manifest["settings"]["neighbors"]["hops"]
    shards = artifacts.parts("shards", "train")

    def sweep() -> int:
        tables = ShardLoader(shards, batch_size).batches(COLUMNS, [0])
        return sum(len(Batch.from_arrow(table, hops).last_clicks) for table in tables)

    sweep()
    seconds, samples = timed(sweep)
    return {"seconds": seconds / samples, "work": {"samples": samples}}


def _sampled(artifacts: Artifacts, samples: int, path: Path) -> Artifacts:
    """The same catalogue with one shard: an equal share of each training shard, all shuffled."""
    shards = artifacts.parts("shards", "train")
    share = samples / sum(shard.rows for shard in shards)
    heads = (
        next(pq.ParquetFile(shard.path).iter_batches(math.ceil(share * shard.rows)))
        for shard in shards
    )
    table = pa.Table.from_batches(heads)
    codec = pq.read_metadata(shards[0].path).row_group(0).column(0).compression
    pq.write_table(table, path, GROUP_SAMPLES, compression=codec.replace("UNCOMPRESSED", "NONE"))
    manifest = copy.deepcopy(artifacts.manifest)
    part = {"split": "train", "rows": len(table), "checksum": checksum(path)}
    manifest["tables"]["shards"] |= {"files": [str(path)], "parts": [part]}
    return Artifacts(artifacts.root, manifest)
