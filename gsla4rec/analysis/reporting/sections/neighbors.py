"""How many samples have a neighbour, and what the neighbours give one of them."""

from gsla4rec.analysis.inspection.queries import Row
from gsla4rec.analysis.reporting.charts import line_chart
from gsla4rec.analysis.reporting.graph import MOST_ITEMS, graph_chart, items_of
from gsla4rec.analysis.reporting.measures import Measures
from gsla4rec.analysis.reporting.neighbor_shares import SEARCHED, NeighborShares
from gsla4rec.analysis.reporting.page import Panel, Section, Table, legible
from gsla4rec.analysis.reporting.sections.splits import by_split

LISTED_NEIGHBORS = 5
ID_CHARACTERS = 40


def neighbors_section(measures: Measures) -> Section:
    settings, sample = measures.neighbors.settings, measures.sample
    ranking = "shared items" if settings.rank_by == "overlap" else "Jaccard similarity"
    return Section(
        "Neighbours",
        [
            _shares(measures.neighbors),
            _neighbors(sample),
            _session_graph(sample),
            _neighbor_graph(sample),
        ],
        f"A prefix takes the top {settings.top:,} earlier sessions by {ranking}"
        + (
            f", and keeps those with Jaccard ≥ {settings.threshold:g}."
            if settings.threshold
            else "."
        ),
    )


def _shares(shares: NeighborShares) -> Panel:
    threshold = shares.settings.threshold
    rows = [
        {"split": split, "threshold": at, "share": share}
        for split, curve in shares.curves.items()
        for at, share in curve.items()
    ]
    series = by_split(rows, lambda row: row["threshold"])
    marks = {"in use": threshold} if threshold else {}
    chart = line_chart(series, "neighbors.threshold", "% of the split's samples", marks=marks)
    chart.update_xaxes(range=[-0.01, 1.01]).update_yaxes(range=[0, 103])
    chart.update_traces(line_shape="vh")
    caption = "Counted over every sample."
    if threshold:
        caption = (
            f"Exact from {threshold:g} up. Below, from a new search for up to {SEARCHED:,} "
            "samples of each split."
        )
    return Panel("Prefixes with a neighbour, by threshold", chart, caption)


def _neighbors(sample: Row) -> Panel:
    neighbors = sample["neighbors"]
    rows = [
        [_ids(neighbor["session"]), neighbor["jaccard"], _ids(*neighbor["shared"])]
        for neighbor in neighbors[:LISTED_NEIGHBORS]
    ]
    caption = (
        f"The {sample['split']} session {_ids(sample['session'])} has the prefix "
        f"{_ids(*sample['prefix'])}. Its target is {_ids(sample['target'])}."
    )
    if not neighbors:
        caption += " It has no neighbour."
    elif len(neighbors) > len(rows):
        caption += f" These are the first {len(rows)} of {len(neighbors):,} neighbours."
    table = Table(["neighbour", "Jaccard", "shared items"], rows)
    return Panel("One sample and its neighbours", table, caption)


def _session_graph(sample: Row) -> Panel:
    chart = graph_chart(sample["session_graph"], sample["prefix"], sample["target"], directed=True)
    return Panel("Its session graph", chart, "An arrow leads from each click to the next.")


def _neighbor_graph(sample: Row) -> Panel:
    graph = sample["neighbor_graph"]
    items = items_of(graph)
    caption = "Items clicked next to each other, here or in a neighbour."
    if sample["target"] in items[:MOST_ITEMS]:
        caption += " The target is orange."
    if len(items) > MOST_ITEMS:
        caption += f" {MOST_ITEMS} of {len(items):,} items are drawn."
    chart = graph_chart(graph, sample["prefix"], sample["target"], directed=False)
    return Panel("Its neighbour graph", chart, caption)


def _ids(*ids: str) -> str:
    return ", ".join(legible(one, ID_CHARACTERS) for one in ids)
