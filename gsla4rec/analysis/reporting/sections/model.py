"""A run: its accuracy beside the baselines, and how it learnt."""

from typing import Any

from gsla4rec.analysis.reporting.charts import BLUE, GREEN, GREY, Series, dot_chart, line_chart
from gsla4rec.analysis.reporting.findings import HEADLINE_MEASURES, difference
from gsla4rec.analysis.reporting.page import Panel, Section

CHOSEN_BY = "NDCG@20"
_TITLES = {
    "P@20": "P@20: how often the next click is in the top 20",
    "MRR@20": "MRR@20: how high it ranks there",
}


def model_section(training: dict[str, Any], evaluation: dict[str, Any] | None) -> Section:
    if evaluation is None:
        return Section("Model", _learning_curves(training))
    scope = (
        f"Ranked over the whole catalogue, on {evaluation['samples']:,} {evaluation['split']} "
        "samples. The 95% intervals are from resampling sessions."
    )
    panels = [_against_baselines(evaluation, measure) for measure in HEADLINE_MEASURES]
    text = " ".join([scope, *evaluation["notes"]])
    return Section("Model", panels + _learning_curves(training), text)


def _against_baselines(evaluation: dict[str, Any], measure: str) -> Panel:
    results = {"model": evaluation, **evaluation["baselines"]}
    series = [
        Series(
            name,
            [name],
            [result["metrics"][measure]],
            [result["intervals"][measure]],
            color=BLUE if name in ("model", "network alone") else GREY,
        )
        for name, result in sorted(results.items(), key=lambda pair: -pair[1]["metrics"][measure])
    ]
    chart = dot_chart(series, "percent").update_layout(showlegend=False, height=230)
    chart.update_layout(margin_r=52).update_xaxes(rangemode="tozero")
    for row, one in enumerate(series):
        beside = {"x": 1, "xref": "paper", "xanchor": "left", "xshift": 6, "y": row}
        chart.add_annotation(text=f"{one.y[0]:.2f}", showarrow=False, **beside)
    test = evaluation["against_best_baseline"][measure]
    caption = f"The model against the best baseline, {test['baseline']}: {difference(test)}."
    return Panel(_TITLES[measure], chart, caption)


def _learning_curves(training: dict[str, Any]) -> list[Panel]:
    epochs = training["epochs"]
    numbers = [epoch["epoch"] for epoch in epochs]
    valid = [epoch["valid"] for epoch in epochs if epoch["valid"]]

    def panel(title: str, series: Series, caption: str) -> Panel:
        chart = line_chart([series], "epoch", series.name, marks={"chosen": training["best_epoch"]})
        chart.update_xaxes(dtick=1 + len(epochs) // 16).update_layout(height=200)
        return Panel(title, chart, caption, wide=not valid)

    seconds = sum(epoch["seconds"] for epoch in epochs)
    losses = Series("loss", numbers, [epoch["loss"] for epoch in epochs])
    panels = [
        panel(
            "Training loss",
            losses,
            f"The epochs took {seconds:,.1f} s on the {training['device'].upper()}.",
        )
    ]
    if valid:
        notes = [", ".join(f"{name} {value:.2f}" for name, value in one.items()) for one in valid]
        scores = [one[CHOSEN_BY] for one in valid]
        series = Series(CHOSEN_BY, numbers, scores, notes=notes, color=GREEN)
        panels.append(panel("Validation accuracy", series, "Of the network alone, in percent."))
    return panels
