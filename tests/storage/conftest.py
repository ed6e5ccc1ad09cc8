import os

import pytest

import gsla4rec
from gsla4rec.storage.urls import Url

SMALL = {"model.dim": 8, "train.epochs": 1}


def new_bucket():
    return Url(f"memory://{os.urandom(8).hex()}")


@pytest.fixture(autouse=True)
def away_from_home(tmp_path, monkeypatch):
    """No test may make a local folder out of a URL, or touch the user's cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(tmp_path.glob("*:"))


@pytest.fixture
def bucket():
    return new_bucket()


@pytest.fixture(scope="session")
def stored_log(shop_log):
    url = new_bucket() / "logs" / shop_log.name
    url.upload(shop_log)
    return url


@pytest.fixture(scope="session")
def stored_data(stored_log):
    return gsla4rec.prepare(stored_log.parent, out=new_bucket() / "data").root


@pytest.fixture(scope="session")
def stored_run(stored_data):
    return gsla4rec.train(stored_data, stored_data / "run", settings=SMALL, threads=1).root


@pytest.fixture(scope="session")
def local_run(shop_artifacts, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return gsla4rec.train(shop_artifacts, out, settings=SMALL, threads=1).root
