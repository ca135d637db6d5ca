"""latelift policy."""

import sys
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from latelift.cli import console
from latelift.cli.borrowing import Borrowing
from latelift.cli.command import Typed, command
from latelift.cli.deciding import Deciding, Judging
from latelift.cli.options import (
    Dialect,
    Fitting,
    Horizon,
    Json,
    Level,
    Measure,
    Repeats,
    Sequential,
)
from latelift.cli.source import Source
from latelift.declared_roles import DeclaredRoles
from latelift.errors import InputError, checked_level

if TYPE_CHECKING:
    import pandas as pd

    from latelift.decision.record import Decision
    from latelift.policy import Policy

NOT_ADVISED = "The learned rule is not the advice: do not act on it."


@command
def policy(
    roles: DeclaredRoles,
    source: Source,
    fitting: Fitting,
    borrowing: Borrowing,
    typed: Typed,
    deciding: Deciding,
    judging: Judging,
    horizon: Horizon = None,
    measure: Measure = None,
    level: Level = 0.95,
    sequential: Sequential = None,
    repeats: Repeats = 1,
    out: Annotated[Path | None, Option(help="A file to save the policy in, for predict.")] = None,
    evaluate: Annotated[
        Path | None, Option(help="A saved policy to value on this table, in place of learning one.")
    ] = None,
    sql: Annotated[bool, Option("--sql", help="Print only the learned rule, as SQL.")] = False,
    dialect: Dialect = "duckdb",
    json: Json = False,
) -> None:
    """Learn a rule for whom to treat, and say whether to act on it."""
    from latelift.analysis import analyze
    from latelift.findings.question import Question
    from latelift.findings.rules import Advice, sql_of
    from latelift.metrics.catalogue import goal_of
    from latelift.policy import learn_policy
    from latelift.policy.dialects import checked_dialect
    from latelift.report.as_json import decision_keys
    from latelift.storage.files import check_writable

    checked_level(level)
    checked_dialect(dialect)
    borrowing.check(typed)
    if sql and deciding.depth.lower() == "none":
        raise InputError("--sql needs a tree. Give --depth a number, such as 2.")
    if out is not None:
        if out.is_dir():
            raise InputError(f"--out must be a file, such as {out / 'policy.latelift'}.")
        check_writable(out, [*source.paths, *borrowing.paths])
    saved = None if evaluate is None else _to_evaluate(evaluate, out, typed)

    with console.progress() as step:
        step("Reading the table")
        with source.cohort(roles) as cohort:
            goal = goal_of(cohort, measure, judging.guardrails)
            options = deciding.options(cohort, goal)
            if saved is None:
                judging.check(cohort, goal)
            history = borrowing.studies(roles, source)
            step(f"Fitting {len(cohort):,} rows")
            analysis = analyze(
                cohort,
                repeats=repeats,
                history=history,
                drift=borrowing.drift,
                **fitting.arguments(),
            )
            if saved is not None:
                step("Valuing the policy")
                values = saved.evaluate(analysis, horizon=horizon, level=level)
                console.show({"values": values}, json, lambda: _values(values))
                return
            question = Question(
                measure=measure,
                horizons=[horizon],
                policy=options,
                guardrails=judging.guardrails,
                minimum=judging.minimum,
                library=judging.lifts,
                sequential=sequential,
                level=level,
            )
            main, passed_over = question.goal(analysis)
            step(f"Learning the policy for {main.measure}")
            decision = question.decision(analysis)
            learned = decision.learned
            if learned is None:  # the decision tried no rule
                is_guardrails = decision.terms.horizon and decision.horizon is None
                by = None if is_guardrails else horizon
                learned = learn_policy(main, horizon=by, level=level, **options)
            for doubt in (*passed_over, *learned.doubts):
                doubt.warn()
            doubts = [*passed_over, *main.doubts, *learned.doubts]
    if out is not None:
        learned.save(out)
    query = sql_of(learned, dialect)
    result = {
        "decision": decision_keys(decision, Advice.of(decision, dialect)),
        "rules": learned.rules(),
        "sql": query,
        "values": learned.values,
        "comparison": learned.comparison,
        "options": learned.options,
        "doubts": doubts,
    }
    console.show(result, json, lambda: str(query) if sql else _text(decision, learned))
    if sql or json:
        print(_opening(decision, learned), file=sys.stderr)
    if out is not None:
        print(f"Wrote {out}", file=sys.stderr)


def _to_evaluate(path: Path, out: Path | None, typed: Typed) -> "Policy":
    from latelift.loading import load
    from latelift.policy import Policy

    saved = load(path)
    if not isinstance(saved, Policy) or out is not None:
        raise InputError("--evaluate takes a saved policy, not a model, and writes no --out.")
    stakes = [field.name for field in (*fields(Deciding), *fields(Judging))]
    reason = "is for learning a rule. --evaluate values a saved one, by its own metric and costs."
    typed.refuse(*stakes, "measure", "sequential", "sql", "dialect", reason=reason)
    return saved


def _opening(decision: "Decision", learned: "Policy") -> str:
    """The decision, and whether the learned rule is what it advises."""
    from latelift.report.terminal import paragraph

    sentences = [decision.instruction, decision.reason, decision.promise]
    if decision.action != "ship" or learned.rules() != decision.policy.rules():
        sentences.append(NOT_ADVISED)
    return "\n".join(paragraph(sentence) for sentence in sentences if sentence)


def _text(decision: "Decision", learned: "Policy") -> str:
    from latelift.figures import limits, signed_amount
    from latelift.report.tables import verdict_cells
    from latelift.report.terminal import printable, table

    leads = [
        {
            "over": row["against"],
            "lead": signed_amount(row["estimate"]),
            "interval": limits(row, signed_amount),
            **verdict_cells(row),
        }
        for row in learned.comparison.to_dict("records")
    ]
    rules = "\n".join(f"  {printable(line)}" for line in learned.rules().split("\n"))
    return (
        f"{_opening(decision, learned)}\n\n"
        f"The learned rule\n{rules}\n\n{_values(learned.values)}\n\n"
        f"The learned policy's lead per person\n{table(leads)}"
    )


def _values(values: "pd.DataFrame") -> str:
    from latelift.figures import amount, limits, percent, signed_amount
    from latelift.report.tables import verdict_cells, without_history
    from latelift.report.terminal import table

    rows = []
    for row in values.to_dict("records"):
        remark = "" if row["within_limit"] else " (over the limit)"
        gain = {"lower": row["gain_lower"], "upper": row["gain_upper"]}
        shown = {
            "policy": row["policy"] + remark,
            "treats": percent(row["share_treated"]),
            "value": amount(row["estimate"]),
            "gain": signed_amount(row["gain"]),
            "interval": limits(gain, signed_amount),
            **verdict_cells(row),
            "without history": without_history(row, signed_amount, "gain_"),
        }
        rows.append(shown)
    return f"Value per person, net of costs, and the gain over treating nobody\n{table(rows)}"
