import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from gsla4rec.storage.files import atomic
from gsla4rec.storage.folder import Folder
from gsla4rec.storage.scratch import job_scratch, made_once


def test_a_job_clears_up_after_a_killed_job_but_not_after_a_running_one(tmp_path):
    with job_scratch(tmp_path) as killed:
        pass
    (killed / "spill").mkdir(parents=True)
    (tmp_path / "notes").mkdir()

    with job_scratch(tmp_path) as running, job_scratch(tmp_path) as second:
        assert set(tmp_path.iterdir()) == {running, second, tmp_path / "notes"}

    assert list(tmp_path.iterdir()) == [tmp_path / "notes"]


def test_a_shared_folder_is_made_once_and_never_seen_half_made(tmp_path):
    made = []

    def fail(folder):
        (folder / "half").touch()
        raise OSError

    def make(folder):
        made.append(folder)
        (folder / "whole").touch()

    with pytest.raises(OSError):
        made_once(tmp_path / "shared", fail)
    with ThreadPoolExecutor(4) as pool:
        folders = list(pool.map(made_once, [tmp_path / "shared"] * 8, [make] * 8))

    assert len(made) == 1
    assert {path.name for folder in folders for path in folder.iterdir()} == {"whole"}


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
        RuntimeError("No space left on device"),
    ],
)
@pytest.mark.parametrize(
    "writing", [job_scratch, lambda root: atomic(root / "a"), lambda root: Folder.at(root).drafts()]
)
def test_a_full_disk_is_named_whichever_engine_meets_it(tmp_path, writing, error):
    with pytest.raises(OSError, match=f"disk is full.*{tmp_path}.*Make room"), writing(tmp_path):
        raise error
    assert not list(tmp_path.iterdir())
