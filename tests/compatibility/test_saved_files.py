import json
from pathlib import Path

import pandas as pd
import pytest

import latelift as ll
from latelift.storage.archive import FORMAT
from tests.compatibility.save_format import answers

HERE = Path(__file__).parent
FILES = sorted(HERE.glob("format-*/*.latelift"))


def test_every_format_has_its_files():
    assert {file.parent.name for file in FILES} == {f"format-{k + 1}" for k in range(FORMAT)}


@pytest.mark.parametrize("folder", sorted(HERE.glob("format-*")), ids=lambda folder: folder.name)
def test_no_saved_file_has_gone_missing(folder):
    expected = json.loads((folder / "expected.json").read_text())
    assert {file.stem for file in folder.glob("*.latelift")} == set(expected)


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_a_saved_file_opens_answers_the_same_and_saves_again(file, tmp_path):
    expected = json.loads((file.parent / "expected.json").read_text())[file.stem]
    ll.load(file).save(tmp_path / "again")
    for path in (file, tmp_path / "again"):
        found = answers(ll.load(path), pd.read_csv(file.parent / "rows.csv"))
        for column, values in expected.items():
            text = isinstance(values[0], str)
            assert found[column] == (values if text else pytest.approx(values, rel=1e-4, abs=1e-6))
