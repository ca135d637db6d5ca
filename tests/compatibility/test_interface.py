"""The public interface may grow, but every line of `interface.txt` must keep holding.

After adding to it: python tests/compatibility/test_interface.py
"""

import inspect
from functools import cached_property
from pathlib import Path

import typer.main

import latelift as ll
from latelift.cli import app

PINNED = Path(__file__).with_name("interface.txt")
# Their constructors and these members are for the package's own use.
BUILT_INSIDE = ("Analysis", "Cohort", "Decision", "Evaluation", "Family", "Policy", "Metric")
# What the manual shows of a metric, beside its constructor.
OF_METRICS = {"values", "steps"}
INTERNAL = {
    "assigned_share",
    "clock",
    "measured",
    "require_times",
    "responses",
    "timed",
    "adopt",
    "anchor",
    "gathered",
    "require_comparison",
    "announce",
    "assembled",
    "means",
    "nonzero",
    "own_checks",
    "records",
    "sampled",
    "restore",
}


def arguments(name, function):
    """One line per argument: its place if it has one, and its default."""
    yield f"{name}()"
    for place, (argument, p) in enumerate(inspect.signature(function).parameters.items()):
        where = f"{place}: " * (p.kind == p.POSITIONAL_OR_KEYWORD)
        if argument != "self":
            yield f"{name}({where}{argument}{'' if p.default is p.empty else f'={p.default!r}'})"


def members(name, thing):
    if inspect.isfunction(thing):
        yield from arguments(name, thing)
        return
    yield name
    if inspect.ismodule(thing):
        for inner in thing.__all__:
            yield from members(f"{name}.{inner}", getattr(thing, inner))
    elif inspect.isclass(thing) and not issubclass(thing, Exception):
        if name not in BUILT_INSIDE:
            yield from arguments(name, thing)
        for inner, member in vars(thing).items():
            if inner.startswith(("_", "set_", "standard_")) or inner in INTERNAL:
                continue
            if issubclass(thing, ll.Metric) and inner not in OF_METRICS:
                continue
            if isinstance(member, property | cached_property):
                yield f"{name}.{inner}"
            elif inspect.isroutine(member):
                yield from arguments(f"{name}.{inner}", getattr(thing, inner))


def interface():
    for name in ll.__all__:
        yield from members(name, getattr(ll, name))
    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            yield from (
                f"latelift {name} {flag}" for flag in (*option.opts, *option.secondary_opts)
            )


def test_the_pinned_interface_still_stands():
    assert sorted(set(PINNED.read_text().splitlines()) - set(interface())) == []


def test_additions_are_pinned():
    assert sorted(set(interface()) - set(PINNED.read_text().splitlines())) == []


if __name__ == "__main__":
    earlier = PINNED.read_text().splitlines() if PINNED.exists() else []
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*earlier, *interface()})))
