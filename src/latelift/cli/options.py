"""Options that several commands share, and how lists and pairs are typed."""

from dataclasses import dataclass
from typing import Annotated, TypedDict

from typer import Option

from latelift.errors import InputError

Json = Annotated[bool, Option("--json", help="Print the results as JSON.")]
Level = Annotated[float, Option(help="The intervals' confidence level.")]
Dialect = Annotated[
    str, Option(help="Of the SQL: duckdb, postgres, sqlite, mysql, bigquery or snowflake.")
]
Repeats = Annotated[int, Option(help="Cross-fit this many times, to depend less on the seed.")]
Horizon = Annotated[
    float | None,
    Option(help="A time by which to count. Default: eventually, or a total's supported horizon."),
]
Sequential = Annotated[
    float | None,
    Option(help="The rows planned in all, for intervals that hold however often one looks."),
]
Measure = Annotated[
    str | None,
    Option(help="A metric of --config; with --events also response (the first), count or amount."),
]


def names(given: list[str] | None) -> list[str]:
    """The items of an option that may be repeated, or separated by commas, or both."""
    items = ",".join(given or ()).split(",")
    return [item.strip() for item in items if item.strip()]


def by_arm(given: list[str] | None, option: str, form: str = "ARM=VALUE") -> dict[str, float | str]:
    """ARM=VALUE pairs. A value is a number where it reads as one."""
    pairs: dict[str, float | str] = {}
    for item in names(given):
        arm, equals, value = item.rpartition("=")
        if not equals:
            raise InputError(f"--{option} takes {form}, not {item!r}.")
        try:
            pairs[arm.strip()] = float(value)
        except ValueError:
            pairs[arm.strip()] = value.strip()
    return pairs


class FittingArguments(TypedDict):
    """Those of `analyze` and `DelayedUplift`."""

    learner: str | list[str]
    delay: str
    random_state: int
    n_jobs: int | None


@dataclass(frozen=True)
class Fitting:
    """How to fit."""

    learner: Annotated[
        list[str] | None,
        Option(help="auto, additive, boosted, cfr-df or t-df. Several are stacked."),
    ] = None
    delay: Annotated[
        str,
        Option(
            help="auto, exponential, weibull, lognormal, loglogistic, transformation, kernel or "
            "mixture."
        ),
    ] = "auto"
    random_state: Annotated[int, Option("--random-state", "--seed", help="The folds' seed.")] = 0
    n_jobs: Annotated[int | None, Option(help="Threads to use. Default: every core.")] = None

    def arguments(self, default_learner: str = "auto") -> FittingArguments:
        learners = names(self.learner) or [default_learner]
        return FittingArguments(
            learner=learners if len(learners) > 1 else learners[0],
            delay=self.delay,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        )
