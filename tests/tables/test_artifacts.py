import shutil
import subprocess
import sys

import pytest

from gsla4rec.common.errors import InputError
from gsla4rec.tables.artifacts import Artifacts


def test_a_moved_folder_opens_whatever_its_name(shop_artifacts, tmp_path):
    moved = Artifacts.load(shutil.copytree(shop_artifacts.root, tmp_path / "split=x" / "it's [1]"))
    expected = shop_artifacts.scan("sessions").collect()
    assert expected["split"].unique(maintain_order=True).to_list() == ["train", "valid", "test"]
    assert moved.scan("sessions").collect().equals(expected)
    assert moved.sql("FROM sessions").equals(expected)


def test_parts_can_be_chosen_by_split(shop_artifacts):
    rows = sum(part.rows for part in shop_artifacts.parts("shards", "valid"))
    assert rows == shop_artifacts.manifest["splits"]["valid"]["samples"] > 0


def test_a_changed_or_missing_part_fails_its_check(shop_artifacts, tmp_path):
    [part] = Artifacts.load(shutil.copytree(shop_artifacts.root, tmp_path / "copy")).parts("items")
    part.verify()
    part.path.write_bytes(part.path.read_bytes()[:-1])
    with pytest.raises(InputError, match="does not match its checksum"):
        part.verify()
    part.path.unlink()
    with pytest.raises(InputError, match="is missing"):
        part.verify()


def test_mistakes_are_named(shop_artifacts, tmp_path):
    with pytest.raises(InputError, match=r"has no manifest\.json"):
        Artifacts.load(tmp_path)
    with pytest.raises(InputError, match="Did you mean 'neighbors'"):
        shop_artifacts.scan("neighbours")
    with pytest.raises(InputError, match=r"The query failed.*nothing"):
        shop_artifacts.sql("SELECT nothing FROM items")


def test_loading_imports_no_engine(shop_artifacts):
    script = (
        "import sys; sys.modules.update(duckdb=None, polars=None, numba=None, pyarrow=None)\n"
        "from gsla4rec.tables.artifacts import Artifacts\n"
        "Artifacts.load(sys.argv[1]).parts('shards')[0].verify()"
    )
    subprocess.run([sys.executable, "-c", script, shop_artifacts.root], check=True)
