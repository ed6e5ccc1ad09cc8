"""Stores a small prepared folder and run, which every later release must open.

Run `python -m tests.formats.make NAME` when a format version is released. Never remake one.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import gsla4rec
from gsla4rec.neighbors import search
from gsla4rec.pipeline.ingest.demo import synthetic_clicks

SESSION = ["demo-03", "demo-11", "demo-03"]
SETTINGS = {
    "split": {"test": 0.05, "valid": 0.5},
    "evidence.candidates": 4,
    "scored.valid": 2048,
    "model": {"dim": 8, "pauses": True},
    "train.epochs": 2,
}


def observe(folder):
    """What a user would see of a stored folder and its run."""
    data, recommender = gsla4rec.load(folder), gsla4rec.Recommender.load(folder / "run")
    return {
        "rows": {table: len(data.scan(table).collect()) for table in data.tables},
        "metrics": {s: gsla4rec.evaluate(folder / "run", s)["metrics"] for s in ("valid", "test")},
        "scores": {entry["item"]: entry["score"] for entry in recommender.recommend(SESSION, k=5)},
    }


def make(folder):
    both_indexes = mock.patch.multiple(search, PAIRS_FROM=0, MOST_ENTRIES=2)
    with tempfile.TemporaryDirectory() as scratch, both_indexes:
        data = gsla4rec.prepare(synthetic_clicks(1200, 40), out=scratch, settings=SETTINGS)
        run = gsla4rec.train(data, data.root / "run")
        (run.root / "run.json").write_text(json.dumps(run.record | {"artifacts": [".."]}))
        tables = [part.path for part in data.all_parts]
        for file in [data.root / "manifest.json", *tables, *run.root.glob("*.*")]:
            copy = folder / file.relative_to(data.root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    (folder / "expected.json").write_text(json.dumps(observe(folder), indent=2) + "\n")


if __name__ == "__main__":
    target = Path(__file__).parent / sys.argv[1]
    target.mkdir()
    make(target)
