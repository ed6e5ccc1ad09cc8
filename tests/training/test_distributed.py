"""One short case with two ranks. tests/scale/test_torchrun.py has the rest."""

import pytest

from gsla4rec import InputError
from gsla4rec.settings.training import Train
from tests.ranks import assert_every_sample_once_per_epoch, train_and_note


def test_two_ranks_share_one_row_group_and_keep_the_same_weights(shop_artifacts, tmp_path):
    (shard,) = shop_artifacts.parts("shards", "train")
    assert shard.parquet().num_row_groups == 1
    # This variant leaves a layer unused, which the data-parallel wrapper has to allow.
    model = {"dim": 8, "slots": 0, "forget_gate": False}
    settings = {"model": model, "train": {"epochs": 2, "refit": False}}

    first, second = notes = train_and_note(shop_artifacts, tmp_path, settings)

    assert_every_sample_once_per_epoch(shop_artifacts, notes)
    assert [len(rank["epochs"]) for rank in notes] == [2, 2]
    assert first["weights"] == second["weights"] and len(set(first["weights"])) == 2
    assert first["root"] == second["root"] == str(tmp_path / "0")
    assert not (tmp_path / "1").exists()
    assert first["batch_size"] == 2 * Train().sized(shard.rows, ranks=1).batch_size


def test_a_given_batch_size_counts_all_ranks_together():
    assert Train(batch_size=100).sized(10**6, ranks=4).batch_size == 100
    assert Train().sized(10**6, ranks=4).batch_size == 4096
    with pytest.raises(InputError, match="4 ranks, but only 3 samples"):
        Train().sized(3, ranks=4)
