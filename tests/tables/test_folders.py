"""A folder of Parquet files is one table, and no part of it is lost without a word."""

import os

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from latelift.errors import InputError, LateliftWarning
from latelift.tables import parquet
from latelift.tables.reading import read_table

pytestmark = pytest.mark.filterwarnings("error::latelift.LateliftWarning")


def save(file, **columns):
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), file, row_group_size=2)


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["k=1", "k=2"], [1, 2]),
        (["k=0.5", "k=NA"], [0.5, None]),
        (["k=False", "k=True"], [False, True]),
        (["k=a%2Fb", "k=c%20d"], ["a/b", "c d"]),
        (["k=100%", "k=a=b"], ["100%", "a=b"]),
        (["k=1", "k=__HIVE_DEFAULT_PARTITION__"], [1, None]),
        (["k=__HIVE_DEFAULT_PARTITION__"], [None]),
        (["k=1", "other"], [1, None]),
    ],
)
def test_folders_give_a_typed_column(tmp_path, folders, expected):
    for folder in folders:
        save(tmp_path / folder / "part.parquet", x=[7])
    found = read_table(tmp_path, wanted=["k"])["k"]
    assert [None if pd.isna(value) else value for value in found] == expected


def test_a_key_may_start_like_a_hidden_name(tmp_path):
    save(tmp_path / "_my%20arm=a" / "part.parquet", x=[1])
    save(tmp_path / "_temporary" / "part.parquet", x=[2])
    assert read_table(tmp_path).to_dict("list") == {"x": [1], "_my arm": ["a"]}


def test_a_file_that_is_left_out_is_named(tmp_path):
    save(tmp_path / "part.parquet", x=[1])
    save(tmp_path / "000001_0", x=[2])
    for path in (tmp_path, tmp_path / "*"):
        with pytest.warns(LateliftWarning, match=r"not .*000001_0"):
            read_table(path)


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_links_are_followed_and_a_broken_one_is_refused(tmp_path):
    save(tmp_path / "table" / "arm=a" / "part.parquet", x=[1])
    save(tmp_path / "elsewhere" / "part.parquet", x=[2])
    (tmp_path / "table" / "arm=b").symlink_to(tmp_path / "elsewhere")
    assert read_table(tmp_path / "table").to_dict("list") == {"x": [1, 2], "arm": ["a", "b"]}
    (tmp_path / "table" / "arm=a" / "lost.parquet").symlink_to(tmp_path / "nowhere")
    with pytest.raises(InputError, match=r"lost\.parquet"):
        read_table(tmp_path / "table")


def test_parts_of_other_types_and_sizes_keep_their_order(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "PART_BYTES", 1)
    save(tmp_path / "1.parquet", x=[1, 2, 3, 4, 5], note=[None] * 5)
    save(tmp_path / "2.parquet", x=[6.5], note=["late"])
    frame = read_table(tmp_path)
    assert frame["x"].tolist() == [1, 2, 3, 4, 5, 6.5]
    assert frame["note"].dropna().to_dict() == {6: "late"}


def test_a_pattern_takes_in_the_folders_that_it_matches(tmp_path):
    save(tmp_path / "april.parquet", x=[1])
    save(tmp_path / "may.parquet" / "part.parquet", x=[2])
    save(tmp_path / "_temporary" / "part.parquet", x=[3])
    for pattern in ("*.parquet", "*"):
        assert read_table(tmp_path / pattern)["x"].tolist() == [1, 2]


def test_a_key_is_no_password(tmp_path):
    save(tmp_path / "secret=no" / "part.parquet", x=[1])
    assert read_table(tmp_path / "secret=no" / "*.parquet")["x"].tolist() == [1]


@pytest.mark.parametrize("other", [pa.string_view(), pa.string(), pa.null()])
def test_parts_with_views_of_text(tmp_path, other):
    save(tmp_path / "1.parquet", arm=pa.array(["a", None], pa.string_view()))
    save(tmp_path / "2.parquet", arm=pa.array([None], other))
    for frame in (read_table(tmp_path), parquet.read_on_dask(str(tmp_path)).compute()):
        assert frame["arm"].fillna("").tolist() == ["a", "", ""]
