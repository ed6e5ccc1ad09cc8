"""A run: its accuracy beside the baselines, and its learning curves."""

from typing import Any

from gsla4rec.analysis.reporting import charts
from gsla4rec.analysis.reporting.charts import BLUE, GREEN, GREY, Series, dot_chart, line_chart
from gsla4rec.analysis.reporting.findings import HEADLINE_MEASURES, difference
from gsla4rec.analysis.reporting.page import Card, Section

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
    cards = [_against_baselines(evaluation, measure) for measure in HEADLINE_MEASURES]
    text = " ".join([scope, *evaluation["notes"]])
    return Section("Model", cards + _learning_curves(training), text)


def _against_baselines(evaluation: dict[str, Any], measure: str) -> Card:
    results = {"model": evaluation, **evaluation["baselines"]}
    series = []
    for name, result in sorted(results.items(), key=lambda pair: -pair[1]["metrics"][measure]):
        value, interval = result["metrics"][measure], result["intervals"][measure]
        color = BLUE if name in ("model", "network alone") else GREY
        series.append(Series(name, [name], [value], [interval], color=color))
    chart = dot_chart(series, "percent").update_layout(showlegend=False, height=230)
    chart.update_layout(margin_r=52).update_xaxes(rangemode="tozero")
    for row, one in enumerate(series):
        beside = {"x": 1, "xref": "paper", "xanchor": "left", "xshift": 6, "y": row}
        chart.add_annotation(text=f"{one.y[0]:.2f}", showarrow=False, **beside)
    test = evaluation["against_best_baseline"][measure]
    caption = f"The model against the best baseline, {test['baseline']}: {difference(test)}."
    return Card(_TITLES[measure], chart, caption)


def _learning_curves(training: dict[str, Any]) -> list[Card]:
    epochs = training["epochs"]
    numbers = [epoch["epoch"] for epoch in epochs]
    valid = [epoch["valid"] for epoch in epochs if epoch["valid"]]

    def card(title: str, series: Series, caption: str) -> Card:
        chart = line_chart([series], "epoch", series.name)
        charts.add_marks(chart, {"chosen": training["best_epoch"]})
        chart.update_xaxes(dtick=1 + len(epochs) // 16).update_layout(height=200)
        return Card(title, chart, caption, wide=not valid)

    seconds = sum(epoch["seconds"] for epoch in epochs)
    losses = Series("loss", numbers, [epoch["loss"] for epoch in epochs])
    took = f"The epochs took {seconds:,.1f} s on the {training['device'].upper()}."
    cards = [card("Training loss", losses, took)]
    if valid:
        notes = [", ".join(f"{name} {value:.2f}" for name, value in one.items()) for one in valid]
        scores = [one[CHOSEN_BY] for one in valid]
        series = Series(CHOSEN_BY, numbers, scores, notes=notes, color=GREEN)
        cards.append(card("Validation accuracy", series, "Of the network alone, in percent."))
    return cards
