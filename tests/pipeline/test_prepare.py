import os
import shutil

import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.prepare import prepare
from gsla4rec.settings.catalog import table_specs
from gsla4rec.tables.artifacts import Artifacts


def files(artifacts):
    return {name: table["files"] for name, table in artifacts.manifest["tables"].items()}


def checksums(artifacts):
    return {name: [part.checksum for part in artifacts.parts(name)] for name in artifacts.tables}


def test_every_table_has_the_columns_that_the_catalog_declares(shop_artifacts):
    written = {
        name: pq.read_schema(shop_artifacts.parts(name)[0].path).names
        for name in shop_artifacts.tables
    }
    assert written == {name: list(spec.columns) for name, spec in table_specs().items()}


def test_every_row_is_accounted_for(shop_artifacts, shop_rows):
    manifest, arriving = shop_artifacts.manifest, len(shop_rows)
    for step in manifest["funnel"].values():
        assert arriving == step["read"] == step["kept"] + sum(step["dropped"].values())
        arriving = step["kept"]
    assert arriving == manifest["tables"]["shards"]["rows"]
    for table in manifest["tables"].values():
        paths = [shop_artifacts.root / file for file in table["files"]]
        assert table["rows"] == sum(pq.read_metadata(path).num_rows for path in paths)
        assert table["seconds"] > 0


def test_the_manifest_states_the_share_of_test_clicks_on_unseen_items(tmp_path):
    log = tmp_path / "clicks.csv"
    log.write_text("session,item\ns,a\ns,b\nt,a\nt,new\nt,b\nt,a\n")
    settings = {"clean.min_item_clicks": 1, "split": {"test": 0.5, "valid": 0}}
    assert (
        prepare(log, out=tmp_path / "out", settings=settings).manifest["unseen_test_share"] == 0.25
    )


def test_the_users_settings_beat_the_catalogs_which_beat_the_presets(shop_log, tmp_path, out):
    catalog = tmp_path / "catalog.yaml"
    catalog.write_text(
        f"datasets: {{shop: {{source: {{path: {shop_log}}}, train: {{epochs: 3, seed: 1}},"
        " neighbors: {threshold: 0.3, top: 4}}}"
    )
    settings = {"neighbors.top": 5, "train.seed": 2}
    manifest = prepare("shop", out=out, catalog=catalog, preset="paper", settings=settings).manifest
    neighbors = manifest["settings"]["neighbors"]
    assert (neighbors["rank_by"], neighbors["threshold"], neighbors["top"]) == ("overlap", 0.3, 5)
    assert manifest["settings"]["clean"]["min_item_clicks"] == 5
    assert "train" not in manifest["settings"]
    assert manifest["training_overrides"] == {"train.epochs": 3, "train.seed": 2}
    assert (manifest["dataset"], manifest["preset"]) == ("shop", "paper")


def test_a_frame_gives_the_same_samples_as_its_file(shop_log, shop_artifacts, tmp_path):
    frame = pyarrow.csv.read_csv(shop_log).rename_columns(["a", "b", "c"])
    from_frame = prepare([frame], out=tmp_path, session="a", item="b", time="c", threads=1)
    assert checksums(from_frame) == checksums(shop_artifacts)


def test_a_changed_threshold_rebuilds_only_neighbors_and_shards(shop_log, shop_artifacts, out):
    before = files(shop_artifacts)
    after = files(prepare(shop_log, out=out, settings={"neighbors.threshold": 0.4}))
    assert {name for name in after if after[name] != before[name]} == {"neighbors", "shards"}


def test_changed_data_is_noticed_under_the_same_name_size_and_date(shop_log, tmp_path, out):
    log, stat = shutil.copy2(shop_log, tmp_path), shop_log.stat()
    (tmp_path / "clicks.csv").write_bytes(shop_log.read_bytes().replace(b",i7,", b",j7,"))
    os.utime(log, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert "j7" in prepare(log, out=out).scan("items").collect()["item"]


def test_a_damaged_shard_is_rebuilt_to_the_same_bytes(shop_log, shop_artifacts, out):
    shard = out / files(shop_artifacts)["shards"][0]
    whole = shard.read_bytes()
    shard.write_bytes(whole[:100] + bytes([whole[100] ^ 1]) + whole[101:])
    prepare(shop_log, out=out)
    assert shard.read_bytes() == whole


def test_an_error_leaves_the_earlier_result_intact(shop_log, out):
    paths = [out / "manifest.json", *(part.path for part in Artifacts.load(out).all_parts)]
    before = {path: path.read_bytes() for path in paths}
    with pytest.raises(InputError, match="No training session is left"):
        prepare(shop_log, out=out, settings={"clean.min_item_clicks": 10_000})
    assert {path: path.read_bytes() for path in before} == before


def test_a_filter_that_leaves_no_click_is_named(tmp_path):
    with pytest.raises(InputError, match=r"all 2 of its rows were left out\. Check --where"):
        prepare(pyarrow.table({"session": [1, 1], "item": [1, 2]}), out=tmp_path, where="item > 2")
