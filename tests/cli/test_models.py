import json
import subprocess
import sys

import polars as pl
import pytest
import torch

import gsla4rec

SMALL = ["--set", "model.dim=8", "--set", "train.epochs=1"]
ODD_IDS = ["007", "7", "0", "NA", "a,b", "[red]é"]


@pytest.fixture(scope="module")
def odd(cli, shop_rows, tmp_path_factory):
    """A finished job whose items are ODD_IDS, and what it printed."""
    folder = tmp_path_factory.mktemp("odd")
    rows = [(session, ODD_IDS[int(item[1:]) % 6], time) for session, item, time in shop_rows]
    pl.DataFrame(rows, ["session", "item", "time"], orient="row").write_csv(folder / "log.csv")
    result = cli("run", folder / "log.csv", "--out", folder / "out", "--json", *SMALL)
    return folder / "out", json.loads(result.stdout)


def test_run_prints_what_evaluate_does(cli, odd):
    out, printed = odd

    report = json.loads(cli("evaluate", out / "run", "--json").stdout)

    assert printed == report | {"run": str(out / "run")}
    assert {"P@10", "P@20", "MRR@10", "MRR@20"} <= report["metrics"].keys()
    assert f"{report['metrics']['MRR@20']:.2f}" in cli("evaluate", out / "run").stdout


def test_raw_ids_come_back_as_typed(cli, odd):
    found = json.loads(cli("recommend", odd[0] / "run", "007", "NA", "--json").stdout)

    assert sorted(entry["item"] for entry in found) == sorted(ODD_IDS)
    assert found[0].keys() == {"item", "score"}
    assert "[red]é" in cli("recommend", odd[0] / "run", "7", "--explain").stdout


def test_the_function_recommend_takes_items_or_a_log(cli, odd, tmp_path):
    run, out = odd[0] / "run", tmp_path / "next.parquet"
    log = pl.DataFrame({"session": ["a", "b"], "item": ["7", "0"]})

    printed = json.loads(cli("recommend", run, "7", "-k", 2, "--json").stdout)

    assert gsla4rec.recommend(run, ["7"], k=2) == printed
    assert [entry["item"] for entry in gsla4rec.recommend(run, ["7"], allow=["NA"])] == ["NA"]
    assert gsla4rec.recommend(run, sessions=log, out=out) == {"sessions": 2, "out": str(out)}


def test_evaluate_imports_only_the_parts_that_run_on_a_gpu_host(odd):
    absent = ["duckdb", "polars", "numba", "gsla4rec.analysis", "gsla4rec.pipeline"]
    script = f"import sys; sys.modules |= dict.fromkeys({absent}); import gsla4rec.__main__"
    command = [sys.executable, "-c", script, "evaluate", odd[0] / "run", "--json"]

    printed = subprocess.run(command, capture_output=True, check=True).stdout

    assert json.loads(printed)["metrics"] == odd[1]["metrics"]


def test_an_allow_list_is_one_id_on_each_line(cli, odd, tmp_path):
    (tmp_path / "stock.txt").write_bytes(b"\xef\xbb\xbf007 \r\na,b\r\n\r\n7\r\n")

    result = cli(
        "recommend",
        odd[0] / "run",
        "7",
        "--allow",
        tmp_path / "stock.txt",
        "--exclude-seen",
        "--json",
    )

    assert {entry["item"] for entry in json.loads(result.stdout)} == {"007", "a,b"}


def test_a_file_of_sessions_gets_k_rows_for_each(cli, odd, tmp_path):
    (tmp_path / "live.csv").write_text("visit;sku\n01;7\n1;gone\n01;gone\n01;0\n")
    run, out = odd[0] / "run", tmp_path / "next.parquet"

    result = cli(
        "recommend",
        run,
        "--sessions",
        tmp_path / "live.csv",
        "--session",
        "visit",
        "--item",
        "sku",
        "--out",
        out,
        "-k",
        2,
    )

    rows = pl.read_parquet(out).sort("session", "rank")
    single = [
        json.loads(cli("recommend", run, *items, "-k", 2, "--json").stdout)
        for items in (["7", "0"], ["gone"])
    ]
    assert rows.columns == ["session", "rank", "item", "score"]
    assert rows.select("session", "rank").rows() == [("01", 1), ("01", 2), ("1", 1), ("1", 2)]
    assert rows["item"].to_list() == [entry["item"] for found in single for entry in found]
    assert "'gone'" in result.stderr
    assert "1 sessions have no known item" in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train {out} --out {out}/run --set train.epoch=2", "Did you mean 'train.epochs'?"),
        ("train {out} --out {out}/run --set train.epochs=0", "train.epochs must be"),
        ("train {out} --out {out}/run --set neighbors.top=7", "settled by `gsla4rec prepare`"),
        ("train {out} --out {out}/run --preset papers", "Did you mean 'paper'?"),
        ("train {out} --out {out}/run --device cuda", "finds no CUDA GPU"),
        ("train {out} --out {out}/manifest.json", "Name another folder with --out"),
        ("train {out}/nowhere --out {out}/run", "has no manifest.json"),
        ("run demo --out {out} --device cuda", "finds no CUDA GPU"),
        ("run {out}/none.csv --out {out}", "none.csv"),
        ("run {out}/../log.csv --out {out} --item sku", "sku"),
        ("run {out}/../log.csv --out {out} --set clean.min_item_clicks=9999", "min_item_clicks"),
        ("recommend {out}/run 7 --where true", "--where is for --sessions"),
        ("evaluate {out}", "has no run.json"),
        ("evaluate {out}/run -k 0", "cut-off must be"),
        ("recommend {out}/run", "or else --sessions"),
        (
            "recommend {out}/run --sessions {out}/../log.csv --out {out}/../log.csv",
            "writes Parquet",
        ),
    ],
)
def test_bad_input_gets_a_message_and_status_2_and_earlier_outputs_stay(
    cli, odd, monkeypatch, words, message
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    out, printed = odd

    result = cli(*(word.format(out=out) for word in words.split()))

    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert (
        json.loads(cli("evaluate", out / "run", "--json").stdout)["metrics"] == printed["metrics"]
    )


def test_stray_variables_of_torchrun_neither_silence_nor_crash_train(cli, odd, monkeypatch):
    words = ["train", odd[0], "--out", odd[0] / "run", "--json"]

    monkeypatch.setenv("RANK", "1")
    assert json.loads(cli(*words).stdout)["ranks"] == 1

    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.delenv("MASTER_ADDR", raising=False)
    refused = cli(*words)
    assert refused.exit_code == 2 and "unset WORLD_SIZE" in refused.stderr
