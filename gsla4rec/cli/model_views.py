"""Prints evaluations, comparisons, sweeps and recommendations."""

from collections.abc import Sequence
from typing import Any

from gsla4rec.cli.options import print_line, print_table

_SHOWN_SIGNALS = ("network_rank", "viewed", "votes", "followed", "together", "recent_sessions")


def print_evaluation(report: dict[str, Any]) -> None:
    shown = _shown_measures(report["metrics"])
    _print_accuracy(report, [("model", report), *report["baselines"].items()], shown)
    tests = {name: test for name, test in report["against_best_baseline"].items() if name in shown}
    print_table(
        ["", "model", "best baseline", "lead", "p"],
        [
            [name, _span(report["intervals"][name]), test["baseline"], *_test_cells(test)]
            for name, test in tests.items()
        ],
        "95% intervals and a paired test, over whole sessions",
    )
    groups = {f"prefix length {band}": group for band, group in report["by_length"].items()}
    groups |= {f"{kind} target": group for kind, group in report["by_target"].items()}
    print_table(
        ["", "samples", *tests],
        [[name, g["samples"], *(g["metrics"][m] for m in tests)] for name, g in groups.items()],
        "The model, by kind of sample",
    )
    if "unseen_click_share" in report:
        print_line(
            f"{report['unseen_click_share']:.1f}% of the test clicks are on items never seen "
            "before, and are left out."
        )
    for note in report["notes"]:
        print_line(note)


def print_comparison(comparison: dict[str, Any]) -> None:
    runs = comparison["runs"]
    shown = _shown_measures(runs[0]["metrics"])
    _print_accuracy(comparison, [(run["name"], run) for run in runs], shown)
    print_table(
        ["", "", "lead", "95% interval", "p"],
        [
            [run["name"], measure, test["difference"], *_test_cells(test)]
            for run in runs[1:]
            for measure, test in run["lead"].items()
            if measure in shown
        ],
        f"Paired tests against {runs[0]['name']}, over whole sessions",
    )
    for run in runs:
        for note in run["notes"]:
            print_line(f"{run['name']}: {note}")


def print_sweep(result: dict[str, Any]) -> None:
    select, tested = result["select"], ("P@10", "P@20", "MRR@10", "MRR@20")
    print_table(
        ["dataset", "point", "seeds", f"valid {select}", "", *(f"test {m}" for m in tested)],
        [
            [
                *(point["dataset"], point["point"], len(point["seeds"]), point["valid"][select]),
                "selected" * point["selected"],
                *map(point.get("test", {}).get, tested),
            ]
            for point in result["points"]
        ],
        f"{result['title']}. In percent, and a mean over seeds",
    )
    for note in result["notes"]:
        print_line(note)


def print_recommendations(recommendations: Sequence[dict[str, Any]]) -> None:
    header = ["rank", "item", "score"]
    rows = [[at, r["item"], f"{r['score']:.4f}"] for at, r in enumerate(recommendations, 1)]
    if recommendations and "signals" in recommendations[0]:
        header += [*_SHOWN_SIGNALS, "neighbour sessions (shared items)"]
        for row, entry in zip(rows, recommendations, strict=True):
            row += [entry["signals"][name] for name in _SHOWN_SIGNALS]
            row.append(
                "; ".join(f"{n['session']} ({', '.join(n['shared'])})" for n in entry["neighbors"])
            )
    print_table(header, rows)


def _shown_measures(metrics: dict[str, float]) -> list[str]:
    deepest = "@" + list(metrics)[-1].partition("@")[2]
    return [name for name in metrics if name.startswith(("P@", "MRR@")) or name.endswith(deepest)]


def _print_accuracy(
    about: dict[str, Any], rows: Sequence[tuple[str, dict[str, Any]]], measures: Sequence[str]
) -> None:
    print_table(
        ["", *measures],
        [[name, *(row["metrics"][measure] for measure in measures)] for name, row in rows],
        f"Accuracy in percent, on {about['samples']:,} {about['split']} samples "
        f"from {about['sessions']:,} sessions",
    )


def _test_cells(test: dict[str, Any]) -> list[str]:
    return [_span(test["interval"]), f"{test['p_value']:.4f}"]


def _span(interval: Sequence[float]) -> str:
    return f"{interval[0]:.2f} to {interval[1]:.2f}"
