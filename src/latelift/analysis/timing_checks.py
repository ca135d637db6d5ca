"""Checks on time: a split that changes, drift, sales and outages, and late reports."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from latelift.cohort import Cohort
from latelift.inference.checks import Check
from latelift.response.calendar_time import Calendar, Span
from latelift.tables import midnights

MOST_DATES = 6  # in one message


def run(cohort: Cohort, calendar: Calendar) -> Iterator[Check]:
    if calendar.apart or len(calendar.split.cuts):
        yield _split(cohort, calendar)
    width = 0.0 if calendar.edges is None else np.diff(calendar.edges)[0]
    for span in calendar.drift:
        message = (
            f"People who entered {_dates(cohort, span)} respond at {span.ratio:.2g} times the pace "
            "of the others, at equal times since entry."
        )
        remedy = (
            "The audience drifts. The model allows for it, but what late entrants will do is "
            "partly its guess. The next audience may differ again."
        )
        yield Check.of("drift", True, span.ratio, message, remedy)
    for moment in calendar.resumed:
        message = f"Entry resumes by {_date(cohort, moment + width - 1)}, as in a second campaign."
        remedy = "Overall answers reach no further than its follow-up. Ask for each with by."
        yield Check.of("drift", True, np.nan, message, remedy)
    yield from (_shock(cohort, calendar, span) for span in calendar.shocks)
    if calendar.edges is not None and not (calendar.periods or calendar.shocks):
        message = "The split between arms and the pace of responses show no change with the date."
        yield Check.of("calendar", False, np.nan, message, "")


def _split(cohort: Cohort, calendar: Calendar) -> Check:
    if calendar.apart:
        message = "The arms began on different dates, so an arm cannot be told from its season."
        remedy = "If the dates are right, the effects assume that the date does not matter."
        return Check.of("split", True, np.nan, message, remedy)
    cuts = calendar.split.cuts
    shares = calendar.split.shares
    moves = np.abs(np.diff(shares, axis=0))
    cut, arm = np.unravel_index(np.argmax(moves[:, 1:]), moves[:, 1:].shape)
    dates = ", ".join(_date(cohort, each) for each in cuts[:MOST_DATES])
    if len(cuts) > MOST_DATES:
        dates += " and later"
    message = (
        f"The split between arms changes on {dates}: arm {cohort.arms.labels[arm + 1]!r} goes from "
        f"{shares[cut, arm + 1]:.0%} to {shares[cut + 1, arm + 1]:.0%} of entrants on "
        f"{_date(cohort, cuts[cut])}."
    )
    remedy = (
        "Effects allow for it, by comparing people who entered together. A plain count does not."
    )
    return Check.of("split", True, moves.max(), message, remedy)


def _shock(cohort: Cohort, calendar: Calendar, span: Span) -> Check:
    assert calendar.edges is not None
    message = f"Responses come at {span.ratio:.2g} times their usual pace {_dates(cohort, span)}"
    if span.ratio < 1 and span.end >= calendar.edges[-2]:
        remedy = (
            "If responses reach the table late, give reported, or the longest usual lag as lag "
            "(--reported, --lag). Otherwise check the cut-off."
        )
        return Check.of(
            "reporting", True, span.ratio, f"{message}: the last days are oddly quiet.", remedy
        )
    cause = "a sale or another campaign" if span.ratio > 1 else "an outage or a holiday"
    remedy = (
        "Arms can still be compared, but rates, the verdict and the forecast include those days."
    )
    return Check.of("calendar", True, span.ratio, f"{message}, as in {cause}.", remedy)


def _dates(cohort: Cohort, span: Span) -> str:
    return f"from {_date(cohort, span.start)} to {_date(cohort, span.end - 1)}"


def _date(cohort: Cohort, seconds: float) -> str:
    """In the zone of the starts. A test of a few days also needs the hour."""
    assert cohort.calendar is not None
    first, cutoff = cohort.calendar
    moment = pd.Timestamp(round(seconds), unit="s")
    wall = midnights.on_the_wall(first)
    if first.tz is not None and wall != wall.normalize():  # bare dates are kept as they read
        moment = moment.tz_localize("UTC").tz_convert(first.tz)
    return moment.strftime("%Y-%m-%d" if (cutoff - first).days >= 5 else "%Y-%m-%d %H:%M")
