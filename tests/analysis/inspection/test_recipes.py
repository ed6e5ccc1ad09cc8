"""The manual's recipes for reading the tables without gsla4rec."""

import re
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl

MANUAL = Path(__file__).parents[3] / "docs" / "inspect.md"


def test_the_three_recipes_agree(shop_artifacts, tmp_path, monkeypatch):
    (tmp_path / "shop").symlink_to(shop_artifacts.root)
    monkeypatch.chdir(tmp_path)
    section = MANUAL.read_text().partition("## Without gsla4rec")[2]
    sql, python = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
    names = {}
    exec(python, names)
    counts = [samples for _, samples in duckdb.connect().sql(sql).fetchall()]
    assert len(counts) == 5
    assert counts == names["with_pandas"].tolist()
    assert counts == sorted(names["with_polars"]["len"], reverse=True)


def test_every_table_opens_in_each_library(shop_artifacts):
    for table in shop_artifacts.manifest["tables"].values():
        files = [str(shop_artifacts.root / file) for file in table["files"]]
        frames = pl.read_parquet(files), pd.read_parquet(files), duckdb.read_parquet(files).pl()
        assert [len(frame) for frame in frames] == [table["rows"]] * 3
