"""The benchmarks take too long to run here, but must not name code that has moved."""

import importlib
import pkgutil
from pathlib import Path

import pytest

import benchmarks
import latelift
from benchmarks import harness

MODULES = [module.name for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")]


@pytest.mark.parametrize("name", MODULES)
def test_a_benchmark_imports(name):
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name.partition(".")[0] in ("latelift", "benchmarks"):
            raise
        pytest.skip(f"needs {error.name}")
    assert module.__name__ == name


@pytest.mark.parametrize("edited", ["library/learners/fit.py", "benchmarks/peer.R"])
def test_a_result_is_kept_until_the_code_changes(tmp_path, monkeypatch, edited):
    source = tmp_path / edited
    source.parent.mkdir(parents=True)
    source.write_text("rate = 1")
    monkeypatch.setattr(harness, "RUNS", tmp_path / "benchmarks" / "runs")

    def in_a_new_run(result):
        digest = harness.source_digest([tmp_path / "library", tmp_path / "benchmarks"])
        monkeypatch.setattr(harness, "DIGEST", digest)
        return harness.cached("speed", {"rows": 10}, lambda: result)

    assert in_a_new_run("first") == "first"
    assert in_a_new_run("second") == "first"
    source.write_text("rate = 2")
    assert in_a_new_run("third") == "third"


def test_the_digest_covers_the_library_and_the_benchmarks():
    folders = [Path(latelift.__path__[0]), Path(benchmarks.__path__[0])]
    assert harness.source_digest(folders) == harness.DIGEST
