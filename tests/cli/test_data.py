import csv
import io
import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import gsla4rec
from gsla4rec import Artifacts
from gsla4rec.cli import main

ODD_IDS = ["[red]x[/red]", "\x1b[2Jwipe", "=SUM(A1)", ":smile:", "007"]


@pytest.fixture(scope="module")
def odd(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    rows = "".join(f"{session},{item}\n" for session in ODD_IDS for item in ODD_IDS)
    (folder / "clicks.csv").write_text("visit,thing\n" + rows)
    flags = ["--session", "visit", "--item", "thing", "--set", "clean.min_item_clicks=1"]
    assert cli("prepare", folder / "clicks.csv", "--out", folder / "out", *flags).exit_code == 0
    return folder / "out"


def test_every_command_has_a_function_of_the_same_name():
    assert all(callable(getattr(gsla4rec, name)) for name in [*main.commands, *gsla4rec.__all__])


def test_a_function_returns_what_its_command_prints_as_json(cli, out):
    for words, found in [
        (["inspect", out], gsla4rec.inspect(out)),
        (["inspect", out, "items", "--rows", 2], gsla4rec.inspect(out, "items", rows=2)),
        (["inspect", out, "--session", "s7"], gsla4rec.inspect(Artifacts.load(out), session="s7")),
        (["sql", out, "FROM items"], gsla4rec.sql(out, "FROM items").to_dicts()),
        (["verify", out], gsla4rec.verify(out)),
        (["prune", out], gsla4rec.prune(out)),
    ]:
        assert json.loads(cli(*words, "--json").stdout) == found


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("inspect --length 2", "--length needs --session"),
        ("inspect items --session s7", "not both"),
        ("sql FROM(items) --csv --json", "only one of"),
    ],
)
def test_options_that_do_not_go_together_exit_with_2(cli, shop_artifacts, words, message):
    verb, *options = words.split()
    result = cli(verb, shop_artifacts.root, *options)
    assert result.exit_code == 2 and message in result.stderr


def test_json_is_one_document_on_stdout_and_logs_go_to_stderr(cli, shop_log, shop_rows, out):
    result = cli("prepare", shop_log, "--out", out, "--json")
    assert json.loads(result.stdout)["funnel"]["events"]["read"] == len(shop_rows)
    assert "item" in result.stderr
    assert cli("inspect", out, "--json").stdout == result.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--item", "sku"], "sku"),
        (["--set", "neighbors.treshold=0.2"], "Did you mean 'neighbors.threshold'?"),
        (["--set", "neighbors.top"], "has no value"),
        (["--set", "neighbors.top=[1"], "is not YAML"),
        (["--set", "clean.min_item_clicks=9999"], "No training session is left"),
    ],
)
def test_a_users_mistake_exits_with_2_and_a_message(cli, shop_log, out, words, message):
    result = cli("prepare", shop_log, "--out", out, *words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_glob_and_a_time_pattern_need_no_yaml_quotes(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text("session,item,time\n" + "1,a,01/02/24\n" * 5)
    settings = ["source.path=*.csv", "source.time_format=%d/%m/%y", "split={test: 0, valid: 0}"]
    cli("prepare", "--out", "out", *(f"--set={setting}" for setting in settings))
    days = cli("sql", "out", "SELECT DISTINCT time::DATE AS day FROM events", "--json").stdout
    assert json.loads(days) == [{"day": "2024-02-01"}]


def test_inspect_shows_the_funnel_and_every_table(cli, shop_artifacts):
    text = cli("inspect", shop_artifacts.root).stdout
    assert "short_session" in text
    for table in shop_artifacts.tables:
        assert table in text
        assert f"{table}: " in cli("inspect", shop_artifacts.root, table).stdout


@pytest.mark.parametrize(
    "words", [["inspect", "items"], ["inspect", "--session", ODD_IDS[1]], ["sql", "FROM items"]]
)
def test_ids_are_printed_as_text(cli, odd, words):
    text = cli(words[0], odd, *words[1:]).stdout
    assert all(item in text for item in ["[red]x[/red]", "\\x1b[2Jwipe", ":smile:", "007"])
    assert "\x1b" not in text


def test_sql_gives_ids_back_exactly_as_json_and_parquet(cli, odd, tmp_path):
    expected = [{"item": item} for item in sorted(ODD_IDS)]
    assert json.loads(cli("sql", odd, "SELECT item FROM items", "--json").stdout) == expected
    for _ in range(2):  # an earlier result may be replaced
        result = cli("sql", odd, "SELECT item FROM items", "--out", tmp_path / "items.parquet")
        assert result.exit_code == 0
    assert pq.read_table(tmp_path / "items.parquet").to_pylist() == expected


def test_sql_csv_holds_no_formula(cli, odd):
    text = cli(
        "sql", odd, "SELECT '=SUM(A1)' AS a, -3 AS b, '-1+1' AS c, '007' AS d", "--csv"
    ).stdout
    assert list(csv.reader(io.StringIO(text)))[1] == ["'=SUM(A1)", "-3", "'-1+1", "007"]


def test_sql_csv_passes_no_escape_character_through_a_pipe(cli, odd):
    query = "SELECT item AS \"\x1b]0;\", 'a\nb\u00a0c\x9b\r' FROM items WHERE item LIKE '%wipe'"
    header, row = csv.reader(io.StringIO(cli("sql", odd, query, "--csv").stdout))
    assert (header[0], row) == ("\\x1b]0;", ["\\x1b[2Jwipe", "a\nb\u00a0c\\x9b\\r"])


@pytest.mark.parametrize(
    ("query", "expected"),
    [("SELECT 1 WHERE false", []), ("SELECT 'nan'::DOUBLE AS x", [{"x": None}])],
)
def test_sql_json_is_always_valid(cli, odd, query, expected):
    assert json.loads(cli("sql", odd, query, "--json").stdout) == expected


def test_sql_says_when_a_table_is_cut_short(cli, odd):
    result = cli("sql", odd, "FROM range(100, 200)", "--rows", "2")
    assert "101" in result.stdout and "102" not in result.stdout
    assert "first 2 rows" in result.stderr


@pytest.mark.parametrize("query", ["SELEC 1", "", "SELECT item::INTEGER FROM items"])
def test_a_wrong_query_exits_with_2(cli, odd, query):
    assert cli("sql", odd, query).exit_code == 2


def test_sql_writes_no_parquet_under_the_name_of_a_csv(cli, odd, tmp_path):
    result = cli("sql", odd, "SELECT 1", "--out", tmp_path / "one.csv")
    assert result.exit_code == 2 and "writes Parquet, not .csv" in result.stderr


def test_sql_overwrites_no_other_file(cli, shop_artifacts, out):
    path = out / shop_artifacts.manifest["tables"]["items"]["files"][0]
    result = cli("sql", out, "SELECT 1", "--out", path)
    assert result.exit_code == 2
    assert cli("verify", out).exit_code == 0


def test_verify_names_a_damaged_file(cli, shop_artifacts, out):
    shard = out / shop_artifacts.manifest["tables"]["shards"]["files"][0]
    shard.write_bytes(b"")
    result = cli("verify", out, "--json")
    assert result.exit_code == 2
    assert json.loads(result.stdout)["damaged"] == [str(shard)]


def test_prune_reports_what_it_removed(cli, shop_log, out):
    cli("prepare", shop_log, "--out", out, "--set", "neighbors.top=2")
    assert json.loads(cli("prune", out, "--json").stdout)["bytes"] > 0
    assert "Removed 0 files" in cli("prune", out).stdout


@pytest.mark.parametrize("command", ["--help", "inspect {out}", "prepare {log} --out {out}"])
def test_small_jobs_load_no_engine(shop_log, out, command):
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['torch', 'numba', 'polars', 'pyarrow', 'duckdb']))\n"
        "from gsla4rec.cli import main; main()"
    )
    words = [word.format(log=shop_log, out=out) for word in command.split()]
    subprocess.run([sys.executable, "-c", script, *words], check=True, capture_output=True)


@pytest.mark.parametrize("content", [None, b"damaged"])
@pytest.mark.parametrize("command", ["inspect items", "sql FROM(items)", "report --out page.html"])
def test_a_reader_names_a_file_that_is_missing_or_damaged(cli, out, monkeypatch, command, content):
    monkeypatch.chdir(out)
    [items] = Artifacts.load(out).parts("items")
    items.path.write_bytes(content) if content else items.path.unlink()
    verb, *words = command.split()
    result = cli(verb, out, *words)
    assert result.exit_code == 2 and f"{items.path} " in result.stderr
