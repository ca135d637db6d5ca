"""latelift modifiers."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from latelift.cli import console
from latelift.cli.options import Fitting, Json, Measure, command
from latelift.cli.tables import Columns, Source

if TYPE_CHECKING:
    import pandas as pd


@command
def modifiers(
    columns: Columns,
    source: Source,
    fitting: Fitting,
    method: Annotated[str, Option(help="dr, mmd, naive or si-em.")] = "dr",
    fdr: Annotated[float, Option(help="The false discovery rate to hold to.")] = 0.05,
    conditional: Annotated[
        bool,
        Option(
            "--conditional/--marginal",
            " /--no-conditional",
            help="Test each feature given the others, or alone.",
        ),
    ] = True,
    scale: Annotated[str, Option(help="difference or odds.")] = "difference",
    horizon: Annotated[
        float | None, Option(help="A time by which to count. Default: the supported horizon.")
    ] = None,
    measure: Measure = None,
    sampler: Annotated[str | None, Option(help="For mmd: linear or vae.")] = None,
    profiles: Annotated[
        Path | None, Option(help="A file for the effect across each selected feature's values.")
    ] = None,
    json: Json = False,
) -> None:
    """Find the features that the effect depends on."""
    from latelift.analysis import analyze
    from latelift.modifiers import find_modifiers, modifier_profiles
    from latelift.storage.files import refuse_overwrite, write_table

    if profiles is not None:
        refuse_overwrite(profiles, source.paths)
    shared: dict[str, Any] = {"scale": scale, "horizon": horizon, "measure": measure}
    shared |= {"random_state": fitting.random_state, "n_jobs": fitting.n_jobs}
    with console.progress() as step:
        step("Reading the table")
        with columns.cohort(source) as cohort:
            subject: Any = cohort
            chosen = fitting.learner or fitting.delay != "auto"
            if chosen if cohort.plain else method == "dr":
                step(f"Fitting {len(cohort):,} rows")
                subject = analyze(cohort, **fitting.options)
            step(f"Testing {len(cohort.features):,} features")
            found = find_modifiers(
                subject, method=method, fdr=fdr, conditional=conditional, sampler=sampler, **shared
            )
            if profiles is not None:
                step(f"Writing {profiles}")
                selected = found.loc[found["selected"], "feature"].tolist()
                write_table(modifier_profiles(subject, features=selected, **shared), profiles)
    console.show(found, json, lambda: _text(found, fdr, cohort.unit, len(cohort.arms)))


def _text(found: "pd.DataFrame", fdr: float, unit: str, n_arms: int) -> str:
    from latelift.report.numbers import span
    from latelift.report.terminal import paragraph, table

    selected = found[found["selected"]]
    named = [f"{row.feature} ({row.kind})" for row in selected.itertuples()]
    finding = f"the effect depends on {', '.join(named)}" if named else "no feature is selected"
    said = f"At a false discovery rate of {fdr:g}, {finding}."
    if "horizon" in found:
        said += f" Responses count up to {span(found['horizon'].iloc[0], unit)}."
        if "verdict" in found and (found["verdict"] != "mature").any():
            said += " Follow-up is not mature, so responding sooner can pass for responding at all."
    shown = found[["feature"]].assign(
        selected=found["selected"].map({True: "yes", False: "no"}),
        kind=found["kind"].where(found["selected"], ""),
        **{name: found[name].map("{:.2g}".format) for name in ("p_value", "q_value", "importance")},
    )
    if n_arms > 2:
        shown["arm"] = found["arm"].astype(str).where(found["selected"], "")
    if "tested_with" in found and found["tested_with"].ne("").any():
        shown["tested_with"] = found["tested_with"]
    return f"{paragraph(said)}\n\n{table(shown)}"
