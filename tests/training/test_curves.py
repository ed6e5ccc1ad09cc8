import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gsla4rec
from gsla4rec.training import trainer
from gsla4rec.training.run_folder import RunFolder


def test_tensorboard_reads_each_point_once_while_and_after_a_run_resumes(
    shop_artifacts, tmp_path, monkeypatch
):
    def curve(tag):
        (folder,) = (tmp_path / "tensorboard").iterdir()
        points = EventAccumulator(str(folder)).Reload().Scalars(tag)
        assert len({point.step for point in points}) == len(points)
        return {point.step: point.value for point in points}

    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "LOG_STEPS", 1)
    settings = {"model.dim": 8, "train.epochs": 2}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunFolder, "save_checkpoint", stop)
        gsla4rec.train(shop_artifacts, tmp_path, settings=settings)
    first_steps = curve("step/loss")
    epochs = gsla4rec.train(shop_artifacts, tmp_path, settings=settings).record["training"][
        "epochs"
    ]

    assert sum(first_steps.values()) / len(first_steps) == pytest.approx(epochs[0]["loss"], 1e-4)
    assert list(curve("step/loss")) == list(range(1, 2 * len(first_steps) + 1))
    assert curve("valid/P@20") == pytest.approx({e["epoch"]: e["valid"]["P@20"] for e in epochs})
