"""latelift modifiers."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypedDict

from typer import Option

from latelift.cli import console
from latelift.cli.command import command
from latelift.cli.options import Fitting, Json, Measure
from latelift.cli.source import Source
from latelift.declared_roles import DeclaredRoles

if TYPE_CHECKING:
    import pandas as pd

    from latelift.cohort import Cohort


class Asked(TypedDict):
    """The arguments that `find_modifiers` and `modifier_profiles` share."""

    scale: str
    horizon: float | None
    measure: str
    random_state: int
    n_jobs: int | None


@command
def modifiers(
    roles: DeclaredRoles,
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
    from latelift.analysis import Analysis, analyze
    from latelift.metrics.catalogue import leading_measure
    from latelift.modifiers import find_modifiers, modifier_profiles
    from latelift.storage.files import refuse_overwrite, write_table

    if profiles is not None:
        refuse_overwrite(profiles, source.paths)
    with console.progress() as step:
        step("Reading the table")
        with source.cohort(roles) as cohort:
            asked = Asked(
                scale=scale,
                horizon=horizon,
                measure=leading_measure(cohort, measure),
                random_state=fitting.random_state,
                n_jobs=fitting.n_jobs,
            )
            subject: Analysis | Cohort = cohort
            model_is_chosen = bool(fitting.learner) or fitting.delay != "auto"
            if model_is_chosen or (method == "dr" and not cohort.plain):
                step(f"Fitting {len(cohort):,} rows")
                subject = analyze(cohort, **fitting.arguments())
            step(f"Testing {len(cohort.features):,} features")
            found = find_modifiers(
                subject, method=method, fdr=fdr, conditional=conditional, sampler=sampler, **asked
            )
            if profiles is not None:
                step(f"Writing {profiles}")
                selected = found.loc[found["selected"], "feature"].tolist()
                write_table(modifier_profiles(subject, features=selected, **asked), profiles)
    console.show(found, json, lambda: _text(found, fdr, asked["measure"], cohort))


def _text(found: "pd.DataFrame", fdr: float, measure: str, cohort: "Cohort") -> str:
    from latelift.figures import span
    from latelift.report.terminal import paragraph, table

    selected = found[found["selected"]]
    named = [f"{row.feature} ({row.kind})" for row in selected.itertuples()]
    finding = f"the effect depends on {', '.join(named)}" if named else "no feature is selected"
    said = f"At a false discovery rate of {fdr:g}, {finding}."
    if len(cohort.measures) > 1:
        said += f" The metric is {measure}."
    if "horizon" in found:
        counted = "Responses count" if "verdict" in found else "Events count"
        said += f" {counted} up to {span(found['horizon'].iloc[0], cohort.unit)}."
        if "verdict" in found and (found["verdict"] != "mature").any():
            said += " Follow-up is not mature, so responding sooner can pass for responding at all."
    shown = found[["feature"]].assign(
        selected=found["selected"].map({True: "yes", False: "no"}),
        kind=found["kind"].where(found["selected"], ""),
    )
    for name in ("p_value", "q_value", "importance"):
        shown[name] = found[name].map("{:.2g}".format)
    if len(cohort.arms) > 2:
        shown["arm"] = found["arm"].astype(str).where(found["selected"], "")
    if "tested_with" in found and found["tested_with"].ne("").any():
        shown["tested_with"] = found["tested_with"]
    return f"{paragraph(said)}\n\n{table(shown)}"
