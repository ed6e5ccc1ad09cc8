import os

import fsspec
import pyarrow.csv
import pytest

import gsla4rec
from gsla4rec.pipeline.ingest.demo import synthetic_clicks
from gsla4rec.storage.urls import Url
from tests.scale.servers import BUCKET, DaskCluster, S3Server


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    server = S3Server(tmp_path_factory.mktemp("s3"))
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in server.environment.items():
            patch.setenv(name, value)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        try:
            server.start()
            yield server
        finally:
            server.stop()


@pytest.fixture
def cluster(s3, tmp_path_factory):
    cluster = DaskCluster(tmp_path_factory.mktemp("dask"))
    yield cluster
    cluster.stop()


@pytest.fixture
def url(s3):
    return Url(f"s3://{BUCKET}/{os.urandom(8).hex()}")


@pytest.fixture(scope="session")
def clicks():
    """Enough for several files of samples."""
    return synthetic_clicks(sessions=50_000, items=2000)


@pytest.fixture(scope="session")
def logs(clicks, tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("logs"), len(clicks) // 3 + 1
    for day in range(3):
        pyarrow.csv.write_csv(clicks.slice(day * rows, rows), folder / f"day{day}.csv")
    return folder


@pytest.fixture(scope="module")
def stored_logs(s3, logs):
    folder = Url(f"s3://{BUCKET}/logs")
    for path in logs.iterdir():
        (folder / path.name).upload(path)
    return folder


@pytest.fixture(scope="session")
def on_threads(logs, tmp_path_factory):
    return gsla4rec.prepare(logs, out=tmp_path_factory.mktemp("threads"))
