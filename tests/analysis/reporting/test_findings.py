import random

import pyarrow as pa
import pytest

import gsla4rec
from gsla4rec.analysis.reporting.findings import check_data, check_model
from gsla4rec.analysis.reporting.measures import measure


def test_an_ordinary_log_has_no_finding(demo_data):
    assert list(check_data(measure(demo_data, threads=1))) == []


def test_each_fault_of_a_troubled_log_is_found(tmp_path):
    draw = random.Random(0)
    popular, niche = [f"popular{n}" for n in range(20)], [f"niche{n}" for n in range(60)]
    sessions = {"robot": draw.choices(popular, k=400), "unread": [None] * 100}
    for n in range(900):
        sessions[f"early{n}"] = [*draw.sample(popular, 2), draw.choice(niche), f"rare{n}", f"r{n}"]
    for n in range(110):
        sessions[f"late{n}"] = [*draw.sample(niche, 3) * 2, "new"]
    clicks = [
        {"session": session, "item": item, "time": 1_700_000_000 + 3600 * number + at}
        for number, (session, items) in enumerate(sessions.items())
        for at, item in enumerate(items)
    ]
    clicks.append({"session": "stray", "item": "popular0", "time": 1_000_000_000})
    settings = {"split": {"test": 0.1086, "valid": 0}, "neighbors.threshold": 0.9}
    settings["source.reject_far_times"] = False
    data = gsla4rec.prepare(pa.Table.from_pylist(clicks), out=tmp_path, settings=settings)
    assert [finding.headline for finding in check_data(measure(data, threads=1))] == [
        "The test split has only 550 samples.",
        "There are no validation samples.",
        "14% of the test clicks are on items never seen before.",
        "Test sessions are longer than training's.",
        "Test sessions return to their items more often.",
        "Other items are popular in the test period.",
        "2% of the rows cannot be read.",
        "31% of the rows are dropped as rare_item.",
        "15% of the samples come from 1 very long session.",
        "The log has 1 event dated far from the rest.",
        "100% of the test samples have no neighbour.",
    ]


@pytest.mark.parametrize(
    ("interval", "expected"),
    [
        ((0.1, 2), []),
        ((-1, 2), ["The model is not clearly ahead of session kNN in MRR@20."]),
        ((-2, -1), ["The model is behind session kNN in MRR@20."]),
    ],
)
def test_the_model_must_lead_by_its_whole_interval(interval, expected):
    test = {"baseline": "session kNN", "difference": sum(interval) / 2}
    tests = {"P@20": test | {"interval": (1, 2)}, "MRR@20": test | {"interval": interval}}
    findings = check_model({"against_best_baseline": tests})
    assert [finding.headline for finding in findings] == expected
