"""The command line. Commands import the library only when they run, so help is instant."""

import signal
import sys
import threading
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from latelift.cli import (
    analyze,
    assign,
    demo,
    doses,
    fit,
    modifiers,
    monitor,
    plan,
    policy,
    predict,
    replay,
)
from latelift.cli.console import reporting_warnings
from latelift.errors import InputError
from latelift.tables.connections import without_passwords
from latelift.version import __version__


class _Discreet(TyperGroup):
    """A message about a mistyped command quotes its words, and one may hold a password."""

    def invoke(self, context: Any) -> object:  # whose class differs between Typer's releases
        try:
            return super().invoke(context)
        except Exception as error:
            if isinstance(message := getattr(error, "message", None), str):
                error.message = without_passwords(message)  # type: ignore[attr-defined]
            raise


app = typer.Typer(
    cls=_Discreet,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    demo.demo,
    analyze.analyze,
    doses.doses,
    fit.fit,
    predict.predict,
    modifiers.modifiers,
    policy.policy,
    assign.assign,
    replay.replay,
    monitor.monitor,
    plan.plan,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"latelift {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Treatment effects when responses come late: how many more, how much sooner, for whom."""


def main() -> None:
    """Bad input exits with 2 and a message. Output that is redirected is UTF-8."""
    encoding = None if sys.stdout.isatty() else "utf-8"
    sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]
    if threading.current_thread() is threading.main_thread():  # so that unfinished files go
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with reporting_warnings():
            app(prog_name="latelift", windows_expand_args=False)  # "*" is a pattern of columns
    except InputError as error:
        print(f"Error: {without_passwords(str(error))}", file=sys.stderr)
        sys.exit(2)
