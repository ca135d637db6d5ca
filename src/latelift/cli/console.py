"""Results go to standard output. Progress and warnings go to standard error."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from latelift.errors import LateliftWarning


@contextmanager
def reporting_warnings() -> Iterator[None]:
    """Show each warning once, as a sentence."""
    shown = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            print(f"Warning: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", LateliftWarning)
        warnings.showwarning = show
        yield


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A function that announces each step: beside a spinner on a terminal, or else on a line."""
    if not sys.stderr.isatty():
        began = time.monotonic()
        yield lambda step: print(f"[{time.monotonic() - began:5.1f} s] {step}", file=sys.stderr)
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        yield lambda step: status.update(Text(step))


def show(result: object, as_json: bool, text: Callable[[], str] | None = None) -> None:
    """Print a result as JSON, or else as `text()`, by default a table."""
    if as_json:
        from latelift.report.as_json import dumps

        print(dumps(result))
    elif text is not None:
        print(text())
    else:
        from latelift.report.terminal import table

        print(table(result))
