"""The options that say what a policy and a decision are to weigh."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from latelift.cli.options import by_arm, names
from latelift.errors import InputError
from latelift.tables.connections import is_database

if TYPE_CHECKING:
    from latelift.cohort import Cohort
    from latelift.decision.library import Library


@dataclass(frozen=True)
class Deciding:
    value: Annotated[float, Option(help="What one response or unit of the outcome is worth.")] = 1.0
    cost: Annotated[
        list[str] | None,
        Option(help="Of treating one person: a number, or ARM=NUMBER with commas."),
    ] = None
    budget: Annotated[float | None, Option(help="The most to spend on the table's rows.")] = None
    share: Annotated[float | None, Option(help="The largest share of people to treat.")] = None
    depth: Annotated[
        str, Option(help="The rule's depth, from 0 to 4, or 'none' to follow the model.")
    ] = "2"
    discount: Annotated[float, Option(help="How fast a response loses worth, per unit.")] = 0.0
    cost_per_response: Annotated[
        list[str] | None, Option(help="Paid once when a treated person responds, like --cost.")
    ] = None
    cost_per_event: Annotated[
        list[str] | None, Option(help="Paid for each of a treated person's events, like --cost.")
    ] = None

    def options(self, cohort: "Cohort", measure: str | None) -> dict[str, Any]:
        """The arguments of `learn_policy`, checked, so that a slip is refused before the fit."""
        from latelift.policy.follow_through import COSTS
        from latelift.policy.learning import checked_depth
        from latelift.policy.stakes import Stakes

        stakes = vars(self) | {name: _cost(getattr(self, name), name) for name in COSTS}
        depth = stakes.pop("depth")
        Stakes.of(cohort, measure, **stakes)
        levels = None if depth.lower() == "none" else checked_depth(_number(depth, int))
        return stakes | {"depth": levels}


@dataclass(frozen=True)
class Judging:
    """What a decision weighs beside a policy's stakes."""

    guardrail: Annotated[
        list[str] | None,
        Option(
            "--guardrail",
            "--guardrails",
            metavar="NAME=MARGIN",
            help="A metric, and the most harm to accept in its unit. Repeatable.",
        ),
    ] = None
    minimum: Annotated[float, Option(help="The least gain worth having, per person.")] = 0.0
    library: Annotated[
        str | None,
        Option(help="Earlier tests: a folder of their results.json, or a table of their lifts."),
    ] = None
    library_query: Annotated[
        str | None, Option(help="The SQL for those lifts, if --library is a database.")
    ] = None

    @cached_property
    def lifts(self) -> "Library | None":
        """The argument `library`."""
        from latelift.tables.reading import read_table

        if is_database(self.library) != bool(self.library_query):
            raise InputError("A database as --library goes together with --library-query.")
        if self.library is None or not self.library_query:
            return self.library
        return read_table(self.library, query=self.library_query)

    @property
    def guardrails(self) -> dict[str, Any]:
        """A margin that is no number is left for the library to refuse."""
        return by_arm(self.guardrail, "guardrail", "NAME=MARGIN")

    def check(self, cohort: "Cohort", goal: str, own_results: Path | None = None) -> None:
        """So that a slip is refused before the fit."""
        from latelift.decision.library import read_library
        from latelift.decision.terms import Terms

        Terms.of(cohort, goal, guardrails=self.guardrails, minimum=self.minimum)
        if self.lifts is not None:
            read_library(self.lifts, goal, own_results)


def _number(text: str, kind: type) -> Any:
    """The number, or else the text, for the library to refuse."""
    try:
        return kind(text)
    except ValueError:
        return text


def _cost(given: list[str] | None, option: str) -> Any:
    items = names(given) or ["0"]
    if len(items) == 1 and "=" not in items[0]:
        return _number(items[0], float)
    return by_arm(given, option.replace("_", "-"))
