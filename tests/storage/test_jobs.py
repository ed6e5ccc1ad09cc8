"""A prepared folder and a run at a URL, where there is no lock."""

from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import pytest

import gsla4rec
from gsla4rec import InputError
from gsla4rec.pipeline.runner import folder
from gsla4rec.pipeline.runner.folder import claim, prune
from gsla4rec.storage import locks
from gsla4rec.storage.locks import Lease
from gsla4rec.storage.urls import Url
from tests.helpers import checksums

OTHER = {"neighbors.top": 3}
SMALL = {"model.dim": 8, "train.epochs": 1}


@pytest.fixture
def copied(bucket, shop_artifacts):
    """A local folder, uploaded file by file."""
    for path in shop_artifacts.root.rglob("*"):
        if path.is_file():
            (bucket / path.relative_to(shop_artifacts.root).as_posix()).upload(path)
    return bucket


@pytest.fixture
def warnings(monkeypatch):
    said = SimpleQueue()
    monkeypatch.setattr(locks.log, "warning", lambda message, *_: said.put(message))
    monkeypatch.setattr(locks, "POLL_SECONDS", 0.01)
    return said


def test_an_uploaded_folder_is_reused_checked_and_repaired(copied, shop_log, shop_artifacts, cli):
    assert gsla4rec.prepare(shop_log, out=copied).manifest == shop_artifacts.manifest
    [shard] = gsla4rec.load(copied).parts("shards", "train")
    shard.location.write_bytes(shard.location.read_bytes()[:-1])

    with pytest.raises(InputError, match="does not match its checksum"):
        shard.verify()
    assert shard.location in cli("verify", copied).stderr
    gsla4rec.prepare(shop_log, out=copied)
    assert shard.is_intact()


@pytest.mark.parametrize("name", ["manifest.json", "tables/sales.csv"])
def test_another_programs_files_are_never_overwritten(bucket, shop_log, name):
    (bucket / name).write_bytes(b"{}")
    with pytest.raises(InputError, match="gsla4rec"):
        gsla4rec.prepare(shop_log, out=bucket)
    assert list(bucket.files()) == [bucket / name]


def test_a_job_that_fails_leaves_the_earlier_result_and_resumes(
    copied, shop_log, shop_artifacts, out, monkeypatch
):
    def upload_no_marker_of_shards(url, source, upload=Url.upload):
        if "/shards/" in url and url.name == "marker.json":
            raise ConnectionError
        upload(url, source)

    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        patch.setattr(Url, "upload", upload_no_marker_of_shards)
        gsla4rec.prepare(shop_log, out=copied, settings=OTHER)

    assert gsla4rec.load(copied).manifest == shop_artifacts.manifest
    resumed, unbroken = (gsla4rec.prepare(shop_log, out=o, settings=OTHER) for o in (copied, out))
    assert checksums(resumed) == checksums(unbroken)


def test_prune_spares_a_reader_and_then_removes_what_it_would_locally(copied, shop_log, out):
    reader = gsla4rec.load(copied)
    shards = reader.parts("shards")
    (theirs := shards[0].location.parent / "notes.txt").write_bytes(b"mine")
    for root in (out, copied):
        manifest = gsla4rec.prepare(shop_log, out=root, settings=OTHER).manifest

    assert prune(copied) == folder.Pruned(0, 0, in_use=1)
    del reader
    assert prune(copied).files == prune(out).files > 0
    assert theirs.exists() and not any(shard.location.exists() for shard in shards)
    assert gsla4rec.prepare(shop_log, out=copied, settings=OTHER).manifest == manifest


def test_prune_waits_for_a_job(copied, warnings):
    with ThreadPoolExecutor(1) as pool, claim(copied):
        pruning = pool.submit(prune, copied)
        assert "Waiting" in warnings.get(timeout=30)
        assert not pruning.done()
    assert pruning.result().files == 0


def test_a_job_waits_for_prune(copied, shop_log, warnings):
    with ThreadPoolExecutor(1) as pool, Lease(copied / "tables", "prune"):
        job = pool.submit(gsla4rec.prepare, shop_log, out=copied)
        assert "being pruned" in warnings.get(timeout=30)
        assert not job.done()
    assert job.result().root == copied


def test_a_killed_process_lease_lapses(bucket, monkeypatch):
    with Lease(bucket, "killed") as killed, Lease(bucket, "next") as lease:
        assert lease.others() == ["killed"]
        later = locks.time.time() + locks.TERM + 1
        monkeypatch.setattr(locks.time, "time", lambda: later)
        assert lease.others() == []
        assert not killed.file.exists()


def test_a_new_run_removes_the_old_one_unless_another_trainer_is_at_work(bucket, shop_artifacts):
    def weights_after(seed):
        gsla4rec.train(shop_artifacts, bucket, settings=SMALL | {"train.seed": seed}, threads=1)
        return sum(file.suffix == ".safetensors" for file in bucket.files())

    assert weights_after(1) == 2
    with Lease(bucket, "job"):
        assert weights_after(2) == 4
    assert weights_after(3) == 2


def test_interim_files_go_only_while_no_other_job_is_at_work_or_can_start(bucket):
    with claim(bucket) as lock:
        with lock.try_exclusive() as is_exclusive, Lease(bucket / "tables", "job") as newcomer:
            assert is_exclusive and "prune" in newcomer.others()
        with Lease(bucket / "tables", "job"), lock.try_exclusive() as is_exclusive:
            assert not is_exclusive


def test_a_file_with_an_unchanged_etag_is_not_downloaded_again(bucket, shop_log, monkeypatch):
    def stat_with_etag(url, stat=Url.stat):
        return stat(url)._replace(etag=str(hash(url.read_bytes())))

    monkeypatch.setattr(Url, "stat", stat_with_etag)
    (log := bucket / "clicks.csv").upload(shop_log)
    manifest = gsla4rec.prepare(log, out=bucket / "out").manifest
    monkeypatch.delattr(Url, "download")
    assert gsla4rec.prepare(log, out=bucket / "out").manifest == manifest
