"""latelift plan."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from latelift.cli import console
from latelift.cli.borrowing import Borrowing, PastTable
from latelift.cli.command import Typed, command
from latelift.cli.options import Json, Level, by_arm, names
from latelift.cli.source import Source
from latelift.declared_roles import DeclaredRoles
from latelift.errors import InputError

if TYPE_CHECKING:
    from latelift.model.lenders import History


@dataclass(frozen=True)
class PastLog:
    """How to read the log in --history-events."""

    time: Annotated[str | None, Option(help="That log's column of times.")] = None
    amount: Annotated[str | None, Option(help="That log's column of amounts.")] = None
    past: Annotated[float | None, Option(help="How far back it gives features.")] = None
    cap: Annotated[float | None, Option(help="The most that one event counts for.")] = None

    def source(self, table: PastTable) -> Source:
        if table.events is None:
            return table.read_like(Source(table.file))
        log = Source(table.file, time=self.time, amount=self.amount, past=self.past, cap=self.cap)
        return table.read_like(log)


@command
def plan(
    per_day: Annotated[float, Option(help="How many people enter each day.")],
    borrowing: Borrowing,
    log: PastLog,
    typed: Typed,
    roles: DeclaredRoles,
    horizon: Annotated[
        list[str] | None, Option(help="The days within which a response or an event counts.")
    ] = None,
    rate: Annotated[float | None, Option(help="The control's rate by the horizon.")] = None,
    delay: Annotated[str | None, Option(help="The median delay, in days.")] = None,
    mean: Annotated[float | None, Option(help="In place of --rate, the control's mean.")] = None,
    sd: Annotated[float | None, Option(help="Its standard deviation.")] = None,
    measure: Annotated[str | None, Option(help="The goal, among the history's metrics.")] = None,
    guardrail: Annotated[
        list[str] | None,
        Option("--guardrail", "--guardrails", help="NAME=MARGIN, of a metric of the history."),
    ] = None,
    minimum: Annotated[float, Option(help="The least effect worth having.")] = 0.0,
    lift: Annotated[float | None, Option(help="The change to find: 0.2 is a fifth more.")] = None,
    days: Annotated[float | None, Option(help="In place of --lift, the days allowed.")] = None,
    power: Annotated[float, Option(help="The chance of finding it.")] = 0.8,
    level: Level = 0.95,
    arms: Annotated[int | None, Option(help="How many arms, with the control.")] = None,
    shares: Annotated[
        list[str] | None, Option(help="Each arm's share, with commas; the control's first.")
    ] = None,
    cluster_size: Annotated[float | None, Option(help="The people in each cluster.")] = None,
    icc: Annotated[float | None, Option(help="The correlation of two of them.")] = None,
    sequential: Annotated[
        bool, Option("--sequential", help="Allow for looking every day.")
    ] = False,
    json: Json = False,
) -> None:
    """Say how long a test must run. The options about columns are for a table in --history."""
    from latelift.decision.planning.plan import plan as planned
    from latelift.metrics.catalogue import goal_of
    from latelift.report import looks

    borrowing.check(typed)
    typed.refuse("drift", reason="has no bearing on a plan.")
    if not (borrowing.history_events or borrowing.history_events_query):
        typed.refuse("time", "amount", "past", "cap", reason="goes with --history-events.")
    tables = borrowing.tables()
    if len(tables) != 1:
        typed.refuse("measure", "history_events", reason="goes with one table in --history.")
        measure = None
    if roles.cluster is not None and not tables and cluster_size is None:
        raise InputError("For --cluster, give a table as --history, or --cluster-size and --icc.")
    longest = max(_numbers(horizon, "horizon"), default=None)
    margins = by_arm(guardrail, "guardrail")

    history: History
    if len(tables) == 1 and (measure or margins or tables[0].events or roles.outcome):
        past_roles = replace(roles, cutoff=tables[0].cutoff or roles.cutoff)
        with log.source(tables[0]).cohort(past_roles) as history:
            measure = goal_of(history, measure, guardrails=margins)
    else:
        history = borrowing.studies(roles)
    found = planned(
        horizon=longest,
        per_day=per_day,
        rate=rate,
        delay=_median_delay(delay, typed),
        mean=mean,
        sd=sd,
        history=history,
        measure=measure,
        lift=lift,
        days=days,
        power=power,
        level=level,
        arms=arms,
        shares=_numbers(shares, "shares") or None,
        sequential=sequential,
        guardrails=margins,  # type: ignore[arg-type]
        minimum=minimum,
        cluster_size=cluster_size,
        icc=icc,
    )
    goal = f"metric {measure!r}" if measure else "responses" if mean is None else "the mean"
    console.show(found, json, lambda: looks.planned(found, goal, longest))


def _numbers(given: list[str] | None, option: str) -> list[float]:
    try:
        return [float(each) for each in names(given)]
    except ValueError:
        raise InputError(f"--{option} takes numbers, not {given}.") from None


def _median_delay(delay: str | None, typed: Typed) -> float | None:
    """In a TOML file, that key may name the other commands' family of delays."""
    try:
        return None if delay is None else float(delay)
    except ValueError:
        typed.refuse("delay", reason=f"takes the median delay in days, not {delay!r}.")
        return None
