import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import gsla4rec
from gsla4rec import InputError
from tests.news import SMALL, day, days, history_of
from tests.trained import short_fit

NIGHTLY = Path(__file__).parents[2] / "docs" / "nightly.md"


def key_of(run):
    return gsla4rec.Run.load(run).record["key"]


@pytest.fixture(scope="module")
def fresh(news, news_run, tmp_path_factory):
    return gsla4rec.update(news_run, days(news, 28, 35), out=tmp_path_factory.mktemp("fresh"))


def test_a_better_run_goes_live_and_can_be_rolled_back(news, news_run, fresh, live, cli):
    result = gsla4rec.promote(fresh, live, on=days(news, 35, 37))

    assert result["promoted"] and result["lead"]["difference"] > 0
    assert key_of(live) == key_of(fresh)
    assert gsla4rec.promote(fresh, live, on=days(news, 35, 37))["promoted"]  # a rerun

    assert cli("rollback", live).exit_code == 0
    session = days(news, 27, 28)["item"][:2].to_list()
    assert gsla4rec.recommend(live, session) == gsla4rec.recommend(news_run, session)


def test_a_significantly_worse_run_does_not(news, news_run, fresh, cli, tmp_path):
    live = shutil.copytree(fresh, tmp_path / "live")
    days(news, 35, 37).write_csv(tmp_path / "later.csv")

    result = cli("promote", news_run.root, live, "--on", tmp_path / "later.csv")

    assert (result.exit_code, key_of(live)) == (0, key_of(fresh))
    assert "significantly worse" in result.stdout
    with pytest.raises(InputError, match="no previous run"):
        gsla4rec.rollback(live)


def test_a_damaged_run_or_a_log_of_other_ids_leaves_the_live_run(news, fresh, live, tmp_path):
    before, later = key_of(live), days(news, 35, 37)
    damaged = shutil.copytree(fresh, tmp_path / "damaged")
    next(damaged.glob("weights-*")).write_bytes(b"")

    with pytest.raises(InputError, match="checksum"):
        gsla4rec.promote(damaged, live, on=later)
    with pytest.raises(InputError, match="spells its ids as before"):
        gsla4rec.promote(fresh, live, on=later.with_columns(pl.col("item").str.to_uppercase()))

    assert key_of(live) == before


def test_prune_keeps_the_latest_runs_the_live_one_and_other_files(news, news_run, fresh, tmp_path):
    gsla4rec.promote(news_run, tmp_path / "live", on=days(news, 35, 36))
    for name, run in {"a": news_run, "b": news_run, "new": fresh}.items():
        shutil.copytree(run, tmp_path / name)
    mine = next((tmp_path / "a").glob("weights-*")).with_suffix(".bak")
    mine.write_text("mine")
    left = shutil.copy(next(news_run.root.glob("weights-*")), tmp_path / "new")

    assert gsla4rec.prune(tmp_path / "new")["files"] == 1 and not Path(left).exists()
    assert gsla4rec.prune(tmp_path)["runs"] == 0
    assert gsla4rec.prune(tmp_path, keep=1)["runs"] == 2

    assert sorted(path.parent.name for path in tmp_path.glob("*/run.json")) == ["live", "new"]
    assert [*(tmp_path / "a").iterdir()] == [mine] and not (tmp_path / "b").exists()


def test_prune_orders_undated_runs_by_their_files_times(tmp_path):
    for time, name in enumerate(["run9", "run10"]):
        copy = shutil.copytree(Path(__file__).parents[1] / "formats/v1/run", tmp_path / name)
        os.utime(copy / "run.json", (time, time))

    gsla4rec.prune(tmp_path, keep=1)

    assert [path.name for path in tmp_path.iterdir()] == ["run10"]


@short_fit()
def test_the_nightly_script_runs_as_printed_through_a_broken_export(news, tmp_path):
    page = NIGHTLY.read_text()
    (catalog,), (script,) = (
        re.findall(f"```{kind}\n(.*?)```", page, re.S) for kind in ("yaml", "sh")
    )
    (tmp_path / "data_catalog.yaml").write_text(catalog)
    (tmp_path / "nightly.sh").write_text(script)
    (tmp_path / "exports").mkdir()
    export = {"event_time": "time", "visitor_id": "session", "event": pl.lit("view"), "sku": "item"}

    def write(first, end):
        path = tmp_path / "exports" / f"{day(end - 1):%F}.csv"
        days(news, first, end).select(**export).write_csv(path)
        return path

    def night():
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        command, environment = ["sh", "nightly.sh"], os.environ | {"PATH": path}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        latest = max(clicks[-1][1] for clicks in history_of(tmp_path / "live").values())
        return done.returncode, (latest - day(0)).days, done.stderr

    write(0, 28)
    settings = SMALL | {"split.test": 0}
    data = gsla4rec.prepare(
        "shop", catalog=tmp_path / "data_catalog.yaml", out=tmp_path / "data", settings=settings
    )
    gsla4rec.train(data, tmp_path / "live")
    (tmp_path / "exports").rename(tmp_path / "archive")
    (tmp_path / "exports").mkdir()

    write(28, 29)
    assert night()[:2] == (0, 28)
    write(29, 30).write_text("<html><body>502 Bad Gateway</body></html>\n")
    later = write(30, 31)
    status, learnt, stderr = night()
    assert (status, learnt) == (2, 28) and "2024-01-30.csv" in stderr
    later.unlink()
    write(29, 30)
    assert night()[:2] == (0, 29)
    assert json.loads((tmp_path / "promote.json").read_text())["promoted"]
    assert not any((tmp_path / "exports").iterdir())
