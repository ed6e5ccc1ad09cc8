"""A `Folder` and its files behave alike on a disk and in a store."""

import hashlib

import pytest

from gsla4rec import InputError
from gsla4rec.storage.folder import Folder
from gsla4rec.storage.locks import pin, pinned
from gsla4rec.storage.scratch import temporary_name


@pytest.fixture(params=["disk", "store"])
def folder(request, tmp_path, bucket):
    folder = Folder.at((tmp_path if request.param == "disk" else bucket) / "run [1]")
    with folder.lock():
        yield folder


def add(folder, name, content=b"1", **options):
    with folder.drafts() as drafts:
        (drafts / "draft").write_bytes(content)
        return folder.add(drafts / "draft", name, **options)


def test_a_file_is_added_and_copied_under_its_checksum(folder):
    digest = hashlib.sha256(b"1").hexdigest()
    file = add(folder, "index.a.npy", hashed=True)
    copy = folder.copy(file, "copy")

    assert sorted(folder.names()) == [f"copy-{digest[:24]}.npy", f"index.a-{digest[:24]}.npy"]
    assert (copy.checksum, copy.verified_path().read_bytes()) == (digest, b"1")


def test_a_damaged_or_missing_file_is_neither_read_nor_copied(folder):
    file = add(folder, "a.npy")
    file.location.write_bytes(b"2")
    for fault in ("does not match its checksum", "is missing"):
        assert file.checked() is None
        for use in (file.verify, file.verified_path, lambda: folder.copy(file, "copy")):
            with pytest.raises(InputError, match=fault):
                use()
        folder.remove(["a.npy"])
    assert folder.names() == []


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*", ["a.csv", "sub/b.csv"]),
        ("**/*.csv", ["a.csv", "sub/b.csv"]),
        ("s*", ["sub/b.csv"]),
        ("_t*/*", ["_tmp/c.csv"]),
        ("gone", []),
    ],
)
def test_a_glob_gives_files_and_the_contents_of_folders(folder, pattern, expected):
    for name in ("a.csv", ".a.csv", "sub/b.csv", "sub/_SUCCESS", "_tmp/c.csv"):
        add(folder, name)
    assert sorted(folder.files(pattern, skip=lambda name: name.startswith("_"))) == expected
    assert sorted(folder.names()) == [".a.csv", "a.csv"]


def test_a_file_is_pinned_until_its_reader_is_done(folder):
    names = [add(folder, name).location.name for name in ("a.json", "b.json")]
    unpin = pin(folder.root, "a.json")
    assert pinned(folder.root, names) == {"a.json"}
    unpin()
    assert pinned(folder.root, names) == set()


def test_a_mirror_uploads_files_that_grow(folder):
    with folder.mirror("curves") as (local, upload):
        local.mkdir(exist_ok=True)
        for content in (b"1", b"12"):
            (local / "events").write_bytes(content)
            upload()
            assert (folder.root / "curves" / "events").read_bytes() == content


def test_the_next_writer_removes_the_drafts_of_a_killed_one(tmp_path):
    (temporary_name(tmp_path / "drafts") / "half").mkdir(parents=True)
    (theirs := temporary_name(tmp_path / "report.html")).touch()
    with Folder.at(tmp_path).lock():
        assert list(tmp_path.iterdir()) == [theirs]
