import numpy as np
import pyarrow as pa
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from gsla4rec.model.batch import Batch
from gsla4rec.model.network import Network
from gsla4rec.settings.training import Model, Train
from gsla4rec.training.losses import NegativeSampler, SoftmaxLoss, full_step, sampled_step
from gsla4rec.training.optimizers import RowAdagrad, build_optimizers
from tests.helpers import N_ITEMS, random_clicks, shard_of

TARGETS = [3, 1, 3]
SHARES = np.arange(N_ITEMS + 1) / np.arange(N_ITEMS + 1).sum()


@pytest.fixture(scope="module")
def shard():
    return shard_of([[1, 2, 1], [4], [2, 5]]).append_column("target", pa.array(TARGETS))


def network_of(architecture="residual", kind=Network, dim=8):
    torch.manual_seed(0)
    return kind(Model(architecture, dim=dim, dropout=0), N_ITEMS, hops=1)


def step_of(softmax, shard, negatives=100):
    if softmax == "full":
        return full_step(shard, 1, N_ITEMS)
    return sampled_step(shard, 1, NegativeSampler(SHARES, negatives), np.random.default_rng(0))


def with_gradients(loss, network):
    return loss, *torch.autograd.grad(loss, list(network.parameters()))


@pytest.mark.parametrize("softmax", ["full", "sampled"])
@pytest.mark.parametrize("architecture", ["paper", "residual"])
def test_with_every_item_a_candidate_the_loss_is_plain_cross_entropy(shard, architecture, softmax):
    network = network_of(architecture)
    vectors = network.item_vectors()
    logits = network.encoder(Batch.from_arrow(shard, 1), vectors) @ vectors[1:].T
    expected = F.cross_entropy(logits, torch.tensor(TARGETS) - 1)

    found = SoftmaxLoss(network)(step_of(softmax, shard))

    assert_close(with_gradients(found, network), with_gradients(expected, network))


def test_a_negative_is_corrected_for_its_chance_of_being_drawn_and_a_target_is_not(shard):
    network, step = network_of(), step_of("sampled", shard, negatives=2)
    candidates, vectors = step.item_ids[:5], network.item_vectors()
    chances = 1 - (1 - SHARES[candidates]) ** 3 * (1 - 3 / 10)
    weights = torch.where(
        candidates == torch.tensor(TARGETS)[:, None], 1, 1 / torch.tensor(chances)
    )
    odds = (network.encoder(Batch.from_arrow(shard, 1), vectors) @ vectors.T).exp()
    expected = ((odds[:, candidates] * weights).sum(1) / odds[range(3), TARGETS]).log().mean()

    assert SoftmaxLoss(network)(step).item() == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize("softmax", ["full", "sampled"])
def test_a_layer_inside_the_item_vectors_is_trained(shard, softmax):
    class Projected(Network):
        def __init__(self, *arguments, **keys):
            super().__init__(*arguments, **keys)
            self.project = nn.Linear(8, 8)

        def item_vectors(self, item_ids=None):
            return self.project(super().item_vectors(item_ids))

    network = network_of(kind=Projected)
    before = network.project.weight.clone()

    SoftmaxLoss(network)(step_of(softmax, shard)).backward()
    for optimizer in build_optimizers(network, Train(softmax=softmax)):
        optimizer.step()

    assert (network.project.weight != before).all()


@pytest.mark.parametrize("softmax", ["full", "sampled"])
@pytest.mark.parametrize("architecture", ["paper", "residual"])
def test_bfloat16_gives_nearly_the_loss_and_gradients_of_float32(architecture, softmax):
    *prefixes, targets = random_clicks([*range(1, 41), 40])
    step = step_of(softmax, shard_of(prefixes).append_column("target", pa.array(targets)))
    network = network_of(architecture, dim=32)
    exact = with_gradients(SoftmaxLoss(network)(step), network)

    with torch.autocast("cpu", torch.bfloat16):
        loss = SoftmaxLoss(network)(step)

    assert loss != exact[0]
    for found, expected in zip(with_gradients(loss, network), exact, strict=True):
        assert (found - expected).norm() <= 0.05 * expected.norm()


@pytest.mark.parametrize("sparse", [True, False])
def test_adagrad_moves_only_the_rows_that_a_step_touches(shard, sparse):
    network, step = network_of(), step_of("sampled", shard, negatives=1)
    network.items.sparse, before = sparse, network.items.weight.clone()

    SoftmaxLoss(network)(step).backward()
    build_optimizers(network, Train(l2=0.1))[1].step()

    moved = (network.items.weight != before).any(1).nonzero()[:, 0].tolist()
    assert moved == sorted(step.item_ids.tolist())
    assert {1, 2, 3, 4, 5} <= set(moved) and len(moved) <= 7


def test_with_one_column_row_adagrad_is_torchs_adagrad():
    torch.manual_seed(0)
    ours = nn.Parameter(torch.randn(6, 1))
    theirs = nn.Parameter(ours.detach().clone())
    optimizers = RowAdagrad(ours, 0.2, 0.1, False), torch.optim.Adagrad([theirs], 0.2, 0, 0.1)

    for gradient in torch.randn(5, 6, 1):
        ours.grad, theirs.grad = gradient.clone().to_sparse(1), gradient
        for optimizer in optimizers:
            optimizer.step()

    assert_close(ours, theirs)
