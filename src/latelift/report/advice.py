"""What to do, for whom, what that is worth and how sure it is, in plain sentences."""

from typing import Any

import numpy as np

from latelift.figures import Row, amount, capitalised, joined, span
from latelift.findings import Findings
from latelift.report.vocabulary import Vocabulary, priced, records

MOST_AUDIENCES = 3  # on the first screen
HOPELESS = 25  # times the rows


def arms(findings: Findings) -> list[Any]:
    """Those that the advice gives anyone, the commonest first."""
    audiences = sorted(findings.policy.advice.audiences, key=lambda each: -each["share"])
    return list(dict.fromkeys(each["arm"] for each in audiences))


def headline(findings: Findings) -> str:
    say, advice = Vocabulary(findings.about), findings.policy.advice
    if advice.policy == "nobody":
        return f"Stay with {say.control}{'' if _all_lose(findings) else ' for now'}."
    if advice.policy != "learned":
        return f"Give {say.arm(arms(findings)[0])} to everyone."
    given = joined([say.arm(arm) for arm in arms(findings)], "or") or "the treatment"
    share = _values(findings)["learned"]["share_treated"]
    chosen = "" if advice.audiences else " whom the model picks"
    rest = f", and {say.control} to the rest" * (share < 0.9995)
    return f"Give {given} to {_share(share)} of people{chosen}{rest}."


def whom(findings: Findings, most: int | None = MOST_AUDIENCES) -> list[str]:
    """A line for each kind of person that the advice treats, the largest first."""
    say = Vocabulary(findings.about)
    audiences = sorted(findings.policy.advice.audiences, key=lambda each: -each["share"])
    lines = [
        f"{capitalised(say.arm(each['arm']))} where {each['who']} ({_share(each['share'])})."
        for each in audiences
        if each["who"]
    ]
    if most and len(lines) > most:
        return [*lines[: most - 1], f"And {len(lines) - most + 1} smaller groups, listed below."]
    return lines


def worth(findings: Findings) -> list[str]:
    """The gain and its interval, and how the advice stands against the simpler choice."""
    say, policy, values = Vocabulary(findings.about), findings.policy, _values(findings)
    advice, row = policy.advice, values[policy.advice.policy]
    if advice.policy == "nobody":
        return _nothing(findings)
    sentences = [
        f"That is worth {_size(say, row['gain'])} {_unit(findings)}"
        f"{say.dated(row)}, with a {say.interval} of {_size(say, row['gain_lower'])} to "
        f"{_size(say, row['gain_upper'])}."
    ]
    if advice.policy != "learned":
        tried = bool(findings.about.features)
        return (
            sentences + ["There is no evidence that choosing between people does better."] * tried
        )
    if advice.rival:
        lead = next(r for r in records(policy.comparison) if r["against"] == advice.rival)
        sentences.append(
            f"It beats {say.policy(advice.rival)} by {_size(say, lead['estimate'])} "
            f"({_size(say, lead['lower'])} to {_size(say, lead['upper'])})."
            if lead["lower"] > 0
            else f"There is no evidence that it beats {say.policy(advice.rival)}."
        )
    return sentences


def caution(findings: Findings) -> list[str]:
    """What a reader must know before acting: what the gain leaves out, and the worst loss."""
    uncounted = ["It does not count the competing event: see below."]
    rivals = findings.competing is not None and findings.policy.advice.policy != "nobody"
    free = stakes(findings)[: int(not priced(findings.policy.options))]
    return uncounted * rivals + losses(findings)[:1] + free


def _nothing(findings: Findings) -> list[str]:
    say, advice, values = Vocabulary(findings.about), findings.policy.advice, _values(findings)
    if all(np.isnan(row["gain_lower"]) for row in _everybody(findings)):
        return ["There are too few people or clusters to show any gain. More would settle it."]
    counted = f", counted{say.dated(values['learned'])}" * ("horizon" in values["learned"])
    sentences = [f"There is no evidence that any rule beats treating nobody{counted}."]
    if advice.promising and advice.times:
        row, rows = values[advice.promising], findings.about.rows
        settle = f"about {float(f'{advice.times * rows:.2g}'):,.0f} people in all would settle it"
        sentences.append(
            f"The best hope is {'the ' * (advice.promising == 'learned')}"
            f"{say.policy(advice.promising)}, at {_size(say, row['gain'])} "
            f"({_size(say, row['gain_lower'])} to {_size(say, row['gain_upper'])}) "
            f"{_unit(findings)}. "
            + (
                f"If that is right, {settle}."
                if advice.times < HOPELESS
                else f"A gain so small would take over {HOPELESS} times as many people to show."
            )
        )
    elif not _all_lose(findings):
        most = np.nanmax([row["gain_upper"] for row in _everybody(findings)])
        sentences.append(
            f"Treating everyone is worth at most {_size(say, most)} {_unit(findings)}. "
            "Four times as many people would halve the doubt."
        )
    if findings.about.verdict in ("too early", "maturing") and findings.about.cutoff:
        sentences.append(f"Waiting for more {say.responses} may settle it too.")
    return sentences


def _values(findings: Findings) -> dict[str, Row]:
    return {row["policy"]: row for row in records(findings.policy.values)}


def _everybody(findings: Findings) -> list[Row]:
    return [row for name, row in _values(findings).items() if name.startswith("everybody")]


def _all_lose(findings: Findings) -> bool:
    return all(row["gain_upper"] < 0 for row in _everybody(findings))


def _unit(findings: Findings) -> str:
    say, options = Vocabulary(findings.about), findings.policy.options
    is_counted = findings.about.adds_up and not priced(options)
    return say.gain(options) if is_counted else f"in {say.gain(options)}"


def _size(say: Vocabulary, per_person: float) -> str:
    return amount(say.per * per_person)


def _share(share: float) -> str:
    return f"{share:.0%}" if 0.01 <= share <= 0.99 or share > 0.9995 else f"{share:.1%}"


def losses(findings: Findings) -> list[str]:
    """Advice against each arm that clearly loses if everyone has it."""
    say, options = Vocabulary(findings.about), findings.policy.options
    return [
        f"Do not give {say.policy(row['policy']).replace(' for all', ' to everyone')}: "
        f"it loses {_size(say, -row['gain'])} ({_size(say, -row['gain_upper'])} to "
        f"{_size(say, -row['gain_lower'])}) in {say.gain(options)}"
        f"{say.when(row)}."
        for row in sorted(_everybody(findings), key=lambda row: row["gain"])
        if row["gain_upper"] < 0
    ][:3]


def stakes(findings: Findings) -> list[str]:
    """What the rule was told about values, costs and limits."""
    say, options = Vocabulary(findings.about), findings.policy.options
    costs = [f"{cost:,.10g} for {say.arm(arm)}" for arm, cost in options["cost"].items() if cost]
    one = f"{'One' if findings.about.desirable else 'Preventing one'} {say.response}"
    price = f"treating one person costs {joined(costs)}" if costs else "treatment is free"
    sentences = [f"{one} is taken to be worth {options['value']:,.10g}, and {price}."]
    if not priced(options):
        aim = "a response to be good" if findings.about.desirable else "an event to be bad"
        if not findings.about.timing:
            aim = f"{'more' if findings.about.desirable else 'less'} to be good"
        sentences = [f"No costs were given, so treatment is taken to be free, and {aim}."]
    for name, each in (("cost_per_response", "who responds"), ("cost_per_event", "and event")):
        if own := [f"{c:,.10g} for {say.arm(a)}" for a, c in options.get(name, {}).items() if c]:
            sentences.append(f"It also costs {joined(own)} per person {each}.")
    if options["discount"]:
        step = span(1, findings.about.unit)
        sentences.append(
            f"That worth is discounted at a rate of {options['discount']:g} per {step}."
        )
    if options["budget"] is not None:
        sentences.append(f"The budget is {options['budget']:,.10g}.")
    if options["share"] is not None:
        sentences.append(f"At most {100 * options['share']:.10g}% of people may be treated.")
    return sentences
