"""latelift policy."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from latelift.cli import console
from latelift.cli.borrowing import Borrowing
from latelift.cli.deciding import Deciding
from latelift.cli.options import Dialect, Fitting, Horizon, Json, Level, Measure, Repeats, command
from latelift.cli.tables import Columns, Source
from latelift.errors import InputError, checked_level

if TYPE_CHECKING:
    import pandas as pd

    from latelift.policy import Policy


@command
def policy(
    columns: Columns,
    source: Source,
    fitting: Fitting,
    borrowing: Borrowing,
    deciding: Deciding,
    horizon: Horizon = None,
    measure: Measure = None,
    level: Level = 0.95,
    repeats: Repeats = 1,
    out: Annotated[Path | None, Option(help="A file to save the policy in, for predict.")] = None,
    evaluate: Annotated[
        Path | None, Option(help="A saved policy to value on this table, in place of learning one.")
    ] = None,
    sql: Annotated[bool, Option("--sql", help="Print only the rule, as SQL.")] = False,
    dialect: Dialect = "duckdb",
    json: Json = False,
) -> None:
    """Learn whom to treat, and say what that is worth."""
    from latelift.analysis import analyze
    from latelift.loading import load
    from latelift.policy import Policy, learn_policy
    from latelift.policy.sql import checked_dialect
    from latelift.storage.files import check_writable

    checked_level(level), checked_dialect(dialect)
    if sql and deciding.depth.lower() == "none":
        raise InputError("--sql needs a tree. Give --depth a number, such as 2.")
    if out is not None:
        if out.is_dir():
            raise InputError(f"--out must be a file, such as {out / 'policy.latelift'}.")
        check_writable(out, [*source.paths, *borrowing.paths])
    if not isinstance(saved := evaluate and load(evaluate), Policy | None) or (saved and out):
        raise InputError("--evaluate takes a saved policy, not a model, and writes no --out.")
    with console.progress() as step:
        step("Reading the table")
        with columns.cohort(source) as cohort:
            options = deciding.options(cohort, measure)
            step(f"Fitting {len(cohort):,} rows")
            analysis = analyze(
                cohort, repeats=repeats, **fitting.options, **borrowing.options(columns, source)
            )
            if saved is not None:
                step("Valuing the policy")
                values = saved.evaluate(analysis, horizon=horizon, level=level)
                console.show({"values": values}, json, lambda: _values(values))
                return
            step("Learning the policy")
            learned = learn_policy(
                analysis, horizon=horizon, level=level, measure=measure, **options
            )
    if out is not None:
        learned.save(out)
    query = None if options["depth"] is None else learned.sql(dialect)
    result = {"rules": learned.rules(), "sql": query}
    tables = {"values": learned.values, "comparison": learned.comparison}
    about = {"options": learned.options, "doubts": [*analysis.doubts, *learned.doubts]}
    console.show(result | tables | about, json, lambda: str(query) if sql else _text(learned))
    if out is not None:
        print(f"Wrote {out}", file=sys.stderr)


def _text(learned: "Policy") -> str:
    from latelift.report.numbers import limits, signed_amount
    from latelift.report.terminal import printable, table

    leads = [
        {
            "over": row["against"],
            "lead": signed_amount(row["estimate"]),
            "interval": limits(row, signed_amount),
            "verdict": row.get("verdict", ""),
        }
        for row in learned.comparison.to_dict("records")
    ]
    rules = "\n".join(f"  {printable(line)}" for line in learned.rules().split("\n"))
    return (
        f"Whom to treat\n{rules}\n\n{_values(learned.values)}\n\n"
        f"The learned policy's lead per person\n{table(leads)}"
    )


def _values(values: "pd.DataFrame") -> str:
    from latelift.report.numbers import amount, limits, percent, signed_amount
    from latelift.report.tables import without_history
    from latelift.report.terminal import table

    rows = [
        {
            "policy": row["policy"] + ("" if row["within_limit"] else " (over the limit)"),
            "treats": percent(row["share_treated"]),
            "value": amount(row["estimate"]),
            "gain": signed_amount(row["gain"]),
            "interval": limits({e: row[f"gain_{e}"] for e in ("lower", "upper")}, signed_amount),
            "verdict": row.get("verdict", ""),
            "without history": without_history(row, signed_amount, "gain_"),
        }
        for row in values.to_dict("records")
    ]
    return f"Value per person, net of costs, and the gain over treating nobody\n{table(rows)}"
