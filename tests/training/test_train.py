import json
import signal
import subprocess
import sys
import time

import pytest
import torch

import gsla4rec
from gsla4rec import InputError
from gsla4rec.training.learners import SampledSoftmax
from gsla4rec.training.run_folder import RunFolder
from gsla4rec.training.trainer import Trainer

SMALL = {"model.dim": 8, "train.epochs": 3}
ALONE = SMALL | {"model.rescorer": False, "train.refit": False}


def train(data, out, settings=SMALL, **options):
    return gsla4rec.train(data, out, settings=settings, device="cpu", **options)


def weights(run):
    return run.files("weights")[0].read_bytes()


def test_the_seed_alone_decides_the_weights(shop_artifacts, tmp_path):
    first, again, other = (
        train(shop_artifacts, tmp_path / str(n), SMALL | {"train.seed": seed})
        for n, seed in enumerate([0, 0, 1])
    )

    assert weights(first) == weights(again) != weights(other)


@pytest.mark.parametrize("batch_size", [256, 1024], ids=["one piece", "two pieces"])
def test_the_thread_count_changes_no_weight(demo_data, tmp_path, batch_size):
    settings = {"train.epochs": 1, "train.batch_size": batch_size, "model.dim": 32}

    one, two = (train(demo_data, tmp_path / str(n), settings, threads=n) for n in (1, 2))

    assert weights(one) == weights(two)


@pytest.mark.parametrize("preset", [None, "paper"])
@pytest.mark.parametrize("stop_after", [1, 3])
def test_a_resumed_run_equals_an_unbroken_one(
    shop_artifacts, tmp_path, monkeypatch, preset, stop_after
):
    unbroken = train(shop_artifacts, tmp_path / "unbroken", preset=preset)
    save, saved = RunFolder.save_checkpoint, []

    def save_then_stop(folder, tensors, epochs):
        save(folder, tensors, epochs)
        saved.append(len(epochs))
        if len(epochs) == stop_after:
            raise KeyboardInterrupt

    monkeypatch.setattr(RunFolder, "save_checkpoint", save_then_stop)
    with pytest.raises(KeyboardInterrupt):
        train(shop_artifacts, tmp_path / "resumed", preset=preset)
    resumed = train(shop_artifacts, tmp_path / "resumed", preset=preset)

    assert saved == [1, 2, 3]
    assert weights(resumed) == weights(unbroken)


def test_a_killed_trainer_resumes_to_the_same_weights(demo_data, demo_run, tmp_path):
    command = [sys.executable, "-m", "gsla4rec", "train", demo_data.root, "--out", tmp_path]
    with subprocess.Popen([*command, "--device", "cpu"]) as trainer:
        while trainer.poll() is None and not list(tmp_path.glob("checkpoint-*")):
            time.sleep(0.01)
        trainer.kill()

    assert trainer.returncode == -signal.SIGKILL
    with pytest.raises(InputError, match=r"has no run\.json"):
        gsla4rec.evaluate(tmp_path)
    assert weights(train(demo_data, tmp_path, {})) == weights(demo_run)
    assert {p.name for p in tmp_path.iterdir()} == {p.name for p in demo_run.root.iterdir()}


def test_training_stops_early_and_keeps_the_best_epoch(shop_artifacts, tmp_path, monkeypatch):
    figures, seen = iter([1, 3, 2, 2.5, 9]), []

    def validate(trainer):
        seen.append(trainer.network.items.detach().clone())
        return {"NDCG@20": next(figures)}

    monkeypatch.setattr(Trainer, "_validate", validate)
    run = train(shop_artifacts, tmp_path, ALONE | {"train.epochs": 9, "train.patience": 2})

    assert (len(seen), run.record["training"]["best_epoch"]) == (4, 2)
    assert torch.equal(run.ranker(torch.device("cpu")).network.items, seen[1])


def test_a_nan_stops_training_and_keeps_the_last_good_checkpoint(
    shop_artifacts, tmp_path, monkeypatch
):
    unbroken, learn = train(shop_artifacts, tmp_path / "unbroken"), SampledSoftmax.learn

    def spoil_the_second_epoch(learner, *arguments):
        if list(tmp_path.glob("checkpoint-*")):
            learner.network.items.data[1] = torch.nan
        return learn(learner, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(SampledSoftmax, "learn", spoil_the_second_epoch)
        with pytest.raises(InputError, match=r"NaN .* epoch 2.* last good checkpoint"):
            train(shop_artifacts, tmp_path)

    assert len(list(tmp_path.glob("checkpoint-*"))) == 1
    assert weights(train(shop_artifacts, tmp_path)) == weights(unbroken)


def test_with_little_validation_data_the_network_serves_alone_and_says_so(
    shop_artifacts, tmp_path, caplog
):
    report = gsla4rec.evaluate(train(shop_artifacts, tmp_path))

    assert "Too little validation data for a re-scorer" in caplog.text
    assert "this is the network alone" in report["notes"][0]


def test_a_log_with_nothing_held_out_trains_and_recommends(shop_log, tmp_path):
    report = gsla4rec.run(
        shop_log, out=tmp_path, settings=SMALL | {"split": {"test": 0, "valid": 0}}
    )

    assert len(gsla4rec.Recommender.load(report["run"]).recommend(["i1"], k=5)) == 5
    with pytest.raises(InputError, match="has no test samples"):
        gsla4rec.evaluate(report["run"])


def test_the_refit_is_served_and_validation_is_scored_without_it(shop_artifacts, tmp_path):
    refit = train(shop_artifacts, tmp_path / "refit", ALONE | {"train.refit": True})
    plain = train(shop_artifacts, tmp_path / "plain", ALONE)

    assert gsla4rec.evaluate(refit, "valid") == gsla4rec.evaluate(plain, "valid")
    assert gsla4rec.evaluate(refit)["metrics"] != gsla4rec.evaluate(plain)["metrics"]


def test_training_reads_nothing_of_the_test_period(shop_artifacts, out, tmp_path):
    data = gsla4rec.load(out)
    for table in ("sessions", "prefixes", "neighbors", "shards", "evidence"):
        data.parts(table, "test")[0].path.unlink()

    assert weights(train(data, tmp_path / "a")) == weights(train(shop_artifacts, tmp_path / "b"))


def test_a_damaged_shard_is_refused(out, tmp_path):
    gsla4rec.load(out).parts("shards", "train")[0].path.write_bytes(b"PAR1")

    with pytest.raises(InputError, match="does not match its checksum"):
        train(out, tmp_path / "run")


def test_training_and_evaluating_need_no_pipeline_library(demo_data, demo_report, tmp_path):
    program = f"""
import json, sys
sys.modules.update(dict.fromkeys(["duckdb", "polars", "numba", "pydantic"]))
import gsla4rec
run = gsla4rec.train({str(demo_data.root)!r}, {str(tmp_path)!r}, device="cpu")
print(json.dumps(gsla4rec.evaluate(run, device="cpu")["metrics"]))
"""
    printed = subprocess.run([sys.executable, "-c", program], check=True, stdout=subprocess.PIPE)

    assert json.loads(printed.stdout) == demo_report["metrics"]


def test_finite_weights_that_give_nan_scores_are_not_published(shop_artifacts, tmp_path):
    blown_up = {"train": {"epochs": 1, "batch_size": 10**6, "learning_rate": 1e30}}

    with pytest.raises(InputError, match="NaN or infinite in validation"):
        train(shop_artifacts, tmp_path, blown_up, preset="paper")
    assert [path.name for path in tmp_path.iterdir()] == ["tensorboard"]


def test_the_settings_given_to_prepare_may_be_given_again(shop_log, tmp_path):
    settings = SMALL | {"neighbors.top": 3, "split.test": "1h"}
    data = gsla4rec.prepare(shop_log, out=tmp_path, settings=settings)

    assert train(data, tmp_path / "run", settings).settings.neighbors.top == 3
