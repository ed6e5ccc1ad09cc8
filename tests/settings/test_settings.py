import json
from datetime import date, datetime

import numpy as np
import pytest

from gsla4rec import InputError
from gsla4rec.settings import Settings, flatten
from gsla4rec.settings.section import to_datetime, to_timedelta
from gsla4rec.settings.source import Source


def test_later_layers_win_and_both_spellings_mix():
    settings = Settings().override({"train": {"epochs": 2, "seed": 5}}, {"train.epochs": 3})

    assert (settings.train.epochs, settings.train.seed) == (3, 5)


def test_a_number_that_yaml_reads_as_text_is_a_number():
    assert Settings().override({"train.learning_rate": "1e-3"}).train.learning_rate == 0.001


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("neighbours.top", 5, "Did you mean 'neighbors.top'"),
        ("neighbors.top", 10**6, "a whole number from 1 to 2,000, not 1000000"),
        ("neighbors.top", True, "a whole number"),
        ("neighbors.threshold", "nan", "a number from 0 to 1"),
        ("neighbors.rank_by", "cosine", "one of jaccard, overlap"),
        ("split.test", "a week", "or a duration such as 30m or 7d"),
        ("split.test", "999999999w", "or a duration such as 30m or 7d"),
        ("split.test", "2024-02-30", "or a date such as 2024-03-14"),
        ("split.test", "2024-03-14+01:00", "or a date such as"),
        ("split.test", "0001-01-01 00:00+01:00", "or a date such as"),
        ("model.rescorer", "maybe", "true or false"),
    ],
)
def test_a_wrong_key_or_value_is_named(key, value, message):
    with pytest.raises(InputError, match=message):
        Settings().override({key: value})


@pytest.mark.parametrize("text", ["90m", "90min", "1h30m", "1.5 hours", "1 hour 1800 seconds"])
def test_a_duration_can_be_spelled_as_people_do(text):
    assert to_timedelta(text).total_seconds() == 5400


@pytest.mark.parametrize(
    "moment",
    [
        "2024-03-14",
        "2024-03-14 01:00+01:00",
        "2024-03-14T00:00Z",
        date(2024, 3, 14),
        datetime.fromisoformat("2024-03-13 19:00-05:00"),
    ],
)
def test_a_date_is_kept_as_text_and_read_as_utc(moment):
    text = Settings().override({"split.test": moment}).split.test
    assert flatten({"split.test": moment}) == {"split.test": text}
    assert str(to_datetime(text)) == "2024-03-14 00:00:00+00:00"


def test_numpy_values_are_settings():
    given = {"model.dim": np.int64(8), "split.test": np.float32(0.5), "train.refit": np.False_}
    assert json.dumps(list(flatten(given).values())) == "[8, 0.5, false]"
    assert Source(keep=np.array(["a"]), padding=[np.int64(0)]) == Source(keep="a", padding=0)
