"""latelift demo."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Option

from latelift.cli import console
from latelift.cli.analyze import Out, present, write
from latelift.cli.command import Typed, command
from latelift.cli.options import Fitting, Json
from latelift.errors import LateliftWarning


class Story(NamedTuple):
    """What a demo says of itself, and what it asks."""

    text: str
    measure: str
    horizons: tuple[float, ...]
    stakes: Mapping[str, object]
    guardrails: Mapping[str, float]


CAMPAIGN = Story(
    text="""\
A simulated campaign. Over eight weeks, customers got a coupon, a reminder or nothing, and many
purchases are still to come. In truth the coupon wins buyers. The reminder looks better by day 14,
but only hurries them, and drives people to unsubscribe: a guardrail allows one in a hundred.
""",
    measure="response",
    horizons=(7.0, 14.0),
    stakes={"value": 50.0, "cost": {"coupon": 1.0, "reminder": 0.2}},
    guardrails={"unsubscribed": 0.01},
)
SHOP = Story(
    text="""\
A simulated shop, with its order log. Customers got a coupon, loyalty points or nothing. In truth
the coupon only pulls orders forward, at a discount, and points make members order more.
""",
    measure="amount",
    horizons=(14.0, 90.0),
    stakes={"value": 0.3, "cost": {"coupon": 0.1, "points": 1.0}},
    guardrails={},
)


@command
def demo(
    fitting: Fitting,
    typed: Typed,
    rows: Annotated[int, Option(min=1_000, help="How many customers to simulate.")] = 30_000,
    orders: Annotated[
        bool, Option("--orders", help="Repeat buyers with an order log, judged in revenue.")
    ] = False,
    out: Out = Path("latelift-demo"),
    json: Json = False,
) -> None:
    """Analyse a simulated campaign, and show the truth beside the answer."""
    from latelift import Cohort, Responded, analyze, findings, simulate
    from latelift.cli import repeating
    from latelift.cli.outputs import check_folder
    from latelift.learners.training import seed_from

    story = SHOP if orders else CAMPAIGN
    if out is not None:
        check_folder(out, ())
    with console.progress() as step, warnings.catch_warnings():
        warnings.simplefilter("ignore", LateliftWarning)  # the summary lists them
        step(f"Fitting {rows:,} simulated customers")
        seed = seed_from(fitting.random_state)
        study: simulate.Study | simulate.OrderStudy
        if orders:
            study = simulate.orders(rows, random_state=seed)
            cohort = study.cohort
        else:
            study = simulate.campaign(rows, random_state=seed)
            metrics = {"unsubscribed": Responded("unsubscribed_at", desirable=False)}
            cohort = Cohort.from_frame(study.frame, **study.roles, metrics=metrics)
        analysis = analyze(cohort, **fitting.arguments())
        found = findings.gather(
            analysis,
            measure=story.measure,
            horizons=story.horizons,
            policy=story.stakes,
            guardrails=story.guardrails,
            provenance=repeating.provenance(typed.context, []),
            progress=step,
        )
        found = replace(found, truth=study.true_averages(story.horizons))
        written = write(out, analysis, found, step)
    if not json:
        print(story.text)
    present(found, written, json)
