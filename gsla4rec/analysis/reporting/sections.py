"""The report's three sections, on the model, the data and the neighbours, card by card."""

from collections.abc import Iterator
from datetime import UTC, datetime

import plotly.express as px

from gsla4rec.analysis.inspection.funnel import funnel_stages
from gsla4rec.analysis.inspection.queries import Row
from gsla4rec.analysis.reporting import charts
from gsla4rec.analysis.reporting.charts import BLUE, GREEN, GREY, add_marks, plot_splits
from gsla4rec.analysis.reporting.findings import HEADLINE_MEASURES, difference
from gsla4rec.analysis.reporting.graph import MOST_ITEMS, graph_chart, items_of
from gsla4rec.analysis.reporting.measures import BUCKETS, SEARCHED, Measures
from gsla4rec.analysis.reporting.page import Card, Section, legible

LISTED_NEIGHBORS = 5
ID_CHARACTERS = 40
_TITLES = {
    "P@20": "P@20: how often the next click is in the top 20",
    "MRR@20": "MRR@20: how high it ranks there",
}


def model_section(training: Row, evaluation: Row | None) -> Section:
    curves = list(_learning_curves(training))
    if evaluation is None:
        return Section("Model", curves)
    scope = (
        f"Ranked over the whole catalogue, on {evaluation['samples']:,} {evaluation['split']} "
        "samples. The 95% intervals are from resampling sessions."
    )
    cards = [_against_baselines(evaluation, measure) for measure in HEADLINE_MEASURES]
    if len(evaluation["by_age"]) > 1:
        cards += [_by_age(evaluation["by_age"], measure) for measure in HEADLINE_MEASURES]
    return Section("Model", cards + curves, " ".join([scope, *evaluation["notes"]]))


def _against_baselines(evaluation: Row, measure: str) -> Card:
    rows = [
        {"name": name, "percent": one["metrics"][measure], "interval": one["intervals"][measure]}
        for name, one in {"model": evaluation, **evaluation["baselines"]}.items()
    ]
    rows.sort(key=lambda row: -row["percent"])
    colors = [BLUE if row["name"] in ("model", "network alone") else GREY for row in rows]
    chart = charts.plot_dots(rows, "percent", "name", color="name", color_discrete_sequence=colors)
    chart.update_layout(height=290, margin_r=52).update_xaxes(rangemode="tozero")
    for at, row in enumerate(rows):
        beside = {"x": 1, "xref": "paper", "xanchor": "left", "xshift": 6, "y": at}
        chart.add_annotation(text=f"{row['percent']:.2f}", showarrow=False, **beside)
    test = evaluation["against_best_baseline"][measure]
    caption = f"The model against the best baseline, {test['baseline']}: {difference(test)}."
    return Card(_TITLES[measure], chart, caption)


def _by_age(bands: Row, measure: str) -> Card:
    rows = [
        {"age": age, "name": name, measure: one["metrics"][measure], "samples": band["samples"]}
        for age, band in bands.items()
        for name, one in {"model": band, **band["baselines"]}.items()
        if name in ("model", "recent popularity", "time-decayed rules")
    ]
    options = {"color": "name", "markers": True, "hover_data": ["samples"]}
    chart = charts.plot(px.line, rows, "age", measure, 230, **options)
    caption = "By the time since the latest click that it learnt. The baselines are as old."
    return Card(f"{measure} as the model ages", chart.update_yaxes(rangemode="tozero"), caption)


def _learning_curves(training: Row) -> Iterator[Card]:
    epochs, measures = training["epochs"], training["epochs"][0]["valid"] or {}
    rows = [{"epoch": e["epoch"], "loss": e["loss"], **(e["valid"] or {})} for e in epochs]

    def card(title: str, y: str, color: str, caption: str) -> Card:
        hover = dict.fromkeys(measures, ":.2f")
        chart = charts.plot(px.line, rows, "epoch", y, 200, markers=True, hover_data=hover)
        chart.update_traces(line_color=color).update_xaxes(dtick=1 + len(epochs) // 16)
        add_marks(chart, {"chosen": training["best_epoch"]})
        return Card(title, chart, caption, wide=not measures)

    seconds = sum(epoch["seconds"] for epoch in epochs)
    took = f"The epochs took {seconds:,.1f} s on the {training['device'].upper()}."
    yield card("Training loss", "loss", BLUE, took)
    if measures:
        yield card("Validation accuracy", "NDCG@20", GREEN, "Of the network alone, in percent.")


def data_section(measures: Measures) -> Section:
    timeline = [_clicks_over_time(measures, measures.timeline)] if measures.timeline else []
    return Section(
        "Data",
        [_funnel(measures), _splits(measures), *timeline, _lengths(measures), _items(measures)],
        "" if timeline else "The log has no timestamps, so the order of its files stands for time.",
    )


def _funnel(measures: Measures) -> Card:
    stages = list(funnel_stages(measures.manifest["funnel"]))
    chart = charts.blank_chart(height=max(220, 28 * len(stages)))
    chart.add_waterfall(
        orientation="h",
        y=[stage.name for stage in stages],
        x=[-stage.rows if stage.meaning else stage.rows for stage in stages],
        measure=["relative" if stage.meaning else "absolute" for stage in stages],
        text=[f"{'−' if stage.meaning else ''}{stage.rows:,}" for stage in stages],
        textposition="outside",
        hovertext=[f"The row {stage.meaning}" if stage.meaning else "" for stage in stages],
        hoverinfo="text",
        totals_marker_color=BLUE,
        decreasing_marker_color=GREY,
        connector_line={"color": GREY, "width": 0.5},
    )
    chart.update_xaxes(visible=False, range=[0, 1.2 * stages[0].rows])
    chart.update_yaxes(autorange="reversed")
    return Card("From raw rows to samples", chart, "Point at a grey bar to see what it means.")


def _splits(measures: Measures) -> Card:
    def figures(split: Row) -> dict[str, object]:
        return {
            "Sessions": split["sessions"],
            "Clicks": split["clicks"],
            "Samples": split["samples"],
            "Mean session length": split["mean_length"],
            "Targets that repeat an item": f"{split['repeat_share']:.1%}",
            "Samples with a neighbour": f"{measures.neighbor_share(split['split']):.1%}",
        }

    columns = {name: figures(split) for name, split in measures.splits.items()}
    rows = [{"": label} | {n: c[label] for n, c in columns.items()} for label in columns["train"]]
    caption = "A sample is a prefix of a session, with the next click as its target."
    return Card("Splits", rows, caption)


def _clicks_over_time(measures: Measures, timeline: Row) -> Card:
    rows = [
        row | {"time": datetime.fromtimestamp(row["begins"], UTC)} for row in timeline["clicks"]
    ]
    labels = {"clicks": f"clicks per {timeline['bucket']}"}
    chart = plot_splits(px.bar, rows, "time", "clicks", labels=labels, height=240)
    chart.update_traces(offset=0, width=1000 * BUCKETS[timeline["bucket"]])  # in milliseconds
    cuts = {f"{name} cut": split["begins"] for name, split in measures.splits.items()}
    add_marks(chart, {name: datetime.fromisoformat(at) for name, at in cuts.items() if at})
    caption = "In UTC. A session belongs to the period in which it starts."
    if measures.manifest["settings"]["clean"]["recipe"] == "literature":
        caption = "In UTC. A session belongs to the period of its last row."
    return Card(
        "Clicks over time", chart.update_xaxes(title="", showgrid=False), caption, wide=True
    )


def _lengths(measures: Measures) -> Card:
    ends = dict.fromkeys(row["up_to"] for row in measures.session_lengths)
    bands = {end: f"{end // 2 + 1:,}–{end:,}" if end > 2 else "2" for end in ends}
    rows = [row | {"band": bands[row["up_to"]]} for row in measures.session_lengths]
    labels = {"band": "clicks in the session", "share": "% of the split's sessions"}
    chart = plot_splits(px.bar, rows, "band", "share", labels=labels, barmode="group")
    chart.update_xaxes(categoryarray=list(bands.values()))
    return Card("Session lengths", chart, "After cleaning. The bands double in width.")


def _items(measures: Measures) -> Card:
    rows = [row | {"down to": legible(row["item"], 60)} for row in measures.popularity]
    labels = {
        "rank": "items, the most clicked in training first",
        "share": "% of the split's clicks, summed",
    }
    is_short = measures.popularity[-1]["rank"] <= 50  # a line through one item would not show
    options = {"labels": labels, "hover_data": "down to", "markers": is_short}
    chart = plot_splits(px.line, rows, "rank", "share", **options)
    chart.update_xaxes(type="log", minorloglabels="complete", dtick=1, tickformat=",")
    return Card("Item popularity", chart, "A curve well under training's means demand has shifted.")


def neighbors_section(measures: Measures) -> Section:
    settings, sample = measures.neighbors, measures.sample
    ranking = "shared items" if settings.rank_by == "overlap" else "Jaccard similarity"
    text = f"A prefix takes the top {settings.top:,} earlier sessions by {ranking}"
    if settings.threshold:
        text += f", and keeps those with Jaccard ≥ {settings.threshold:g}"
    of_sample = [card(sample) for card in (_neighbors, _session_graph, _neighbor_graph)]
    return Section("Neighbours", [_shares(measures), *of_sample], f"{text}.")


def _shares(measures: Measures) -> Card:
    labels = {"threshold": "neighbors.threshold", "share": "% of the split's samples"}
    options = {"line_shape": "vh", "range_x": [-0.01, 1.01], "range_y": [0, 103], "labels": labels}
    chart = plot_splits(px.line, measures.neighbor_shares, "threshold", "share", **options)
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
        {"neighbour": _ids(n["session"]), "Jaccard": n["jaccard"], "shared": _ids(*n["shared"])}
        for n in neighbors[:LISTED_NEIGHBORS]
    ]
    caption = (
        f"The {sample['split']} session {_ids(sample['session'])} has the prefix "
        f"{_ids(*sample['prefix'])}. Its target is {_ids(sample['target'])}."
    )
    if not neighbors:
        caption += " It has no neighbour."
    elif len(neighbors) > len(rows):
        caption += f" These are the first {len(rows)} of {len(neighbors):,} neighbours."
    return Card("One sample and its neighbours", rows, caption)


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
