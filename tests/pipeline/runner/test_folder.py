import json
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import pytest

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.pipeline.prepare import prepare
from gsla4rec.pipeline.runner.folder import Pruned, claim, prune
from gsla4rec.tables.artifacts import Artifacts

OTHER = {"neighbors.top": 3}


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("manifest.json", '{"name": "my app"}', "not written by gsla4rec"),
        ("manifest.json", "notes", "not valid JSON"),
        ("tables/sales.csv", "1,2", "did not write"),
        ("tables", "a file", "Cannot write in"),
    ],
)
def test_another_programs_files_are_never_overwritten(shop_log, tmp_path, name, text, message):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        prepare(shop_log, out=tmp_path)
    assert contents(tmp_path) == {tmp_path / name: text.encode()}


def test_a_folder_of_a_newer_format_is_left_alone(shop_log, shop_artifacts, out):
    (out / "manifest.json").write_text(json.dumps(shop_artifacts.manifest | {"format_version": 99}))
    for act in (lambda: prepare(shop_log, out=out), lambda: prune(out)):
        with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
            act()


def test_a_damaged_manifest_of_ours_is_rebuilt(shop_log, shop_artifacts, out):
    (out / "manifest.json").write_text('{"format": "gsla')
    assert prepare(shop_log, out=out).manifest == shop_artifacts.manifest


def test_prune_removes_only_what_is_superseded(shop_log, out):
    [old_shard, *_] = Artifacts.load(out).parts("shards")
    theirs = [out / "run" / "a.json", out / "tables" / "notes.txt", old_shard.path.with_name("x")]
    for path in theirs:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    manifest = prepare(shop_log, out=out, settings=OTHER).manifest

    assert prune(out).files == 12  # three splits of neighbors and shards, and their markers
    assert not old_shard.path.exists()
    assert all(path.exists() for path in theirs)
    # The manifest holds each stage's time, so it is equal only if nothing had to run again.
    assert prepare(shop_log, out=out, settings=OTHER).manifest == manifest


def test_prune_removes_the_tasks_of_earlier_releases(out):
    (task := out / "tables" / "shards" / ("0" * 24)).mkdir()
    for name in ("receipt.json", "shards-train-00000.parquet"):
        (task / name).write_text("old")
    assert prune(out) == Pruned(files=2, bytes=6, in_use=0)
    assert not task.exists()


def test_prune_spares_the_files_of_a_reader_until_it_is_done(shop_log, out):
    reader = Artifacts.load(out)
    shards = reader.parts("shards")
    prepare(shop_log, out=out, settings=OTHER)
    assert prune(out).in_use == 1
    assert all(shard.is_intact() for shard in shards)
    del reader
    assert prune(out).in_use == 0
    assert not any(shard.path.exists() for shard in shards)


def test_a_second_job_waits_for_the_first(out, monkeypatch):
    with ThreadPoolExecutor(1) as pool, claim(out):
        said = SimpleQueue()
        monkeypatch.setattr(log, "warning", lambda message, *_: said.put(message))
        second = pool.submit(prune, out)
        assert "Waiting" in said.get(timeout=30)
        assert not second.done()
    assert second.result().files == 0
