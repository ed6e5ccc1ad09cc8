import json

import polars as pl
import pytest

import gsla4rec

HEADER = "session,length,item,rank\n"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Two test samples, both of session 01: `007` follows one click, and `NA` follows two."""
    folder = tmp_path_factory.mktemp("data")
    (folder / "train.csv").write_text("session,item\na,7\na,007\nb,NA\nb,7\n")
    (folder / "test.csv").write_text("session,item\n01,7\n01,007\n01,NA\n")
    settings = {f"source.{split}": folder / f"{split}.csv" for split in ("train", "test")}
    return gsla4rec.prepare(out=folder / "out", settings=settings | {"split.valid": 0})


@pytest.mark.parametrize(
    ("order", "rank"),
    [
        ({"rank": [3, 1, 2]}, 1),
        ({"score": [0.9, 0.5, 0.1]}, 2),
        ({"score": [1, 1, 1]}, 3),
        ({"score": [float("-inf")] * 2 + [0]}, 3),
        ({"rank": [1, 1, 3]}, 2),
        ({"rank": [1, 8, 9]}, 8),
        ({"rank": [2, 1, 3], "score": [5, 5, 4]}, 2),
        ({"rank": [1, 1, 2], "score": [4, 5, 3]}, 2),
    ],
)
def test_no_tie_or_gap_favours_the_tool(data, order, rank):
    rows = pl.DataFrame({"session": "01", "length": 1, "item": ["7", "007", "unknown"]} | order)

    report = gsla4rec.evaluate(rows, data=data)

    assert report["metrics"]["MRR@20"] == pytest.approx(100 / rank / 2)


def test_what_is_missing_or_stray_is_stated(cli, data, tmp_path):
    (file := tmp_path / "p.csv").write_text(f"{HEADER}01,2,?,1\n01,2,NA,2\n1,1,007,1\n01,3,7,1\n")

    report = json.loads(cli("evaluate", file, "--data", data.root, "--json").stdout)

    assert (report["samples"], report["metrics"]["P@20"], report["metrics"]["MRR@20"]) == (
        2,
        50,
        25,
    )
    assert report["metrics"]["coverage@20"] == pytest.approx(100 / 3)
    assert [note for note in report["notes"] if "beats the model" not in note] == [
        "Samples with no prediction, which count as misses: 1 of 2.",
        "Samples with fewer than 20 items: 1 of 2.",
        "Rows for no scored test sample, which are left out: 2 of 4.",
        "Rows of unknown items, which keep their ranks: 1 of 4.",
        "Held-out sessions: 1. With so few, the intervals are too narrow.",
    ]


@pytest.mark.parametrize("form", ["p.parquet", "p.tsv", "pandas"])
def test_a_baselines_predictions_score_as_the_baseline_does(shop_artifacts, tmp_path, form):
    rows = shop_artifacts.sql("""
        SELECT session, length, item, max(place) AS score
        FROM (SELECT session_id, length, unnest(prefix) AS item_id,
                     generate_subscripts(prefix, 1) AS place FROM prefixes WHERE split = 'valid')
        JOIN items USING (item_id) JOIN sessions USING (session_id) GROUP BY ALL""")
    rows.write_parquet(tmp_path / "p.parquet")
    rows.write_csv(tmp_path / "p.tsv", separator="\t")

    given = rows.to_pandas() if form == "pandas" else tmp_path / form
    report = gsla4rec.evaluate(given, "valid", data=shop_artifacts)

    assert report["metrics"]["MRR@20"] > 0
    assert report["metrics"] == report["baselines"]["recently viewed"]["metrics"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.csv", f"{HEADER}01,1,7,1\n01,1,7,2\n", "row 2 (session '01', length 1, item '7'"),
        ("p.csv", f"{HEADER}01,1,7,0\n", "a rank counts from 1"),
        ("p.csv", f"{HEADER}01,,7,1\n", "the length is missing"),
        ("p.csv", f"{HEADER}01,1,7,first\n", "'rank' must hold whole numbers"),
        ("p.csv", f"{HEADER}01,1,7\n", "cannot be read"),
        ("p.csv", f"{HEADER}9,1,7,1\n", "names any sample"),
        ("p.csv", f"{HEADER}01,1,1,1\n", "names any item"),
        ("p.csv", HEADER, "holds no predictions"),
        ("p.csv", "session,length,item,score\n01,1,7,nan\n", "missing or NaN"),
        ("p.csv", "session,length,item,rank,score\n01,1,7,1,0\n01,1,NA,2,1\n", "lower score"),
        ("p.csv", "session,item,rank\n01,7,1\n", "no column 'length'"),
        ("p.csv", "session,length,item,item,rank\n01,1,7,7,1\n", "two columns"),
        ("p.parquet", "text", "cannot be read"),
        ("p.json", "{}", "neither a run's folder"),
    ],
)
def test_a_bad_file_is_refused_by_name(cli, data, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)

    result = cli("evaluate", tmp_path / name, "--data", data.root)

    assert result.exit_code == 2
    assert message in result.stderr
    assert name in result.stderr


def test_ids_that_became_floats_are_refused(data):
    rows = pl.DataFrame({"session": "01", "length": 1, "item": [7.0], "rank": 1})

    with pytest.raises(gsla4rec.InputError, match="'item' must hold text"):
        gsla4rec.evaluate(rows, data=data)
