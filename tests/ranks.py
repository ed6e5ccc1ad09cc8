"""Starts real ranks on loopback. As a program, it is a rank that notes its samples."""

import json
import os
import socket
import sys
from collections import Counter
from pathlib import Path
from subprocess import PIPE, Popen

import pyarrow.parquet as pq

import gsla4rec
from gsla4rec.training.losses import SoftmaxLoss
from gsla4rec.training.trainer import Trainer

ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"}


def _start(words, **variables):
    command = [sys.executable, *map(str, words)]
    environment = os.environ | ON_LOOPBACK | variables
    root = Path(__file__).parents[1]
    return Popen(command, cwd=root, env=environment, stdout=PIPE, stderr=PIPE, text=True)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def torchrun(*words, ranks=2):
    """What the ranks print, and what they log."""
    meeting = ["--master-addr", "127.0.0.1", "--master-port", _free_port()]
    job = _start(["-m", "torch.distributed.run", "--nproc-per-node", ranks, *meeting, *words])
    try:
        printed, logged = job.communicate(timeout=300)
    finally:
        job.terminate()
    assert job.returncode == 0, logged
    return printed, logged


def start_ranks(*commands):
    """As on several hosts, where no one torchrun is there to end them all."""
    shared = {"MASTER_PORT": _free_port(), "WORLD_SIZE": str(len(commands))}
    return [_start(words, RANK=str(rank), **shared) for rank, words in enumerate(commands)]


def train_and_note(data, folder, settings, ranks=2):
    """Each rank's notes. Rank r is told to write its run to `folder`/r."""
    torchrun("-m", "tests.ranks", data.root, folder, json.dumps(settings), ranks=ranks)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(ranks)]


def assert_every_sample_once_per_epoch(data, notes):
    shards = pq.read_table([part.path for part in data.parts("shards", "train")]).to_pylist()
    expected = Counter(
        (*(row["nodes"][at] for at in row["clicks"]), row["target"]) for row in shards
    )
    for epoch in zip(*(rank["epochs"] for rank in notes), strict=True):
        assert Counter(tuple(sample) for share in epoch for sample in share) == expected


def _train_and_note(data, folder, settings):
    rank, epochs, weights = os.environ["RANK"], [[]], []
    validate, forward = Trainer._validate, SoftmaxLoss.forward

    def end_epoch(trainer):
        epochs.append([])
        weights.append(sum(weight.sum().item() for weight in trainer.network.parameters()))
        return validate(trainer)

    def note(loss, step):
        clicked = step.item_ids[step.batch.clicked]
        for at, target in enumerate(step.item_ids[step.targets].tolist()):
            epochs[-1].append([*clicked[step.batch.samples == at].tolist(), target])
        return forward(loss, step)

    Trainer._validate, SoftmaxLoss.forward = end_epoch, note
    run = gsla4rec.train(data, Path(folder, rank), settings=json.loads(settings), device="cpu")
    notes = {"epochs": epochs[:-1], "weights": weights, "root": str(run.root)}
    notes["batch_size"] = run.settings.train.batch_size
    Path(folder, f"{rank}.json").write_text(json.dumps(notes))


if __name__ == "__main__":
    _train_and_note(*sys.argv[1:])
