"""latelift demo."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from latelift.cli import console
from latelift.cli.analyze import Out, present, write
from latelift.cli.options import Fitting, Json, command
from latelift.errors import LateliftWarning

HORIZONS = (7.0, 28.0)
STAKES = {"value": 50.0, "cost": {"coupon": 5.0, "reminder": 1.0}}
STORY = """\
A simulated campaign. Over eight weeks, customers got a coupon, a reminder or nothing, and many
purchases are still to come. In truth the coupon wins buyers, and the reminder only hurries them.
"""
ORDER_HORIZONS = (14.0, 90.0)
ORDER_STAKES = {"value": 0.3, "cost": {"coupon": 0.1, "points": 1.0}}
ORDER_STORY = """\
A simulated shop, with its order log. Customers got a coupon, loyalty points or nothing. In truth
the coupon only pulls orders forward, at a discount, and points make members order more.
"""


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

    if out is not None:
        check_folder(out, ())
    with console.progress() as step, warnings.catch_warnings():
        warnings.simplefilter("ignore", LateliftWarning)  # the summary lists them
        step(f"Fitting {rows:,} simulated customers")
        seed = seed_from(fitting.random_state)
        study: Any = (simulate.orders if orders else simulate.campaign)(rows, random_state=seed)
        asked: dict[str, Any] = {"horizons": HORIZONS, "policy": STAKES}
        if orders:
            asked = {"horizons": ORDER_HORIZONS, "policy": ORDER_STAKES, "measure": "amount"}
        analysis = analyze(study.cohort, **fitting.options)
        found = findings.gather(analysis, progress=step, **asked)
        found = replace(found, truth=study.true_averages(asked["horizons"]))
        written = write(out, analysis, found, step)
    if not json:
        print(ORDER_STORY if orders else STORY)
    present(found, written, json)
