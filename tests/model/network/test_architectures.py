import pytest
import torch
from torch.testing import assert_close

from gsla4rec.model.network.architectures import build_network
from gsla4rec.settings import Settings
from gsla4rec.settings.presets import preset_values
from gsla4rec.settings.training import Model
from tests.helpers import N_ITEMS, batch_of, random_clicks

PREFIXES = random_clicks([3, 1, 60, 17, 2])
VARIANTS = [
    {},
    {"session_graph": False},
    {"neighbor_graph": False},
    {"session_graph": False, "neighbor_graph": False},
    {"forget_gate": False},
    {"slots": 0},
    {"attention": False},
    {"aggregation": "mean"},
    {"aggregation": "concat"},
]


def network_of(**keys):
    torch.manual_seed(0)
    return build_network(Model(dim=8, **keys), N_ITEMS, hops=1).eval()


def encode(network, prefixes):
    return network(batch_of(prefixes), network.item_vectors())


@pytest.mark.parametrize("architecture", ["paper", "residual"])
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_a_sample_does_not_depend_on_its_batch(architecture, variant):
    network = network_of(architecture=architecture, **variant)

    alone = torch.cat([encode(network, [prefix]) for prefix in PREFIXES])

    assert_close(encode(network, PREFIXES), alone)
    assert_close(network(batch_of(PREFIXES).padded(), network.item_vectors())[:-1], alone)


@pytest.mark.parametrize("architecture", ["paper", "residual"])
def test_every_variant_is_another_model(architecture):
    networks = [network_of(architecture=architecture, **variant) for variant in VARIANTS]

    assert len({encode(network, PREFIXES).sum().item() for network in networks}) == len(VARIANTS)


def test_the_paper_network_sums_the_graphs_and_averages_the_attention():
    network, batch = network_of(architecture="paper"), batch_of([[1, 2, 4, 2, 3]])
    h = network.items[batch.nodes]

    x = network.session_graph(h, batch.edges) + network.neighbor_graph(h, network.items, batch)
    outputs = network.output(network.attention(x[batch.clicks], batch.from_start, 5))

    assert_close(network(batch, network.items)[0], outputs.mean(0))


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [("diginetica", (150, 0.3)), ("tmall", (300, 0.2)), ("nowplaying", (150, 0.5))],
)
def test_the_preset_has_the_papers_batch_size_and_dropout(dataset, expected):
    settings = Settings().override(preset_values("paper", dataset))

    assert (settings.train.batch_size, settings.model.dropout) == expected


@pytest.mark.parametrize("rate", [0, 0.3])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    dropped = network_of(dropout=rate)._dropout(torch.ones(999, 101), torch.Generator())

    assert (dropped == 0).float().mean().item() == pytest.approx(rate, abs=0.005)
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)
