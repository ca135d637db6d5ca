"""A flag for each of the declared roles, and the roles that those flags give."""

from collections.abc import Mapping
from dataclasses import fields
from inspect import Parameter
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from latelift.cli.options import by_arm, names
from latelift.declared_roles import DeclaredRoles, Form

if TYPE_CHECKING:
    from latelift.metrics import Metric

_TYPES: dict[Form, object] = {
    "column": str | None,
    "text": str | None,
    "list": list[str] | None,
    "number": float | None,
    "switch": bool | None,
    "by arm": list[str] | None,
}
_SHOWN_AS = {"column": "COLUMN", "list": "A,B,...", "by arm": "ARM=VALUE,...|COLUMN"}
_WITH_FLAGS = [role for role in fields(DeclaredRoles) if role.metadata["form"] != "metrics"]


def options() -> list[Parameter]:
    """As Typer reads them. Metrics have no flag: they are tables of the TOML file."""
    found = []
    for role in _WITH_FLAGS:
        form = role.metadata["form"]
        flags = role.metadata["flags"] or [f"--{role.name.replace('_', '-')}"]
        option = Option(*flags, help=role.metadata["about"], metavar=_SHOWN_AS.get(form))
        annotation = Annotated[_TYPES[form], option]  # type: ignore[valid-type]
        default = None if form == "list" else role.default
        found.append(
            Parameter(role.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )
    return found


def declared(values: Mapping[str, Any], metrics: Mapping[str, "Metric"]) -> DeclaredRoles:
    """`values` are those of the `options`."""
    roles = dict(values)
    for role in _WITH_FLAGS:
        form = role.metadata["form"]
        if form == "list":
            roles[role.name] = names(values[role.name])
        elif form == "by arm":
            roles[role.name] = _column_or_by_arm(values[role.name], role.name)
    return DeclaredRoles(**roles, metrics=metrics)


def _column_or_by_arm(given: list[str] | None, option: str) -> str | dict[str, float | str] | None:
    items = names(given)
    if len(items) == 1 and "=" not in items[0] and not items[0].replace(".", "").isdigit():
        return items[0]
    return by_arm(given, option) or None
