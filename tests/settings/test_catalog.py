from pathlib import Path

import pytest

import gsla4rec
from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.ingest import read_events
from gsla4rec.pipeline.ingest.sources import known_datasets, resolve_sources
from gsla4rec.pipeline.runner.store import open_store
from gsla4rec.settings import Settings
from gsla4rec.settings.presets import preset_values

# Two clicks of session 1 in the layout of each public dataset's raw file.
RAW = {
    "diginetica": "sessionId;userId;itemId;timeframe;eventdate\n"
    "1;NA;5;10;2016-01-02\n1;NA;6;20;2016-01-02\n",
    "tmall": "UserId\tItemId\tSessionId\tTime\n"
    "9\t5\t1\t1430000000.0\n9\t6\t1\t1430000001.0\n9\t7\t120001\t1430000002.0\n",
    "nowplaying": "UserId\tSessionId\tItemId\tTime\n9\t1\t5\t1400000000\n9\t1\t6\t1400000001\n",
    "yoochoose": "1,2014-05-01T10:00:00.100Z,5,0\n1,2014-05-01T10:01:00.200Z,6,S\n",
    "retailrocket": "timestamp,visitorid,event,itemid,transactionid\n"
    "1430000000000,1,view,5,\n1430000001000,1,addtocart,5,\n1430000002000,1,view,6,\n",
    "otto": '{"session":1,"events":[{"aid":5,"ts":1660000000000,"type":"clicks"},'
    '{"aid":5,"ts":1660000001000,"type":"carts"},{"aid":6,"ts":1660000002000,"type":"clicks"}]}',
}


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_paths_are_relative_to_the_catalog():
    Path("conf").mkdir()
    Path("conf/c.yaml").write_text(
        "datasets: {shop: {source: {path: [logs/*.csv, /abs.csv]}, train: {epochs: 2}}}"
    )
    dataset = resolve_sources(["shop"], "conf/c.yaml")
    assert dataset.name == "shop"
    assert dataset.overrides == {"source.path": ("conf/logs/*.csv", "/abs.csv"), "train.epochs": 2}


def test_the_local_catalog_is_laid_over_the_built_in_one():
    Path("data_catalog.yaml").write_text("datasets: {tmall: {source: {path: mine.csv}}}")
    assert resolve_sources("tmall").overrides == {"source.path": ("mine.csv",)}
    assert 55_000 < len(resolve_sources("demo").frames[0]) < 65_000


def test_preset_values_go_by_the_name_and_the_own_entry_wins():
    Path("data_catalog.yaml").write_text("datasets: {tmall: {presets: {paper: {model.dim: 8}}}}")
    values = preset_values("paper", "tmall", resolve_sources("tmall").presets)
    assert (values["train.batch_size"], values["model.dim"]) == (300, 8)
    assert preset_values("paper", "shop")["train.batch_size"] == 150


def test_preset_values_of_a_catalog_reach_a_later_training():
    Path("data_catalog.yaml").write_text(
        "datasets: {tmall: {synthetic: {sessions: 200, items: 30}, "
        "presets: {paper: {model: {dim: 8}, train: {epochs: 1}}}}}"
    )
    gsla4rec.prepare("tmall", out="data")
    Path("data_catalog.yaml").unlink()
    model = gsla4rec.train("data", "run", preset="paper").record["settings"]["model"]
    assert (model["dim"], model["dropout"]) == (8, 0.2)


def test_a_file_wins_over_a_dataset_of_its_name_but_a_folder_does_not():
    Path("otto").touch()
    Path("tmall").mkdir()
    assert resolve_sources("otto").name is None
    assert resolve_sources("tmall").name == "tmall"
    assert resolve_sources("./tmall").overrides == {"source.path": ("./tmall",)}


@pytest.mark.parametrize(
    ("catalog", "expected"),
    [
        ("datasets: {shop: {source: {items: a}}}", "'shop'.*Did you mean 'source.item'"),
        ("datasets: {shop: {source: {gap: 5}}}", "source.gap must be a duration"),
        ("datasets: {shop: {split: {test: 0}, split: {valid: 0}}}", "'split' a second time"),
        ("datasets: {shop: clicks.csv}", "must hold `key: value` pairs"),
        ("datasets: {shop: {synthetic: {items: 0}}}", "synthetic.items"),
        ("datasets: {shop: {presets: {papers: {}}}}", "Did you mean 'paper'"),
        ("datasets: {shop: {presets: {paper: {model.dim: 0}}}}", "model.dim must be"),
        ("datasets: {shop: {presets: {paper: {source.item: a}}}}", "sets source.item"),
        ("datasets: {shop: {model.dim: 8, presets: {paper: {model.dim: 9}}}}", "sets model.dim"),
        ("datasets: {shops: {}}", "no file or dataset 'shop'. Did you mean 'shops'"),
        ("dataset: {}", "Did you mean 'datasets'"),
        ("datasets: {shop: [", "not valid YAML.*line"),
    ],
)
def test_a_faulty_catalog_is_explained(catalog, expected):
    Path("data_catalog.yaml").write_text(catalog)
    with pytest.raises(InputError, match=expected):
        resolve_sources("shop")


def test_an_absent_catalog_is_named():
    with pytest.raises(InputError, match=r"gone\.yaml cannot be read"):
        known_datasets("gone.yaml")


@pytest.mark.parametrize("name", RAW)
def test_a_public_dataset_says_where_to_get_its_file_and_then_reads_it(name):
    source = Settings().override(resolve_sources(name).overrides).source
    with open_store("out") as store:
        with pytest.raises(InputError, match="https://"):
            read_events(store, source)
        Path(source.path[0]).write_text(RAW[name])
        assert read_events(store, source).counts["kept"] == 2
