import json

import polars as pl
import pytest
import yaml

import gsla4rec

# s3 is for validation and s4 for testing. Every click of a session is at the same time.
SESSIONS = {
    "s1": ["a b", "007", "a b"],
    "s2": ["007", "a b"],
    "s3": ["a b", "7", "007"],
    "s4": ["7", "a b", "007"],
}


def prepared(folder, timed=True):
    rows = [(s, item, 1_700_000_000 + int(s[1])) for s, items in SESSIONS.items() for item in items]
    log = pl.DataFrame(rows, ["session", "item", "time"], orient="row")
    settings = {"clean.min_item_clicks": 1, "split.test": 0.25, "split.valid": 0.34}
    return gsla4rec.prepare(log if timed else log.drop("time"), out=folder, settings=settings)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("data"))


def test_recbole_gets_one_row_per_sample_and_the_way_back_to_raw_ids(data, tmp_path):
    gsla4rec.export(data, out := tmp_path / "shop", format="recbole")

    assert (out / "shop.test.inter").read_text().splitlines() == [
        "session_id:token\titem_id_list:token_seq\titem_id:token\tlength:float",
        "3\t3\t1\t1",
        "3\t3 1\t2\t2",
    ]
    assert (out / "item_ids.csv").read_text() == "item_id,item\n1,a b\n2,007\n3,7\n"
    assert (out / "session_ids.csv").read_text().endswith("3,s4\n")
    config = yaml.safe_load((out / "shop.yaml").read_text())
    assert config["benchmark_filename"] == ["train", "valid", "test"]
    assert config["data_path"] == str(tmp_path)


@pytest.mark.parametrize("timed", [True, False])
def test_session_rec_finds_the_click_order_by_time(tmp_path, timed):
    gsla4rec.export(prepared(tmp_path / "data", timed), tmp_path / "shop", format="session-rec")

    def sessions(name):
        clicks = pl.read_csv(tmp_path / "shop" / f"shop_{name}.txt", separator="\t")
        clicks = clicks.reverse().sort("SessionId", "Time", maintain_order=True)
        return clicks.group_by("SessionId", maintain_order=True).agg("ItemId")["ItemId"].to_list()

    assert sessions("train_tr") == [[1, 2, 1], [2, 1]]
    assert sessions("train_valid") == [[1, 2]]
    assert sessions("train_full") == [[1, 2, 1], [2, 1], [1, 3, 2]]
    assert sessions("test") == [[3, 1, 2]]


def test_an_export_replaces_an_earlier_one_and_spares_the_rest(cli, data, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    cli("export", data.root, "--format", "recbole", "--out", tmp_path)

    result = cli("export", data.root, "--format", "session-rec", "--out", tmp_path, "--json")

    others = {path.name for path in tmp_path.iterdir() if str(path) not in result.stdout}
    assert others == {"notes.txt", "export.json"}
    assert len(json.loads(result.stdout)["files"]) == 6


@pytest.mark.parametrize("name", ["shop.yaml", "export.json"])
def test_a_file_that_the_user_wrote_or_edited_stays(cli, data, tmp_path, name):
    gsla4rec.export(data, out := tmp_path / "shop", format="recbole")
    (out / name).write_text("{}")

    result = cli("export", data.root, "--format", "recbole", "--out", out)

    assert (result.exit_code, (out / name).read_text()) == (2, "{}")
    assert name in result.stderr


def test_an_unknown_format_suggests_the_nearest(data, tmp_path):
    with pytest.raises(gsla4rec.InputError, match="Did you mean 'session-rec'"):
        gsla4rec.export(data, tmp_path, format="sessionrec")
