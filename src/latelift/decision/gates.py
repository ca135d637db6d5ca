"""The checks on a test itself, any of which stops all advice."""

from latelift.analysis import Analysis
from latelift.analysis.diagnostics import GAPS
from latelift.analysis.immortal_time import IMMORTAL
from latelift.analysis.numeric_codes import CODES
from latelift.cohort.exposures import TWO_ARMS
from latelift.cohort.late_entry import ENTRY
from latelift.cohort.visits import VISITS
from latelift.cohort.zeros import FILLED
from latelift.errors import Doubt
from latelift.inference.checks import AVERAGES, ORIGIN

# The names of checks.
STOPPING = (
    "assignment",
    "after treatment",
    AVERAGES,
    FILLED,
    ENTRY,
    VISITS,
    IMMORTAL,
    CODES,
    TWO_ARMS,
)
ASSUMING = ("assumption", GAPS, ORIGIN)


def faults(analysis: Analysis) -> list[Doubt]:
    """Why the arms cannot be compared, if they cannot."""
    stopping = [*STOPPING, "split"] if analysis.study.calendar.apart else STOPPING
    return [doubt for doubt in _doubts(analysis) if doubt.check in stopping]


def assumptions(analysis: Analysis) -> list[Doubt]:
    """What had to be assumed of the arms, where the answer hangs on it."""
    return [doubt for doubt in _doubts(analysis) if doubt.check in ASSUMING]


def _doubts(analysis: Analysis) -> list[Doubt]:
    return [check.doubt for check in analysis.own_checks if check.doubt]
