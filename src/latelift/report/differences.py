"""How the effect differs between people, in plain sentences."""

import pandas as pd

from latelift.figures import Row, capitalised, joined
from latelift.findings import Findings
from latelift.report.vocabulary import Vocabulary, records, rows_of

MOST_RANKED = 3  # arms with a sentence each
OF_THE_MEAN = ("whether", "mean")  # the kinds of modifier whose profiles are in the metric's unit


def who_gains(findings: Findings) -> str:
    """The best and the worst group of the clearest modifier of the mean, or else `who`."""
    if findings.profiles is None:
        return who(findings)
    say = Vocabulary(findings.about)
    for test in records(findings.modifiers):
        groups = profile_of(test, findings.profiles).dropna(subset="lower")
        if test["kind"] in OF_THE_MEAN and len(groups) > 1:
            worst_first = groups.sort_values("estimate", ascending=findings.about.desirable)
            worst, *_, best = records(worst_first)
            return (
                f"{capitalised(say.arm(test['arm']))} does best where {test['feature']} is "
                f"{best['group']} ({say.style.difference_with_unit(best['estimate'])}"
                f"{say.when(best)}), and worst where it is {worst['group']} "
                f"({say.style.difference(worst['estimate'])})."
            )
    return who(findings)


def profile_of(test: Row, profiles: pd.DataFrame) -> pd.DataFrame:
    """The groups of a tested feature, for the arm and the kind that have most evidence."""
    of_feature = profiles["feature"] == test["feature"]
    of_arm = profiles["arm"] == test["arm"]
    of_kind = profiles["kind"] == test["kind"]
    return profiles[of_feature & of_arm & of_kind]


def who(findings: Findings) -> str:
    """One sentence on whether the effect differs between people, and with what."""
    say = Vocabulary(findings.about)
    tests = findings.modifiers
    if tests is not None and tests["selected"].any():
        by_kind = tests[tests["selected"]].groupby("kind", sort=False)["feature"]
        parts = [
            f"on {say.aspect(kind)} differs with {joined(features)}" for kind, features in by_kind
        ]
        return f"The effect {', and the effect '.join(parts)}."
    if findings.evaluation is None:
        return findings.left_out["evaluation"]
    if findings.varied_arms:
        arms = say.arms(findings.varied_arms)
        return f"The effect of {arms} differs between people, but no single feature stands out."
    return "There is no evidence that the effect differs between people."


def ranking(findings: Findings) -> list[str]:
    """Whom the model's ranking finds, for the arms in which it finds anyone."""
    assert findings.evaluation is not None
    say = Vocabulary(findings.about)
    areas = findings.evaluation.summary
    beat_chance = areas.loc[areas["lower"] > 0, "arm"].tolist()
    varied = findings.varied_arms
    ranked = [arm for arm in varied if arm in beat_chance]
    unranked = [arm for arm in varied if arm not in beat_chance]
    even = [arm for arm in findings.about.treated_arms if arm not in varied]

    sentences = []
    for arm in ranked[:MOST_RANKED]:
        groups = rows_of(findings.evaluation.calibration, arm)
        first = groups[0]
        last = groups[-1]
        sentences.append(
            f"The model can tell who benefits from {say.arm(arm)}. Its effect{say.dated(first)} "
            f"is {say.style.difference_with_unit(first['estimate'])} in the {first['share']:.0%} "
            f"of people ranked first, and {say.style.difference(last['estimate'])} in the "
            f"{last['share']:.0%} ranked last."
        )
    if unranked:
        sentences.append(
            f"The effect of {say.arms(unranked)} differs between people, but there is no evidence "
            "that the model's ranking finds those who benefit."
        )
    if even:
        sentences.append(
            f"For {say.arms(even)}, there is no evidence that the effect on {say.how_many} "
            "differs between people."
        )
    return sentences + unconfirmed(findings)


def unconfirmed(findings: Findings) -> list[str]:
    """Says of which arms the predictions for people have been drawn to the average."""
    about = findings.about
    shares = zip(about.treated_arms, about.confirmed, strict=True)
    drawn_in = [arm for arm, share in shares if share < 0.5]
    if not drawn_in:
        return []
    arms = Vocabulary(about).arms(drawn_in)
    return [
        f"Held-out rows do not bear out the model's differences between people for {arms}. "
        "So each person's prediction for such an arm is close to its average effect."
    ]
