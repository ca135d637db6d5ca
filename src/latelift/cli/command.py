"""From a function that takes groups of options to a command with a flag for each option."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass
from functools import wraps
from inspect import Parameter
from typing import Any

import typer

from latelift.cli import config, role_flags
from latelift.declared_roles import DeclaredRoles
from latelift.errors import InputError

Values = Mapping[str, Any]
"""Each option's value by its name, as Typer has converted it."""


@dataclass(frozen=True)
class Typed:
    """The options that stand on the command line. A TOML file may hold other commands' too."""

    context: typer.Context

    def refuse(self, *options: str, reason: str) -> None:
        """Refuse any of the `options` that was typed, as it would have no effect."""
        for option in options:
            origin = self.context.get_parameter_source(option)
            if origin is not None and origin.name == "COMMANDLINE":
                raise InputError(f"--{option.replace('_', '-')} {reason}")


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command `--config`, and make each field of its dataclass arguments an option."""
    arguments = inspect.signature(function).parameters.values()

    @wraps(function)
    def run(context: typer.Context, **values: object) -> None:
        function(**{each.name: _value(each, values, context) for each in arguments})

    options = [Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context)]
    for argument in arguments:
        options += [each.replace(kind=Parameter.KEYWORD_ONLY) for each in _options(argument)]
    options.append(
        Parameter("config", Parameter.KEYWORD_ONLY, default=None, annotation=config.File)
    )
    run.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    run.__annotations__ = {option.name: option.annotation for option in options}
    return run


def _options(argument: Parameter) -> list[Parameter]:
    """Those that one argument of a command stands for."""
    group = argument.annotation
    if group is Typed:
        return []
    if group is DeclaredRoles:
        return role_flags.options()
    if is_dataclass(group):
        return list(inspect.signature(argument.annotation).parameters.values())
    return [argument]


def _value(argument: Parameter, values: Values, context: typer.Context) -> object:
    """One argument of a command, built from its options."""
    group = argument.annotation
    if group is Typed:
        return Typed(context)
    own = {option.name: values[option.name] for option in _options(argument)}
    if group is DeclaredRoles:
        return role_flags.declared(own, config.metrics(context))
    if is_dataclass(group):
        return argument.annotation(**own)
    return own[argument.name]
