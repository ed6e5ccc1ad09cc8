"""The counts of a prepared folder's history, and counts as a run's tensors."""

import torch

from gsla4rec.ranking.counts import COUNTED_CLICKS, Counts, Facts, Table
from gsla4rec.tables.artifacts import Artifacts
from gsla4rec.tables.clicks import latest_clicks
from gsla4rec.tables.held_out import read_items
from gsla4rec.training.checkpoints import Tensors


def count_history(data: Artifacts, split: str) -> Counts:
    """As they stood when `split` began."""
    history, splits = data.history(split), ["train", *["valid"] * (split == "test")]
    if data.manifest["settings"]["split"]["valid_from"] == "random" and split == "test":
        # The two splits cover the same period, so the latest clicks are at the end of each.
        history = sorted(history, key=lambda p: data.parts("sessions", p.split)[::-1].index(p))[
            ::-1
        ]
    dropped = data.optional("dropped")
    return Counts.of(latest_clicks(history, dropped, read_items(data), COUNTED_CLICKS, splits))


def counts_to_tensors(counts: Counts) -> Tensors:
    (table,), facts = counts.tables, counts.facts
    numbers = [facts.clicks, facts.latest, facts.for_popularity, facts.for_rules, *facts.spans]
    arrays = {name: torch.from_numpy(getattr(table, name)) for name in ("keys", "sums", "firsts")}
    return arrays | {"facts": torch.tensor(numbers)}


def counts_from_tensors(tensors: Tensors) -> Counts:
    clicks, latest, for_popularity, for_rules, *spans = tensors["facts"].tolist()
    keys, sums, firsts = (tensors[name].numpy(force=True) for name in ("keys", "sums", "firsts"))
    facts = Facts(clicks, latest, spans, for_popularity, for_rules)
    return Counts((Table(keys, sums, firsts, clicks),), facts)
