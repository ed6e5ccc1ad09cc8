import polars as pl
import pytest

import gsla4rec
from benchmarks.leakage import RULES, with_rule

TOP, THRESHOLD = 4, 0.3


@pytest.fixture(scope="module")
def honest(shop_log, tmp_path_factory):
    settings = {"neighbors.top": TOP, "neighbors.threshold": THRESHOLD}
    out = tmp_path_factory.mktemp("honest")
    return gsla4rec.prepare(shop_log, out=out, preset="paper", settings=settings)


@pytest.mark.parametrize("name", RULES)
def test_each_rule_matches_the_sessions_that_it_names(honest, name):
    rule, sessions = RULES[name], honest.scan("sessions").collect()
    items, splits = [set(clicks) for clicks in sessions["items"]], sessions["split"].to_list()

    def brute_force(own, split, prefix):
        others = [
            other
            for other in range(len(items))
            if other != own and prefix & items[other]
            if split in rule.roaming
            or (other < own and (split == "train" or splits[other] != split))
        ]
        ranked = [own] * rule.own + sorted(others, key=lambda s: (-len(prefix & items[s]), -s))
        return [
            s for s in ranked[:TOP] if len(prefix & items[s]) / len(prefix | items[s]) >= THRESHOLD
        ]

    data = with_rule(honest, rule, threads=1)

    samples = honest.scan("prefixes").select("session_id", "split", "prefix").collect().rows()
    found = pl.concat(pl.read_parquet(p.path)["neighbor_ids"] for p in data.parts("neighbors"))
    assert found.to_list() == [brute_force(own, split, set(p)) for own, split, p in samples]
    assert gsla4rec.load(honest.root).manifest == honest.manifest
