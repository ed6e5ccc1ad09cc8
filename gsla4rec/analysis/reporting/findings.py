"""The checks behind "Deserves attention". `docs/inspect.md` lists their limits."""

from collections.abc import Iterator
from typing import Any

from gsla4rec.analysis.inspection.funnel import funnel_stages
from gsla4rec.analysis.reporting.measures import Measures
from gsla4rec.analysis.reporting.page import Finding, legible

HEADLINE_MEASURES = ("P@20", "MRR@20")
LARGE_DROP = 0.2
MANY_REJECTS = 0.01
MANY_UNSEEN = 0.05
FEW_TEST_SAMPLES = 1000
COMPARABLE_SESSIONS = 100  # fewer test sessions differ from training by chance
LENGTH_FACTOR = 1.25
REPEAT_GAP = 0.1
POPULARITY_KEPT = 2 / 3
FEW_NEIGHBORS = 0.5
ROBOT_SHARE = 0.01

_NOT_LOSSES = ("first_click", "trained_on", "filtered_out", "unseen_item")  # the last is checked


def check_data(measures: Measures) -> Iterator[Finding]:
    for check in (_held_out, _unlike_training, _drops, _robots, _strays, _few_neighbors):
        yield from check(measures)


def check_model(evaluation: dict[str, Any]) -> Iterator[Finding]:
    for name in HEADLINE_MEASURES:
        test = evaluation["against_best_baseline"][name]
        low, high = test["interval"]
        if low <= 0:
            relation = "behind" if high < 0 else "not clearly ahead of"
            yield Finding(
                f"The model is {relation} {test['baseline']} in {name}.",
                f"The difference is {difference(test)}.",
            )


def difference(test: dict[str, Any]) -> str:
    low, high = test["interval"]
    return f"{test['difference']:+.2f} points ({low:+.2f} to {high:+.2f})"


def _held_out(measures: Measures) -> Iterator[Finding]:
    valid, test = (measures.manifest["splits"][split]["samples"] for split in ("valid", "test"))
    if not test:
        yield Finding("There are no test samples.", "Accuracy on later sessions is not measured.")
    elif test < FEW_TEST_SAMPLES:
        yield Finding(
            f"The test split has only {_count(test, 'sample')}.",
            "Accuracy on it is rough. Use a longer log, or raise split.test.",
        )
    if not valid:
        yield Finding(
            "There are no validation samples.",
            "Training cannot choose an epoch or fit a re-scorer.",
        )
    if (unseen := measures.manifest["unseen_test_share"]) >= MANY_UNSEEN:
        are_counted = "cold_samples" in measures.manifest["tables"]
        effect = "count as misses" if are_counted else "are left out, so live accuracy is lower"
        yield Finding(
            f"{unseen:.0%} of the test clicks are on items never seen before.",
            f"They {effect}. Run `gsla4rec update` often.",
        )


def _unlike_training(measures: Measures) -> Iterator[Finding]:
    train, test = measures.splits["train"], measures.splits.get("test")
    if not test or test["sessions"] < COMPARABLE_SESSIONS:
        return
    before, after = train["mean_length"], test["mean_length"]
    if max(after / before, before / after) >= LENGTH_FACTOR:
        yield Finding(
            f"Test sessions are {'longer' if after > before else 'shorter'} than training's.",
            f"They average {after:.1f} clicks against {before:.1f}, so test accuracy describes "
            "another kind of visit.",
        )
    before, after = train["repeat_share"], test["repeat_share"]
    if abs(after - before) >= REPEAT_GAP:
        yield Finding(
            f"Test sessions return to their items {'more' if after > before else 'less'} often.",
            f"{after:.0%} of their targets were clicked before in the session, against "
            f"{before:.0%} in training. Such targets are the easiest to predict.",
        )
    shares = {(row["split"], row["rank"]): row["share"] for row in measures.popularity}
    head = min(rank for (split, rank), share in shares.items() if split == "train" and share >= 0.5)
    before, after = shares["train", head], shares["test", head]
    if after < POPULARITY_KEPT * before:
        yield Finding(
            "Other items are popular in the test period.",
            f"Training's top {_count(head, 'item')} took {before:.0%} of its clicks, and "
            f"{after:.0%} of the test clicks. A model of this log ages quickly.",
        )


def _drops(measures: Measures) -> Iterator[Finding]:
    funnel = measures.manifest["funnel"]
    wanted = funnel["events"]["read"] - funnel["events"]["dropped"].get("filtered_out", 0)
    if (rejects := measures.manifest["tables"]["rejects"]["rows"]) >= MANY_REJECTS * wanted:
        yield Finding(
            f"{rejects / wanted:.0%} of the rows cannot be read.",
            "The table `rejects` gives the file, line and reason of each.",
        )
    for name, rows, meaning in funnel_stages(funnel):
        if name == "before_window":  # no loss, and the later rules see only the rest
            wanted -= rows
        elif meaning and name not in _NOT_LOSSES and rows >= LARGE_DROP * wanted:
            yield Finding(
                f"{rows / wanted:.0%} of the rows are dropped as {name}.", f"Each {meaning}."
            )


def _robots(measures: Measures) -> Iterator[Finding]:
    long = measures.long_sessions
    share = long["samples"] / measures.manifest["funnel"]["prefixes"]["kept"]
    if share >= ROBOT_SHARE:
        sessions = _count(long["sessions"], "very long session")
        yield Finding(
            f"{share:.0%} of the samples come from {sessions}.",
            f"The longest, {legible(long['longest'], 60)}, has {long['clicks']:,} clicks. "
            "clean.max_session_length drops the sessions of robots.",
        )


def _strays(measures: Measures) -> Iterator[Finding]:
    if measures.timeline and (strays := measures.timeline["strays"]):
        yield Finding(
            f"The log has {_count(strays, 'event')} dated far from the rest.",
            "The chart leaves such events out. If a clock was wrong, drop them with --where.",
        )


def _few_neighbors(measures: Measures) -> Iterator[Finding]:
    split = "test" if "test" in measures.splits else "train"
    if (share := measures.neighbor_share(split)) < FEW_NEIGHBORS:
        advice = "Their neighbour graphs hold only their own clicks."
        if measures.neighbors.threshold:
            unmatched = 1 - measures.neighbor_share(split, threshold=0)
            advice += f" With neighbors.threshold=0, that share would be {unmatched:.0%}."
        yield Finding(f"{1 - share:.0%} of the {split} samples have no neighbour.", advice)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
