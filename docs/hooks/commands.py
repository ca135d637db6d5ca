"""Writes the commands' flags and TOML keys into the reference, from the program itself."""

import html
import inspect
from collections.abc import Iterable, Sequence

import typer.main
from typer.core import TyperCommand, TyperOption

from latelift.cli import app, role_flags
from latelift.metrics.catalogue import KINDS

COMMANDS = typer.main.get_command(app).commands
ROLES = [role.name for role in role_flags.options()]


def on_page_markdown(markdown: str, **_: object) -> str:
    written = {
        "<!-- made from the commands -->": _commands,
        "<!-- made from the roles -->": _roles,
        "<!-- made from the metrics -->": _metrics,
    }
    for marker, write in written.items():
        if marker in markdown:
            markdown = markdown.replace(marker, write())
    return markdown


def _commands() -> str:
    return "\n\n".join(_command(name, command) for name, command in COMMANDS.items())


def _command(name: str, command: TyperCommand) -> str:
    options = [each for each in command.params if isinstance(each, TyperOption)]
    arguments = [each for each in command.params if each not in options]
    usage = " ".join(["latelift", name, *(each.name.upper() for each in arguments), "[OPTIONS]"])
    paragraphs = [f"## latelift {name}", f"```text\n{usage}\n```", html.escape(command.help)]
    paragraphs += [f"`{each.name.upper()}`: {html.escape(each.help)}" for each in arguments]
    if set(ROLES) <= {each.name for each in options}:
        options = [each for each in options if each.name not in ROLES]
        paragraphs.append("It takes the [roles of columns](#the-roles-of-columns), and these:")
    return "\n\n".join([*paragraphs, _options(options)])


def _roles() -> str:
    return _options(each for each in COMMANDS["analyze"].params if each.name in ROLES)


def _options(options: Iterable[TyperOption]) -> str:
    rows = []
    for option in options:
        flags = "<br>".join(f"`{flag}`" for flag in (*option.opts, *option.secondary_opts))
        key = option.opts[-1].lstrip("-").replace("-", "_")
        shown_key = "" if key == "config" else f"`{key}`"
        rows.append([flags, shown_key, f"{html.escape(option.help)} {_default(option)}"])
    return _table(["Flag", "TOML key", "Meaning"], rows)


def _default(option: TyperOption) -> str:
    if option.required:
        return "Required."
    if option.default is None or option.default is False:
        return ""
    return "Default: `true`." if option.default is True else f"Default: `{option.default}`."


def _metrics() -> str:
    rows = []
    for kind, metric in KINDS.items():
        keys = ", ".join(f"`{key}`" for key in inspect.signature(metric).parameters)
        link = f"[`{metric.__name__}`](metrics.md#latelift.{metric.__name__})"
        rows.append([f'`"{kind}"`', link, keys])
    return _table(["`kind`", "Class", "Keys"], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)
