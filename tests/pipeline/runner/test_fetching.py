import hashlib
import os

import pytest

from gsla4rec import InputError
from gsla4rec.pipeline.buckets import Partition
from gsla4rec.storage.stored import local_inputs
from gsla4rec.storage.urls import Url
from gsla4rec.tables.artifacts import Part


def stored(content):
    (url := Url(f"memory://{os.urandom(8).hex()}/part.parquet")).write_bytes(content)
    return Part(url, hashlib.sha256(content).hexdigest(), table="events")


def copies(scratch):
    return sorted(path.read_bytes() for path in scratch.rglob("*.parquet"))


def test_parts_at_any_depth_become_local_and_are_shared(tmp_path):
    first, second = stored(b"1"), stored(b"2")
    task = {"part": first, "deep": [(Partition([first, second], 0), 7)]}

    with local_inputs(task, tmp_path) as local:
        [(log, seven)] = local["deep"]
        assert ([part.path.read_bytes() for part in log.files], seven) == ([b"1", b"2"], 7)
        assert local["part"] == log.files[0]
    first.location.unlink()
    with local_inputs(task, tmp_path) as again:
        assert again == local


def test_only_copies_that_no_task_is_using_are_evicted(tmp_path, monkeypatch):
    monkeypatch.setattr("gsla4rec.storage.stored.IDLE_BYTES", 0)
    running, shared, done, new = (stored(b"%d" % number) for number in range(4))
    with local_inputs({"parts": [running]}, tmp_path):
        with local_inputs({"parts": [shared, done]}, tmp_path):
            pass
        shared.location.unlink()
        with local_inputs({"parts": [shared, new]}, tmp_path):
            assert copies(tmp_path) == [b"0", b"1", b"3"]


def test_a_download_with_other_bytes_never_reaches_a_task(tmp_path):
    (part := stored(b"1")).location.write_bytes(b"2")
    with pytest.raises(InputError, match="has changed"), local_inputs({"part": part}, tmp_path):
        pass
