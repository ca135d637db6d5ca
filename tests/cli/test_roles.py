"""The library's arguments, the flags and the TOML keys are the same roles."""

import inspect
from dataclasses import fields
from pathlib import Path

import pytest
import typer.main

import latelift as ll
from latelift.cli import app
from latelift.cli.source import Source
from latelift.declared_roles import DeclaredRoles

FORMS = {role.name: role.metadata["form"] for role in fields(DeclaredRoles)}
WITH_FLAGS = [name for name in FORMS if name != "metrics"]
# After the flag, in TOML, and as the library gets it.
SPELLINGS = {
    "column": ("x", '"x"', "x"),
    "text": ("x", '"x"', "x"),
    "list": ("x,y", '["x", "y"]', ["x", "y"]),
    "ages": ("30,60", "[30, 60]", [30.0, 60.0]),
    "number": ("2", "2", 2.0),
    "by arm": ("a=0.5,b=x", '{ a = 0.5, b = "x" }', {"a": 0.5, "b": "x"}),
}


def flag(role):
    return "--" + role.replace("_", "-")


@pytest.fixture
def roles_of(latelift, monkeypatch):
    """The roles that a command would read its table by."""
    Path("table.csv").touch()
    seen = []

    def cohort(source, roles):
        seen.append(roles)
        raise ll.InputError("Enough.")

    def roles_of(options):
        assert "Enough." in latelift(f"fit table.csv --out model {options}").err
        return seen.pop()

    monkeypatch.setattr(Source, "cohort", cohort)
    return roles_of


def test_the_signature_has_the_declared_roles():
    assert list(inspect.signature(ll.Cohort.from_frame).parameters) == ["frame", *FORMS]


@pytest.mark.parametrize(
    "command", ["analyze", "fit", "modifiers", "policy", "replay", "monitor", "plan"]
)
def test_every_command_has_a_flag_for_each_role(command):
    options = {each.name: each for each in typer.main.get_command(app).commands[command].params}
    for role in WITH_FLAGS:
        assert flag(role) in options[role].opts
        assert f"{role}: {options[role].help}" in ll.Cohort.from_frame.__doc__


def test_the_flags_have_the_librarys_defaults(roles_of):
    given = roles_of("")
    for role, default in vars(DeclaredRoles()).items():
        assert (getattr(given, role) or None) == (default or None)
    assert given.dayfirst is None


@pytest.mark.parametrize("role", WITH_FLAGS)
def test_a_flag_and_a_key_give_the_same_role(roles_of, role):
    if FORMS[role] == "switch":
        opposites = {"desirable": "--undesirable", "dayfirst": "--monthfirst"}
        by_flag = roles_of(opposites.get(role, flag(role)))
        expected = role not in opposites
        in_toml = str(expected).lower()
    else:
        typed, in_toml, expected = SPELLINGS[FORMS[role]]
        by_flag = roles_of(f"{flag(role)} {typed}")
    assert getattr(by_flag, role) == expected
    for key in (role, role.replace("_", "-")):
        Path("options.toml").write_text(f"{key} = {in_toml}")
        assert roles_of("--config options.toml") == by_flag
