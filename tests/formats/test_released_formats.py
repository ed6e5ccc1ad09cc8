import json
from pathlib import Path

import pytest

import gsla4rec
from gsla4rec.tables.artifacts import FORMAT_VERSION
from gsla4rec.training import run
from tests.formats.make import observe
from tests.trained import short_fit

STORED = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))


def test_the_current_formats_are_stored():
    assert FORMAT_VERSION in [gsla4rec.load(folder).manifest["format_version"] for folder in STORED]
    assert run.FORMAT_VERSION in [
        gsla4rec.Run.load(folder / "run").record["format_version"] for folder in STORED
    ]


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_a_released_folder_and_run_give_what_they_gave(folder):
    expected, found = json.loads((folder / "expected.json").read_text()), observe(folder)

    assert found["rows"] == expected["rows"]
    assert found["scores"] == pytest.approx(expected["scores"], rel=1e-3)
    for split, metrics in expected["metrics"].items():
        assert {name: found["metrics"][split][name] for name in metrics} == pytest.approx(
            metrics, abs=0.1
        )


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
@short_fit()
def test_a_released_folder_can_be_inspected_and_trained_on(folder, cli, tmp_path):
    session = gsla4rec.load(folder).sql("SELECT max(session) FROM sessions").item()

    for words in (
        ["verify", folder],
        ["inspect", folder, "--session", session],
        ["train", folder, "--out", tmp_path],
    ):
        assert cli(*words).exit_code == 0
