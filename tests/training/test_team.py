"""One short case with two ranks. tests/scale/test_torchrun.py has the rest."""

import pytest

import gsla4rec
from gsla4rec.training import learners
from tests.ranks import assert_every_sample_once_per_epoch, train_and_note


def test_two_ranks_share_one_row_group_and_learn_as_one_does(shop_artifacts, tmp_path, monkeypatch):
    (shard,) = shop_artifacts.parts("shards", "train")
    assert shard.parquet().num_row_groups == 1
    # The last batch has one sample, so one rank has none.
    train = {"epochs": 2, "batch_size": shard.rows - 1, "refit": False, "precision": "float32"}
    settings = {"model.dim": 8, "train": train}

    first, second = notes = train_and_note(shop_artifacts, tmp_path, settings)

    assert_every_sample_once_per_epoch(shop_artifacts, notes)
    assert [len(rank["epochs"]) for rank in notes] == [2, 2]
    assert first["root"] == second["root"] == str(tmp_path / "0")
    assert not (tmp_path / "1").exists()
    monkeypatch.setattr(learners, "CPU_PIECE_SAMPLES", shard.rows // 2)
    alone = gsla4rec.train(shop_artifacts, tmp_path / "alone", settings=settings, device="cpu")
    for ours, its in zip(
        second["training"]["epochs"], alone.record["training"]["epochs"], strict=True
    ):
        assert ours["loss"] == pytest.approx(its["loss"], abs=1e-4)
        assert ours["valid"] == pytest.approx(its["valid"], abs=0.5)
