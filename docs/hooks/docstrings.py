"""Makes the reference show the pinned interface, as `help` gives it."""

import inspect
import re
from pathlib import Path

import griffe

import latelift

INTERFACE = Path(__file__).parents[2] / "tests" / "compatibility" / "interface.txt"
PINNED = set(INTERFACE.read_text(encoding="utf-8").splitlines())


class PublicInterface(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: object) -> None:
        for name in latelift.__all__:
            _prepare(pkg[name], getattr(latelift, name), name)


def _prepare(found: griffe.Object | griffe.Alias, live: object, name: str) -> None:
    """`found` is what the source says of `name`, and `live` is the object itself."""
    source = found.final_target if isinstance(found, griffe.Alias) else found
    if isinstance(source, griffe.Module):
        for inner in live.__all__:
            _prepare(source[inner], getattr(live, inner), f"{name}.{inner}")
    elif isinstance(source, griffe.Class):
        _prepare_class(source, live, name)
    elif isinstance(source, griffe.Function):
        # `taking_roles` spells out the roles only as the package is imported.
        _set_parameters(source, live)
        if source.docstring:
            source.docstring.value = inspect.getdoc(live)

    if source.docstring:
        text = source.docstring.value
        source.docstring.value = re.sub("^Example:", "Examples:", text, flags=re.MULTILINE)


def _prepare_class(source: griffe.Class, live: type, name: str) -> None:
    for inner, member in list(source.members.items()):
        path = f"{name}.{inner}"
        if inner == "__init__" and f"{name}()" in PINNED:
            _set_parameters(member, live)
        elif path in PINNED or f"{path}()" in PINNED:
            _prepare(member, getattr(live, inner), path)
        else:
            del source.members[inner]


def _set_parameters(source: griffe.Function, live: object) -> None:
    """Defaults show as their values, and not as the names of constants."""
    annotations = {each.name: each.annotation for each in source.parameters}
    source.parameters = griffe.Parameters()
    for each in inspect.signature(live).parameters.values():
        parameter = griffe.Parameter(
            each.name,
            annotation=annotations.get(each.name),
            kind=griffe.ParameterKind(each.kind.description.replace("-or-", " or ")),
            default=None if each.default is each.empty else repr(each.default),
        )
        source.parameters.add(parameter)
