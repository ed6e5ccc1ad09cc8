"""Prints evaluations and recommendations."""

from collections.abc import Sequence
from typing import Any

from gsla4rec.cli.options import print_line, print_table

_SHOWN_SIGNALS = ("network_rank", "viewed", "votes", "followed", "together", "recent_sessions")


def print_evaluation(report: dict[str, Any]) -> None:
    rows = {"model": report, **report["baselines"]}
    every = list(report["metrics"])
    deepest = "@" + every[-1].partition("@")[2]
    shown = [name for name in every if name.startswith(("P@", "MRR@")) or name.endswith(deepest)]
    print_table(
        ["", *shown],
        [[name, *(row["metrics"][measure] for measure in shown)] for name, row in rows.items()],
        f"Accuracy in percent, on {report['samples']:,} {report['split']} samples "
        f"from {report['sessions']:,} sessions",
    )
    tests = {name: test for name, test in report["against_best_baseline"].items() if name in shown}
    print_table(
        ["", "model", "best baseline", "lead", "p"],
        [
            [
                name,
                _span(report["intervals"][name]),
                test["baseline"],
                _span(test["interval"]),
                f"{test['p_value']:.4f}",
            ]
            for name, test in tests.items()
        ],
        "95% intervals and a paired test, from resampling sessions",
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


def _span(interval: Sequence[float]) -> str:
    return f"{interval[0]:.2f} to {interval[1]:.2f}"
