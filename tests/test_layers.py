"""Imports run one way."""

import ast
from pathlib import Path

import pytest

import latelift

SOURCE = Path(latelift.__file__).parent
LAYERS = [
    ("version", "types", "errors", "declared_roles", "figures"),
    ("storage", "parallel"),
    ("tables",),
    ("cohort",),
    ("simulate",),
    ("response",),
    ("learners",),
    ("inference",),
    ("metrics",),
    ("migrations",),
    ("model",),
    ("analysis",),
    ("modifiers", "policy"),
    ("loading", "decision"),
    ("findings",),
    ("report",),
    ("charts",),
    ("cli",),
    ("__init__", "__main__"),
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}


def imported(node):
    """The layers that some code imports when it runs."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.ImportFrom) and node.module.startswith("latelift."):
        yield node.module.split(".")[1]
    if isinstance(node, ast.ImportFrom) and node.module == "latelift":
        yield from (alias.name for alias in node.names if alias.name in RANK)
    for child in ast.iter_child_nodes(node):
        yield from imported(child)


@pytest.mark.parametrize("layer", sorted({p.stem for p in SOURCE.iterdir()} & set(RANK)))
def test_a_layer_imports_only_those_above_it(layer):
    for file in [*SOURCE.glob(f"{layer}.py"), *SOURCE.glob(f"{layer}/**/*.py")]:
        used = set(imported(ast.parse(file.read_text(encoding="utf-8"))))
        assert {name for name in used if RANK[name] > RANK[layer]} == set(), file.name


def test_every_module_has_its_layer():
    modules = {file.relative_to(SOURCE).with_suffix("").parts[0] for file in SOURCE.rglob("*.py")}
    assert modules <= set(RANK)
