"""The average effects in plain sentences, for the terminal and the report alike."""

import numpy as np

from latelift.figures import Row, capitalised, clear, joined, lapse, limits, points, span, when
from latelift.findings import Findings
from latelift.report import differences
from latelift.report.vocabulary import (
    Vocabulary,
    is_projected,
    other_note,
    records,
    rows_of,
    without_projected,
)
from latelift.types import Label


def overview(findings: Findings) -> list[str]:
    """A few sentences on all the arms: how many more, how much sooner, and for whom."""
    if findings.leading["lower"].isna().all():
        return ["There are no intervals, so no effect can be told from chance."]
    sentences = [_all_how_many(findings), *rivals(findings)]
    if findings.delay is not None:
        sentences.append(_all_how_soon(findings))
    return [*sentences, *paid_back(findings), differences.who_gains(findings)]


def answer(findings: Findings, arm: Label) -> list[str]:
    """A few sentences on one arm: how many more, how much sooner, and the blind count."""
    say = Vocabulary(findings.about)
    effects = rows_of(findings.effects, arm)
    if not findings.about.timing:
        return [_how_many(findings, effect) for effect in effects]

    *finite, eventual = effects
    earlier = [effect for effect in finite if not is_projected(effect)]
    projected = [effect for effect in finite if is_projected(effect)]
    if eventual["verdict"] == "too early":
        told = [*earlier[-1:], *projected[-1:]]
        sentences = [*(_how_many(findings, effect) for effect in told), _too_early(eventual)]
    else:
        sentences = [_how_many(findings, effect) for effect in [*projected[-1:], eventual]]
        differing = [effect for effect in earlier if clear(effect)]
        if differing and not clear(eventual):
            last = differing[-1]
            sentences.append(
                f"There is a difference{say.when(last)}: "
                f"{points(last['estimate'])} points ({limits(last)})."
            )
        sentences.append(_how_soon(findings, arm))
    (blind,) = rows_of(findings.delay_blind, arm)
    sentences.append(
        f"A delay-blind count of {say.responses} so far says {points(blind['estimate'])} points."
    )
    return sentences


def landmark(findings: Findings) -> list[str]:
    """Who is compared, and from when, where the treatment starts late."""
    about = findings.about
    if about.landmark is None:
        return []
    return [
        f"Times count from the landmark, {span(about.landmark, about.unit)} after each start. "
        "People who were treated by then are compared with those treated later or never. Left "
        f"out, for an event or the end of follow-up by then: {about.before_landmark:,} rows."
    ]


def rivals(findings: Findings) -> list[str]:
    """What the arms do to the competing event, by the last horizon that follow-up shows."""
    if findings.competing is None:
        return []
    say = Vocabulary(findings.about)
    horizons = without_projected(findings.effects)["horizon"]
    last = horizons[np.isfinite(horizons)].max()
    by_then = findings.effects[findings.effects["horizon"] == last]
    rows = records(by_then)
    time = say.when(by_then)
    moved = [
        f"{say.arm(row['arm'])} ({points(row['competing_estimate'])} points)"
        for row in rows
        if clear(row, "competing_")
    ]
    if not moved:
        return [f"There is no evidence of a change in the competing event{time}."]
    go_on = say.respond if findings.about.timing else "add to a total"
    return [
        f"The competing event changes too{time}, with {joined(moved)}. Whoever has it "
        f"can no longer {go_on}, so read the two effects together."
    ]


def paid_back(findings: Findings) -> list[str]:
    """A sentence for each arm whose early rise is undone later."""
    about = findings.about
    say = Vocabulary(about)
    sentences = []
    for row in records(findings.payback):
        arm = capitalised(say.arm(row["arm"]))
        peak = say.style.level_with_unit(row["peak"])
        early = when(row["peak_horizon"], about.unit)
        share = "all" if row["effect"] <= 0 else f"{row['estimate'] / row['peak']:.0%}"
        late = (
            f"{say.when(row)}, when the effect is {say.style.difference_with_unit(row['effect'])}"
        )
        if about.adds_up:
            verb = "gains" if about.desirable else "adds"
            sentences.append(
                f"{arm} pulls events forward: it {verb} {peak} a person {early}, and {share} of "
                f"that is paid back{late}."
            )
        else:
            sentences.append(
                f"{arm} raises {say.how_many} by {peak} {early}, and {share} of that is gone{late}."
            )
    return sentences


def _all_how_many(findings: Findings) -> str:
    say = Vocabulary(findings.about)
    rows = records(findings.leading)
    time = say.when(findings.leading)
    unclear = [row["arm"] for row in rows if not clear(row)]
    if len(unclear) == len(rows):
        arms = say.arms(unclear, "or")
        return f"There is no evidence that {arms} changes {say.how_many_people}{time}."

    largest_first = sorted(filter(clear, rows), key=lambda row: -abs(row["estimate"]))
    parts: list[str] = []
    for more in (True, False):
        moved = [
            f"{say.arm(row['arm'])} ({_size(row, say)})"
            for row in largest_first
            if (row["estimate"] > 0) == more
        ]
        if moved:
            change = say.moved(more, people=not parts)
            parts.append(f"{change} with {joined(moved)}{say.judged(more)}")
    if unclear:
        parts.append(f"there is no evidence of a change with {say.arms(unclear, 'or')}")
    opening = f"{time.strip()}, " if time else ""
    return capitalised(f"{opening}{'; '.join(parts)}.")


def _size(effect: Row, say: Vocabulary) -> str:
    """A projection is never told without its range."""
    size = say.style.difference_with_unit(effect["estimate"])
    if is_projected(effect):
        return f"{size}, in a range of {limits(effect, say.style.difference)}"
    return size


def _all_how_soon(findings: Findings) -> str:
    if findings.about.verdict == "too early":
        return "It is too early to say how much of any difference will last."
    say = Vocabulary(findings.about)
    parts = []
    for sooner in (True, False):
        moved = [
            f"{say.arm(row['arm'])} (by {_length(row['estimate'])} {findings.about.unit})"
            for row in records(findings.delay)
            if clear(row) and (row["estimate"] < 0) == sooner
        ]
        if moved:
            direction = "sooner" if sooner else "later"
            parts.append(f"{direction} with {joined(moved)}{say.judged(sooner)}")
    those = f"who would {say.respond} either way do so"
    if not parts:
        return f"There is no evidence that those {those} sooner or later."
    return f"Those {those} {', and '.join(parts)}."


def _how_many(findings: Findings, effect: Row) -> str:
    say = Vocabulary(findings.about)
    arm = say.arm(effect["arm"])
    time = say.when(effect)
    change = say.style.difference_with_unit(effect["estimate"])
    interval = f"{say.interval} {limits(effect, say.style.difference)}"
    if np.isnan(effect["estimate"]):
        return f"The effect of {arm}{time} cannot be told. {other_note(effect)}"
    if np.isnan(effect["lower"]):
        return f"With {arm}, {say.how_many}{time} moves by {change}, but there is no interval."
    if not clear(effect):
        return (
            f"There is no evidence that {arm} changes {say.how_many}{time}: "
            f"{change} against {say.control} ({interval})."
        )
    rates = findings.rates
    if "horizon" in rates:
        rates = rates[rates["horizon"] == effect["horizon"]]
    (treated,) = rows_of(rates, effect["arm"])
    (control,) = rows_of(rates, findings.about.control)
    more = effect["estimate"] > 0
    return (
        f"With {arm}, {say.moved(more)}{time}{say.judged(more)}: "
        f"{say.style.level(treated['estimate'])} against {say.style.level(control['estimate'])} "
        f"with {say.control}, or {change} ({interval})."
    )


def _how_soon(findings: Findings, arm: Label) -> str:
    say = Vocabulary(findings.about)
    unit = findings.about.unit
    (delay,) = rows_of(findings.delay, arm)
    if np.isnan(delay["lower"]):
        return "The change in delay has no interval."
    those = f"who would {say.respond} either way do so"
    capped = ""
    if np.isfinite(delay["horizon"]):
        capped = f", counting up to {span(delay['horizon'], unit)}"
    if not clear(delay):
        return f"There is no evidence that those {those} sooner or later{capped}."
    sooner = delay["estimate"] < 0
    least, most = sorted([abs(delay["lower"]), abs(delay["upper"])])
    return (
        f"Those {those} {_length(delay['estimate'])} {unit} {'sooner' if sooner else 'later'} "
        f"({_length(least)} to {_length(most)}){capped}{say.judged(sooner)}."
    )


def _too_early(eventual: Row) -> str:
    sentence = "It is too early to tell the eventual effect"
    if np.isnan(eventual["lower"]):
        return f"{sentence}."
    return f"{sentence}, which could be anywhere from {limits(eventual)} points."


def _length(time: float) -> str:
    return lapse(abs(time), signed=False)
