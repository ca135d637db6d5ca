"""Designs full of features that confound or predict and yet modify nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import latelift as ll
from latelift.simulate import ArmTruth, Truth, observe


@dataclass(frozen=True)
class Case:
    """A cohort, its true modifiers with their kinds, and the options that the question needs."""

    cohort: ll.Cohort
    modifiers: dict[str, str]
    options: dict = field(default_factory=dict)


def normals(rng, n, correlation=0.0, width=12):
    covariance = correlation ** np.abs(np.subtract.outer(np.arange(width), np.arange(width)))
    x = rng.normal(size=(n, width)) @ np.linalg.cholesky(covariance).T
    return pd.DataFrame(x, columns=[f"x{j + 1}" for j in range(width)])


def assigned(rng, logit):
    return (rng.random(len(logit)) < expit(logit)).astype(int).to_numpy()


def plain(x, arm, outcome, **columns):
    """A cohort in which each of `columns` plays the role that it is named for."""
    frame = x.assign(arm=arm, outcome=outcome, **columns)
    roles = {name: name for name in columns}
    return ll.Cohort.from_frame(
        frame, treatment="arm", outcome="outcome", features=list(x.columns), **roles
    )


def confounders(rng, n):
    """Curved confounding and skewed noise; a constant effect"""
    x = normals(rng, n, 0.3)
    arm = assigned(rng, 0.8 * x.x1 + 0.4 * (x.x2**2 - 1) - 0.6 * x.x3)
    baseline = 2 * x.x1 + x.x2**2 + 2 * np.sin(2 * x.x3) + x.x4 * x.x5 + 2 * (x.x6 > 0.5)
    return Case(plain(x, arm, baseline + arm + rng.exponential(1.5, n)), {})


def shared_scale(rng, n):
    """Confounders set the noise of both arms alike"""
    x = normals(rng, n, 0.2)
    arm = assigned(rng, 0.3 * x.sum(axis=1))
    scale = np.maximum(3 * x.x1 + 2 * x.x2 + x.x3, 1) * np.exp(0.3 * x.x4)
    return Case(plain(x, arm, x.x5 + arm + (1 + arm) * scale * rng.normal(size=n)), {})


def added_noise(rng, n):
    """One feature adds the same noise to both arms; another scales the treated arm's own"""
    x = normals(rng, n)
    arm = assigned(rng, 0.5 * x.x1)
    common, own = rng.normal(size=(2, n))
    outcome = np.exp(0.5 * x.x1) * common + np.where(arm, 1.5 * np.exp(0.4 * x.x2), 0.5) * own
    return Case(plain(x, arm, outcome), {"x2": "spread"})


def faint_shared_scale(rng, n):
    """Confounders set the noise of both arms, too faintly to be modelled"""
    x = normals(rng, n, 0.2)
    arm = assigned(rng, 0.3 * x.sum(axis=1) - 0.5)
    scale = np.exp(2.5 / np.sqrt(n) * (x.x1 + x.x2 + x.x3))
    return Case(plain(x, arm, x.x5 + arm + scale * rng.normal(size=n)), {})


def neighbours(rng, n):
    """A threshold modifier among skewed features correlated at 0.8"""
    x = np.exp(0.7 * normals(rng, n, 0.8))
    arm = assigned(rng, np.log(x.x4))
    return Case(plain(x, arm, x.x2 + 2 * arm * (x.x3 > 1.2) + rng.normal(size=n)), {"x3": "mean"})


def product(rng, n):
    """Two features modify only together, and a third confounds"""
    x = normals(rng, n)
    arm = assigned(rng, 0.7 * (x.x1 + x.x2 + x.x3))
    outcome = x.x3 + arm * x.x1 * x.x2 + rng.normal(size=n)
    return Case(plain(x, arm, outcome), {"x1": "mean", "x2": "mean"})


def sign_flip(rng, n):
    """A flag flips the effect from +0.4 to -0.4"""
    x = normals(rng, n).assign(x1=rng.integers(0, 2, n))
    arm = assigned(rng, 0.5 * x.x2)
    outcome = (arm - 0.5) * 0.4 * (2 * x.x1 - 1) + 0.5 * x.x2 + rng.normal(size=n)
    return Case(plain(x, arm, outcome), {"x1": "mean"})


def equal_means(rng, n):
    """The poster's example: an effect of -1 or +1 in one group, of 0 in the other"""
    x = normals(rng, n).assign(x1=rng.integers(0, 2, n))
    arm = rng.integers(0, 2, n)
    return Case(plain(x, arm, arm * (1 - x.x1) * rng.choice([-1, 1], n)), {"x1": "spread"})


def rare_outcome(rng, n):
    """A 0/1 outcome near 6%, a fifth treated, rare levels and gaps"""
    x = normals(rng, n)
    arm = assigned(rng, 0.5 * x.x1 - 1.4)
    outcome = rng.random(n) < 0.02 + 0.06 * expit(2 * x.x1 + x.x2) + 0.03 * arm
    sizes = 0.7 ** np.arange(12)
    x = x.assign(
        x3=rng.choice(list("abcdefghijkl"), n, p=sizes / sizes.sum()),
        x4=x.x4.mask(rng.random(n) < 0.03),
        x5=rng.random(n) < 0.02,
    )
    return Case(plain(x, arm, outcome.astype(int)), {})


def constant_odds(rng, n):
    """Predictors of a 0/1 outcome with one odds ratio, on the odds scale"""
    x = normals(rng, n, 0.3)
    arm = assigned(rng, 0.6 * x.x1)
    outcome = assigned(rng, x.x1 + 0.7 * x.x2 - 0.4 * x.x3**2 - 1 + arm)
    return Case(plain(x, arm, outcome), {}, {"scale": "odds"})


def spending(rng, n):
    """An outcome that is 0 for nine rows in ten, and otherwise log-normal"""
    x = normals(rng, n)
    arm = assigned(rng, 0.5 * x.x1)
    return Case(plain(x, arm, (rng.random(n) < 0.08 + 0.04 * arm) * rng.lognormal(3, 1, n)), {})


def stores(rng, n):
    """Forty weighted clusters with effects of their own, and features of the cluster"""
    store = rng.integers(0, 40, n)
    x = normals(rng, n).assign(**{f"x{j}": rng.normal(size=40)[store] for j in (1, 2, 3)})
    arm = assigned(rng, 0.4 * x.x4)
    outcome = (
        x.x1 + x.x4 + arm * (0.7 * rng.normal(size=40)[store] + 0.6 * x.x5) + rng.normal(size=n)
    )
    cohort = plain(x, arm, outcome, cluster=store, weight=rng.uniform(0.3, 3, n))
    return Case(cohort, {"x5": "mean"})


def unlearnable_mean(rng, n):
    """A three-way product predicts the outcome, and one arm is twice as noisy"""
    x = normals(rng, n)
    arm = assigned(rng, 0.5 * x.x1)
    outcome = 2 * x.x3 * x.x4 * x.x5 + arm + (1 + arm) * rng.normal(size=n)
    return Case(plain(x, arm, outcome), {})


def delayed(rng, n):
    """Late responses: one feature changes whether, one when; others confound or predict"""
    x = normals(rng, n, 0.2, width=8)
    delay = stats.weibull_min(1.5)

    def arm_truth(a):
        return ArmTruth(
            rate=lambda f: (0.2 + 0.3 * expit(2 * f.x3) + a * 0.3 * expit(3 * f.x1)).to_numpy(),
            scale=lambda f: (4 + 2 * expit(2 * f.x4) - a * 3 * expit(3 * f.x2)).to_numpy(),
            delay=delay,
        )

    truth = Truth({0: arm_truth(0), 1: arm_truth(1)})
    arm = assigned(rng, 0.5 * (x.x3 + x.x4 + x.x5))
    follow_up = rng.uniform(2, 40, n) * np.exp(0.15 * x.x6.to_numpy())
    return Case(observe(x, truth, arm, follow_up, rng).cohort, {"x1": "whether", "x2": "when"})


DESIGNS: dict[str, Callable[[np.random.Generator, int], Case]] = {
    design.__name__: design
    for design in (
        confounders,
        shared_scale,
        faint_shared_scale,
        added_noise,
        neighbours,
        product,
        sign_flip,
        equal_means,
        rare_outcome,
        constant_odds,
        spending,
        stores,
        delayed,
        unlearnable_mean,
    )
}
