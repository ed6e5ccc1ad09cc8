import json
import shutil

import polars as pl
import pytest

import gsla4rec
from gsla4rec import InputError

SMALL = {"model.dim": 8, "train.epochs": 1}


@pytest.fixture
def run(out):
    return gsla4rec.train(out, out / "run", settings=SMALL)


def test_a_run_recommends_after_being_copied_away_from_its_data(run, out, tmp_path):
    expected = gsla4rec.Recommender.load(run).recommend(["i1", "i2"])
    copy = shutil.copytree(run.root, tmp_path / "elsewhere")
    moved = out.rename(tmp_path / "moved")

    assert gsla4rec.Recommender.load(copy).recommend(["i1", "i2"]) == expected
    with pytest.raises(InputError, match="Name the prepared folder with --data"):
        gsla4rec.evaluate(copy)
    assert gsla4rec.evaluate(copy, data=moved) == gsla4rec.evaluate(moved / "run")


@pytest.mark.parametrize(
    ("rename", "settings", "aspect"),
    [
        ({"i1": "i2", "i2": "i1"}, {}, "vocabulary"),
        ({}, {"split.valid": 0.3}, "(vocabulary|training sessions)"),
        ({}, {"neighbors.top": 1}, "neighbors settings"),
    ],
)
def test_a_run_refuses_other_data_than_it_was_trained_on(
    run, shop_log, out, rename, settings, aspect
):
    log = pl.read_csv(shop_log).with_columns(pl.col("item").replace(rename))
    gsla4rec.prepare(log, out=out, settings=settings)

    with pytest.raises(InputError, match=f"differs in its {aspect}"):
        gsla4rec.evaluate(run)


def test_a_newer_format_is_refused_by_name(run):
    (run.root / "run.json").write_text(json.dumps(run.record | {"format_version": 99}))

    with pytest.raises(InputError, match="format version 99"):
        gsla4rec.Recommender.load(run.root)


def test_damaged_weights_are_refused_and_training_again_mends_them(run, out):
    report = gsla4rec.evaluate(run)
    run.files("weights")[0].write_bytes(b"")

    with pytest.raises(InputError, match="Copy the run again"):
        gsla4rec.evaluate(run)
    assert gsla4rec.evaluate(gsla4rec.train(out, run.root, settings=SMALL)) == report


def test_a_new_run_replaces_the_old_one_and_spares_the_users_files(run, out):
    (run.root / "weights.safetensors").write_text("mine")

    gsla4rec.train(out, run.root, settings=SMALL | {"train.seed": 1})

    assert len(list(run.root.glob("weights-*"))) == 2
    assert (run.root / "weights.safetensors").read_text() == "mine"


def test_a_foreign_run_json_is_never_overwritten(out, tmp_path):
    (tmp_path / "run.json").write_text("{}")

    with pytest.raises(InputError, match="was not written by gsla4rec"):
        gsla4rec.train(out, tmp_path, settings=SMALL)
    assert (tmp_path / "run.json").read_text() == "{}"


@pytest.mark.parametrize("kept", [0, 9, 500, -3])
def test_a_run_json_that_was_cut_short_is_trained_again(run, out, kept):
    record = run.root / "run.json"
    record.write_bytes(record.read_bytes()[:kept])

    assert gsla4rec.train(out, run.root, settings=SMALL).record["files"] == run.record["files"]
