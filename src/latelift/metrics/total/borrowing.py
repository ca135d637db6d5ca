"""How a total goes on past follow-up, from how it went on in like tests.

Today's path is the past tests' mean path times a size s, give or take the spread between tests.
The size has a wide prior about 1, so today's early gains set it wherever they can. The later gain
is its best linear prediction from those gains, and so is linear in the scores.
A path is the control's level or an arm's effect: the method is the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.linalg import block_diag
from scipy.special import chdtrc, softmax

from latelift.inference.projection import CLEAR_GAIN
from latelift.inference.scores import Payoff
from latelift.metrics.total.path import Path, between
from latelift.response.ceiling import Z95
from latelift.response.tail_curves import LATE
from latelift.types import Array

N_EARLY = 3  # parts of follow-up, in which the present is compared with the past
N_LATER = 24  # instants past follow-up, for each stretch that the same tests cover
N_PAYOFFS = 64  # times at which a payoff is read
SIZES = np.sinh(np.linspace(0, 6, 601))
SIZE_PRIOR = -2 * np.log1p((SIZES - 1) ** 2 / 3)  # Student's: it may well be nothing, or twice
SPREADS = np.linspace(-3, 4, 29)  # the log of the spread over `drift`, standard normal a priori
DISAGREEING = (0.25, 0.01)  # the p-values at which a loan starts to fade, and is gone
NOTABLE_CONFLICT = 0.7  # a p-value of about 0.025
TOO_NOISY = (0.3, 0.9)  # likewise, the variance of the past's noise over the own projection's


class Unaided(NamedTuple):
    """Today's own projection to the end of the longest past test, with its standard error."""

    estimate: float
    std_error: float


class _Early(NamedTuple):
    """Today's `gains` between the `edges` of follow-up's parts, with their covariance."""

    edges: Array
    gains: Array
    covariance: Array


@dataclass(frozen=True, eq=False)
class Loan:
    """By `instants` from the end of follow-up on, a path gains `weights @ (*its early means, 1)`.

    `doubt` is the standard deviation of that, apart from today's sampling error. The `studies` end
    at the last instant but one. Today's path is `size` times theirs, and `sizing` finds from early
    means how many times today's doubt they call for. `trust` is the loan's share in the answer, of
    which the rest is today's own projection. It falls with the studies' noise, and with the
    `conflict`, which runs from 0 to 1.
    """

    instants: Array
    weights: Array
    doubt: Array
    sizing: Array
    size: float
    trust: float
    conflict: float
    studies: int

    @property
    def until(self) -> float:
        return float(self.instants[-2])

    @property
    def disagrees(self) -> bool:
        return self.conflict > NOTABLE_CONFLICT

    def by(self, instant: float, payoff: Payoff | None = None) -> tuple[Array, float]:
        """The weights and the doubt, if what comes at time t counts `payoff(t)` times."""
        evenly = np.linspace(self.instants[0], instant, N_PAYOFFS)
        edges = np.union1d(evenly, self.instants[self.instants < instant])
        worth = np.ones(len(edges) - 1) if payoff is None else payoff((edges[1:] + edges[:-1]) / 2)
        curves = np.column_stack([self.weights, self.doubt])
        steps = np.diff(make_interp_spline(self.instants, curves, k=1)(edges), axis=0)
        return worth @ steps[:, :-1], float(np.abs(worth) @ steps[:, -1])


class _Pool(NamedTuple):
    """Some tests' early gains, and then their later ones: a row of `gains` and a `noise` each."""

    gains: Array
    noise: Array
    shares: Array

    @property
    def mean(self) -> Array:
        return self.shares @ self.gains

    @property
    def error(self) -> Array:
        """The sampling covariance of the mean."""
        return np.tensordot(self.shares**2, self.noise, 1)


class _Prediction(NamedTuple):
    """Of the gains over one stretch. `noise` is the part of `doubt` that is the past's error."""

    weights: Array
    doubt: Array
    noise: Array
    sizing: Array
    size: float
    conflict: float


def lend(
    today: Path, past: Sequence[Path], unaided: Unaided, drift: float, lasting: float
) -> Loan | None:
    """None unless a past test ran longer than `today`'s path, which has `N_EARLY` instants.

    Each stretch of time is told by all the tests that cover it. Their doubts add up in full.
    After the last has ended, the share `lasting` of the late pace is expected to go on.
    """
    ends = sorted({path.end for path in past if path.end > today.end * (1 + 1e-9)})
    if not (ends and today.end and np.isfinite(today.mean + today.covariance).all()):
        return None
    steps = np.eye(N_EARLY) - np.eye(N_EARLY, k=-1)  # from means to gains
    covariance = steps @ today.covariance @ steps.T
    early = _Early(np.append(0.0, today.instants), steps @ today.mean, covariance)
    instants = [np.array([today.end])]
    weights = [np.zeros((1, N_EARLY + 1))]
    doubts = [np.zeros(1)]
    found = []
    for start, stop in zip([today.end, *ends], ends, strict=False):
        later = np.geomspace(start, stop, N_LATER + 1)
        covering = [path for path in past if path.end >= stop]
        found.append(_predicted(early, _pooled(early.edges, later, covering, drift), later, drift))
        instants.append(later[1:])
        weights.append(weights[-1][-1] + found[-1].weights)
        doubts.append(doubts[-1][-1] + found[-1].doubt)

    on_means = block_diag(steps, 1)
    all_weights = np.vstack(weights) @ on_means
    conflict = max(each.conflict for each in found)

    # A noisy past is worth having only against a wider projection, or one that it clearly belies.
    noise = sum(each.noise[-1] for each in found)
    lent = today.mean[-1] + all_weights[-1] @ np.append(today.mean, 1)
    belied = max(abs(lent - unaided.estimate) - CLEAR_GAIN * noise, 0.0)
    own_variance = np.nan_to_num(unaided.std_error**2 + belied**2, nan=np.inf)
    clear = np.interp(noise**2 / (own_variance + 1e-300), TOO_NOISY, (1.0, 0.0))
    loan = Loan(
        instants=np.concatenate(instants),
        weights=all_weights,
        doubt=np.maximum.accumulate(np.concatenate(doubts)),
        sizing=found[0].sizing @ on_means,
        size=found[0].size,
        trust=float(clear * (1 - conflict)),
        conflict=conflict,
        studies=sum(path.end >= ends[0] for path in past),
    )
    return _carried_on(loan, today, lasting)


def _carried_on(loan: Loan, today: Path, lasting: float) -> Loan:
    """With one more instant, whose slope goes on for ever: the late pace may stop, or hold."""
    end = loan.instants[-1]
    opening = (1 - LATE) * end
    own = np.eye(N_EARLY, N_EARLY + 1)  # the weights of today's means on themselves
    whole = np.vstack([own[:-1], own[-1] + loan.weights])
    knots = np.append(today.instants[:-1], loan.instants)
    at_opening, at_end = between(knots, np.array([opening, end]))
    pace = (at_end - at_opening) @ whole  # of the late window

    added = abs(pace @ np.append(today.mean, 1))
    error = np.sqrt(_variances(pace[None, :-1], today.covariance)[0])
    # The pace's own doubt is what its window added: between in full, and in squares.
    before = np.interp(opening, loan.instants, loan.doubt)
    grown = max(loan.doubt[-1] - before, 0.0)
    doubt = np.sqrt(grown * np.sqrt(grown * (loan.doubt[-1] + before)))
    unsure = lasting * added / Z95 + np.hypot((1 - lasting) * error, doubt)
    return replace(
        loan,
        instants=np.append(loan.instants, (1 + LATE) * end),
        weights=np.vstack([loan.weights, loan.weights[-1] + lasting * pace]),
        doubt=np.append(loan.doubt, loan.doubt[-1] + unsure),
    )


def _pooled(edges: Array, later: Array, past: Sequence[Path], drift: float) -> _Pool:
    """Later gains count from the first of those instants. A noisy test has a small share."""
    starts = np.append(edges[:-1], np.full(len(later) - 1, later[0]))
    stops = np.append(edges[1:], later[1:])
    each = [path.gains(starts, stops) for path in past]
    gains = np.array([own for own, _ in each])
    noise = np.array([own for _, own in each])
    precision = 1 / (noise[:, -1, -1] + drift**2 * np.mean(gains[:, -1] ** 2) + 1e-100)
    return _Pool(gains, noise, precision / precision.sum())


def _predicted(early: _Early, pool: _Pool, later: Array, drift: float) -> _Prediction:
    first = slice(N_EARLY)
    rest = slice(N_EARLY, None)
    mean = pool.mean
    typical, spread = _between_tests(pool, drift * _scales(pool, later))
    shape = pool.error + np.diag(typical)  # of today's path about the mean, at a size of 1

    chances, conflict = _sizes(early, mean[first], shape[first, first])
    square = chances @ SIZES**2
    size_variance = max(chances @ (SIZES - 1) ** 2, 1.0)
    prior = size_variance * np.outer(mean, mean) + square * shape
    precision = _inverse(prior[first, first] + early.covariance)
    slopes = prior[rest, first] @ precision

    # The spread of the later gains is measured net of the early ones, so theirs is not added.
    miss = np.hstack([-slopes, np.eye(len(slopes))])
    constant = miss @ mean
    noise = square * _variances(miss, pool.error)
    variance = noise + square * spread[rest] + size_variance * constant**2
    weights = np.column_stack([slopes, constant])
    size_slopes = size_variance * precision @ mean[first]
    sizing = np.append(size_slopes, 1 - size_slopes @ mean[first]) / np.sqrt(square)
    size = float(chances @ SIZES)
    return _Prediction(weights, np.sqrt(variance), np.sqrt(noise), sizing, size, conflict)


def _scales(pool: _Pool, later: Array) -> Array:
    """What a gain's spread is in proportion to: the early gains, or a later one itself.

    Where the past gained nothing later, today may still gain some share of its early peak.
    """
    early = pool.mean[:N_EARLY]
    peak = np.abs(np.cumsum(early)).max()
    grown = np.minimum(later[1:] / later[0] - 1, 1)
    squares = pool.shares @ pool.gains[:, N_EARLY:] ** 2 + (peak * grown) ** 2
    return np.sqrt(np.append(np.full(N_EARLY, np.mean(early**2)), squares))


def _between_tests(pool: _Pool, usual: Array) -> tuple[Array, Array]:
    """For each gain, the variance of a new test about the mean, once its size is allowed for.

    This is a random-effects meta-analysis. The prior lies about the `usual` spread, and is all that
    a lone test can go by. The posterior's geometric mean comes first, to judge a conflict by; then
    its mean, which is larger the fewer the tests.
    """
    mean = pool.mean
    early = mean[:N_EARLY]
    of_one = np.tensordot(pool.shares, pool.noise, 1)[:N_EARLY, :N_EARLY]
    unlike = of_one + np.diag(usual[:N_EARLY] ** 2)
    sizing = _inverse(np.outer(early, early) + unlike) @ early
    net = np.eye(len(mean)) - np.outer(mean, np.pad(sizing, (0, len(mean) - N_EARLY)))
    residuals = (pool.gains - mean) @ net.T  # (n_tests, n_gains)
    untold = (1 - sizing @ early) * mean  # for each unit of size that the early gains cannot tell
    noise = np.array([_variances(net, own) for own in pool.noise]) + untold**2

    spreads = (np.exp(SPREADS)[:, None] * usual) ** 2  # (n_spreads, n_gains)
    precision = 1 / (spreads[:, None] + noise + 1e-100)  # (n_spreads, n_tests, n_gains)
    total = precision.sum(axis=1)
    centre = (precision * residuals).sum(axis=1) / total
    misfit = (precision * (residuals - centre[:, None]) ** 2).sum(axis=1)
    restricted = (np.log(precision).sum(axis=1) - np.log(total) - misfit) / 2
    chances = softmax(restricted - SPREADS[:, None] ** 2 / 2, axis=0)
    typical = (np.exp(SPREADS @ chances) * usual) ** 2
    with_mean = 1 + pool.shares @ pool.shares  # the mean of a few tests is off by some of it too
    return typical * with_mean, (chances * spreads).sum(axis=0) * with_mean


def _sizes(early: _Early, mean: Array, shape: Array) -> tuple[Array, float]:
    """The posterior chance of each of `SIZES`; and the conflict, from how badly the best fits."""
    least = 1e-12 * (np.trace(early.covariance) + mean @ mean + early.gains @ early.gains) + 1e-100
    covariance = early.covariance + SIZES[:, None, None] ** 2 * shape + least * np.eye(N_EARLY)
    gaps = early.gains - SIZES[:, None] * mean
    distance = np.vecdot(gaps, np.linalg.solve(covariance, gaps[..., None])[..., 0])
    misfit = distance + 2 * (SIZE_PRIOR.max() - SIZE_PRIOR)
    log_density = -(misfit + np.linalg.slogdet(covariance).logabsdet) / 2
    chances = softmax(log_density + np.log(np.gradient(SIZES)))

    # The size takes up a degree of freedom, as far as the past has a path to be a multiple of.
    information = mean @ _inverse(early.covariance + shape) @ mean
    p_value = chdtrc(N_EARLY - information / (1 + information), misfit.min())
    conflict = np.interp(-np.log(p_value + 1e-300), -np.log(DISAGREEING), (0.0, 1.0))
    return chances, float(conflict)


def _variances(weights: Array, covariance: Array) -> Array:
    """Of each row's weighted sum."""
    return np.vecdot(weights @ covariance, weights).clip(0)


def _inverse(covariance: Array) -> Array:
    return np.linalg.pinv(covariance, hermitian=True)
