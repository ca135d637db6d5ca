"""latelift demo."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Annotated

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


@command
def demo(
    fitting: Fitting,
    rows: Annotated[int, Option(min=1_000, help="How many customers to simulate.")] = 30_000,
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
        study = simulate.campaign(rows, random_state=seed_from(fitting.random_state))
        analysis = analyze(study.cohort, **fitting.options)
        found = findings.gather(analysis, horizons=HORIZONS, policy=STAKES, progress=step)
        found = replace(found, truth=study.true_averages(HORIZONS))
        written = write(out, analysis, found, step)
    if not json:
        print(STORY)
    present(found, written, json)
