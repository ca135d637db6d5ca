import gzip
from datetime import date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from latelift.errors import InputError
from latelift.tables.dates import timestamps
from latelift.tables.reading import read_table
from latelift.tables.values import numbers

CLEAN = "arm,days,bought,région\ncontrol,1.5,true,Île\nemail,1200,false,Nord\nemail,,false,Sud\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = {
    "arm": ["control", "email", "email"],
    "days": [1.5, 1200, None],
    "bought": [True, False, False],
    "région": ["Île", "Nord", "Sud"],
}


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, name="t.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return save_and_read


def cells(frame):
    return {name: [None if pd.isna(v) else v for v in frame[name].tolist()] for name in frame}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


FORMS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": SEMICOLONS,
    "stated separator": "\ufeffsep=;\r\n" + SEMICOLONS,
    "titles": "Spring campaign\nExported 1 March, by Ana\n\n" + CLEAN,
    "padded titles": "Spring campaign;;;\n;;;\n" + SEMICOLONS,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n,\n"),
    "spaces": CLEAN.replace(",", " ,\u00a0"),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "spaced quotes": "".join(
        '"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()
    ),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "row numbers": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "point thousands": SEMICOLONS.replace("1200", "1.200"),
    "space thousands": SEMICOLONS.replace("1200", "1\u202f200,00"),
    "decomposed name": CLEAN.replace("é", "e\u0301"),
    "capitals": CLEAN.replace("true", "TRUE").replace("false", "False"),
    **{word: CLEAN.replace(",,", f",{word},") for word in ("NA", "#N/A", "null", "-", ".", "\\N")},
}


@pytest.mark.parametrize("wanted", [(), ("arm", "d*", "absent", "*")])
@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_read_as_the_clean_file(read, form, wanted):
    frame = read(FORMS[form], wanted=wanted)
    assert cells(frame) == EXPECTED
    assert [dtype.kind for dtype in frame.dtypes] == ["O", "f", "b", "O"]


def test_gzip(read):
    assert cells(read(gzip.compress(CLEAN.encode(), mtime=0), "t.csv.gz")) == EXPECTED


def test_wanted_names_find_the_header_under_full_rows(read):
    assert (
        cells(read("Study,Spring,By,Ana\narm,all,,\n" + CLEAN, wanted=["arm", "days"])) == EXPECTED
    )


def test_case_is_forgiven_where_it_tells_no_columns_apart(read):
    assert list(read("ARM,t,T,X\n1,2,3,4\n", wanted=["arm", "t"])) == ["arm", "t", "T", "X"]


def test_the_index_is_the_line_in_the_file(read):
    frame = read("Title\n\na,b\n1,2\n\n \n3,x\n4,5\n")
    assert frame.index.tolist() == [4, 7, 8]
    with pytest.raises(InputError, match="'x' in line 7"):
        numbers(frame["b"])


def test_values_may_hold_line_breaks(read):
    assert cells(read('a,b\n1,"x\ny"\n2,"x\ny"\n')) == {"a": [1, 2], "b": ["x\ny"] * 2}


def test_one_column_with_decimal_commas(read):
    assert cells(read("x\n1,5\n2,25\n", wanted=["x"])) == {"x": [1.5, 2.25]}


def test_codes_long_ids_and_possible_labels_stay_text(read):
    frame = read(
        "zip,id,hash,offer,region,n\n"
        "02134,9007199254740993,-9007199254740993,None,NA,-1\n"
        "10001,1,2,10,EU,0\n"
    )
    assert list(cells(frame).values()) == [
        ["02134", "10001"],
        ["9007199254740993", "1"],
        ["-9007199254740993", "2"],
        ["None", "10"],
        ["NA", "EU"],
        [-1, 0],
    ]
    assert frame["n"].dtype == np.int64


@pytest.mark.parametrize("late", ["oops", "007", "0x1F"])
@pytest.mark.parametrize("early", ["1", "1.5"])
def test_types_follow_every_row_not_the_first(read, early, late):
    assert read("x\n" + f"{early}\n" * 3000 + late)["x"].iloc[-1] == late


@pytest.mark.parametrize("text", ["a;x\nk;1.234\nk;12\n", 'a,x\nk,"1,234"\n', "a\tx\nk\t1,234\n"])
def test_an_ambiguous_mark_needs_the_option(read, text):
    with pytest.raises(InputError, match=r"'x' has 1 row.*234' in line 2.*decimal=.*--decimal"):
        read(text, wanted=["x"])
    assert {read(text, decimal=mark)["x"].iloc[0] for mark in ".,"} == {1.234, 1234}
    assert read(text, wanted=["a"])["x"].dtype == "string"


def test_other_columns_settle_the_mark(read):
    assert read("x;y\n1.234;0,5\n")["x"].iloc[0] == 1234
    assert read("x;y\n1.234;0.5\n")["x"].iloc[0] == 1.234
    assert read("x,y\n1.234,1\n")["x"].iloc[0] == 1.234
    assert numbers(read("x;y\n1.234 €;0,5\n")["x"]) == 1234
    with pytest.raises(InputError, match="--decimal"):
        read("x;y;z\n1.234;0,5;0.5\n")
    with pytest.raises(InputError, match="--decimal"):
        numbers(read("x;y\n1.234 €;1\n")["x"])


def test_a_column_with_both_marks_is_not_numbers(read):
    with pytest.raises(InputError, match=r"'2\.5' in line 4"):
        numbers(read("x;y\n1,5;a\n0,5;a\n2.5;a\n")["x"])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("padding", [0, 3000])
def test_another_encoding_is_an_option(read, encoding, padding):
    content = ("a,b\n" + "x,1\n" * padding + "Île,2\n").encode(encoding)
    with pytest.raises(InputError, match="--encoding"):
        read(content)
    assert read(content, encoding=encoding)["a"].iloc[-1] == "Île"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("a,b", {}, "no rows below its header"),
        (" \n\n", {}, "is empty"),
        ("Title\na,b, a\n1,2,3\n", {}, "Line 2 .* more than one column called 'a'"),
        ("a,b\n1,2\n\n3,4,5\n", {}, "Line 4 .* has 3 fields.* line 1 has 2"),
        ("Title\na,b\n1,2\n3\n4,5\n", {}, "Line 4 .* has 1 field"),
        ("a;b\n1;2\nTotal: 1 row\n", {}, "Line 3 .*Total"),
        ("a,b\n1,2,3\n4,5,6\n", {}, "Line 2 .* has 3 fields"),
        ('a,b\n1,"x\n2,y\n3,z\n', {}, "Line 2 .* opens a quote"),
        ('a,b\n"1,x\n2,y\n3,z\n', {}, "Line 2 .* open quote"),
        ("a,b\n1,x\0y\n", {}, "Line 2 .* NUL byte"),
        ("a,b\n1,2\n" + "\0" * 99, {}, "Line 3 .* NUL byte"),
        pytest.param("a,b\n" + "1,2\n" * 300 + "3,4\0\n", {}, "Line 302 .* NUL byte", id="late"),
        pytest.param("a,b\n" + "1,2\n" * 300 + "\0\0", {}, "Line 302 .* NUL byte", id="padded"),
        (CLEAN, {"encoding": "utf-9"}, "no text encoding 'utf-9'"),
        (CLEAN, {"decimal": ";"}, "--decimal"),
        (CLEAN, {"sheet": "Data"}, "not a workbook"),
        (CLEAN, {"name": "t.xlsx"}, "as a workbook"),
        (CLEAN, {"name": "t.parquet"}, "Cannot read"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], {"name": "t.csv.gz"}, "Cannot read"),
    ],
)
def test_faulty_files_are_refused_with_the_cause(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_absent_files(tmp_path):
    with pytest.raises(InputError, match="no file"):
        read_table(tmp_path / "t.csv")
    with pytest.raises(InputError, match=r"no \.parquet files"):
        read_table(tmp_path)


@pytest.mark.filterwarnings("error")
def test_a_workbook_with_a_title_and_notes(tmp_path):
    rows = [list(EXPECTED), *zip(*EXPECTED.values(), strict=True)]
    rows = [[], ["Spring campaign"], *([None, *row] for row in rows)]
    path = workbook(tmp_path / "t.xlsx", Notes=[["Read me"]], Data=rows)
    frame = read_table(path, wanted=["arm"])
    assert cells(frame) == EXPECTED
    assert frame.index.tolist() == [4, 5, 6]


def test_a_choice_of_sheets_is_not_guessed(tmp_path):
    path = workbook(tmp_path / "t.xlsx", March=[["x"], [1.234]], April=[["x"], [2.345]])
    with pytest.raises(InputError, match=r"'March', 'April'.*--sheet"):
        read_table(path, wanted=["x"])
    with pytest.raises(InputError, match=r"no sheet 'May'.*'March'"):
        read_table(path, sheet="May")
    assert cells(read_table(path, sheet="April", decimal=",")) == {"x": [2.345]}


def test_a_sheet_may_mix_stored_and_typed_values(tmp_path):
    rows = [
        [2026, "at"],
        [1.5, date(2026, 3, 4)],
        [" 2 ", datetime(2026, 3, 5, 6)],
        ["NA", "6 Mar 2026"],
    ]
    frame = read_table(workbook(tmp_path / "t.xlsx", Data=rows))
    assert cells(frame)["2026"] == [1.5, 2, None]
    assert timestamps(frame["at"]).dt.strftime("%m-%d %H").tolist() == [
        "03-04 00",
        "03-05 06",
        "03-06 00",
    ]


def test_parquet_as_a_file_a_folder_or_a_pattern(tmp_path):
    frame = pd.DataFrame(EXPECTED, index=[5, 3, 9])
    frame[:2].to_parquet(tmp_path / "part-2.parquet", index=True)
    frame[2:].to_parquet(tmp_path / "part-10.parquet", index=True)
    (tmp_path / "_SUCCESS").touch()
    assert cells(read_table(tmp_path)) == cells(read_table(tmp_path / "part-*")) == EXPECTED
    assert read_table(tmp_path / "part-2.parquet").index.tolist() == [1, 2]
    frame.drop(columns="days").to_parquet(tmp_path / "part-11.parquet")
    with pytest.raises(InputError, match="only one of them has 'days'"):
        read_table(tmp_path)


def test_parquet_keeps_partition_keys_named_indexes_and_long_ids(tmp_path):
    frame = pd.DataFrame({"arm": ["a", "b"], "store": pd.array([2**60 + 1, None]), "id": [7, 8]})
    frame.set_index("id").to_parquet(tmp_path / "t", partition_cols=["arm"], index=True)
    assert cells(read_table(tmp_path / "t")) == cells(frame)
