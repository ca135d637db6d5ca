from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from latelift.errors import InputError
from latelift.tables.dates import day_order, timestamps
from latelift.tables.values import flags, is_numeric, labels, numbers

TEXT = [object, "string[python]", "string[pyarrow]", pd.ArrowDtype(pa.string()), "category"]
NUMERIC = [
    ([1, 0, None], "float32"),
    ([1, 0, None], "Int64"),
    ([1, 0, None], "Float64"),
    ([1, 0, None], "int8[pyarrow]"),
    ([1, 0, None], pd.SparseDtype(float)),
    ([1, 0.0, pd.NA], object),
    ([True, False, None], "boolean"),
    ([True, False, None], "bool[pyarrow]"),
    ([True, False, np.nan], object),
    ([Decimal("1.00"), Decimal(0), None], object),
    ([Decimal("1.00"), Decimal(0), None], pd.ArrowDtype(pa.decimal128(5, 2))),
]


def column(values, dtype=object):
    return pd.Series(values, dtype=dtype, name="x", index=range(10, 10 + len(values)))


def listed(series):
    return [None if pd.isna(value) else value for value in series.tolist()]


@pytest.mark.parametrize(("values", "dtype"), NUMERIC)
def test_numeric_dtypes(values, dtype):
    x = column(values, dtype)
    assert is_numeric(x)
    assert_array_equal(numbers(x), [1.0, 0.0, np.nan], strict=True)
    assert_array_equal(flags(x), [1.0, 0.0, np.nan], strict=True)
    assert listed(labels(x)) == [1, 0, None]
    assert str(labels(x).iloc[0]) in ("1", "True")


@pytest.mark.parametrize("dtype", [*TEXT, float, "Int64", pd.ArrowDtype(pa.null())])
@pytest.mark.parametrize("n_rows", [0, 2])
def test_empty_columns(dtype, n_rows):
    x = column([None] * n_rows, dtype)
    for read in (numbers, flags, labels, timestamps):
        assert pd.isna(read(x)).sum() == n_rows
    assert timestamps(x).dtype.kind == "M"
    assert day_order([x]) is None
    assert is_numeric(x) == (dtype != "category")


def test_floats_are_not_copied():
    x = column([1.5, 2.5], float)
    assert np.shares_memory(numbers(x), x.to_numpy())


@pytest.mark.parametrize("dtype", TEXT)
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ([" 1.5", "-2e3", "+.5", "\u22123", "1.234"], [1.5, -2000, 0.5, -3, 1.234]),
        (["1,234.5", "1,234", "12,34,567", "1'000"], [1234.5, 1234, 1234567, 1000]),
        (["1.234,5", "1,234", "1 000"], [1234.5, 1.234, 1000]),
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4]),
        (["12,5 %", "0"], [0.125, 0]),
        (["Yes", "no", "TRUE"], [1, 0, 1]),
        (["2", "", "NA", "None", "n/a", "?", None], [2] + [np.nan] * 6),
    ],
)
def test_numbers_from_text(text, expected, dtype):
    assert_array_equal(numbers(column(text, dtype)), expected)
    assert is_numeric(column(text, dtype)) == (dtype != "category")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (["1", "two", "3", "two"], "'x' has 2 rows .*'two' in row 11, 'two' in row 13"),
        (["2", "3", "no"], "1 row .*'no' in row 12"),
        (["1,234", "12"], "'1,234' in row 10.*decimal="),
        (["5%", "7"], "'7' in row 11"),
        (["$5", "€5"], "2 rows"),
        (["1.5", "2.5", "1,2,3"], "'1,2,3' in row 12"),
        ([date(2026, 3, 4)], "2026-03-04 in row 10"),
        ([[1], [2]], "nested"),
    ],
)
def test_what_is_not_a_number_is_named(text, message):
    with pytest.raises(InputError, match=message):
        numbers(column(text))


@pytest.mark.parametrize(
    "pair", ["1 0", "1.0 0.0", "Yes no", "TRUE False", "y N", "t f", "yes 0.0"]
)
def test_flags_from_text(pair):
    assert_array_equal(flags(column([*pair.split(), "NA"])), [1, 0, np.nan])


@pytest.mark.parametrize("values", [[1, 2], [0, 0.5], ["yes", "maybe"], ["N", "F"]])
def test_other_flags_are_refused(values):
    with pytest.raises(InputError, match=r"'x' has 1 row .* in row 11"):
        flags(column(values, None))


@pytest.mark.parametrize("dtype", TEXT)
def test_labels_are_tidied_and_sorted(dtype):
    x = column([" é", "e\u0301 ", "b\u00a0c", "None", "NA", "", "N/A", "NULL", None], dtype)
    found = labels(x)
    assert listed(found) == ["é", "é", "b c", "None", "NA", None, None, None, None]
    assert found.cat.categories.tolist() == ["NA", "None", "b c", "é"]
    assert found.index.equals(x.index)


def test_labels_keep_numbers():
    assert [str(v) for v in labels(column([2.0, 0.5], float))] == ["2", "0.5"]
    assert labels(column([2**60 + 1, None], "Int64")).iloc[0] == 2**60 + 1
    assert labels(column([2**64 - 1], "uint64")).iloc[0] == 2**64 - 1
    assert labels(column([1, "1", 2.0, "b"])).tolist() == ["1", "1", "2", "b"]
    unused = column([2.0], pd.CategoricalDtype([1.0, 2.0]))
    assert labels(unused).cat.categories.tolist() == [2]


def test_arrow_dictionaries_are_categories():
    x = column(["1", "2", None], pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string())))
    assert not is_numeric(x)
    assert listed(labels(x)) == ["1", "2", None]


@pytest.mark.parametrize(
    "text",
    [
        ["a", "b", "1"],
        ["02134", "10001"],
        ["9007199254740993", "1"],
        ["F", "F"],
        ["T", "F", "N"],
        ["yes", "no", "maybe"],
        ["18-24", "25-34"],
        ["March", "May"],
    ],
)
def test_categories(text):
    assert not is_numeric(column(text))


@pytest.mark.parametrize("text", [["1", "2", "l0"], [*map(str, range(20)), *["unknown"] * 30]])
def test_stray_words_do_not_make_a_category(text):
    with pytest.raises(InputError, match=r"words among its numbers.*categorical=\['x'\].*--categ"):
        is_numeric(column(text))


def test_one_padded_number_does_not_make_a_category():
    assert is_numeric(column(["1.5", "05", "2"]))


@pytest.mark.parametrize(
    "values",
    [["2026-03-04"], ["3/4/26"], [date(2026, 3, 4)], [datetime(2026, 3, 4)], [timedelta(1)]],
)
def test_dates_are_not_features(values):
    with pytest.raises(InputError, match="dates or times"):
        is_numeric(column(values, None))


@pytest.mark.parametrize(
    "value",
    [
        *("2026-03-14", "2026/3/14", "2026.03.14", "20260314", "2026-Mar-14", " 14/03/2026 "),
        *("3/14/2026", "3/14/26", "14.03.2026", "14. 3. 2026", "14-03-26", "14-Mar-26"),
        *("14MAR2026", "14 March 2026", "March 14th, 2026", "Sat, Mar. 14 2026"),
        *(20260314, 20260314.0, date(2026, 3, 14), datetime(2026, 3, 14)),
    ],
)
def test_spellings_of_a_date(value):
    found = timestamps(column([value, None], None))
    assert listed(found) == [datetime(2026, 3, 14), None]
    assert found.index.tolist() == [10, 11]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-03-14T15:09:26.5", "15:09:26.5"),
        ("2026-03-14 15:09:26.500000000", "15:09:26.5"),
        ("3/14/2026 3:09 PM", "15:09"),
        ("3/14/2026 12:09:26 am", "00:09:26"),
        ("March 14, 2026 at 12pm", "12:00"),
        ("14MAR2026:15:09:26", "15:09:26"),
        ("2026-03-14T15:09Z", "15:09+00:00"),
        ("2026-03-14 15:09:26 UTC", "15:09:26+00:00"),
        ("2026-03-14 15:09:26-05:00", "15:09:26-05:00"),
        ("2026-03-14 15:09:26+01", "15:09:26+01:00"),
        ("Sat, 14 Mar 2026 15:09:26 -0330", "15:09:26-03:30"),
    ],
)
def test_times_and_zones(text, expected):
    found = timestamps(column([text, "-"])).iloc[0]
    assert found.isoformat() == pd.Timestamp(f"2026-03-14 {expected}").isoformat()


@pytest.mark.parametrize(
    "values",
    [
        ["2026-03-14T13:00+01:00", "2026-03-14T15:00+02:00"],
        ["14 Mar 2026 13:00 +0100", "2026-03-14T13:00Z"],
        [datetime(2026, 3, 14, 11 + 2 * h, tzinfo=timezone(timedelta(hours=h))) for h in (1, 2)],
    ],
)
def test_mixed_offsets_come_in_utc(values):
    found = [time.isoformat() for time in timestamps(column(values))]
    assert found == ["2026-03-14T12:00:00+00:00", "2026-03-14T13:00:00+00:00"]


@pytest.mark.parametrize(
    "dtype",
    [object, "datetime64[s, Europe/Paris]", pd.ArrowDtype(pa.timestamp("ms", "Europe/Paris"))],
)
def test_a_named_zone_is_kept(dtype):
    times = list(pd.to_datetime(["2026-01-01", "2026-07-01"]).tz_localize("Europe/Paris"))
    found = timestamps(column(times, dtype))
    assert (found.tolist(), str(found.dt.tz)) == (times, "Europe/Paris")
    assert isinstance(found.dtype, pd.DatetimeTZDtype)


def test_arrow_dates_and_far_dates():
    assert timestamps(column([date(2026, 3, 4)], "date32[pyarrow]")).iloc[0] == datetime(2026, 3, 4)
    assert timestamps(column(["31/12/9999", "01/01/0001"])).dt.year.tolist() == [9999, 1]


@pytest.mark.parametrize("dtype", TEXT)
def test_an_open_order_is_never_guessed(dtype):
    x = column(["03/04/2026", "05/05/2026"], dtype)
    with pytest.raises(InputError, match=r"'03/04/2026' in row 10.*dayfirst=True.*--monthfirst"):
        timestamps(x)
    assert timestamps(x, dayfirst=True).dt.month.tolist() == [4, 5]
    assert timestamps(x, dayfirst=False).dt.month.tolist() == [3, 5]


def test_one_plain_date_settles_the_order():
    either, day, month = (column([text]) for text in ("03/04/2026", "13/04/2026", "4/13/2026 9:00"))
    assert day_order([either, column(["2026-04-13"]), column([20260413], int)]) is None
    assert day_order([either, day]) is True
    assert day_order([month, either]) is False
    assert timestamps(pd.concat([either, day])).dt.month.tolist() == [4, 4]
    assert timestamps(column(["2026-03-04"]), dayfirst=True).iloc[0].month == 3
    with pytest.raises(InputError, match=r"'13/04/2026' in 'x' has the day first"):
        day_order([day, month])
    with pytest.raises(InputError, match="swapped"):
        timestamps(month, dayfirst=True)


@pytest.mark.parametrize(
    "value",
    [
        "2026-02-30",
        "31/04/2026",
        "2026-03-04 25:00",
        "2026-03-04 10:00 EST",
        "today",
        "2026-03",
        46085,
    ],
)
def test_what_is_not_a_date_is_named(value):
    with pytest.raises(
        InputError, match=rf"'x' has 1 row that cannot .* date: '?{value}'? in row 11"
    ):
        timestamps(column(["2026-03-04", value]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (["2026-03-04 10:00Z", "2026-03-04 10:00"], "without a time zone.*row 11"),
        (["26-03-01", "26-03-02", "26-04-15"], "four digits"),
        (
            [f"2026-{d:02}-03" if d <= 12 else f"{d}/03/2026" for d in range(1, 31)],
            "spreadsheet seems to have swapped",
        ),
    ],
)
def test_doubtful_dates_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        timestamps(column(text))
