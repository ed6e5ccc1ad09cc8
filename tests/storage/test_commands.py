"""Every command gives at a URL what it gives on a local folder."""

import json

import polars as pl
import pytest

import gsla4rec
from gsla4rec.storage.urls import Url
from tests.helpers import checksums


def test_prepare_gives_the_same_bytes(stored_data, shop_artifacts):
    assert checksums(gsla4rec.load(stored_data)) == checksums(shop_artifacts)


@pytest.mark.parametrize(
    "query",
    [
        lambda frame: frame,
        lambda frame: frame.head(3),
        lambda frame: frame.filter(split="test").select("target", "length").head(7),
        lambda frame: frame.head(700).filter(pl.col("length") > 1),
        lambda frame: frame.select(pl.len()),
    ],
)
def test_scan(stored_data, shop_artifacts, query):
    found = query(gsla4rec.load(stored_data).scan("prefixes")).collect()
    assert found.equals(query(shop_artifacts.scan("prefixes")).collect())


@pytest.mark.parametrize(
    "words",
    [
        ["inspect", "neighbors"],
        ["inspect", "--session", "s7"],
        ["sql", "FROM sessions"],
        ["verify"],
    ],
)
def test_reading_tables(cli, stored_data, shop_artifacts, words):
    there, here = (
        cli(words[0], d, *words[1:], "--json") for d in (stored_data, shop_artifacts.root)
    )
    assert (there.exit_code, there.stdout) == (0, here.stdout)


def test_a_run_has_the_same_files_and_keeps_its_curves(stored_run, local_run):
    there, here = (gsla4rec.Run.load(root).record for root in (stored_run, local_run))
    assert there["files"] == here["files"]
    assert there["artifacts"] == ["..", stored_run.parent]
    stored = [file.removeprefix(f"{stored_run}/") for file in stored_run.files()]
    local = [p.relative_to(local_run).as_posix() for p in local_run.rglob("*") if p.is_file()]
    # TensorBoard names a file by the time at which it was begun.
    stems = [sorted(name.partition(".tfevents.")[0] for name in names) for names in (stored, local)]
    assert stems[0] == stems[1] and stems[0][-3].endswith("/events.out")


@pytest.mark.parametrize("words", [["evaluate"], ["recommend", "i1", "i2", "--explain"]])
def test_using_a_run(cli, stored_run, local_run, words):
    there, here = (cli(words[0], run, *words[1:], "--json") for run in (stored_run, local_run))
    assert (there.exit_code, there.stdout) == (0, here.stdout)


def test_compare(cli, stored_run, local_run):
    first, second = json.loads(cli("compare", stored_run, local_run, "--json").stdout)["runs"]
    assert (first["name"], first["metrics"]) == (stored_run, second["metrics"])


def test_update_promote_rollback_and_prune(bucket, stored_run, local_run, shop_log, tmp_path):
    def files(run):
        return gsla4rec.Run.load(run).record["files"]

    for run, out in (stored_run, bucket / "new"), (local_run, tmp_path / "new"):
        gsla4rec.update(run, shop_log, out=out, hold_out=0.5, threads=1)
    for run in stored_run, bucket / "new":
        assert gsla4rec.promote(run, bucket / "live", on=shop_log)["promoted"]

    assert files(bucket / "live") == files(tmp_path / "new") != files(stored_run)
    assert files(gsla4rec.rollback(bucket / "live")) == files(stored_run)
    gsla4rec.update(bucket / "new", shop_log, out=bucket / "newer")
    assert gsla4rec.prune(bucket, keep=1)["runs"] == 1
    assert not (bucket / "new").files()


def test_recommendations_are_written_and_never_read_as_a_log(
    cli, bucket, stored_run, local_run, shop_log, tmp_path
):
    (bucket / "clicks.csv").upload(shop_log)
    cli("recommend", local_run, "--sessions", shop_log, "--out", tmp_path / "next.parquet")
    for _ in range(2):
        result = cli(
            "recommend", stored_run, "--sessions", bucket, "--out", bucket / "next.parquet"
        )
        assert result.exit_code == 0, result.stderr
        assert (bucket / "next.parquet").read_bytes() == (tmp_path / "next.parquet").read_bytes()


def test_a_report_replaces_only_a_report(cli, bucket, stored_run):
    for _ in range(2):
        assert cli("report", stored_run, "--out", bucket / "page.html").exit_code == 0
    assert b"P@20 on test" in (bucket / "page.html").read_bytes()
    (bucket / "mine").write_bytes(b"mine")
    assert "is not an earlier report" in cli("report", stored_run, "--out", bucket / "mine").stderr
    assert (
        "is not an earlier"
        in cli("sql", stored_run.parent, "SELECT 1", "--out", bucket / "mine").stderr
    )
    assert (bucket / "mine").read_bytes() == b"mine"


def test_run_reads_a_catalog_at_a_url(cli, bucket, shop_log, local_run):
    (bucket / "logs" / "clicks.csv").upload(shop_log)
    entry = "{source: {path: ../logs/*.csv}, model: {dim: 8}, train: {epochs: 1}}"
    (catalog := bucket / "config" / "shop.yaml").write_bytes(
        f"datasets: {{shop: {entry}}}".encode()
    )
    result = cli(
        "run", "shop", "--catalog", catalog, "--out", bucket / "out", "--threads", 1, "--json"
    )
    report = json.loads(result.stdout)
    assert report["run"] == f"{bucket}/out/run"
    assert report["metrics"] == gsla4rec.evaluate(local_run)["metrics"]


def test_a_local_run_finds_its_data_at_a_url(stored_data, local_run, tmp_path):
    settings = {"model.dim": 8, "train.epochs": 1}
    run = gsla4rec.train(stored_data, tmp_path / "run", settings=settings, threads=1)
    assert gsla4rec.evaluate(run.root) == gsla4rec.evaluate(local_run)


def test_a_runs_files_are_downloaded_once_unless_the_copy_is_damaged(stored_run, monkeypatch):
    run, downloads, download = gsla4rec.Run.load(stored_run), [], Url.download
    monkeypatch.setattr(Url, "download", lambda *both: downloads.append(download(*both)))
    [path] = run.files("weights")
    content = path.read_bytes()
    assert (run.files("weights"), len(downloads)) == ([path], 1)
    path.write_bytes(b"")
    assert run.files("weights")[0].read_bytes() == content


def test_what_must_be_local_refuses_a_url(cli, bucket, stored_data, stored_log, tmp_path):
    (plan := tmp_path / "plan.yaml").write_text("seeds: [1]")
    for words in (
        ["sweep", plan, stored_log, "--out", bucket],
        ["export", stored_data, "--format", "recbole", "--out", bucket],
        ["prepare", stored_log, "--out", "out", "--scratch", bucket],
    ):
        result = cli(*words)
        assert result.exit_code == 2
        assert f"cannot be at a URL such as {bucket}." in result.stderr
