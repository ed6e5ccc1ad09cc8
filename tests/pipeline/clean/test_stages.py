import random
from collections import Counter
from itertools import accumulate

import pytest

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline import buckets
from gsla4rec.pipeline.clean import numbering, stages
from gsla4rec.pipeline.ingest.sources import resolve_sources

EPOCH = 1_700_000_000
KEEP_COPIES = {"clean.drop_duplicates": False}


@pytest.fixture(scope="module")
def rows(shop_rows):
    """Times to the nearest five minutes, so that many sessions end together."""
    return [(session, item, (time - EPOCH) // 300 * 300) for session, item, time in shop_rows]


@pytest.fixture
def small_files(monkeypatch):
    monkeypatch.setattr(stages, "SAMPLES_PER_FILE", 100)
    monkeypatch.setattr(stages, "FILES_PER_TASK", 3)
    monkeypatch.setattr(numbering, "BATCH_SESSIONS", 7)


def test_files_already_split_keep_their_split_and_lose_no_rare_item(clean, write_log):
    files = {
        "source.train": write_log([(f"s{n}", item) for n in range(10) for item in ("a", f"b{n}")]),
        "source.test": write_log([("s0", "b9"), ("s0", "new"), ("s0", "a")]),
    }
    sessions = clean(settings=files, base={}).sessions
    assert sessions[0] == ("s0", "train", "a b0")
    assert sessions[-2:] == [("s9", "valid", "a b9"), ("s0", "test", "b9 a")]
    assert len(sessions) == 11


def test_no_validation_is_cut_when_its_files_are_given(clean, write_log):
    files = {
        "source.train": write_log([(session, item, 9) for session in "st" for item in "ab"]),
        "source.valid": write_log([("v", "a", 0), ("v", "c", 1)]),
    }
    assert [s[:2] for s in clean(settings=files, base={}).sessions] == [
        ("s", "train"),
        ("t", "train"),
        ("v", "valid"),
    ]


@pytest.mark.parametrize(
    ("split", "recipe", "message"),
    [("test", "strict", "no training events"), ("train", "literature", "already split")],
)
def test_files_already_split_refuse_what_they_cannot_do(clean, write_log, split, recipe, message):
    with pytest.raises(InputError, match=message):
        clean(settings={f"source.{split}": write_log([("s", "a")]), "clean.recipe": recipe})


def test_a_file_ends_with_the_session_that_fills_it(clean, small_files):
    lengths = [61, 41, 251, 31, 21, 3]  # one more than each session's samples
    rows = [(f"s{n}", "a", n) for n, length in enumerate(lengths) for _ in range(length)]
    assert [part.rows for part in clean(rows, KEEP_COPIES).cleaned.sessions] == [2, 1, 2, 1]


@pytest.mark.parametrize("seed", range(4))
def test_buckets_are_sorted_into_the_files_that_one_sort_gives(
    clean, small_files, monkeypatch, seed
):
    rng = random.Random(seed)
    lengths = rng.choices([2, 3, 11, 51, 701], [40, 10, 10, 5, 1], k=200)
    times = [rng.randrange(1 + 7 * seed) for _ in lengths]
    rows = [(n, "a", times[n]) for n, length in enumerate(lengths) for _ in range(length)]
    monkeypatch.setattr(buckets, "EVENTS_PER_BUCKET", len(rows) // (1 + seed))
    result = clean(rows, KEEP_COPIES)

    expected = sorted(range(len(lengths)), key=times.__getitem__)
    assert [int(session) for session, *_ in result.sessions] == expected
    before = accumulate((lengths[n] - 1 for n in expected[:-1]), initial=0)
    files = Counter(samples // stages.SAMPLES_PER_FILE for samples in before)
    assert [part.rows for part in result.cleaned.sessions] == list(files.values())


def test_a_log_with_no_time_may_leave_buckets_empty(clean, monkeypatch):
    monkeypatch.setattr(buckets, "EVENTS_PER_BUCKET", 1)
    assert clean([("s", item) for item in "abcde"]).sessions == [("s", "train", "a b c d e")]


@pytest.mark.parametrize(("recipe", "columns"), [("strict", 3), ("strict", 2), ("literature", 3)])
def test_the_bytes_do_not_depend_on_partitions_threads_or_memory(
    clean, write_log, rows, tmp_path, small_files, monkeypatch, recipe, columns
):
    for day, start in enumerate(range(0, len(rows), 250)):
        write_log([row[:columns] for row in rows[start : start + 250]], f"{day}.csv", tmp_path)
    whole = clean(tmp_path, {"clean.recipe": recipe}, base={}, threads=1)
    assert len(whole.cleaned.sessions) > 6

    monkeypatch.setattr(buckets, "EVENTS_PER_BUCKET", 300)
    divided = clean(tmp_path, {"clean.recipe": recipe}, base={}, threads=3, memory_limit="1GB")
    assert len(divided.cleaned.outputs) > len(whole.cleaned.outputs) + 15
    assert divided.checksums() == whole.checksums()
    assert divided.dropped == whole.dropped


def test_no_intermediate_file_depends_on_the_threads(clean, rows, monkeypatch):
    monkeypatch.setattr(buckets, "EVENTS_PER_BUCKET", len(rows) // 2)
    one, eight = (clean(rows, base={}, threads=n).cleaned.outputs for n in (1, 8))
    assert [p.checksum for o in one for p in o.parts] == [
        p.checksum for o in eight for p in o.parts
    ]


def test_rewriting_the_test_period_changes_no_earlier_file(clean, rows, small_files):
    rows = rows[::-1]  # so a click past the cut is its session's first in the file
    latest = max(time for *_, time in rows)
    earlier = [row for row in rows if row[2] <= latest - 3600]
    spanning = sorted({session for session, _, time in earlier if time == latest - 3600})
    rewritten = [(session, "new", latest) for session in spanning]
    rewritten += [(f"x{n // 3}", f"i{n % 5}", latest - n // 30 * 300) for n in range(300)]

    settings = {"split.test": "1h", "clean.min_item_clicks": 38}
    before, after = (clean(log, settings, base={}) for log in (rows, rewritten + earlier))
    assert before.dropped["rare_item"] and before.dropped["past_cut"]
    assert after.checksums("train", "valid") == before.checksums("train", "valid")
    assert after.checksums("test") != before.checksums("test")


@pytest.mark.parametrize(
    ("name", "events", "known"),
    [
        # (training sessions, their samples, test sessions, their samples, items)
        ("diginetica", 982_961, (186_670, 719_470, 15_963, 60_858, 43_097)),
        ("tmall", 443_479, (65_286, 351_268, 1_027, 25_898, 40_727)),
        ("nowplaying", 1_057_684, (128_077, 825_304, 14_479, 89_824, 60_416)),
        ("diginetica-sample", 12_391, (469, 1_205, 39, 99, 309)),
        ("globo", 2_988_181, None),
        ("yoochoose-sample", 70_278 + 13_568, None),
        ("otto-sample", 800, None),
        ("rees46-sample", 4_915, None),
    ],
)
def test_real_datasets_give_their_known_counts(clean, shared_catalog, name, events, known):
    cleaned = clean(base=resolve_sources([name], shared_catalog).overrides).cleaned
    assert cleaned.counts["kept"] + sum(cleaned.counts["dropped"].values()) == events
    if known:
        test = sum(part.rows for part in cleaned.sessions if part.split == "test")
        train = sum(part.rows for part in cleaned.sessions) - test
        train_samples = cleaned.clicks["train"] + cleaned.clicks["valid"] - train
        test_samples = cleaned.clicks["test"] - test
        assert (train, train_samples, test, test_samples, cleaned.items.rows) == known
