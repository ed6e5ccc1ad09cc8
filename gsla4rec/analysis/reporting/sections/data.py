"""The log: what was dropped, when the clicks came, and how the splits compare."""

from datetime import UTC, datetime

from gsla4rec.analysis.inspection.funnel import funnel_stages
from gsla4rec.analysis.inspection.queries import Row
from gsla4rec.analysis.reporting.charts import BLUE, GREY, bar_chart, blank_chart, line_chart
from gsla4rec.analysis.reporting.measures import BUCKETS, Measures, Timeline
from gsla4rec.analysis.reporting.page import Panel, Section, Table, legible
from gsla4rec.analysis.reporting.sections.splits import by_split


def data_section(measures: Measures) -> Section:
    timeline = [_clicks_over_time(measures, measures.timeline)] if measures.timeline else []
    return Section(
        "Data",
        [_funnel(measures), _splits(measures), *timeline, _lengths(measures), _items(measures)],
        "" if timeline else "The log has no timestamps, so the order of its files stands for time.",
    )


def _funnel(measures: Measures) -> Panel:
    stages = list(funnel_stages(measures.manifest["funnel"]))
    chart = blank_chart(height=max(220, 28 * len(stages)))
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
    return Panel(
        "From raw rows to samples", chart, "Point at a grey bar for what its reason means."
    )


def _splits(measures: Measures) -> Panel:
    def figures(split: Row) -> dict[str, object]:
        return {
            "Sessions": split["sessions"],
            "Clicks": split["clicks"],
            "Samples": split["samples"],
            "Mean session length": split["mean_length"],
            "Targets that repeat an item": f"{split['repeat_share']:.1%}",
            "Samples with a neighbour": f"{measures.neighbors.stored(split['split']):.1%}",
        }

    columns = [figures(split) for split in measures.splits.values()]
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    caption = "A sample is a prefix of a session, with the next click as its target."
    return Panel("Splits", Table(["", *measures.splits], rows), caption)


def _clicks_over_time(measures: Measures, timeline: Timeline) -> Panel:
    series = by_split(
        timeline.clicks,
        lambda row: datetime.fromtimestamp(row["begins"], UTC),
        lambda row: row["clicks"],
    )
    cuts = {
        f"{name} cut": datetime.fromisoformat(split["begins"])
        for name, split in measures.splits.items()
        if split["begins"]
    }
    chart = bar_chart(series, "", f"clicks per {timeline.bucket}", stacked=True, marks=cuts)
    chart.update_traces(offset=0, width=1000 * BUCKETS[timeline.bucket])  # in milliseconds
    caption = "In UTC. A session belongs to the period in which it starts."
    if measures.manifest["settings"]["clean"]["recipe"] == "literature":
        caption = "In UTC. A session belongs to the period of its last row."
    return Panel("Clicks over time", chart.update_layout(height=240), caption, wide=True)


def _lengths(measures: Measures) -> Panel:
    def band(row: Row) -> str:
        up_to = row["up_to"]
        return f"{up_to // 2 + 1:,}–{up_to:,}" if up_to > 2 else "2"

    rows = measures.session_lengths
    chart = bar_chart(by_split(rows, band), "clicks in the session", "% of the split's sessions")
    chart.update_xaxes(categoryarray=list(dict.fromkeys(map(band, rows))))
    return Panel(
        "Session lengths", chart, "After cleaning. Each band is twice as wide as the last."
    )


def _items(measures: Measures) -> Panel:
    series = by_split(
        measures.popularity,
        lambda row: row["rank"],
        note=lambda row: f"down to {legible(row['item'], 60)}",
    )
    x_title = "items, the most clicked in training first"
    chart = line_chart(series, x_title, "% of the split's clicks, summed", log_x=True)
    chart.update_xaxes(dtick=1, tickformat=",")
    return Panel("Item popularity", chart, "A curve well under training's means tastes have moved.")
