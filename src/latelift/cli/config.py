"""The TOML file of `--config`: any option under its flag's name, and a table for each metric."""

import re
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from latelift.errors import InputError, listing

if TYPE_CHECKING:
    from latelift.metrics import Metric

METRICS = "metrics"


def _read(context: typer.Context, path: Path | None) -> None:
    """The file's values become defaults, so flags still win. One file may serve every command."""
    if path is None:
        return
    settings = _parsed(path)
    if METRICS in settings:
        context.meta[METRICS] = (settings.pop(METRICS), path)

    known = _all_keys(context)
    unknown = [key for key in settings if _key(key) not in known]
    if unknown:
        raise InputError(
            f"{path} has unknown options: {listing(unknown)}. See --help for them all."
        )

    values = {_key(key): value for key, value in settings.items()}
    defaults = {}
    for option in context.command.params:
        for key in map(_key, option.opts):
            if key in values:
                items = _as_typed(values[key])
                defaults[str(option.name)] = items if option.multiple else ",".join(items)
    context.default_map = defaults


File = Annotated[
    Path | None,
    typer.Option(callback=_read, is_eager=True, help="A TOML file of options and of metrics."),
]


def metrics(context: typer.Context) -> dict[str, "Metric"]:
    """Those of the file. Only a command that asks for them runs a user's code."""
    if METRICS not in context.meta:
        return {}
    from latelift.cli.metric_tables import read_metrics

    tables, path = context.meta[METRICS]
    return read_metrics(tables, path)


def _parsed(path: Path) -> dict[str, object]:
    failure = f"Cannot read the options in {path}"
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise InputError(f"{failure}: save the file as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{failure}: {error}") from None
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        lines = text.split("\n")
        line = lines[int(place[1]) - 1] if place else lines[-1]
        raise InputError(f"{failure}: {error}, in {line!r}.") from None


def _all_keys(context: typer.Context) -> set[str]:
    keys: set[str] = set()
    for command in context.find_root().command.commands.values():  # type: ignore[attr-defined]
        for option in command.params:
            keys.update(map(_key, option.opts))
    return keys


def _key(flag: str) -> str:
    return flag.lstrip("-").replace("_", "-")


def _as_typed(value: object) -> list[str]:
    """The items of a TOML value, as they would stand on the command line."""
    if isinstance(value, dict):
        return [f"{key}={','.join(_as_typed(item))}" for key, item in value.items()]
    if isinstance(value, list):
        return [str(item) for item in value]
    return [str(value)]
