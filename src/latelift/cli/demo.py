"""latelift demo."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Option

from latelift.cli import console
from latelift.cli.analyze import Out, present, write
from latelift.cli.command import command
from latelift.cli.options import Fitting, Json
from latelift.errors import LateliftWarning


class Story(NamedTuple):
    """What a demo says of itself, and what it asks."""

    text: str
    measure: str
    horizons: tuple[float, ...]
    stakes: Mapping[str, object]


CAMPAIGN = Story(
    text="""\
A simulated campaign. Over eight weeks, customers got a coupon, a reminder or nothing, and many
purchases are still to come. In truth the coupon wins buyers, and the reminder only hurries them.
""",
    measure="response",
    horizons=(7.0, 28.0),
    stakes={"value": 50.0, "cost": {"coupon": 5.0, "reminder": 1.0}},
)
SHOP = Story(
    text="""\
A simulated shop, with its order log. Customers got a coupon, loyalty points or nothing. In truth
the coupon only pulls orders forward, at a discount, and points make members order more.
""",
    measure="amount",
    horizons=(14.0, 90.0),
    stakes={"value": 0.3, "cost": {"coupon": 0.1, "points": 1.0}},
)


@command
def demo(
    fitting: Fitting,
    rows: Annotated[int, Option(min=1_000, help="How many customers to simulate.")] = 30_000,
    orders: Annotated[
        bool, Option("--orders", help="Repeat buyers with an order log, judged in revenue.")
    ] = False,
    out: Out = Path("latelift-demo"),
    json: Json = False,
) -> None:
    """Analyse a simulated campaign, and show the truth beside the answer."""
    from latelift import analyze, findings, simulate
    from latelift.cli.outputs import check_folder
    from latelift.learners.training import seed_from

    story = SHOP if orders else CAMPAIGN
    if out is not None:
        check_folder(out, ())
    with console.progress() as step, warnings.catch_warnings():
        warnings.simplefilter("ignore", LateliftWarning)  # the summary lists them
        step(f"Fitting {rows:,} simulated customers")
        seed = seed_from(fitting.random_state)
        simulation = simulate.orders if orders else simulate.campaign
        study = simulation(rows, random_state=seed)
        analysis = analyze(study.cohort, **fitting.arguments())
        found = findings.gather(
            analysis,
            measure=story.measure,
            horizons=story.horizons,
            policy=story.stakes,
            progress=step,
        )
        found = replace(found, truth=study.true_averages(story.horizons))
        written = write(out, analysis, found, step)
    if not json:
        print(story.text)
    present(found, written, json)
