"""A flag for each of the declared roles, and the roles that those flags give."""

from collections.abc import Mapping
from dataclasses import fields
from inspect import Parameter
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from latelift.cli.options import by_arm, names
from latelift.declared_roles import DeclaredRoles, Form
from latelift.errors import InputError

if TYPE_CHECKING:
    from latelift.metrics import Metric

_TYPES: dict[Form, object] = {
    "column": str | None,
    "text": str | None,
    "list": list[str] | None,
    "number": float | None,
    "switch": bool | None,
    "by arm": list[str] | None,
    "ages": list[str] | None,
}
_SHOWN_AS = {
    "column": "COLUMN",
    "list": "A,B,...",
    "by arm": "ARM=VALUE,...|COLUMN",
    "ages": "[ARM=]AGE,...",
}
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
        elif form == "ages":
            roles[role.name] = _ages(values[role.name], role.name)
    return DeclaredRoles(**roles, metrics=metrics)


def _column_or_by_arm(given: list[str] | None, option: str) -> str | dict[str, float | str] | None:
    items = names(given)
    if len(items) == 1 and "=" not in items[0] and not items[0].replace(".", "").isdigit():
        return items[0]
    return by_arm(given, option) or None


def _ages(given: list[str] | None, option: str) -> dict[str, list[float]] | list[float] | None:
    """An age belongs to the last arm named before it, or with none named to all arms."""
    for_all: list[float] = []
    of_arms: dict[str, list[float]] = {}
    ages = for_all
    for item in names(given):
        arm, equals, age = item.rpartition("=")
        if equals:
            ages = of_arms.setdefault(arm.strip(), [])
        try:
            ages.extend([float(age)] if age else [])
        except ValueError:
            raise InputError(f"--{option} takes AGE,... or ARM=AGE,..., not {item!r}.") from None
    if for_all and of_arms:
        raise InputError(f"--{option} takes ages for all arms or by arm, not both.")
    return of_arms or for_all or None
