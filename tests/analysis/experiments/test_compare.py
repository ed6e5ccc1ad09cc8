import json

import polars as pl
import pytest

import gsla4rec

TINY = {"model.dim": 8, "train.epochs": 1, "model.rescorer": False}


@pytest.fixture(scope="module")
def run(shop_artifacts, tmp_path_factory):
    return gsla4rec.train(shop_artifacts, tmp_path_factory.mktemp("run"), settings=TINY)


@pytest.fixture(scope="module")
def oracle(shop_artifacts, tmp_path_factory):
    path = tmp_path_factory.mktemp("oracle") / "oracle.parquet"
    shop_artifacts.sql("""
        SELECT session, length, item, 1 AS rank FROM prefixes JOIN sessions USING (session_id)
        JOIN items ON item_id = target WHERE prefixes.split = 'test'""").write_parquet(path)
    return path


def test_each_is_tested_against_the_first(run, oracle):
    first, same, perfect = gsla4rec.compare(run, run, pl.read_parquet(oracle))["runs"]

    assert first["metrics"] == gsla4rec.evaluate(run)["metrics"]
    assert same["lead"]["P@10"] == {"difference": 0, "interval": [0, 0], "p_value": 1}
    assert perfect["name"] == "frame 3"
    assert perfect["lead"]["P@10"]["difference"] == pytest.approx(100 - first["metrics"]["P@10"])
    assert perfect["lead"]["P@10"]["p_value"] < 0.001


def test_runs_with_different_samples_are_refused(cli, run, shop_log, tmp_path):
    other = gsla4rec.prepare(shop_log, out=tmp_path, settings={"split.test": 0.2})
    gsla4rec.train(other, tmp_path / "run", settings=TINY)

    result = cli("compare", run.root, tmp_path / "run")

    assert result.exit_code == 2
    assert "different test samples" in result.stderr


def test_the_command_prints_tables_or_json(cli, run, oracle):
    printed = cli("compare", oracle, run.root, "-k", 5).stdout

    assert f"Paired tests against {oracle}" in printed
    assert "MRR@5" in printed
    assert "fewer than 20 items" in printed
    assert json.loads(cli("compare", run.root, oracle, "--json").stdout) == gsla4rec.compare(
        run, oracle
    )


def test_the_command_says_what_it_lacks(cli, run, oracle):
    for words, message in [([run.root], "at least two"), ([oracle, oracle], "--data")]:
        result = cli("compare", *words)
        assert (result.exit_code, message in result.stderr) == (2, True)


def test_a_split_that_is_not_held_out_is_named(run):
    with pytest.raises(gsla4rec.InputError, match="no split 'train'"):
        gsla4rec.compare(run, run, split="train")
