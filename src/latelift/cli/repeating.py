"""A command's options and inputs as `results.json` records them, and as `--config` takes them."""

import sys
from collections.abc import Sequence
from pathlib import Path

import typer

from latelift.cli import config
from latelift.findings.provenance import Provenance
from latelift.tables.connections import Connection, is_database, without_passwords
from latelift.tables.inputs import Input

UNRECORDED = ("config", "out", "json")  # which say where things stand, and change no result
DATABASES = ("file", "events", "history", "history_events", "library")

Tables = dict[str, dict[str, object]]


def provenance(context: typer.Context, inputs: Sequence[Input]) -> Provenance:
    """Defaults are recorded too, as a later version may have others."""
    options: dict[str, object] = {}
    for option in context.command.params:
        name = str(option.name)
        value = context.params[name]
        if name not in UNRECORDED and value not in (None, (), []):
            options[config.key_of(option.opts[0])] = _public(value, name in DATABASES)
    if config.METRICS in context.meta:
        tables, _, folder = context.meta[config.METRICS]
        options[config.METRICS], code = _metrics(tables, folder)
        inputs = [*inputs, *code]
    return Provenance(context.info_name, options, inputs)


def warn_of_changes(context: typer.Context, now: Provenance) -> None:
    """Where `--config` named the results of an earlier run."""
    earlier = context.meta.get(config.EARLIER)
    if earlier is None:
        return
    digests = {each["sha256"] for each in earlier["inputs"]}
    changes = [
        f"{each.name} has other contents" for each in now.inputs if each.sha256 not in digests
    ]
    if earlier["version"] != now.version:
        changes.append(f"that was latelift {earlier['version']}, and this is {now.version}")
    if changes:
        said = "; ".join(dict.fromkeys(changes))
        print(f"Warning: This run differs from the one in --config: {said}.", file=sys.stderr)


def _public(value: object, may_be_database: bool) -> object:
    if isinstance(value, list | tuple):
        return [_public(item, may_be_database) for item in value]
    if not isinstance(value, str | Path):
        return value
    if may_be_database and is_database(value):
        return Connection.of(value).shown
    return without_passwords(str(value))


def _metrics(tables: Tables, folder: Path) -> tuple[Tables, list[Input]]:
    """With any files of Python named from the working folder, as all others are; and those."""
    recorded = {}
    files = []
    for name, table in tables.items():
        recorded[name] = dict(table)
        file, colon, class_name = str(table["kind"]).strip().rpartition(":")
        if colon:
            files.append(folder / Path(file).expanduser())
            recorded[name]["kind"] = f"{files[-1]}:{class_name}"
    return recorded, [Input.of_files(file, [file]) for file in dict.fromkeys(files)]
