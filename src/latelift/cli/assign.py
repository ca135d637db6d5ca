"""latelift assign."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from latelift.cli.command import Typed, command
from latelift.cli.options import Json
from latelift.cli.predict import Listed, answer_rows, of_policy
from latelift.cli.source import Source
from latelift.errors import InputError, listing

if TYPE_CHECKING:
    import pandas as pd


@command
def assign(
    policy: Annotated[Path, Argument(help="A saved policy, such as decision.latelift.")],
    source: Source,
    typed: Typed,
    listed: Listed,
    budget: Annotated[
        float | None, Option(help="The most to spend on this list. Default: the policy's own.")
    ] = None,
    holdout: Annotated[
        float, Option(help="The share of those to be treated who get the control, at random.")
    ] = 0.0,
    random_state: Annotated[
        int | None, Option("--random-state", "--seed", help="The draw's seed. Default: a new one.")
    ] = None,
    out: Annotated[Path | None, Option(help="A .csv, .tsv or .parquet file.")] = None,
    json: Json = False,
) -> None:
    """Make the next campaign's list: each row's arm, and its chance of that arm."""
    from latelift.cli.outputs import POLICY
    from latelift.loading import load
    from latelift.policy import Policy
    from latelift.storage.files import check_writable

    if source.scheduler is not None:
        raise InputError("assign shares one budget over the whole list. Leave --scheduler out.")
    if out is not None:
        check_writable(out, [policy, *source.paths])
    saved = load(policy)
    if not isinstance(saved, Policy):
        raise InputError(
            f"{policy} is a model. assign takes a policy: the {POLICY} of `latelift analyze --out`."
        )

    def dealt(people: "pd.DataFrame") -> "pd.DataFrame":
        if listed.id:
            _refuse_repeats(people[listed.id])
        return saved.assign(people, budget=budget, holdout=holdout, random_state=random_state)

    answer_rows(of_policy(saved)._replace(predict=dealt), policy, source, typed, listed, out, json)


def _refuse_repeats(ids: "pd.Series") -> None:
    import pandas as pd

    from latelift.cohort.ids import hash_ids

    hashes, empty = hash_ids(ids)
    repeats = pd.Series(hashes).duplicated().to_numpy() & ~empty
    if repeats.any():
        raise InputError(
            f"Column {ids.name!r} repeats an earlier id in {repeats.sum():,} of its rows "
            f"({listing(ids[repeats].unique().tolist(), 5)}). Each row gets an arm of its own, so "
            "a person could get two. Keep one row a person."
        )
