import csv
import random
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from gsla4rec.cli import main
from gsla4rec.pipeline.prepare import prepare

SHARED_CATALOG = Path(__file__).parents[2] / "shared" / "data" / "data_catalog.yaml"


@pytest.fixture(scope="session")
def shared_catalog():
    """The catalog of the real datasets, which are no part of the project."""
    if not SHARED_CATALOG.exists():
        pytest.skip("the real datasets are absent")
    return SHARED_CATALOG


@pytest.fixture(scope="session")
def shop_rows():
    """(session, item, epoch seconds): 400 sessions, a minute apart, over 30 items."""
    draw = random.Random(0)
    return [
        (f"s{session}", f"i{draw.randrange(30)}", 1_700_000_000 + 60 * session + 25 * click)
        for session in range(400)
        for click in range(draw.randint(1, 6))
    ]


@pytest.fixture(scope="session")
def shop_log(shop_rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "clicks.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("session", "item", "time"), *shop_rows])
    return path


@pytest.fixture(scope="session")
def shop_artifacts(shop_log, tmp_path_factory):
    """Shared by many tests: use `out` to change it."""
    return prepare(shop_log, out=tmp_path_factory.mktemp("prepared"))


@pytest.fixture
def out(shop_artifacts, tmp_path):
    """A copy of the prepared shop, free to change."""
    return shutil.copytree(shop_artifacts.root, tmp_path / "out")


@pytest.fixture(scope="session")
def cli():
    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
