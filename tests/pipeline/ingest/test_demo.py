import polars as pl

from gsla4rec.pipeline.ingest.demo import synthetic_clicks


def test_the_seed_decides_the_clicks():
    assert synthetic_clicks(200, 50, seed=1) == synthetic_clicks(200, 50, seed=1)
    assert synthetic_clicks(200, 50, seed=1) != synthetic_clicks(200, 50, seed=2)


def test_the_sizes_are_those_asked_for():
    clicks = pl.from_arrow(synthetic_clicks(sessions=3000, items=45))
    assert (clicks["session"].n_unique(), clicks["item"].n_unique()) == (3000, 45)


def test_the_last_click_predicts_the_next():
    pairs = (
        pl.from_arrow(synthetic_clicks())
        .select("item", target=pl.col("item").shift(-1).over("session"))
        .drop_nulls()
    )
    past, future = pairs[:40_000], pairs[40_000:]
    followers = past.group_by("item").agg(follower=pl.col("target").mode().min())
    hits = future.join(followers, on="item").filter(pl.col("follower") == pl.col("target"))
    most_popular = future["target"].value_counts()["count"].max()
    assert len(hits) > 10 * most_popular
