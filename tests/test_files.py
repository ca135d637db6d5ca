import os

import numpy as np
import pandas as pd
import pytest

from latelift.errors import InputError
from latelift.storage.files import atomic, refuse_overwrite, write_table


def test_atomic_creates_parents_and_an_ordinary_file(tmp_path):
    path = tmp_path / "a" / "b" / "out.txt"
    with atomic(path) as temporary:
        temporary.write_text("new")
        assert not path.exists()
    (tmp_path / "plain").write_text("")
    assert path.read_text() == "new"
    assert list(path.parent.iterdir()) == [path]
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize(
    ("failure", "raised"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (ValueError(), ValueError),
        (OSError(28, "No space left on device"), InputError),
    ],
)
def test_a_failure_leaves_the_earlier_file_whole(tmp_path, failure, raised):
    path = tmp_path / "out.txt"
    path.write_text("old")
    with pytest.raises(raised), atomic(path) as temporary:
        temporary.write_text("half")
        raise failure
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_a_replaced_file_stays_private_and_linked(tmp_path):
    path, link = tmp_path / "out.txt", tmp_path / "link.txt"
    path.touch(0o600)
    link.symlink_to(path)
    with atomic(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink()
    assert path.read_text() == "new"
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", [".", "file/out.txt"])
def test_a_place_that_cannot_be_written_is_refused(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"), atomic(tmp_path / name):
        pass


@pytest.mark.parametrize("name", ["t.csv", "t.TSV", "t.csv.gz", "t.tsv.gz", "t.parquet"])
def test_tables_come_back_as_written(tmp_path, name):
    frame = pd.DataFrame({"arm": ["é,1", 'b"\tc'], "effect": [-0.1, np.nan]}, index=[7, 9])
    write_table(frame, tmp_path / name)
    if name.endswith("parquet"):
        back = pd.read_parquet(tmp_path / name)
    else:
        back = pd.read_csv(tmp_path / name, sep="," if "csv" in name else "\t")
    pd.testing.assert_frame_equal(back, frame.reset_index(drop=True))


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.parquet"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("dtype", [object, "string", "string[pyarrow]", "category"])
def test_text_cannot_become_a_formula(tmp_path, dtype):
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1"]
    harmless = ["-10%", "+1.5", "-", "a=b", "a\r=b"]
    frame = pd.DataFrame({"=name": pd.Series([*risky, *harmless, None], dtype=dtype), "x": -1})
    before = frame.copy()
    write_table(frame, tmp_path / "t.csv")
    back = pd.read_csv(tmp_path / "t.csv", keep_default_na=False)
    assert back["'=name"].tolist() == [*(f"'{text}" for text in risky), *harmless, ""]
    assert (back["x"] == -1).all()
    pd.testing.assert_frame_equal(frame, before)


def test_whole_labels_with_gaps_stay_whole(tmp_path):
    ids = pd.Series([2**60 + 1, None], dtype=object)
    write_table(pd.DataFrame({"id": ids, "arm": pd.Categorical([1, None])}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == f"id,arm\n{2**60 + 1},1\n,\n"


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_an_input_is_never_overwritten(tmp_path, link):
    source, other = tmp_path / "in.csv", tmp_path / "other.csv"
    source.touch()
    getattr(other, link)(source)
    for output in (source, other, tmp_path / ".." / tmp_path.name / "in.csv"):
        with pytest.raises(InputError, match="overwrite the input"):
            refuse_overwrite(output, [tmp_path / "absent", source])
    refuse_overwrite(tmp_path / "new.csv", [source])


@pytest.mark.parametrize("name", ["t.csv", "t.tsv"])
def test_text_is_what_pandas_would_write(tmp_path, name, monkeypatch):
    monkeypatch.setattr("latelift.storage.delimited.BLOCK_CELLS", 10)
    frame = pd.DataFrame(
        {
            "whole": [0.0, -3.0, np.nan, np.inf],
            "single": np.array([0.1, -0.0, 2.5, -np.inf], np.float32),
            "count": pd.array([1, None, -2, 2**60 + 1], "Int64"),
            'a "name",\t': ["x,y", 'say "no"', "two\nlines", None],
            "flag": [True, False, True, True],
            "day": pd.to_datetime(["2024-01-02", None, "2024-03-04", "2024-03-05"]),
            "level": pd.Categorical(["é", None, "b\tc", ""]),
            7: [1, 2.5, "a", None],
        }
    )
    for table in (frame, frame[["whole"]], frame[:0]):
        write_table(table, tmp_path / name)
        delimiter = "," if "csv" in name else "\t"
        expected = table.to_csv(sep=delimiter, index=False, lineterminator="\r\n")
        assert (tmp_path / name).read_bytes().decode() == expected


def test_numbers_of_any_size_come_back_exactly(tmp_path):
    numbers = np.random.default_rng(0).normal(size=601) * 10.0 ** np.arange(-300, 301)
    frame = pd.DataFrame({"x": numbers, "round": 10.0 ** np.arange(-300, 301)})
    write_table(frame, tmp_path / "t.csv")
    back = pd.read_csv(tmp_path / "t.csv", float_precision="round_trip")
    pd.testing.assert_frame_equal(back, frame, check_exact=True)
