"""The log: what was dropped, when the clicks came, and how the splits compare."""

from dataclasses import replace
from datetime import UTC, datetime

from gsla4rec.analysis.inspection.funnel import funnel_stages
from gsla4rec.analysis.inspection.queries import Row
from gsla4rec.analysis.reporting import charts
from gsla4rec.analysis.reporting.charts import BLUE, GREY, bar_chart, by_split, line_chart
from gsla4rec.analysis.reporting.measures import BUCKETS, Measures
from gsla4rec.analysis.reporting.page import Card, Section, Table, legible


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

    columns = [figures(split) for split in measures.splits.values()]
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    caption = "A sample is a prefix of a session, with the next click as its target."
    return Card("Splits", Table(["", *measures.splits], rows), caption)


def _clicks_over_time(measures: Measures, timeline: Row) -> Card:
    bucket, rows = timeline["bucket"], timeline["clicks"]
    series = by_split(rows, lambda row: datetime.fromtimestamp(row["begins"], UTC), "clicks")
    chart = bar_chart(series, "", f"clicks per {bucket}").update_layout(barmode="stack")
    chart.update_traces(offset=0, width=1000 * BUCKETS[bucket])  # in milliseconds
    cuts = {f"{name} cut": split["begins"] for name, split in measures.splits.items()}
    charts.add_marks(chart, {name: datetime.fromisoformat(at) for name, at in cuts.items() if at})
    caption = "In UTC. A session belongs to the period in which it starts."
    if measures.manifest["settings"]["clean"]["recipe"] == "literature":
        caption = "In UTC. A session belongs to the period of its last row."
    return Card("Clicks over time", chart.update_layout(height=240), caption, wide=True)


def _lengths(measures: Measures) -> Card:
    def band(row: Row) -> str:
        up_to = row["up_to"]
        return f"{up_to // 2 + 1:,}–{up_to:,}" if up_to > 2 else "2"

    rows = measures.session_lengths
    chart = bar_chart(by_split(rows, band), "clicks in the session", "% of the split's sessions")
    chart.update_xaxes(categoryarray=list(dict.fromkeys(map(band, rows))))
    return Card("Session lengths", chart, "After cleaning. The bands double in width.")


def _items(measures: Measures) -> Card:
    rows = measures.popularity  # every split has the same ranks
    notes = [f"down to {legible(row['item'], 60)}" for row in rows if row["split"] == "train"]
    series = [replace(one, notes=notes) for one in by_split(rows, lambda row: row["rank"])]
    x_title = "items, the most clicked in training first"
    chart = line_chart(series, x_title, "% of the split's clicks, summed")
    chart.update_xaxes(type="log", minorloglabels="complete", dtick=1, tickformat=",")
    return Card("Item popularity", chart, "A curve well under training's means demand has shifted.")
