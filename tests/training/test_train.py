import json
import signal
import subprocess
import sys
import time

import pytest
import torch

import gsla4rec
from gsla4rec import InputError
from gsla4rec.training import trainer as loop
from gsla4rec.training.losses import SoftmaxLoss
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


def stop_at_checkpoint(monkeypatch, number):
    """Interrupt training once, after that checkpoint. Returns each checkpoint's (epochs, step)."""
    save, saved = RunFolder.save_checkpoint, []

    def save_then_stop(folder, progress, tensors):
        save(folder, progress, tensors)
        saved.append((len(progress.epochs), progress.step))
        if len(saved) == number:
            raise KeyboardInterrupt

    monkeypatch.setattr(RunFolder, "save_checkpoint", save_then_stop)
    return saved


@pytest.mark.parametrize("preset", [None, "paper"])
@pytest.mark.parametrize("stop_after", [1, 3])
def test_a_resumed_run_equals_an_unbroken_one(
    shop_artifacts, tmp_path, monkeypatch, preset, stop_after
):
    unbroken = train(shop_artifacts, tmp_path / "unbroken", preset=preset)
    saved = stop_at_checkpoint(monkeypatch, stop_after)

    with pytest.raises(KeyboardInterrupt):
        train(shop_artifacts, tmp_path / "resumed", preset=preset)
    resumed = train(shop_artifacts, tmp_path / "resumed", preset=preset)

    assert saved == [(1, 0), (2, 0), (3, 0)]
    assert weights(resumed) == weights(unbroken)


@pytest.mark.parametrize("stop_at", [(0, 2), (0, 3), (1, 1)])
def test_a_long_epoch_resumes_from_a_timed_checkpoint(
    shop_artifacts, tmp_path, monkeypatch, stop_at
):
    settings = SMALL | {"train.batch_size": shop_artifacts.parts("shards")[0].rows // 4 + 1}
    unbroken = train(shop_artifacts, tmp_path / "unbroken", settings)
    monkeypatch.setattr(loop, "LOG_STEPS", 1)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    saved = stop_at_checkpoint(monkeypatch, 4 * stop_at[0] + stop_at[1])

    with pytest.raises(KeyboardInterrupt):
        train(shop_artifacts, tmp_path / "resumed", settings)
    assert saved[-1] == stop_at
    resumed = train(shop_artifacts, tmp_path / "resumed", settings)

    assert len(saved) == len(set(saved)) == 12
    assert weights(resumed) == weights(unbroken)
    ours, theirs = (run.record["training"]["epochs"] for run in (resumed, unbroken))
    assert [e["loss"] for e in ours] == pytest.approx([e["loss"] for e in theirs])


@pytest.mark.parametrize("at", [20, 0.5, -4], ids=["header", "middle", "end"])
def test_a_damaged_checkpoint_is_not_resumed(shop_artifacts, tmp_path, monkeypatch, caplog, at):
    unbroken = train(shop_artifacts, tmp_path / "unbroken")
    stop_at_checkpoint(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        train(shop_artifacts, tmp_path)
    (checkpoint,) = tmp_path.glob("checkpoint-*")
    content = bytearray(checkpoint.read_bytes())
    content[int(at * len(content)) if 0 < at < 1 else at] ^= 1
    checkpoint.write_bytes(content)

    assert weights(train(shop_artifacts, tmp_path)) == weights(unbroken)
    assert "is damaged. Training from the start" in caplog.text


def test_every_step_is_in_training_mode_and_validation_is_not(shop_artifacts, tmp_path):
    modes = set()

    def note(module, *_):
        if isinstance(module, torch.nn.Dropout):
            modes.add((module.training, torch.is_grad_enabled()))

    with torch.nn.modules.module.register_module_forward_hook(note):
        train(shop_artifacts, tmp_path)

    assert modes == {(True, True), (False, False)}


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
        seen.append(trainer.network.items.weight.detach().clone())
        return {"NDCG@20": next(figures)}

    monkeypatch.setattr(Trainer, "_validate", validate)
    run = train(shop_artifacts, tmp_path, ALONE | {"train.epochs": 9, "train.patience": 2})

    assert (len(seen), run.record["training"]["best_epoch"]) == (4, 2)
    assert torch.equal(run.ranker(torch.device("cpu")).network.items.weight, seen[1])


def test_a_nan_stops_training_and_keeps_the_last_good_checkpoint(
    shop_artifacts, tmp_path, monkeypatch
):
    unbroken, forward = train(shop_artifacts, tmp_path / "unbroken"), SoftmaxLoss.forward

    def spoil_the_second_epoch(loss, step):
        if list(tmp_path.glob("checkpoint-*")):
            loss.network.items.weight.data[1] = torch.nan
        return forward(loss, step)

    with monkeypatch.context() as patch:
        patch.setattr(SoftmaxLoss, "forward", spoil_the_second_epoch)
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


def test_the_loop_leaves_the_callers_random_state_alone(shop_artifacts, tmp_path):
    before = torch.get_rng_state()

    train(shop_artifacts, tmp_path)

    assert torch.equal(before, torch.get_rng_state())


def test_a_damaged_shard_is_refused(out, tmp_path):
    gsla4rec.load(out).parts("shards", "train")[0].path.write_bytes(b"PAR1")

    with pytest.raises(InputError, match="does not match its checksum"):
        train(out, tmp_path / "run")


def test_training_and_evaluating_need_no_pipeline_library(demo_data, demo_report, tmp_path):
    program = f"""
import json, sys
sys.modules.update(dict.fromkeys(["duckdb", "polars", "numba", "fsspec", "tensorboard"]))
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
