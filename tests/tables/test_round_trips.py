"""Any value that is written in a documented spelling is read back as itself."""

from datetime import datetime, timedelta, timezone

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latelift.tables.dates import timestamps
from latelift.tables.reading import read_table
from latelift.tables.values import numbers

seeded = settings(derandomize=True, max_examples=25, deadline=None, database=None)
moments = st.lists(st.datetimes(datetime(1969, 1, 1), datetime(2068, 12, 31)), min_size=1)
amounts = st.lists(st.decimals(-(10**9), 10**9, places=2), min_size=1)


@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%dT%H:%M:%S.%f",
        "%Y%m%d %H:%M",
        "%d.%m.%Y %H:%M:%S.%f",
        "%m/%d/%y %I:%M %p",
        "%d%b%Y:%H:%M:%S",
        "%B %d, %Y",
    ],
)
@seeded
@given(times=moments)
def test_dates(layout, times):
    text = pd.Series([time.strftime(layout) for time in times])
    found = timestamps(text, dayfirst=layout.startswith("%d"))
    assert found.tolist() == [datetime.strptime(cell, layout) for cell in text]


@seeded
@given(times=moments, minutes=st.lists(st.integers(-14 * 60, 14 * 60), min_size=1))
def test_offsets(times, minutes):
    zones = [timezone(timedelta(minutes=offset)) for offset in minutes]
    zoned = [time.replace(tzinfo=zone) for time, zone in zip(times, zones, strict=False)]
    text = pd.Series([time.strftime("%d %b %Y %H:%M:%S.%f %z") for time in zoned])
    assert timestamps(text).tolist() == zoned


@pytest.mark.parametrize(
    ("thousands", "decimal"), [("", "."), (",", "."), ("", ","), (".", ","), (" ", ",")]
)
@seeded
@given(values=amounts)
def test_numbers_in_a_frame_and_in_a_file(tmp_path_factory, thousands, decimal, values):
    marks = str.maketrans({",": thousands, ".": decimal})
    text = [f"{value:,.2f}".translate(marks) for value in values]
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    path.write_text("arm;x\n" + "".join(f"a;{cell}\n" for cell in text))
    expected = [float(value) for value in values]
    assert numbers(pd.Series(text)).tolist() == expected
    assert read_table(path, wanted=["arm", "x"])["x"].tolist() == expected
