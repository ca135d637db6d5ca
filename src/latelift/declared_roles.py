"""Every role that a table's columns can play, declared once.

The arguments of `Cohort.from_frame`, its docstring, the flags and the TOML keys all come from here.
Nothing heavy is imported, so that the command line's help stays quick.
"""

import inspect
import textwrap
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Literal, TypeVar

if TYPE_CHECKING:
    from latelift.cohort.definition import Definition

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])

Form = Literal["column", "text", "list", "number", "switch", "by arm", "ages", "metrics"]
"""How a role is typed on the command line. A "column" must stand in the table's header."""

Codes = Hashable | Sequence[Hashable]
Times = float | Sequence[float]


def role(default: T, form: Form, about: str, *flags: str) -> T:
    """`flags` are needed only where the flag is not the role's name."""
    return field(default=default, metadata={"form": form, "about": about, "flags": flags})


@dataclass(frozen=True, kw_only=True)
class DeclaredRoles:
    treatment: Hashable = role(None, "column", "The column of arms.")
    control: Hashable = role(
        None,
        "text",
        "The arm or dose to compare with. Optional for 0/1, no/yes or an arm called 'control'.",
    )
    features: Sequence[Hashable] = role(
        (), "list", "Names or patterns of columns that were known before treatment."
    )
    start: Hashable = role(None, "column", "The column of when each row began.")
    response: Hashable = role(None, "column", "The column of when it responded; empty if not yet.")
    cutoff: Hashable = role(None, "text", "The time, or column of times, at which records end.")
    unit: str = role("days", "text", "The unit of all times, from seconds to years.")
    duration: Hashable = role(None, "column", "In place of timestamps: the time followed.")
    event: Hashable = role(None, "column", "Whether that time ended in a response.")
    outcome: Hashable = role(None, "column", "In place of either: 0/1 or a number, known at once.")
    metrics: Mapping[str, "Definition"] | None = role(
        None, "metrics", "Further things to judge the test by, each under its name."
    )
    dose: Hashable = role(None, "column", "In place of treatment: the column of amounts given.")
    treated_at: Hashable = role(
        None, "column", "In place of treatment: when it began, empty if never. It needs landmark."
    )
    landmark: float | None = role(
        None, "number", "The time after the start at which to compare the treated with the rest."
    )
    weight: Hashable = role(None, "column", "The column of sampling weights, at any scale.")
    cluster: Hashable = role(None, "column", "The column that dependent rows share a value in.")
    propensity: Mapping[Hashable, float | str] | str | None = role(
        None,
        "by arm",
        "Known chances of assignment: for each arm, a number or a column. Or one column, of the "
        "chance of the arm that the row got.",
    )
    strata: Sequence[Hashable] = role(
        (), "list", "The columns within whose groups arms were drawn."
    )
    id: Hashable = role(
        None, "column", "The column of row keys. With it, the order of rows changes no answer."
    )
    keep: Sequence[Hashable] = role((), "list", "Other columns to group by and to copy out.")
    desirable: bool = role(
        True,
        "switch",
        "Whether a response is good. A relapse is not.",
        "--desirable/--undesirable",
        " /--no-desirable",
    )
    resolution: float | None = role(
        None, "number", "The step in which times are recorded, 0 for exact. Default: as they show."
    )
    invalid: str = role("raise", "text", "'raise', or 'drop' to leave impossible rows out.")
    categorical: Sequence[Hashable] = role(
        (), "list", "Features to read as categories although they look like numbers."
    )
    dayfirst: bool | None = role(
        None,
        "switch",
        "Whether 03/04/2026 is in April, where the dates leave it open.",
        "--dayfirst/--monthfirst",
    )
    reported: Hashable = role(None, "column", "The column of when responses reached the table.")
    lag: float | None = role(
        None, "number", "In place of reported: the longest usual lag. That much is not read."
    )
    end: Hashable = role(
        None, "column", "With start and event: when the event came, or follow-up ended."
    )
    event_value: Codes = role(None, "list", "The status codes in event that mean a response.")
    competing_value: Codes = role(None, "list", "Those of events that rule one out, such as death.")
    censored_value: Codes = role(None, "list", "Those that mean censored. One may go unlisted.")
    competing: Hashable = role(
        None, "column", "In place of codes: when such an event happened; empty if none has."
    )
    entry: Hashable = role(
        None, "column", "Delayed entry: when each row came into view, as a date or since its start."
    )
    last_negative: Hashable = role(
        None, "column", "Where visits find responses: each row's last visit without one, likewise."
    )
    received: Hashable = role(
        None, "column", "The column of who took the treatment, or of the arm that they took."
    )
    count: Hashable = role(None, "column", "The column of how many people each row stands for.")
    observational: bool = role(
        False, "switch", "Whether arms were not random, and all features came before them."
    )
    due: Mapping[Hashable, Times] | Times | None = role(
        None, "ages", "Ages at which responses are expected to bunch: by arm, or for all arms."
    )
    repeated: str = role(
        "raise",
        "text",
        "For an id with several rows: 'raise', or 'first' to start each person at their first "
        "exposure.",
    )


COLUMN_ROLES = [each.name for each in fields(DeclaredRoles) if each.metadata["form"] == "column"]


def taking_roles(function: F) -> F:
    """Spell out a function's `**roles` in its signature, and at `{roles}` in its docstring."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    declared = inspect.signature(DeclaredRoles).parameters.values()
    described = [f"{each.name}: {each.metadata['about']}" for each in fields(DeclaredRoles)]
    lines = textwrap.indent("\n".join(described), " " * 12).lstrip()
    function.__signature__ = signature.replace(parameters=[*own, *declared])  # type: ignore[attr-defined]
    function.__doc__ = (function.__doc__ or "").replace("{roles}", lines)
    return function
