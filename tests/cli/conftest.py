import shlex
import sys
from typing import NamedTuple

import pytest

from latelift.cli import main


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def latelift(monkeypatch, capsys, tmp_path):
    """Run a command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["latelift", *shlex.split(command)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Finished(stopped.value.code, *capsys.readouterr())

    return run
