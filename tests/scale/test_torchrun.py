"""Data-parallel training, with real gloo ranks."""

import json
import statistics
import time

import pytest

import gsla4rec
from gsla4rec.settings.training import Train
from tests.ranks import assert_every_sample_once_per_epoch, start_ranks, torchrun, train_and_note


def command(data, out, settings=()):
    given = [word for key in settings for word in ("--set", f"{key}={settings[key]}")]
    return ["-m", "gsla4rec", "train", data.root, "--out", out, "--device", "cpu", *given]


def weights(folder):
    return gsla4rec.Run.load(folder).files("weights")[0].read_bytes()


def endings(ranks):
    """Each rank's exit status and log."""
    try:
        logs = [rank.communicate(timeout=120)[1] for rank in ranks]
        return [(rank.returncode, log) for rank, log in zip(ranks, logs, strict=True)]
    finally:
        for rank in ranks:
            rank.kill()


def test_three_ranks_take_every_sample_once_per_epoch(demo_data, tmp_path):
    notes = train_and_note(demo_data, tmp_path, {"train.refit": False}, ranks=3)

    assert_every_sample_once_per_epoch(demo_data, notes)
    assert [len(rank["epochs"]) for rank in notes] == [2, 2, 2]


def test_one_rank_speaks_and_a_finished_run_is_left_alone(demo_data, tmp_path):
    printed, logged = torchrun(*command(demo_data, tmp_path), "--json")
    _, again = torchrun(*command(demo_data, tmp_path))

    assert json.loads(printed)["ranks"] == 2
    assert [logged.count(words) for words in ("Epoch 1:", "Fitting", "The run is in")] == [1, 1, 1]
    assert (again.count("already holds this run"), again.count("Epoch")) == (1, 0)


@pytest.mark.parametrize(("softmax", "victim"), [("sampled", 1), ("full", 0)])
def test_a_killed_rank_ends_the_other_and_the_resumed_run_equals_an_unbroken_one(
    demo_data, tmp_path, softmax, victim
):
    settings = {"train.epochs": 6, "train.softmax": softmax, "model.rescorer": False}
    words = command(demo_data, tmp_path / "broken", settings)
    ranks = start_ranks(words, words)
    while ranks[0].poll() is None and not list(tmp_path.glob("broken/checkpoint-*")):
        time.sleep(0.01)
    ranks[victim].kill()
    status, logged = endings(ranks)[1 - victim]

    assert status == 1
    assert "stopped because another rank did" in logged
    assert "Traceback" not in logged
    assert "Resuming after epoch" in torchrun(*words)[1]
    torchrun(*command(demo_data, tmp_path / "unbroken", settings))
    assert weights(tmp_path / "broken") == weights(tmp_path / "unbroken")


def test_three_ranks_resume_to_the_weights_of_an_unbroken_run(demo_data, tmp_path):
    """Unlike that of two numbers, the sum of three depends on its order."""
    words = command(demo_data, tmp_path / "broken", {"model.rescorer": False})
    ranks = start_ranks(words, words, words)
    while ranks[0].poll() is None and not list(tmp_path.glob("broken/checkpoint-*")):
        time.sleep(0.01)
    ranks[0].kill()
    endings(ranks)

    assert "Resuming after epoch 1" in torchrun(*words, ranks=3)[1]
    torchrun(*command(demo_data, tmp_path / "unbroken", {"model.rescorer": False}), ranks=3)
    assert weights(tmp_path / "broken") == weights(tmp_path / "unbroken")


def test_a_rank_with_other_settings_ends_the_job(demo_data, tmp_path):
    first, second = endings(
        start_ranks(command(demo_data, tmp_path), command(demo_data, tmp_path, {"train.seed": 1}))
    )

    assert (first[0], second[0]) == (1, 2)
    assert "other data or settings than rank 0" in second[1]


def test_a_rank_that_fails_and_lives_on_keeps_no_other_waiting(demo_data, tmp_path):
    program = f"""
import time, gsla4rec
try:
    gsla4rec.train({str(demo_data.root)!r}, {str(demo_data.root / "manifest.json")!r}, device="cpu")
except gsla4rec.InputError:
    time.sleep(600)
"""
    first, second = start_ranks(["-c", program], command(demo_data, tmp_path))
    try:
        ((status, logged),) = endings([second])
        assert first.poll() is None
    finally:
        first.kill()
        first.communicate()

    assert status == 1
    assert "stopped because another rank did" in logged


def test_a_nan_stops_every_rank_with_its_cause(demo_data, tmp_path):
    words = command(demo_data, tmp_path, {"train.learning_rate": "1.0e+30"})

    for status, logged in endings(start_ranks(words, words)):
        assert status == 2
        assert "NaN or infinite" in logged


@pytest.mark.parametrize("softmax", ["sampled", "full"])
def test_two_ranks_take_the_steps_that_one_takes_on_the_same_batch(demo_data, tmp_path, softmax):
    samples = demo_data.manifest["splits"]["train"]["samples"]
    settings = {"train.softmax": softmax, "train.precision": "float32", "train.refit": False}
    settings |= {"model.rescorer": False, "model.dropout": 0, "train.batch_size": 2 * samples}
    settings["train.learning_rate"] = 0.05

    torchrun(*command(demo_data, tmp_path / "two", settings))
    one = gsla4rec.train(demo_data, tmp_path / "one", settings=settings, device="cpu")

    runs = one, gsla4rec.Run.load(tmp_path / "two")
    losses = [[epoch["loss"] for epoch in run.record["training"]["epochs"]] for run in runs]
    gains = [first - second for first, second in losses]
    assert gains[0] > 0.01 and gains[1] == pytest.approx(gains[0], rel=0.02)


def test_a_training_resumes_on_fewer_ranks_with_the_batch_size_that_it_began_with(tmp_path):
    data = gsla4rec.prepare(
        "demo", out=tmp_path, settings={"model.dim": 8, "model.rescorer": False}
    )
    ranks = start_ranks(*[command(data, tmp_path / "run")] * 2)
    while ranks[0].poll() is None and not list(tmp_path.glob("run/checkpoint-*")):
        time.sleep(0.01)
    ranks[0].kill()
    endings(ranks)

    resumed = gsla4rec.train(data, tmp_path / "run", device="cpu")

    alone = Train().sized(data.manifest["splits"]["train"]["samples"], ranks=1)
    assert resumed.settings.train.batch_size == 2 * alone.batch_size


def test_a_failing_rank_shows_its_own_error(demo_data, tmp_path):
    program = f"""
import gsla4rec
from gsla4rec.training.losses import SoftmaxLoss
def fail(*_):
    raise RuntimeError("out of memory here")
SoftmaxLoss.forward = fail
gsla4rec.train({str(demo_data.root)!r}, {str(tmp_path)!r}, device="cpu")
"""
    first, second = endings(start_ranks(command(demo_data, tmp_path), ["-c", program]))

    assert "stopped because another rank did" in first[1]
    assert "RuntimeError: out of memory here" in second[1] and "another rank" not in second[1]


def test_two_ranks_reach_one_ranks_accuracy_within_the_spread_between_seeds(tmp_path):
    quick = {"model.rescorer": False, "model.dim": 32, "train.epochs": 3, "train.refit": False}
    quick["train.batch_size"] = 512
    data = gsla4rec.prepare("demo", out=tmp_path, settings=quick)

    def accuracy(run):
        return gsla4rec.evaluate(run, "valid", device="cpu")["metrics"]["MRR@20"]

    alone = [
        accuracy(
            gsla4rec.train(data, tmp_path / "one", settings={"train.seed": seed}, device="cpu")
        )
        for seed in range(4)
    ]
    torchrun(*command(data, tmp_path / "two"))

    assert abs(accuracy(tmp_path / "two") - statistics.mean(alone)) <= max(alone) - min(alone)
