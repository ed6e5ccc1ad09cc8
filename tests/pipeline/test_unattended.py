"""Real processes that are killed, run out of space or meet each other."""

import itertools
import signal
import subprocess
import sys

import pytest

from gsla4rec.pipeline.prepare import prepare
from gsla4rec.tables.artifacts import Artifacts

# Every output appears by a rename, so the states between renames are all that a kill can leave.
KILL_AT_RENAME = """
import itertools, os, sys
renames = itertools.count(1)
def hook(event, arguments):
    if event == "os.rename" and str(arguments[1]).startswith({out!r}) and next(renames) == {nth}:
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
"""
FILL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"
MAIN = "from gsla4rec.cli import main; main()"
OTHER = ("--set", "split.test=0.2")


def start(*words, prelude=""):
    command = [sys.executable, "-B", "-c", f"{prelude}\n{MAIN}", "prepare", *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def finish(process):
    _, stderr = process.communicate(timeout=120)
    return process.returncode, stderr


def whole(root):
    """The checksums of a folder's tables, each borne out by its file."""
    artifacts = Artifacts.load(root)
    parts = [part for table in artifacts.tables for part in artifacts.parts(table)]
    assert all(part.is_intact() for part in parts)
    return [part.checksum for part in parts]


@pytest.fixture(scope="module")
def unbroken(shop_log, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    return whole(prepare(shop_log, out=out, settings={"split.test": 0.2}).root)


def test_a_job_killed_again_and_again_resumes_to_the_same_bytes(shop_log, out, unbroken):
    earlier = whole(out)
    for kills, nth in enumerate(itertools.chain([2, 5, 7, 8] * 2, range(11, 200, 7))):
        prelude = KILL_AT_RENAME.format(out=str(out), nth=nth)
        status, stderr = finish(start(shop_log, "--out", out, *OTHER, prelude=prelude))
        if status == 0:
            assert kills >= 8
            break
        assert status == -signal.SIGKILL, stderr
        assert whole(out) == earlier
    assert whole(out) == unbroken
    assert not list(out.rglob("*.tmp"))


@pytest.mark.parametrize("size", [100, 6000])
def test_a_full_disk_is_reported_and_the_rerun_completes(shop_log, out, unbroken, size):
    earlier = whole(out)
    job = start(shop_log, "--out", out, *OTHER, prelude=FILL_DISK.format(size=size))
    status, stderr = finish(job)
    assert status == 1
    assert "A disk is full" in stderr and "File too large" in stderr and "Traceback" not in stderr
    assert whole(out) == earlier
    assert not list(out.rglob("*.tmp"))
    assert whole(prepare(shop_log, out=out, settings={"split.test": 0.2}).root) == unbroken


def test_two_jobs_on_one_folder_leave_the_result_of_one(
    shop_log, shop_artifacts, unbroken, tmp_path
):
    jobs = [start(shop_log, "--out", tmp_path, *settings) for settings in ((), OTHER)]
    assert [finish(job)[0] for job in jobs] == [0, 0]
    assert whole(tmp_path) in (whole(shop_artifacts.root), unbroken)
