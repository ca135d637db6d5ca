"""Tables as other tools leave them give the cohort that a clean one gives."""

from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import latelift as ll
from latelift.tables.reading import read_table

ROLES = {"treatment": "arm", "duration": "days", "event": "done"}


def sheet(path, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


def test_stray_quotes_lose_no_row_silently(tmp_path):
    path = tmp_path / "t.tsv"
    path.write_text('a\titem\tn\n1\t"big\t5\n2\tx\t6\n3\t5" tv\t7\n4\ty\t8\n')
    with pytest.raises(ll.InputError, match=r"Line 2 .* opens a quote"):
        read_table(path)
    path.write_text(path.read_text().replace('5" tv', '5"'))
    with pytest.warns(ll.LateliftWarning, match=r"Line 2 .* quoted cell of several lines"):
        read_table(path)


def test_a_last_cell_of_two_lines(tmp_path):
    (path := tmp_path / "t.csv").write_text('a,note\n1,x\n2,"first\nsecond, too"\n')
    assert read_table(path)["note"].tolist() == ["x", "first\nsecond, too"]


@pytest.mark.filterwarnings("error::latelift.LateliftWarning")
def test_errors_and_bare_formulas_in_a_workbook_are_listed(tmp_path):
    rows = [["sent", "bought", "other"], [1, "#N/A", "#REF!"], [2, "=A3+1", 1], [3, 4, 1]]
    with pytest.warns(ll.LateliftWarning, match="in 2 of its cells: 'B2', 'B3'"):
        read_table(sheet(tmp_path / "t.xlsx", *rows), wanted=["sent", "bought"])
    read_table(tmp_path / "t.xlsx", wanted=["sent"])


def test_a_newer_kind_of_error_does_not_sink_the_workbook(tmp_path):
    book = openpyxl.load_workbook(sheet(tmp_path / "t.xlsx", ["a", "b"], [1, "#SPILL!"], [2, 3]))
    book.active["B2"].data_type = "e"
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", wanted=["a"])["a"].tolist() == [1, 2]


def test_durations_and_versions_in_a_workbook(tmp_path):
    rows = [
        ["1.1", timedelta(days=21), 1],
        ["1.10", timedelta(hours=36), 0],
        ["1.1", timedelta(hours=6), 1],
    ]
    cohort = ll.Cohort.read(
        sheet(tmp_path / "t.xlsx", list(ROLES.values()), *rows), control="1.1", **ROLES
    )
    assert cohort.arms.labels == ("1.1", "1.10")
    assert cohort.gathered().time.tolist() == [21, 1.5, 0.25]


def test_durations_as_pandas_saves_them_and_arms_of_yes_and_no(tmp_path):
    days = pd.to_timedelta([21, 0, 1.5], unit="D")
    for saved in (days[:2], days):
        frame = pd.DataFrame({"arm": ["yes", "no", "no"][: len(saved)], "days": saved, "done": 1})
        frame.to_csv(tmp_path / "t.csv")
        cohort = ll.Cohort.read(tmp_path / "t.csv", **ROLES)
        assert (cohort.arms.control, cohort.gathered().time.tolist()) == (
            "no",
            [21, 0, 1.5][: len(saved)],
        )


def test_a_header_too_far_down_names_the_limit(tmp_path):
    (tmp_path / "t.csv").write_text("note,,\n" * 120 + "arm,days,done\n0,1,1\n")
    sheet(tmp_path / "t.xlsx", *[["note"]] * 120, list(ROLES.values()), [0, 1, 1])
    for name in ("t.csv", "t.xlsx"):
        with pytest.raises(ll.InputError, match="first 100 rows"):
            ll.Cohort.read(tmp_path / name, **ROLES)


def test_long_ids_are_exact():
    columns = {"arm": np.arange(600) % 2, "days": np.ones(600), "done": np.arange(600) % 3 == 0}
    table = pa.table(columns | {"store": [None, *range(2**60, 2**60 + 599)]})
    for given in (table, pl.from_arrow(table)):
        cohort = ll.Cohort.from_frame(given, cluster="store", invalid="drop", **ROLES)
        assert len(np.unique(cohort.gathered().cluster)) == 599
    ids = [Decimal(base + k) for base in (0, 2**63, 2**64) for k in range(200)]
    for given in (pd.DataFrame(columns | {"key": ids}), pa.table(columns | {"key": ids})):
        assert len(np.unique(ll.Cohort.from_frame(given, id="key", **ROLES).gathered().key)) == 600


def test_parquet_is_read_as_written(tmp_path):
    for key, plan in (("01", pa.array(["a"]).dictionary_encode()), ("1", pa.array(["b"]))):
        (folder := tmp_path / "start=2026-01-01" / f"site={key}").mkdir(parents=True)
        table = pa.table({"start": [datetime(9999, 12, 31)], "plan": plan, "nested": [[1]]})
        pq.write_table(table, folder / "part.parquet", use_deprecated_int96_timestamps=True)
    frame = read_table(tmp_path, wanted=["start", "site", "Plan", "2026-03-01"])
    assert frame.sort_values("site").to_dict("list") == {
        "start": [datetime(9999, 12, 31)] * 2,
        "Plan": ["a", "b"],
        "site": ["01", "1"],
    }
