"""The same jobs on threads, on Dask and on S3, also when a worker or the store goes down."""

import json
import subprocess
import sys
import threading
import time
import tracemalloc
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import dask
import pytest

import gsla4rec
from gsla4rec import InputError
from gsla4rec.pipeline.runner.store import open_store
from gsla4rec.storage import ranges
from gsla4rec.storage.urls import Url
from tests.helpers import checksums
from tests.ranks import torchrun
from tests.scale.servers import ACCESS_KEY, BUCKET, HOST, SECRET_KEY, stop, wait_for

SMALL = {"model.dim": 8, "train.epochs": 3, "model.rescorer": False}
TRAINING = ["--threads", 1, *(word for k, v in SMALL.items() for word in ("--set", f"{k}={v}"))]
IMPATIENT = """
import os, gsla4rec.storage.requests as requests
requests.PATIENCE, os.environ["AWS_MAX_ATTEMPTS"] = 0.5, "1"
"""


@contextmanager
def running(*words, prelude=""):
    program = f"{prelude}\nfrom gsla4rec.cli import main; main()"
    command = [sys.executable, "-c", program, *map(str, words)]
    job = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    try:
        yield job
    finally:
        stop(job)


def ending(job):
    said = job.communicate(timeout=400)[0]
    assert not any(text in said for text in ("Traceback", ACCESS_KEY, SECRET_KEY)), said
    return job.returncode, said


def run(*words):
    with running(*words) as job:
        return ending(job)


def intact(root):
    artifacts = gsla4rec.load(root)
    assert all(part.is_intact() for part in artifacts.all_parts)
    return checksums(artifacts)


@pytest.fixture(scope="module")
def on_s3(stored_logs):
    return gsla4rec.prepare(stored_logs, out=f"s3://{BUCKET}/prepared").root


@pytest.fixture(scope="module")
def local_run(on_threads, tmp_path_factory):
    return gsla4rec.train(on_threads, tmp_path_factory.mktemp("run"), settings=SMALL, threads=1)


@pytest.fixture
def downloads(monkeypatch):
    urls, download = [], Url.download
    monkeypatch.setattr(Url, "download", lambda url, to: urls.append(url) or download(url, to))
    return urls


def test_s3_gives_the_bytes_of_threads(on_s3, on_threads):
    assert intact(on_s3) == checksums(on_threads)
    query = "SELECT split, count(*), sum(target) FROM prefixes GROUP BY ALL ORDER BY ALL"
    assert gsla4rec.load(on_s3).sql(query).equals(on_threads.sql(query))
    assert gsla4rec.load(on_s3).scan("items").collect().equals(on_threads.scan("items").collect())


def test_dask_gives_the_bytes_of_threads(cluster, logs, on_threads, tmp_path):
    gsla4rec.prepare(logs, out=tmp_path, executor=cluster.address)
    assert intact(tmp_path) == checksums(on_threads)


def test_dask_on_s3_moves_no_file_through_the_client_and_leaves_no_scratch(
    cluster, stored_logs, on_threads, url, downloads
):
    prepared = gsla4rec.prepare(stored_logs, out=url, executor=cluster.address)

    assert downloads == []
    assert checksums(prepared) == checksums(on_threads)
    assert not list(cluster.folder.glob("*/*gsla4rec*"))


def test_a_frame_reaches_the_workers_through_the_store(cluster, clicks, url, tmp_path):
    prepared = gsla4rec.prepare(clicks[:5000], out=url, executor=cluster.address)

    assert checksums(prepared) == checksums(gsla4rec.prepare(clicks[:5000], out=tmp_path))
    assert not (url / "tables" / "frames").files()


def test_a_worker_killed_mid_stage_changes_nothing(cluster, stored_logs, on_threads, url):
    with running("prepare", stored_logs, "--out", url, "--executor", cluster.address) as job:
        wait_for((url / "tables" / "index").files)
        half_made = wait_for(lambda: next(cluster.folder.glob("*/.*/.*/*.parquet"), None))
        stop(cluster.workers[half_made.parents[2]])
        status, said = ending(job)

    assert status == 0, said
    assert intact(url) == checksums(on_threads)
    assert not any(SECRET_KEY in log.read_text() for log in cluster.folder.rglob("log"))


def test_a_scheduler_that_dies_is_reported_and_threads_resume(
    cluster, stored_logs, on_threads, url
):
    with running("prepare", stored_logs, "--out", url, "--executor", cluster.address) as job:
        wait_for((url / "tables" / "sessions").files)
        cluster.stop()
        said = job.communicate(timeout=400)[0]  # with whatever Dask itself logs

    assert job.returncode == 1 and "Error: The Dask scheduler at" in said, said
    assert checksums(gsla4rec.prepare(stored_logs, out=url)) == checksums(on_threads)


def test_a_scheduler_that_dies_between_stages_is_reported_too(cluster, tmp_path):
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "3s"}),
        pytest.raises(ConnectionError, match="is gone"),
        open_store(tmp_path, executor=cluster.address) as store,
    ):
        cluster.stop()
        time.sleep(1)  # the client is then trying to reconnect
        store.pool.map(max, [1, 2])


def test_a_cached_job_downloads_nothing(on_s3, stored_logs, downloads):
    before = gsla4rec.load(on_s3).manifest
    assert gsla4rec.prepare(stored_logs, out=on_s3).manifest == before
    assert downloads == []


def test_a_replaced_log_is_read_again_and_a_damaged_table_is_rebuilt(url, shop_log):
    log, text = url / "clicks.csv", shop_log.read_bytes()
    log.write_bytes(text)
    first = gsla4rec.prepare(log, out=url / "out")
    [items] = first.parts("items")
    items.location.write_bytes(bytes(items.size))
    with pytest.raises(InputError, match="does not match its checksum"):
        items.verify()
    assert intact(gsla4rec.prepare(log, out=url / "out").root) == checksums(first)

    log.write_bytes(text.replace(b",i1", b",j1").replace(b",i2", b",j2"))
    assert "j1" in gsla4rec.prepare(log, out=url / "out").sql("SELECT item FROM items")["item"]


def test_the_trainer_streams_shards_and_stores_no_secret(on_s3, local_run, downloads, monkeypatch):
    reads, fetch = [], ranges.RangeFile._fetch_range
    monkeypatch.setattr(
        ranges.RangeFile, "_fetch_range", lambda *read: reads.append(read) or fetch(*read)
    )

    stored = gsla4rec.train(on_s3, on_s3 / "run", settings=SMALL, threads=1)

    assert stored.record["files"] == local_run.record["files"]
    assert not [url for url in downloads if "shards" in url]
    shards = gsla4rec.load(on_s3).parts("shards", "train")
    assert max(end - start for file, start, end in reads if "shards-train" in file.path) < (
        max(shard.size for shard in shards) / 10
    )
    served = gsla4rec.Recommender.load(stored.root).recommend(["demo-0023"])
    assert served == gsla4rec.Recommender.load(local_run).recommend(["demo-0023"])
    for file in on_s3.files():
        assert not any(key.encode() in file.read_bytes() for key in (ACCESS_KEY, SECRET_KEY))


@pytest.mark.parametrize("outage", ["short", "long"])
@pytest.mark.parametrize("verb", ["prepare", "train"])
def test_a_restart_of_the_store_ends_in_the_right_result(
    s3, stored_logs, on_s3, on_threads, local_run, url, verb, outage
):
    source, sign = (stored_logs, "/sessions/") if verb == "prepare" else (on_s3, "/checkpoint-")
    words = [verb, source, "--out", url, *(TRAINING if verb == "train" else [])]

    with running(*words, prelude=IMPATIENT if outage == "long" else "") as job:
        wait_for(lambda: any(sign in file for file in url.files()))
        s3.stop()
        try:
            assert job.poll() is None
            if outage == "long":
                job.wait(120)
        finally:
            s3.start()
        status, said = ending(job)

    if outage == "long":
        assert status == 1 and "does not answer" in said and "again to resume" in said, said
        status, said = run(*words)
    assert status == 0, said
    if verb == "prepare":
        assert intact(url) == checksums(on_threads)
    else:
        assert gsla4rec.Run.load(url).record["files"] == local_run.record["files"]


def test_two_jobs_on_one_url_leave_the_result_of_one(url, shop_log, shop_artifacts, tmp_path):
    other = gsla4rec.prepare(shop_log, out=tmp_path, settings={"split.test": 0.2})
    words = ["prepare", shop_log, "--out", url]
    with running(*words) as first, running(*words, "--set", "split.test=0.2") as second:
        assert [ending(job)[0] for job in (first, second)] == [0, 0]

    status, said = run("prune", url, "--json")
    assert status == 0 and json.loads(said)["files"] > 0
    assert intact(url) in (checksums(shop_artifacts), checksums(other))


def test_wrong_credentials_are_named_but_not_shown(on_s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")
    status, said = run("inspect", on_s3)
    assert status == 2 and "Check the credentials" in said and "a-wrong-secret" not in said


def test_an_expired_token_is_named(s3, monkeypatch):
    class Expired(BaseHTTPRequestHandler):
        """Answers as S3 does: the reason is in the body, which a reply to HEAD lacks."""

        def do_HEAD(self):
            self.send_response(400)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            message = "<Message>The provided token has expired.</Message>"
            self.wfile.write(f"<Error><Code>ExpiredToken</Code>{message}</Error>".encode())

    with ThreadingHTTPServer((HOST, 0), Expired) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{HOST}:{server.server_port}")
        status, said = run("inspect", f"s3://{BUCKET}/data")
        server.shutdown()
    assert status == 2 and "token has expired" in said and "Trying again" not in said, said


def test_a_download_streams_to_the_disk(url, tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(160_000_000)
    (url / "large").upload(tmp_path / "large")
    tracemalloc.start()
    try:
        (url / "large").download(tmp_path / "copy")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (tmp_path / "copy").stat().st_size == 160_000_000
    assert peak < 20_000_000


def test_a_web_server_can_hold_a_log_but_no_output(shop_log, shop_artifacts, tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=shop_log.parent)
    with ThreadingHTTPServer((HOST, 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site = f"http://{HOST}:{server.server_port}"
        prepared = gsla4rec.prepare(f"{site}/{shop_log.name}", out=tmp_path)
        with pytest.raises(InputError, match="no log file at"):
            gsla4rec.prepare(f"{site}/gone.csv", out=tmp_path)
        with pytest.raises(InputError, match="read-only"):
            gsla4rec.prepare(shop_log, out=f"{site}/out")
        server.shutdown()
    assert checksums(prepared) == checksums(shop_artifacts)


def test_the_commands_that_read_work_on_s3(url, shop_log):
    assert run("run", shop_log, "--out", url, *TRAINING)[0] == 0
    for words in (
        ["inspect", url, "--session", "s7"],
        ["sql", url, "FROM shards LIMIT 1", "--out", url / "one.parquet"],
        ["verify", url],
        ["report", url, "--out", url / "report.html"],
        ["recommend", url / "run", "--sessions", shop_log, "--out", url / "next.parquet"],
    ):
        status, said = run(*words)
        assert status == 0, said
    assert {"one.parquet", "report.html", "next.parquet"} <= {file.name for file in url.files()}
    assert not [file for file in url.files() if ".leases" in file]


def test_two_ranks_train_on_s3_as_they_do_locally(url, shop_log, shop_artifacts, tmp_path):
    gsla4rec.prepare(shop_log, out=url)
    for data, out in ((url, url / "run"), (shop_artifacts.root, tmp_path)):
        torchrun("-m", "gsla4rec", "train", data, "--out", out, "--device", "cpu", *TRAINING)

    there, here = (gsla4rec.Run.load(root).record for root in (url / "run", tmp_path))
    assert (there["training"]["ranks"], there["files"]) == (2, here["files"])
