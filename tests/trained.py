"""Fixtures for a small trained model."""

import pytest

import gsla4rec
from gsla4rec.pipeline.ingest.demo import synthetic_clicks

QUICK = {"model.dim": 16, "train.epochs": 2, "train.batch_size": 256}


@pytest.fixture(scope="session")
def demo_clicks():
    return synthetic_clicks(sessions=3000, items=300, seed=1)


@pytest.fixture(scope="session")
def demo_data(demo_clicks, tmp_path_factory):
    settings = QUICK | {"split.valid": 0.2, "prefixes.max_length": 12}
    return gsla4rec.prepare(demo_clicks, out=tmp_path_factory.mktemp("demo"), settings=settings)


@pytest.fixture(scope="session")
def demo_run(demo_data):
    run = gsla4rec.train(demo_data, demo_data.root / "run", device="cpu")
    assert run.record["training"]["rescorer_samples"]
    return run


@pytest.fixture(scope="session")
def demo_report(demo_run):
    return gsla4rec.evaluate(demo_run, device="cpu")
