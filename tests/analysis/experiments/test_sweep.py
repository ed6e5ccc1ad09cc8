import json
import shutil
from dataclasses import replace

import polars as pl
import pytest

import gsla4rec
from gsla4rec.analysis.experiments import measurement, trials
from gsla4rec.analysis.experiments.plan import read_plan
from gsla4rec.analysis.experiments.results import tabulate
from gsla4rec.pipeline.ingest.demo import synthetic_clicks
from gsla4rec.training.trainer import Trainer

TINY = {"model.dim": 8, "train.epochs": 1, "train.batch_size": 256, "model.rescorer": False}
GRID = "{grid: {neighbors.threshold: [0, 0.5]}, seeds: [0, 1]}"


@pytest.fixture(scope="module")
def swept(shop_log, tmp_path_factory):
    file = tmp_path_factory.mktemp("sweep") / "grid.yaml"
    file.write_text(GRID)
    return gsla4rec.sweep(file, shop_log, out=file.parent / "out", settings=TINY), file.parent


@pytest.fixture
def sweep(swept, shop_log, tmp_path):
    """Runs a sweep into a copy of the first one's folder."""
    shutil.copytree(swept[1] / "out", tmp_path / "out")

    def run(text, **settings):
        (file := tmp_path / "again.yaml").write_text(text)
        return gsla4rec.sweep(file, shop_log, out=tmp_path / "out", settings=TINY | settings)

    return run


@pytest.fixture
def fitted(monkeypatch):
    """The settings of each model that is really trained."""
    calls, fit = [], Trainer.fit
    monkeypatch.setattr(
        Trainer, "fit", lambda self, progress: calls.append(self.settings) or fit(self, progress)
    )
    return calls


def test_the_table_holds_what_evaluate_finds_for_each_run(swept):
    rows = pl.read_parquet(swept[0]["table"])

    assert rows.select("neighbors.threshold", "seed").rows() == [(0, 0), (0, 1), (0.5, 0), (0.5, 1)]
    for row in rows.to_dicts():
        assert gsla4rec.evaluate(row["run"])["metrics"]["MRR@20"] == row["test_MRR@20"]
    assert swept[0]["points"][1]["lead"]["MRR@20"]["difference"] == pytest.approx(
        rows["test_MRR@20"][2:].mean() - rows["test_MRR@20"][:2].mean()
    )
    assert "neighbors.threshold=0.5" in (swept[1] / "out" / "grid.html").read_text()


def test_points_share_the_stages_that_their_settings_leave_alone(swept):
    loose, strict = (gsla4rec.load(swept[0]["runs"][at]["data"]) for at in (0, 2))

    def is_shared(table):
        return loose.parts(table)[0].path.samefile(strict.parts(table)[0].path)

    assert [table for table in loose.tables if not is_shared(table)] == ["neighbors", "shards"]


def test_runs_outlive_the_store(swept, tmp_path):
    moved = shutil.copytree(swept[1] / "out", tmp_path / "moved")
    shutil.rmtree(moved / "store")

    runs = sorted((moved / "runs").iterdir())

    assert len(gsla4rec.compare(*runs)["runs"]) == 4
    assert all(moved in gsla4rec.Run.load(run).artifacts().root.parents for run in runs)


def test_another_sweep_neither_trains_nor_tests_a_point_again(sweep, fitted, monkeypatch):
    monkeypatch.setattr(measurement, "assess", lambda *_: pytest.fail("test was read again"))

    result = sweep("variants: {plain: , spelt out: {model.slots: 3}}")

    assert not fitted
    assert result["runs"][0]["run"] == result["runs"][1]["run"]
    assert "cannot tell plain from spelt out" in result["notes"][0]


def test_other_scored_test_samples_are_measured_but_train_nothing_new(tmp_path, fitted):
    (file := tmp_path / "grid.yaml").write_text("grid: {scored.test: [1000, null]}")

    done = gsla4rec.sweep(file, synthetic_clicks(3000, 50), out=tmp_path / "out", settings=TINY)

    assert len(fitted) == 1
    assert pl.read_parquet(done["table"])["test_P@10"].n_unique() == 2


def test_an_interrupted_sweep_resumes_where_it_stopped(sweep, fitted, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trials, "measure", interrupt)
        sweep("grid: {model.slots: [1, 2]}")
    result = sweep("grid: {model.slots: [1, 2]}")

    assert [settings.model.slots for settings in fitted] == [1, 2]
    assert all("test" in point for point in result["points"])


def test_selection_follows_validation_whatever_test_says(swept, shop_log):
    folder = swept[1] / "out"
    points = read_plan(swept[1] / "grid.yaml", [shop_log], None, TINY, [0]).points
    tables = trials.prepare_points(points, folder)
    done = [
        trials.run_trial(*pair, folder, "cpu", None) for pair in zip(points, tables, strict=True)
    ]
    swapped = [replace(a, measurement=b.measurement) for a, b in (done, done[::-1])]
    best = max(done, key=lambda trial: trial.valid["MRR@20"]).point.name

    assert done[0].measurement.evaluation["metrics"] != done[1].measurement.evaluation["metrics"]
    for listed in (done, swapped, done[::-1]):
        assert [p["point"] for p in tabulate(listed, "MRR@20")["points"] if p["selected"]] == [best]


def test_the_rescorer_plays_no_part_in_selection(demo_data, demo_run, tmp_path):
    (file := tmp_path / "sweep.yaml").write_text("{}")
    (point,) = read_plan(file, ["demo"], None, {}, ()).points

    result = tabulate([trials.Trial(point, demo_data, demo_run)], "P@20")

    known = gsla4rec.evaluate(demo_run, "valid")["known_items"]
    network = known["baselines"]["network alone"]["metrics"]
    assert result["points"][0]["valid"]["MRR@20"] == pytest.approx(network["MRR@20"], abs=0.01)
    assert "network alone" in result["notes"][0]


def test_a_sweep_needs_no_test_split(sweep):
    (point,) = sweep("settings: {split.test: 0}")["points"]

    assert point["selected"]
    assert "test" not in point


def test_points_with_other_validation_samples_are_not_ranked_together(sweep):
    result = sweep("grid: {split.valid: [0.1, 1h]}")

    assert not any(point["selected"] for point in result["points"])
    assert "differ in their validation samples" in result["notes"][0]
    assert pl.read_parquet(result["table"])["split.valid"].to_list() == ["0.1", "1h"]


def test_a_point_that_diverges_is_noted_and_stops_no_other(sweep):
    result = sweep("grid: {train.learning_rate: [1.0e+30, 0.003]}")

    assert [run["error"] is None for run in result["runs"]] == [False, True]
    assert [point["selected"] for point in result["points"]] == [True]
    assert "NaN" in result["notes"][0]
    with pytest.raises(gsla4rec.InputError, match="Every point failed"):
        sweep("grid: {train.learning_rate: [1.0e+30]}")


def test_a_bad_last_point_is_refused_before_any_work(cli, shop_log, tmp_path):
    (file := tmp_path / "sweep.yaml").write_text("grid: {model.dim: [8, -1]}")

    result = cli("sweep", file, shop_log, "--out", tmp_path / "out")

    assert (result.exit_code, (tmp_path / "out").exists()) == (2, False)
    assert "model.dim must be" in result.stderr


@pytest.mark.parametrize("name", ["sweep.parquet", "sweep.html", "runs"])
def test_the_users_files_are_never_overwritten(cli, shop_log, tmp_path, name):
    (tmp_path / "sweep.yaml").write_text("{}")
    (tmp_path / name).write_text("mine")

    result = cli("sweep", tmp_path / "sweep.yaml", shop_log, "--out", tmp_path)

    assert (result.exit_code, (tmp_path / name).read_text()) == (2, "mine")
    assert name in result.stderr


def test_the_command_prints_the_points_or_json(cli, swept, shop_log):
    options = [word for key, value in TINY.items() for word in ("--set", f"{key}={value}")]
    command = ("sweep", swept[1] / "grid.yaml", shop_log, "--out", swept[1] / "out", *options)

    assert json.loads(cli(*command, "--json").stdout) == swept[0]
    assert cli(*command).stdout.count("selected") == 1
