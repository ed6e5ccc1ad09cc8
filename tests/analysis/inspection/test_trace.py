import pytest

from gsla4rec.analysis.inspection.trace import trace_session
from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.prepare import prepare


def reasons(session):
    return [(click["item"], click["dropped"]) for click in session["clicks"]]


def test_a_trace_follows_a_session_from_clicks_to_graphs(tiny):
    trace = trace_session(tiny, "second")
    [session] = trace["sessions"]
    assert [reject["line"] for reject in trace["rejects"]] == [8]
    assert reasons(session) == [
        ("b", None),
        ("rare", "rare_item"),
        ("c", None),
        ("b", None),
        ("a", None),
        ("c", "past_cut"),
    ]
    assert session["prefixes"][1] == {"length": 2, "prefix": ["b", "c"], "target": "b"}
    sample = session["sample"]
    assert (sample["prefix"], sample["target"]) == (["b", "c", "b"], "a")
    assert sample["neighbors"] == [
        {
            "session": "first",
            "overlap": 2,
            "jaccard": pytest.approx(2 / 3),
            "items": ["a", "b", "c"],
            "shared": ["b", "c"],
        }
    ]
    assert sample["session_graph"] == {"b": ["c"], "c": ["b"]}
    assert {item: sorted(near) for item, near in sample["neighbor_graph"].items()} == {
        "b": ["a", "c"],
        "c": ["b"],
    }


def test_a_dropped_session_is_traced_too(tiny):
    [session] = trace_session(tiny, "single")["sessions"]
    assert reasons(session) == [("a", "short_session")]
    assert session["session_id"] is session["sample"] is None


def test_any_prefix_can_be_opened(tiny):
    assert trace_session(tiny, "second", length=1)["sessions"][0]["sample"]["prefix"] == ["b"]
    with pytest.raises(InputError, match="from 1 to 3"):
        trace_session(tiny, "second", length=4)


def test_an_unknown_id_is_text_and_an_error(tiny):
    with pytest.raises(InputError, match="has no event of the session"):
        trace_session(tiny, "x' OR '1' = '1")


def test_an_id_in_two_given_splits_is_two_sessions(tmp_path):
    (tmp_path / "train.csv").write_text("session,item\n1,a\n1,b\n2,a\n2,b\n")
    (tmp_path / "test.csv").write_text("session,item\n2,b\n2,new\n2,a\n")
    settings = {f"source.{split}": tmp_path / f"{split}.csv" for split in ("train", "test")}
    sessions = trace_session(prepare(out=tmp_path / "out", settings=settings), "2")["sessions"]
    assert [(s["split"], s["session_id"], s["kept"]) for s in sessions] == [
        ("valid", 1, 2),
        ("test", 2, 2),
    ]
    assert reasons(sessions[1])[1] == ("new", "unseen_item")
