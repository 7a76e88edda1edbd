"""When a schedule fires."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from croniter import croniter
from hypothesis import given
from hypothesis import strategies as st

from piply.plan import schedule

NEW_YORK = "America/New_York"


def slots(spec, start, count):
    zone = ZoneInfo(spec.get("timezone", "UTC"))
    instant = datetime.fromisoformat(start).replace(tzinfo=zone).timestamp()
    return [datetime.fromtimestamp(slot, zone) for slot in schedule.upcoming(spec, instant, count)]


@pytest.mark.parametrize(
    ("cron", "timezone", "start", "expected"),
    [
        ("30 1 * * *", NEW_YORK, "2027-11-06T12:00", "07 01:30-0400, 08 01:30-0500"),
        ("30 2 * * *", NEW_YORK, "2027-03-13T12:00", "14 03:00-0400, 15 02:30-0400"),
        ("0,30 2,3 * * *", NEW_YORK, "2027-03-14T00:00", "14 03:00-0400, 14 03:30-0400, 15 02:00-0400"),
        ("0 * * * *", NEW_YORK, "2027-11-07T00:30", "07 01:00-0400, 07 01:00-0500, 07 02:00-0500"),
        ("30 * * * *", NEW_YORK, "2027-03-14T01:00", "14 01:30-0500, 14 03:30-0400"),
        ("*/30 1 * * *", NEW_YORK, "2027-11-07T01:10", "07 01:30-0400, 07 01:00-0500, 07 01:30-0500"),
        ("0 */2 * * *", NEW_YORK, "2027-03-14T01:00", "14 03:00-0400, 14 04:00-0400"),
        ("15 2 * * *", "Australia/Lord_Howe", "2027-10-02T12:00", "03 02:30+1100, 04 02:15+1100"),
        ("@daily", "America/Sao_Paulo", "2018-11-03T12:00", "04 01:00-0200, 05 00:00-0200"),
        ("30 23 * * *", "America/Sao_Paulo", "2019-02-16T12:00", "16 23:30-0200, 17 23:30-0300"),
        ("@daily", "Pacific/Apia", "2011-12-28T12:00", "29 00:00-1000, 31 00:00+1400, 01 00:00+1400"),
    ],
)
def test_clock_changes(cron, timezone, start, expected):
    found = slots({"cron": cron, "timezone": timezone}, start, expected.count(",") + 1)
    assert ", ".join(f"{slot:%d %H:%M%z}" for slot in found) == expected


@pytest.mark.parametrize(
    ("cron", "day_match", "expected"),
    [
        ("0 0 * * 7", None, "2027-01-03 2027-01-10"),
        ("0 0 * * SUN", None, "2027-01-03 2027-01-10"),
        ("@weekly", None, "2027-01-03 2027-01-10"),
        ("0 0 * * 6-7", None, "2027-01-02 2027-01-03 2027-01-09"),
        ("0 0 * * 3-3", None, "2027-01-06 2027-01-13"),
        ("0 0 1 mar,jun ?", None, "2027-03-01 2027-06-01"),
        ("0 0 L * *", None, "2027-01-31 2027-02-28"),
        ("0 0 29 2 *", None, "2028-02-29 2032-02-29"),
        ("0 0 13 * fri", "all", "2027-08-13 2028-10-13"),
        ("0 0 13 * fri", "any", "2027-01-08 2027-01-13 2027-01-15"),
        ("0 0 13 * fri#2", "any", "2027-01-08 2027-01-13 2027-02-12"),
        ("0 0 30 2 mon", "any", "2027-02-01 2027-02-08"),
        ("0 0 29 2 mon", "all", "2044-02-29"),
    ],
)
def test_days(cron, day_match, expected):
    found = slots({"cron": cron, "day_match": day_match}, "2027-01-01T00:00", len(expected.split()))
    assert [str(slot.date()) for slot in found] == expected.split()


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("0 0 30 2 *", "can never fire"),
        ("0 0 1 * mon", "day_match"),
        ("61 * * * *", "'61' is not a valid minute (0-59)"),
        ("0 0 * * funday", "not a valid day of the week"),
        ("*/0 * * * *", "not a valid minute"),
        ("R * * * *", "not a valid minute"),
        ("0 */5 * * * *", "five fields"),
        ("@reboot", "five fields"),
    ],
)
def test_mistakes(cron, words):
    (mistake,) = schedule.mistakes({"cron": cron})
    assert words in mistake


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"every": 5400.0}, "every 1h30m"),
        ({"cron": "*/15 * * * *"}, "every 15 minutes (UTC)"),
        ({"cron": "@daily", "timezone": "Asia/Tokyo"}, "daily at 00:00 (Asia/Tokyo)"),
        ({"cron": "5 8,20 * * 1-5"}, "at 08:05, 20:05 on Mon-Fri (UTC)"),
        ({"cron": "*/7 * * * *"}, "cron */7 * * * * (UTC)"),
    ],
)
def test_words(spec, words):
    assert schedule.describe(spec) == words


@given(st.sampled_from([0.001, 0.1, 0.3, 1, 7, 900]), st.floats(0, 4e9))
def test_intervals_are_aligned_to_the_epoch(every, instant):
    spec = {"every": every}
    first, second = schedule.upcoming(spec, instant, 2)
    assert round(first * 1000) % round(every * 1000) == 0
    assert instant < first <= instant + every + 1e-6
    assert schedule.after(spec, first) == second
    assert list(schedule.between(spec, schedule.just_before(first), second)) == [first, second]


@given(
    st.sampled_from(
        ["*/7 * * * *", "5,10 3-5 * * mon-wed", "0 0 31 * *", "59 23 L 2 *", "1-9/4 */5 * jan *"]
    ),
    st.integers(1_500_000_000, 2_500_000_000),
)
def test_it_agrees_with_croniter_where_the_clock_never_changes(cron, instant):
    oracle = croniter(cron, datetime.fromtimestamp(instant, UTC))
    expected = [oracle.get_next(float) for _ in range(4)]
    assert schedule.upcoming({"cron": cron}, instant, 4) == expected
    period = schedule.between({"cron": cron}, instant, expected[-1])
    assert [period[index] for index in range(len(period))] == expected


@pytest.mark.parametrize("timezone", [NEW_YORK, "Europe/Dublin", "America/Havana", "America/Nuuk"])
@pytest.mark.parametrize("cron", ["30 0 * * *", "30 1 * * *", "30 2 * * *", "30 23 * * *"])
def test_a_daily_job_fires_once_for_each_day_of_a_year(cron, timezone):
    start = datetime(2027, 1, 1, tzinfo=ZoneInfo(timezone))
    year = start.timestamp(), (start + timedelta(days=365)).timestamp()
    assert len(schedule.between({"cron": cron, "timezone": timezone}, *year)) == 365
    assert len(schedule.between({"cron": "* * * * *", "timezone": timezone}, *year)) == 365 * 1440
