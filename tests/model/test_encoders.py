from typing import get_args

import pytest
import torch
from torch.testing import assert_close

from gsla4rec import InputError
from gsla4rec.model.encoders import ENCODERS
from gsla4rec.model.network import Network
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
    return Network(Model(dim=8, **keys), N_ITEMS, hops=1).eval()


def encode(network, prefixes):
    return network.encoder(batch_of(prefixes), network.item_vectors())


@pytest.mark.parametrize("architecture", ENCODERS)
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_a_sample_does_not_depend_on_its_batch(architecture, variant):
    network = network_of(architecture=architecture, **variant)

    alone = torch.cat([encode(network, [prefix]) for prefix in PREFIXES])

    assert_close(encode(network, PREFIXES), alone)
    assert_close(network.encoder(batch_of(PREFIXES).padded(), network.item_vectors())[:-1], alone)


@pytest.mark.parametrize("architecture", ["paper", "residual"])
def test_every_variant_is_another_model(architecture):
    networks = [network_of(architecture=architecture, **variant) for variant in VARIANTS]

    assert len({encode(network, PREFIXES).sum().item() for network in networks}) == len(VARIANTS)


def test_the_paper_network_sums_the_graphs_and_averages_the_attention():
    network, batch = network_of(architecture="paper"), batch_of([[1, 2, 4, 2, 3]])
    encoder, table, h = network.encoder, network.item_vectors(), network.item_vectors(batch.nodes)

    x = encoder.session_graph(h, batch.edges) + encoder.neighbor_graph(h, table, batch)
    outputs = encoder.output(encoder.attention(x[batch.clicks], batch.from_start, 5))

    assert_close(encoder(batch, table)[0], outputs.mean(0))


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [("diginetica", (150, 0.3)), ("tmall", (300, 0.2)), ("nowplaying", (150, 0.5))],
)
def test_the_preset_has_the_papers_batch_size_and_dropout(dataset, expected):
    settings = Settings().override(preset_values("paper", dataset))

    assert (settings.train.batch_size, settings.model.dropout) == expected


def test_an_architecture_with_no_encoder_is_refused(monkeypatch):
    assert set(ENCODERS) == set(get_args(Model.__annotations__["architecture"]))
    monkeypatch.delitem(ENCODERS, "paper")

    with pytest.raises(InputError, match="no architecture 'paper'"):
        network_of(architecture="paper")
