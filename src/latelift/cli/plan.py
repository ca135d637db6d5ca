"""latelift plan."""

from typing import Annotated

from typer import Option

from latelift.cli import console
from latelift.cli.borrowing import Borrowing
from latelift.cli.command import Typed, command
from latelift.cli.options import Json, Level, names
from latelift.declared_roles import DeclaredRoles
from latelift.errors import InputError


@command
def plan(
    horizon: Annotated[float, Option(help="The days within which a response counts.")],
    per_day: Annotated[float, Option(help="How many people enter each day.")],
    borrowing: Borrowing,
    typed: Typed,
    roles: DeclaredRoles,
    rate: Annotated[float | None, Option(help="The control's rate by the horizon.")] = None,
    delay: Annotated[float | None, Option(help="The median delay, in days.")] = None,
    lift: Annotated[float | None, Option(help="The change to find: 0.2 is a fifth more.")] = None,
    days: Annotated[float | None, Option(help="In place of --lift, the days allowed.")] = None,
    power: Annotated[float, Option(help="The chance of finding it.")] = 0.8,
    level: Level = 0.95,
    arms: Annotated[int | None, Option(help="How many arms, with the control.")] = None,
    shares: Annotated[
        list[str] | None, Option(help="Each arm's share, with commas; the control's first.")
    ] = None,
    sequential: Annotated[
        bool, Option("--sequential", help="Allow for looking every day.")
    ] = False,
    json: Json = False,
) -> None:
    """Say how long a test must run. The options about columns are for a table in --history."""
    from latelift.decision.planning import plan as planned
    from latelift.report import looks

    borrowing.check(typed)
    typed.refuse("drift", reason="has no bearing on a plan.")
    try:
        split = [float(share) for share in names(shares)] or None
    except ValueError:
        raise InputError(f"--shares takes numbers, such as 0.8,0.2, not {shares}.") from None
    found = planned(
        horizon=horizon,
        per_day=per_day,
        rate=rate,
        delay=delay,
        lift=lift,
        days=days,
        power=power,
        level=level,
        arms=arms,
        shares=split,
        sequential=sequential,
        history=borrowing.studies(roles),
    )
    console.show(found, json, lambda: looks.planned(found, horizon))
