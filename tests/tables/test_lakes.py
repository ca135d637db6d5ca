"""Files that hold more, or less, than they seem to."""

import sys

import pandas as pd
import pytest
import xlsxwriter
from deltalake import DeltaTable, write_deltalake

import latelift as ll
from latelift.tables.parquet import read_on_dask
from latelift.tables.reading import read_table

PEOPLE = pd.DataFrame({"id": range(600), "arm": ["a b", "c/d:%"] * 300, "spent": 1.0})


def in_order(frame):
    return frame[list(PEOPLE)].sort_values("id").to_dict("list")


@pytest.fixture(params=[None, ["arm"]])
def delta(tmp_path, request):
    """Every row was written twice, and then a hundred were deleted."""
    folder = tmp_path / "people"
    write_deltalake(folder, PEOPLE.assign(spent=0.0), partition_by=request.param)
    write_deltalake(folder, PEOPLE, partition_by=request.param, mode="overwrite")
    DeltaTable(folder).delete("id >= 500")
    return folder


def test_a_delta_table_gives_its_live_rows(delta):
    live = in_order(PEOPLE[:500])
    assert in_order(read_table(delta)) == live
    assert in_order(read_table(delta / "**" / "*.parquet")) == live
    assert in_order(read_on_dask(str(delta)).compute(scheduler="sync")) == live


def test_a_delta_table_that_lacks_a_part_is_refused(delta):
    (delta / DeltaTable(delta).to_pyarrow_dataset().files[0]).unlink()
    with pytest.raises(ll.InputError, match="lacks its part"):
        read_table(delta)


def test_a_delta_table_names_the_extra_that_it_needs(delta, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ll.InputError, match="delta extra"):
        read_table(delta)


def test_deletion_vectors_are_refused(tmp_path):
    write_deltalake(tmp_path, PEOPLE, configuration={"delta.enableDeletionVectors": "true"})
    with pytest.raises(ll.InputError, match="deletionVectors"):
        read_table(tmp_path)


def test_the_data_folder_of_an_iceberg_table_is_refused(tmp_path):
    for name in ("data", "metadata"):
        (tmp_path / name).mkdir()
    (tmp_path / "metadata" / "v1.metadata.json").write_text("{}")
    PEOPLE.to_parquet(tmp_path / "data" / "0.parquet")
    with pytest.raises(ll.InputError, match="Iceberg"):
        read_table(tmp_path / "data")


def test_formulas_that_were_never_calculated_are_missing_and_named(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["typed", "stale", "stored"])
        for row in range(1, 4):
            sheet.write(row, 0, row - 1)
            sheet.write(row, 1, 5 if row == 1 else "=2+3")
            sheet.write_formula(row, 2, f"=A{row + 1}", None, row - 1)
    with pytest.warns(ll.LateliftWarning, match="2 of its cells: 'B3', 'B4'"):
        frame = read_table(path, wanted=["typed", "stale", "stored"])
    assert frame["stale"].isna().tolist() == [False, True, True]
    assert frame["stored"].tolist() == frame["typed"].tolist() == [0, 1, 2]
