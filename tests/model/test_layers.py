"""Each layer beside a plain loop written from its equation."""

from collections import Counter
from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from gsla4rec.model.graph_layers import NeighborGraphNetwork, SessionGraphAttention
from gsla4rec.model.slot_attention import SlotAttention
from tests.helpers import N_ITEMS, adjacency, batch_of, random_clicks

DIM = 6
PREFIXES = [[1, 2, 4, 2, 3], [5], [7, 7, 7, 1, 7, 1], *random_clicks([16, 3, 17, 70, 1, 33])]


def randomized(layer):
    torch.manual_seed(0)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.7)
    return layer, torch.randn(N_ITEMS + 1, DIM, requires_grad=True)


def assert_same(layer, h, found, expected_rows, tolerance=1e-5):
    """In value, and in the gradient for the input and for every weight."""
    outputs, inputs = (found, torch.stack(expected_rows)), [h, *layer.parameters()]
    assert_close(*outputs, rtol=tolerance, atol=tolerance)
    gradients = (
        torch.autograd.grad(o.square().mean(), inputs, materialize_grads=True) for o in outputs
    )
    assert_close(*gradients, rtol=10 * tolerance, atol=10 * tolerance)


def attend(layer, h, prefix, i):
    steps, total = Counter(pairwise(prefix)), 0
    for direction, end in enumerate([1, 0]):  # in, then out
        weights = Counter({i: 1}) + Counter(
            {e[1 - end]: w for e, w in steps.items() if e[end] == i}
        )
        w1, w2 = layer.matrices[direction]
        scores = [
            F.leaky_relu(
                layer.relations[direction, int(i == j)].flatten()
                @ torch.cat([w1 @ h[i], w2 @ h[j]]),
                0.2,
            )
            + torch.tensor(w).log()
            for j, w in weights.items()
        ]
        total = total + torch.stack(scores).softmax(0) @ h[list(weights)]
    return total


def test_session_graph_attention():
    layer, h = randomized(SessionGraphAttention(DIM))
    batch = batch_of(PREFIXES)

    expected = [attend(layer, h, prefix, item) for prefix in PREFIXES for item in prefix]

    assert_same(layer, h, layer(h[batch.nodes], batch.edges)[batch.clicks], expected)


@pytest.mark.parametrize("hops", [1, 2, 3])
def test_neighbor_graph_network(hops):
    layer, h = randomized(NeighborGraphNetwork(DIM, hops))
    sessions = [[3, 6, 8, 9, 10, 11], [12, 11, 5], [1, 7]]
    prefixes, neighbors = PREFIXES[:3], [[0, 1], [0, 1], []]
    batch = batch_of(prefixes, sessions, neighbors, hops)

    expected = []
    for prefix, found in zip(prefixes, neighbors, strict=True):
        graph = adjacency([prefix, *(sessions[at] for at in found)])
        state = {item: h[item] for item in graph}
        for _ in range(hops):
            means = {i: sum(state[j] for j in graph[i]) / len(graph[i]) for i in graph}
            state = {i: layer.cell(layer.message(means[i]), state[i]) for i in graph}
        expected += [state[item] for item in prefix]

    assert_same(layer, h, layer(h[batch.nodes], h, batch)[batch.clicks], expected)


def recur(layer, x):
    q, k, v = F.silu(layer.qkv(x)).chunk(3, 1)
    gates = layer.gate(x)
    keys = values = torch.zeros(gates.shape[1], DIM)
    for t in range(len(x)):
        a = torch.sigmoid(gates[t])[:, None] ** (1 / 8)
        if not layer.slots:
            values = (a if layer.forget_gate else 1) * values + torch.outer(k[t], v[t])
            yield values.T @ q[t]
            continue
        if layer.forget_gate:
            keys, values = a * keys + (1 - a) * k[t], a * values + (1 - a) * v[t]
        else:
            strengths = gates[: t + 1].softmax(0).T
            keys, values = strengths @ k[: t + 1], strengths @ v[: t + 1]
        yield values.T @ (keys @ q[t]).softmax(0)


@pytest.mark.parametrize("forget_gate", [True, False])
@pytest.mark.parametrize("slots", [0, 1, 3])
@pytest.mark.parametrize(
    "prefixes",
    [PREFIXES, [[5]], PREFIXES[:3], random_clicks([15, 17]), random_clicks([15, 18, 14, 34])],
    ids=["mixed", "one click", "one chunk", "two chunks", "just into another chunk"],
)
def test_slot_attention(slots, forget_gate, prefixes):
    layer, h = randomized(SlotAttention(DIM, slots, forget_gate))
    batch = batch_of(prefixes)

    expected = [o for prefix in prefixes for o in recur(layer, h[prefix])]

    assert_same(layer, h, layer(h[batch.clicked], batch.from_start, batch.longest), expected, 1e-4)
