"""The TOML file of `--config`: any option under its flag's name, and a table for each metric."""

import json
import re
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from latelift.errors import InputError, listing

if TYPE_CHECKING:
    from latelift.metrics import Metric

METRICS = "metrics"
EARLIER = "provenance"  # of the run whose results.json is given in place of TOML


def _read(context: typer.Context, path: Path | None) -> None:
    """The file's values become defaults, so flags still win. One file may serve every command."""
    if path is None:
        return
    folder = path.parent  # where the paths of metrics' files start
    if path.suffix.lower() == ".json":
        context.meta[EARLIER] = _provenance(path)
        settings = dict(context.meta[EARLIER]["options"])
        folder = Path()
    else:
        settings = _parsed(path)
    if METRICS in settings:
        context.meta[METRICS] = (settings.pop(METRICS), path, folder)

    known = _all_keys(context)
    unknown = [key for key in settings if key_of(key) not in known]
    if unknown:
        raise InputError(
            f"{path} has unknown options: {listing(unknown)}. See --help for them all."
        )

    values = {key_of(key): value for key, value in settings.items()}
    defaults = {}
    for option in context.command.params:
        for key in map(key_of, option.opts):
            if key in values:
                items = _as_typed(values[key])
                defaults[str(option.name)] = items if option.multiple else ",".join(items)
    context.default_map = defaults


File = Annotated[
    Path | None,
    typer.Option(
        callback=_read,
        is_eager=True,
        help="A TOML file of options and of metrics; or a results.json, to repeat its run.",
    ),
]


def metrics(context: typer.Context) -> dict[str, "Metric"]:
    """Those of the file. Only a command that asks for them runs a user's code."""
    if METRICS not in context.meta:
        return {}
    from latelift.cli.metric_tables import read_metrics

    return read_metrics(*context.meta[METRICS])


def _provenance(path: Path) -> object:
    try:
        found = json.loads(path.read_bytes())[EARLIER]
        if found["command"] and {"options", "inputs", "version"} <= set(found):
            return found
    except OSError as error:
        raise InputError(f"Cannot read the options in {path}: {error}") from None
    except (ValueError, KeyError, TypeError):
        pass
    raise InputError(f"{path} records no options. --config takes TOML, or the results of analyze.")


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
            keys.update(map(key_of, option.opts))
    return keys


def key_of(flag: str) -> str:
    return flag.lstrip("-").replace("_", "-")


def _as_typed(value: object) -> list[str]:
    """The items of a TOML value, as they would stand on the command line."""
    if isinstance(value, dict):
        return [f"{key}={','.join(_as_typed(item))}" for key, item in value.items()]
    if isinstance(value, list):
        return [str(item) for item in value]
    return [str(value)]
