"""How many samples have a neighbour, and one sample's neighbours and graphs."""

from gsla4rec.analysis.inspection.queries import Row
from gsla4rec.analysis.reporting.charts import add_marks, by_split, line_chart
from gsla4rec.analysis.reporting.graph import MOST_ITEMS, graph_chart, items_of
from gsla4rec.analysis.reporting.measures import SEARCHED, Measures
from gsla4rec.analysis.reporting.page import Card, Section, Table, legible

LISTED_NEIGHBORS = 5
ID_CHARACTERS = 40


def neighbors_section(measures: Measures) -> Section:
    settings, sample = measures.neighbors, measures.sample
    ranking = "shared items" if settings.rank_by == "overlap" else "Jaccard similarity"
    text = f"A prefix takes the top {settings.top:,} earlier sessions by {ranking}"
    if settings.threshold:
        text += f", and keeps those with Jaccard ≥ {settings.threshold:g}"
    of_sample = [card(sample) for card in (_neighbors, _session_graph, _neighbor_graph)]
    return Section("Neighbours", [_shares(measures), *of_sample], f"{text}.")


def _shares(measures: Measures) -> Card:
    series = by_split(measures.neighbor_shares, lambda row: row["threshold"])
    chart = line_chart(series, "neighbors.threshold", "% of the split's samples")
    chart.update_xaxes(range=[-0.01, 1.01]).update_yaxes(range=[0, 103])
    chart.update_traces(line_shape="vh")
    caption = "Counted over every sample."
    if threshold := measures.neighbors.threshold:
        add_marks(chart, {"in use": threshold})
        caption = (
            f"Exact from {threshold:g} up. Below, from a new search for up to {SEARCHED:,} "
            "samples of each split."
        )
    return Card("Prefixes with a neighbour, by threshold", chart, caption)


def _neighbors(sample: Row) -> Card:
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
    return Card("One sample and its neighbours", table, caption)


def _session_graph(sample: Row) -> Card:
    chart = graph_chart(sample["session_graph"], sample["prefix"], sample["target"], directed=True)
    return Card("Its session graph", chart, "An arrow leads from each click to the next.")


def _neighbor_graph(sample: Row) -> Card:
    graph = sample["neighbor_graph"]
    items = items_of(graph)
    caption = "Items clicked next to each other, here or in a neighbour."
    if sample["target"] in items[:MOST_ITEMS]:
        caption += " The target is orange."
    if len(items) > MOST_ITEMS:
        caption += f" {MOST_ITEMS} of {len(items):,} items are drawn."
    chart = graph_chart(graph, sample["prefix"], sample["target"], directed=False)
    return Card("Its neighbour graph", chart, caption)


def _ids(*ids: str) -> str:
    return ", ".join(legible(one, ID_CHARACTERS) for one in ids)
