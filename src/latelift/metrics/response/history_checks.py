"""What each arm borrowed from finished studies, or why it could not."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from latelift.inference.checks import Check
from latelift.metrics.response.scores import ResponseSource
from latelift.response.borrowing import obstacle

NOTABLE_CONFLICT = 0.1


def loans(source: ResponseSource) -> pd.DataFrame:
    """The table of `Analysis.borrowed`."""
    rows = []
    for label, arm, shape in zip(
        source.cohort.arms.labels, source.arms, source.shapes, strict=False
    ):
        row = {"arm": label, "after": arm.horizon, "share": 0.0}
        if shape:
            row |= {"past_arm": shape.arm, "studies": shape.studies, "drift": shape.drift}
        if loan := arm.loan:
            share = (1 - 1 / (1 + loan.expected(np.inf))) * arm.borrows(np.inf)
            row |= {"share": float(share), "stretch": loan.stretch, "conflict": loan.conflict}
        rows.append(row | {"note": "" if arm.loan else obstacle(arm, shape)})
    names = ["arm", "after", "share", "past_arm", "studies", "drift", "stretch", "conflict", "note"]
    return pd.DataFrame(rows, columns=names)


def run(source: ResponseSource) -> Iterator[Check]:
    for row in loans(source).itertuples():
        if row.note:
            message = f"Arm {row.arm!r} borrows nothing, as {row.note}."
            yield Check.of("history", True, 0.0, message, "Its answers are its own.")
        elif row.conflict > NOTABLE_CONFLICT:
            how = f"take about {row.stretch:.2g} times as long"
            how = how if abs(np.log(row.stretch)) > 2 * row.drift else "follow another course"
            message = (
                f"Arm {row.arm!r} contradicts the history: its responses {how}. So it borrows "
                f"{'nothing' if row.conflict == 1 else 'less, and its intervals are wider'}."
            )
            remedy = "Check that the history is a like study in the same unit, or raise drift."
            yield Check.of("history", True, row.conflict, message, remedy)
        else:
            studies = "a past study" if row.studies == 1 else f"{row.studies:g} past studies"
            message = (
                f"Arm {row.arm!r} borrows its course after {row.after:g} {source.cohort.unit} from "
                f"arm {row.past_arm!r} of {studies}, with a drift of {row.drift:.2g}. That is "
                f"{row.share:.0%} of its eventual responses."
            )
            yield Check.of("history", False, row.conflict, message, "")
