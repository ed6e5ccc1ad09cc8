from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest


def log(*times, column="time"):
    return f"session\titem\t{column}\n" + "".join(f"1\ta\t{time}\n" for time in times)


SPELLINGS = {
    "2024-03-14T15:09:26": "2024-03-14 15:09:26",
    "2024-03-14T15:09:26.123456789Z": "2024-03-14 15:09:26.123456789",
    "2024-03-14T20:39:26+05:30": "2024-03-14 15:09:26",
    "20240314T160926.5+0100": "2024-03-14 15:09:26.5",
    "2024-03-14 10:09:26 -0500": "2024-03-14 15:09:26",
    "2024-03-14 16:09:26 Europe/Berlin": "2024-03-14 15:09:26",
    "2024-03-14 15:09:26 UTC": "2024-03-14 15:09:26",
    "2024-03-14 15:09:26,5": "2024-03-14 15:09:26.5",
    "2024-03-14": "2024-03-14 00:00:00",
    "2024/03/14 15:09": "2024-03-14 15:09:00",
    "14.03.2024 15:09:26": "2024-03-14 15:09:26",
    "14 Mar 2024 3:09:26 PM": "2024-03-14 15:09:26",
    "March 14, 2024 12:09 am": "2024-03-14 00:09:00",
    "Thu, 14 Mar 2024 15:09:26 GMT": "2024-03-14 15:09:26",
    "14/Mar/2024:16:09:26 +0100": "2024-03-14 15:09:26",
    "1710428966": "2024-03-14 15:09:26",
    "1710428966.277": "2024-03-14 15:09:26.277",
    "1710428966,277": "2024-03-14 15:09:26.277",
    "1710428966.123456789": "2024-03-14 15:09:26.123456789",
    "1710428966123": "2024-03-14 15:09:26.123",
    "1.710428966123e+12": "2024-03-14 15:09:26.123",
    "1710428966123456": "2024-03-14 15:09:26.123456",
    "1710428966123456789": "2024-03-14 15:09:26.123456789",
    "0": "1970-01-01 00:00:00",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_time_is_read_in_utc_at_full_precision(read, spelling):
    assert read(log(spelling)).times == [SPELLINGS[spelling]]


def test_spellings_may_be_mixed_in_one_file(read):
    assert read(log(*SPELLINGS), reject_far_times=False).times == list(SPELLINGS.values())


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([1710428966.277]), "2024-03-14 15:09:26.277"),
        (pa.array([Decimal("1710428966.5")]), "2024-03-14 15:09:26.5"),
        (pa.array([1710428966], pa.uint32()), "2024-03-14 15:09:26"),
        (pa.array([1710428966], pa.timestamp("s", "Asia/Tokyo")), "2024-03-14 15:09:26"),
        (pa.array([date(2024, 3, 14)]), "2024-03-14 00:00:00"),
        (pa.array([20240314]), "2024-03-14 00:00:00"),
        (pa.array([20240314150926]), "2024-03-14 15:09:26"),
    ],
)
def test_typed_times_are_read(read, column, expected):
    assert read({"session": [1], "item": [1], "time": column}).times == [expected]


def test_clicks_a_second_apart_stay_apart(read):
    assert read(log(1710428967, 1710428966)).times == ["2024-03-14 15:09:27", "2024-03-14 15:09:26"]


@pytest.mark.parametrize(
    "time",
    ["", "soon", "NaN", "infinity", "2024-02-30", "01/02/03", "0001-01-01", "99999999999",
     "1.71043E+12", "2024-03-14 15:09:26 IST", "2024-03-14 25:00:00"],
)  # fmt: skip
def test_an_unreadable_time_is_rejected(read, time):
    result = read(log(1710428966, time), max_rejected=0.5)
    assert result.rejects("line", "reason", "time") == [(3, "unreadable_time", time or None)]


def test_a_timestamp_out_of_range_is_rejected(read):
    times = [datetime(2024, 3, 14), datetime(9999, 1, 1)]
    result = read({"session": [1, 1], "item": [1, 2], "time": times}, max_rejected=0.5)
    assert result.times == ["2024-03-14 00:00:00"]


@pytest.mark.parametrize(("settling", "month"), [("14/03/2024", "02"), ("3/14/2024", "01")])
def test_one_file_settles_day_and_month_for_all(read, write, settling, month):
    paths = [write("1.csv", log("01/02/2024")), write("2.csv", log(settling))]
    assert [time[5:7] for time in read(path=paths).times] == [month, "03"]


def test_unsettled_day_and_month_name_the_setting(read, refusal):
    message = refusal(log("01/02/2024"))
    assert "'01/02/2024' (log)" in message
    assert "source.time_format=day-first" in message
    assert read(log("01/02/2024"), time_format="day-first").times == ["2024-02-01 00:00:00"]
    assert read(log("01/02/2024"), time_format="month-first").times == ["2024-01-02 00:00:00"]


def test_both_orders_in_one_log_are_refused(refusal):
    assert "and the month in '03/15/2024'" in refusal(log("14/03/2024", "03/15/2024"))


def test_spreadsheet_days_are_not_taken_for_seconds(read, refusal):
    assert "source.time_format=spreadsheet" in refusal(log(45365.631550926))
    assert read(log(45365.631550926), time_format="spreadsheet").times == ["2024-03-14 15:09:26"]


@pytest.mark.parametrize(
    ("time_format", "time", "expected"),
    [
        ("ms", 1500, "1970-01-01 00:00:01.5"),
        ("%d/%m/%y %Hh", "01/02/03 04h", "2003-02-01 04:00:00"),
    ],
)
def test_a_stated_format_is_followed(read, time_format, time, expected):
    assert read(log(time), time_format=time_format).times == [expected]


@pytest.mark.parametrize("time_format", ["DD/MM/YYYY", "%Q"])
def test_an_invalid_format_is_refused(refusal, time_format):
    assert "source.time_format" in refusal(log("2024-01-01"), time_format=time_format)


@pytest.mark.parametrize(
    "rising",
    [
        ["-1", "9", "10"],
        ["9007199254740992", "9007199254740993", "18446744073709551615"],
        ["0.25", "0.2500000001", "1e1"],
        ["2024-01-01T01:00:00+02:00", "2024-01-01T00:00:00Z", "2024-01-01T00:00:00.000000001Z"],
    ],
)
def test_the_order_is_exact(read, rising):
    first, second, third = read(log(*rising, column="n"), order="n").column("order").to_pylist()
    assert first < second < third


def test_an_unreadable_order_is_rejected(read):
    result = read(log(1, "x", column="position"), max_rejected=0.5)
    assert result.rejects("reason", "order") == [("unreadable_order", "x")]


@pytest.mark.parametrize("role", ["time", "order"])
def test_marked_thousands_are_not_taken_for_a_fraction(read, refusal, role):
    content = log(900, "1.200", column="n")
    assert "1.200 may be a fraction" in refusal(content, **{role: "n"})
    first, second = read(content, **{role: "translate(n, '.,', '')"}).column(role).to_pylist()
    assert first < second
