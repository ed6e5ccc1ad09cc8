import copy

import numpy as np
import pyarrow as pa
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from gsla4rec.model.adam import Adam
from gsla4rec.model.network.architectures import build_network
from gsla4rec.model.network.batch import Batch
from gsla4rec.settings.training import Model, Train
from gsla4rec.training import learners
from gsla4rec.training.learners import FullSoftmax, SampledSoftmax
from gsla4rec.training.team import Team
from tests.helpers import N_ITEMS, shard_of

TARGETS = [3, 1, 3]


@pytest.fixture(autouse=True, params=[2, 3], ids=["two pieces", "whole"])
def piece_samples(request, monkeypatch):
    monkeypatch.setattr(learners, "CPU_PIECE_SAMPLES", request.param)


def step_beside_autograd(kind, architecture, **keys):
    """A network after one step, and a twin that holds plain cross-entropy's gradient."""
    torch.manual_seed(0)
    network = build_network(Model(architecture, dim=8, dropout=0), N_ITEMS, hops=1)
    twin = copy.deepcopy(network)
    shard = shard_of([[1, 2, 1], [4], [2, 5]]).append_column("target", pa.array(TARGETS))
    learner = kind(network, Train(**keys), torch.float32, Team())
    learner.expect(np.arange(N_ITEMS + 1.0))
    step = learner.plan(shard, np.random.default_rng(0))
    loss = learner.learn(step, pace=1)

    vectors = twin.item_vectors()
    logits = twin(Batch.from_arrow(shard, 1), vectors) @ vectors[1:].T
    expected = F.cross_entropy(logits, torch.tensor(TARGETS) - 1)
    expected.backward()
    return network, twin, step, (loss, expected.detach())


@pytest.mark.parametrize("architecture", ["paper", "residual"])
def test_the_full_softmax_has_the_gradient_of_cross_entropy(architecture, monkeypatch):
    gradients = []
    monkeypatch.setattr(Adam, "step", lambda adam, given, rate: gradients.extend(given))

    _, twin, _, losses = step_beside_autograd(FullSoftmax, architecture)

    assert_close(*losses)
    assert_close(gradients, [p.grad for p in twin.parameters()])


@pytest.mark.parametrize("architecture", ["paper", "residual"])
def test_with_enough_negatives_the_sampled_softmax_is_the_full_one(architecture):
    network, twin, _, losses = step_beside_autograd(SampledSoftmax, architecture)
    moved = (twin.items - network.items)[1:]

    assert_close(*losses)
    assert_close(F.normalize(moved), F.normalize(twin.items.grad[1:], eps=0), atol=1e-3, rtol=0)


def test_the_sampled_softmax_moves_only_the_rows_that_it_touches():
    network, twin, step, _ = step_beside_autograd(SampledSoftmax, "residual", negatives=1)

    moved = (network.items != twin.items).any(1).nonzero()[:, 0]

    assert moved.tolist() == step.rows.tolist()
    assert {1, 2, 3, 4, 5} <= set(moved.tolist())
    assert len(moved) <= 7
