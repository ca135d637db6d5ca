"""Past follow-up: the courses that the arms' means may take together.

Each arm's late pace may go on, for any time up to the horizon. So may the pace that the arms share,
with the gap between them closed. Where the gap is clearly changing, each arm may also follow its
trend. Where a competing event ends a total, each arm's pace may also fall as it loses its people.
A question is asked of every such course, with that course's own sampling error, and its
interval holds them all. What the arms share therefore adds little to their difference.
"""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from latelift.response.tail_curves import LATE
from latelift.types import Array

ASSUMPTION = (
    "Past follow-up, the late pace and the arms' gap in it are assumed to go on, to follow their "
    "trend or to die out, with no new wave."
)
AS_BEFORE = (
    "Past follow-up, the course of the finished studies is assumed to repeat, and after their end "
    "to go on or to die out."
)

N_DURATIONS = 14  # for which a pace may go on
CLEAR_TREND = 1.645  # standard errors, from which a trend counts
CLEAR_GAIN = 2.0  # likewise, a gain
ONE_SIDED = 1.645 / 1.96  # of a pace's error: a course is passed on one side only
FURTHEST_TREND = 2.0  # late windows, for which a trend is followed
FADED = 30.0  # late windows, or ten supported horizons: a rate's trend and step last no longer
FASTEST_RISE = 2.0  # from one window to the next

# On the level so far, the late pace and its change: that pace less the last, and less the mean.
TRENDS = np.array([[0.0, 0.0, 1.0], [-LATE, 1.0, 0.0]])


class Courses(NamedTuple):
    """Each (n_courses, n_columns). The first course is that nothing more comes.

    `value` has the means. They move with the means so far `by_so_far`, and with the late paces
    `by_pace`.
    """

    value: Array
    by_so_far: Array
    by_pace: Array


@dataclass(frozen=True, eq=False)
class Projection:
    """By column of means. Each is its level `so_far`, which includes an `offset`, and what follows.

    A column's `pace` is what its late window added, and `change` how much more that is than the
    window before. `covariance` is (3, n, 3, n): of the levels so far, the paces and the changes.
    Up to `windows` more lie ahead; none for a column that is not projected. `mass` is its weight,
    with its sign, and `room` the most that it can still add. By its own ceiling alone, it may lie
    `down` below or `up` above its estimate. A ratio's `base` grows by this share in each window,
    from the share `base_so_far` of what it is expected to reach.

    A total's column may have some `trust` in history. What it borrows errs by the standard
    deviations `effect_doubt`, which is its own, and `level_doubt`, which all columns share.
    In each window, a total's people leave at the hazard `leaving`, give or take `leaving_error`.
    """

    so_far: Array
    offset: Array
    pace: Array
    change: Array
    windows: Array
    mass: Array
    room: Array
    down: Array
    up: Array
    base: Array
    base_so_far: Array
    is_control: Array
    trust: Array
    effect_doubt: Array
    level_doubt: Array
    leaving: Array
    leaving_error: Array
    covariance: Array

    def columns(self, at: slice) -> "Projection":
        chosen = {field.name: getattr(self, field.name)[at] for field in fields(self)[:-1]}
        return Projection(**chosen, covariance=self.covariance[:, at, :, at])

    def moved(self, to: Array, start: Array, gain: Array) -> "Projection":
        """For means that were at `start`, are now at `to`, and move `gain` times as fast."""
        return replace(
            self,
            so_far=to + gain * (self.so_far - start),
            pace=gain * self.pace,
            change=gain * self.change,
            effect_doubt=gain * self.effect_doubt,
            level_doubt=gain * self.level_doubt,
            covariance=self.covariance * gain[:, None, None] * gain,
        )

    def courses(self, value: Array, gradient: Array) -> Courses:
        """For a question that moves with these estimates by `gradient`."""
        moving = (self.windows > 0) & (gradient != 0)
        longest = self.windows[moving].max()
        shares = np.geomspace(min(0.5 / longest, 0.5), 1, N_DURATIONS)
        windows = np.append(0.0, shares)[:, None] * self.windows  # (n_durations, n_columns)

        # Rates slow as they fill their room, and share a hazard. A total has no limit.
        fills = bool(np.isfinite(self.room[moving]).all())
        unit = np.where(moving, self.room if fills else self.mass, 0.0)
        weight = np.abs(gradient) * np.sign(unit)
        shared = unit * (weight @ np.nan_to_num(self.pace)) / max(weight @ unit, 1e-300)
        heading = self._heading(windows, gradient * moving)
        go_on = partial(_at_hazard, unit) if fills else _at_pace
        fading = np.minimum(windows, FADED) if fills else windows
        each = [go_on(self.pace, windows), go_on(heading, fading)]
        each.append(go_on(shared, windows)._replace(by_pace=0 * windows))
        if fills:  # where only some can respond, the arms' paces keep step, and not their hazards
            each.append(_in_step(unit, self.pace, fading))
        elif self.leaving_error[moving].any():
            doubt = np.sqrt(2) * self.leaving_error * np.sign(gradient * self.pace)
            each += [_thinning(self.pace, self.leaving + side * doubt, windows) for side in (-1, 1)]
        growth, by_so_far, by_pace = np.hstack(each)
        windows = np.tile(windows, (len(each), 1))

        dilution = np.maximum(self.base_so_far + windows * self.base, 1e-9)
        reached = value + (self.so_far + growth - value) / dilution
        return Courses(
            value=np.where(moving, reached, value),
            by_so_far=np.where(moving, by_so_far / dilution, 0.0),
            by_pace=np.where(moving, ONE_SIDED * by_pace / dilution, 0.0),
        )

    def variance(self, courses: Courses, gradients: Array) -> Array:
        """(n_courses,): of a question with these `gradients` on each course. A column that is not
        projected has its whole error in its level so far."""
        by_so_far = np.where(self.windows > 0, courses.by_so_far, 1.0)
        loadings = np.stack([by_so_far, courses.by_pace], axis=1) * gradients[:, None]
        covariance = np.nan_to_num(self.covariance[:2, :, :2])
        return np.einsum("cij,ijkl,ckl->c", loadings, covariance, loadings).clip(0)

    def borrowed(self, gradient: Array) -> tuple[float, float]:
        """A question's trust in history, which is that of its least trusting effect or else the
        control's; and the standard deviation of what it borrows."""
        moving = (self.windows > 0) & (gradient != 0)
        effects = moving & ~self.is_control
        trusts = self.trust[effects if effects.any() else moving]
        of_effects = np.linalg.norm((gradient * self.effect_doubt)[moving])
        of_level = (gradient * self.level_doubt)[moving].sum()
        return float(min(trusts, default=0.0)), float(np.hypot(of_effects, of_level))

    def gaining_side(self, gradient: Array) -> int:
        """The sign in a question of a total's gain over the control; 0 if it asks of none.

        Nor is it one where people leave, as an arm that loses more of them can fall far behind."""
        moving = (self.windows > 0) & (gradient != 0)
        weighted = (gradient * self.mass)[moving]
        of_control = weighted[self.is_control[moving]].sum()
        of_others = weighted.sum() - of_control
        adds_up = np.isinf(self.room[moving]).all() and not self.base[moving].any()
        is_gain = adds_up and of_control * of_others < 0 and not self.leaving_error[moving].any()
        return int(np.sign(of_others)) if is_gain else 0

    def deepening(self, gradient: Array) -> float:
        """From 0 to 1: how clearly a question's late pace is below zero, and still falling."""
        read, covariance = self._read(gradient)
        _, pace, change = -read / np.sqrt(np.diag(covariance).clip(1e-300))
        return float(np.clip(min(pace, change - CLEAR_GAIN), 0, 1))

    def _read(self, gradient: Array) -> tuple[Array, Array]:
        """A question's level so far, late pace and change in it; and their covariance."""
        read = np.nan_to_num([self.so_far - self.offset, self.pace, self.change]) @ gradient
        return read, np.einsum("j,ijkl,l->ik", gradient, np.nan_to_num(self.covariance), gradient)

    def _heading(self, windows: Array, gradient: Array) -> Array:
        """Each pace on average over so many `windows`, as far as the question's trend is clear."""
        read, covariance = self._read(gradient)
        variances = np.einsum("ai,ik,ak->a", TRENDS, covariance, TRENDS)
        noise = np.min(variances / np.maximum((TRENDS @ read) ** 2, 1e-100))
        clear = float(np.clip(1 - CLEAR_TREND**2 * noise, 0, 1))
        before = self.pace - self.change
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.nan_to_num(self.pace / before).clip(0, FASTEST_RISE)
        steps = np.minimum((windows + 1) / 2, FURTHEST_TREND)
        return self.pace * (1 + clear * (ratio**steps - 1))


def _at_pace(pace: Array, windows: Array) -> Courses:
    """Here and below, the `value` is what is added."""
    return Courses(windows * pace, np.ones(windows.shape), windows)


def _thinning(pace: Array, hazard: Array, windows: Array) -> Courses:
    """The pace is that of the late window's middle."""
    hazard = np.maximum(hazard, 1e-9)
    return _at_pace(pace, np.exp(-hazard / 2) * -np.expm1(-hazard * windows) / hazard)


def _in_step(room: Array, pace: Array, windows: Array) -> Courses:
    """All paces slow together, as the fastest fills its room. That is the slowest that they can,
    so at first only half of their error counts, and all of it at the far end."""
    filled_by_one = (pace / np.where(room == 0, np.inf, room)).clip(1e-12)
    hazard = np.log1p(filled_by_one.max())
    lasting = -np.expm1(-windows * hazard) / hazard
    counted = (1 + (windows / FADED) ** 2) / 2
    return _at_pace(room * filled_by_one, lasting)._replace(by_pace=counted * lasting)


def _at_hazard(room: Array, pace: Array, windows: Array) -> Courses:
    hazard = np.log1p((pace / np.where(room == 0, np.inf, room)).clip(0))
    silent = np.exp(-windows * hazard)
    return Courses(room * (1 - silent), silent, windows * silent * np.exp(-hazard))


def repaid_once(reach: float, limit: float, gain: float, error: float, deepening: float) -> float:
    """How far an interval must `reach` against a `gain`, which has this standard `error`.

    A clear gain is paid back at most once, which takes it no further than `limit`. But a loss of
    pace that is `deepening` is no repayment.
    """
    clear = float(np.clip(gain / max(error, 1e-300) - CLEAR_GAIN, 0, 1))
    return reach - clear * (1 - deepening) * max(reach - limit, 0.0)
