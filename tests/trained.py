"""Fixtures for a small trained model."""

from unittest import mock

import pytest

import gsla4rec
from gsla4rec.pipeline.ingest.demo import synthetic_clicks
from gsla4rec.training import rescorer_fit

QUICK = {"model.dim": 16, "train.epochs": 2, "train.batch_size": 256}


def short_fit():
    """A fraction of the re-scorer's usual steps, which take most of a small training's time."""
    return mock.patch.multiple(rescorer_fit, CROSS_FITTED_EPOCHS=1, FEWEST_STEPS=0)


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
