import json
import re
import shutil
import subprocess
import sys

import pyarrow as pa
import pytest

import gsla4rec


@pytest.fixture
def page(tmp_path):
    return tmp_path / "page.html"


def headings(page):
    return re.findall(r"<h[23]>([^<]+)</h", page.read_text().partition("<body>")[2])


def test_a_folder_is_shown_with_its_run(cli, demo_data, demo_report, page):
    result = cli("report", demo_data.root, "--out", page, "--json")
    assert json.loads(result.stdout)["report"] == str(page)
    assert {"Model", "Validation accuracy", "Clicks over time"} <= set(headings(page))
    assert f"<dd>{demo_report['metrics']['P@20']:.2f}%</dd>" in page.read_text()


def test_a_run_whose_folder_is_gone_shows_its_learning_curves(demo_run, tmp_path, page):
    moved = shutil.copytree(demo_run.root, tmp_path / "run")
    (moved / "run.json").write_text(json.dumps(demo_run.record | {"artifacts": ["gone"]}))
    [finding] = gsla4rec.report(moved, page)["findings"]
    assert "--data" in finding["advice"]
    assert headings(page)[1:] == ["Model", "Training loss", "Validation accuracy"]


def test_a_run_of_other_data_is_not_scored(cli, demo_run, out, page):
    shutil.copytree(demo_run.root, out / "run")
    assert "The run cannot be evaluated." in cli("report", out, "--out", page).stdout
    assert "Data" in headings(page)
    assert cli("report", demo_run.root, "--data", out, "--out", page).exit_code == 2


def test_a_log_with_no_times_and_nothing_held_out(tmp_path, page):
    clicks = pa.table({"session": list("112233"), "item": list("aaaaaa")})
    data = gsla4rec.prepare(clicks, out=tmp_path, settings={"split": {"test": 0, "valid": 0}})
    findings = gsla4rec.report(data, page)["findings"]
    assert findings[0]["headline"] == "There are no test samples."
    assert "Clicks over time" not in headings(page) and "Its session graph" in headings(page)


def test_the_data_alone_needs_no_torch_and_gives_the_same_bytes(demo_run, tmp_path, page):
    script = "import sys; sys.modules['torch'] = None; from gsla4rec.cli import main; main()"
    words = ["report", demo_run.root.parent, "--no-run", "--threads", "1", "--out", page]
    subprocess.run([sys.executable, "-c", script, *words], check=True, capture_output=True)
    gsla4rec.report(demo_run.root.parent, tmp_path / "again.html", no_run=True, threads=2)
    assert "Model" not in headings(page)
    assert page.read_bytes() == (tmp_path / "again.html").read_bytes()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("{out}/tables --out {page}", "has no manifest.json and no run.json"),
        ("{out} --out {out}/manifest.json", "is not an earlier report"),
        ("{out} --out {out}/manifest.json/page.html", "cannot be made a folder"),
        ("{out} --data {out} --out {page}", "--data goes with a run"),
    ],
)
def test_a_users_mistake_exits_with_2(cli, out, page, words, message):
    result = cli("report", *(word.format(out=out, page=page) for word in words.split()))
    assert result.exit_code == 2 and message in result.stderr
    assert not page.exists()
