import numpy as np
import pytest
import torch

from gsla4rec.model.batch import Queries
from gsla4rec.model.network import Network
from gsla4rec.ranking.ranker import Ranker
from gsla4rec.settings.training import Model
from gsla4rec.tables.signals import POPULARITY, SIGNALS
from tests.helpers import N_ITEMS, batch_of


@pytest.fixture(scope="module")
def ranker():
    torch.manual_seed(0)
    network = Network(Model(dim=8, pauses=True), N_ITEMS, 1)
    return Ranker(
        network, torch.rand(len(POPULARITY), N_ITEMS + 1).numpy(), torch.randn(N_ITEMS + 1, 8)
    )


def features_of(ranker, *prefixes):
    """For each prefix, its features by name and item. The nth pause is n seconds."""
    pauses = np.concatenate([np.arange(len(prefix)) for prefix in prefixes])
    last_items = np.array([prefix[-1] for prefix in prefixes])
    signals = np.tile(last_items.astype(np.float32), (len(SIGNALS), 1))
    queries = Queries(batch_of(prefixes), pauses, np.arange(len(prefixes)), last_items, signals)
    shortlist, features = ranker.shortlist(queries)
    return [
        {name: dict(zip(shortlist.items[own], x[own], strict=True)) for name, x in features.items()}
        for own in shortlist.samples == np.arange(len(prefixes))[:, None]
    ]


def test_a_prefix_with_a_stay_and_two_returns_is_described(ranker):
    (found,) = features_of(ranker, [1, 2, 2, 3, 1, 2])

    expected = {  # for the items 1 to 4
        "repeats": np.log1p([2, 3, 1, 0]),
        "distinct": np.log([3] * 4),
        "is_second_last": [1, 0, 0, 0],
        "came_after_last": np.log1p([0, 1, 1, 0]),
        "came_before_last": np.log1p([2, 1, 0, 0]),
        "stay_rate": [1 / 6] * 4,
        "returns": np.log1p([1, 1, 0, 0]),
        "items_since": [*np.log([3, 2, 4]), 0],
        "after_last_visit": [1 / 2, 1 / 3, 1, 0],
        "before_last_visit": [1 / 2, 1, 0, 0],
        "longest_stay": np.log1p([5, 3, 4, 0]),
    }
    for name, values in expected.items():
        assert [found[name][item] for item in range(1, 5)] == pytest.approx(values), name


def test_a_prefix_is_described_the_same_alone_as_among_others(ranker):
    random = np.random.default_rng(0)
    prefixes = [random.integers(1, 5, random.integers(1, 12)).tolist() for _ in range(40)]

    for prefix, together in zip(prefixes, features_of(ranker, *prefixes), strict=True):
        for name, alone in features_of(ranker, prefix)[0].items():
            assert together[name] == pytest.approx(alone, abs=1e-4), name
