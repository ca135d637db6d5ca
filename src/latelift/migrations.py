"""Saved files of earlier formats, brought up to today's where they are read.

Nothing else in the package knows that there were other formats.
"""

from collections.abc import Iterator

import numpy as np

from latelift.cohort.roles import SECONDS
from latelift.metrics.predictor import Predictor
from latelift.metrics.response.predictor import COURSE, TRUST_IN_COURSE, CurePredictor, with_delays
from latelift.metrics.response.recalibration import BEYOND, EVEN_SHARE, Course
from latelift.response.likelihood import response_rate
from latelift.storage.archive import Content, keyed, under, within
from latelift.types import Array, Json

SMOOTHED = 0.15  # the further drift of a smooth curve that stands in for a life table
N_PEOPLE = 400
N_ENDS = 72


def upgraded(content: Content) -> Content:
    """The settings are changed in place."""
    if content.format == 1:
        content = _from_format_1(content)
    if content.format == 2:
        content = _from_format_2(content)
    return content


def _from_format_1(content: Content) -> Content:
    """It has first responses alone, with no history, no competing events and no log."""
    settings = content.settings
    if content.kind == "model":
        settings["past"] = None
    else:
        settings["about"] = {}
        settings["options"] |= {
            "measure": "response",
            "cost_per_response": [],
            "cost_per_event": [],
        }
    for model in _with_key(settings, "tails"):
        model |= {"measure": "response", "measures": {}, "loans": {}}
        for tail in model["tails"]:
            tail |= {"borrowed": False, "gone": 0.0}
    for coding in _with_key(settings, "arms", "features"):
        for feature in coding["features"]:
            feature |= {"decimal": None, "text": False}
    for fit in _with_key(settings, "n_shapes", "specific"):
        fit["n_wide"] = 2  # the rate and the delay's location
    return content._replace(format=2)


def _from_format_2(content: Content) -> Content:
    """It has one predictor at the top, and any others under "measures"."""
    settings = content.settings
    is_model = content.kind == "model"
    about = {"past": settings["past"], "unit": _unit(settings)} if is_model else settings["about"]
    past = (about.get("past") or 0.0) * SECONDS.get(str(about.get("unit")), 0)
    for coding in _with_key(settings, "arms", "features"):
        coding["past"] = past

    if is_model:
        kept = {key: settings[key] for key in ("options", "doubts", "past")}
        listed, arrays = _listed(settings, content.arrays)
        measures = [each["measure"] for each in listed["predictors"]]
        return Content(3, "model", listed | kept | {"measures": measures, "refusals": {}}, arrays)
    rule = settings["rule"]
    if "model" not in rule:
        return content._replace(format=3)
    rule["model"], moved = _listed(rule["model"], within(content.arrays, "model"))
    own = {name: array for name, array in content.arrays.items() if "/" not in name}
    own["ends0"] = own.pop("ends")
    own["counts0"] = own.pop("counts")
    n_arms = len(own["charges"])  # each is open to all, and its effects are the fit's own
    rule["gates"] = [{"arm": 1, "share": 1.0}] * n_arms
    own["confirmed"] = np.ones(n_arms)
    own["common"] = np.zeros(n_arms)
    return Content(3, "policy", settings, own | under("model", moved))


def _unit(model: Json) -> str | None:
    return model["clock"]["unit"] if "clock" in model else None


def _listed(first: Json, arrays: dict[str, Array]) -> tuple[Json, dict[str, Array]]:
    """The predictors as a list, each of which says what kind it is."""
    own = {name: array for name, array in arrays.items() if not name.startswith("measures/")}
    each = [(dict(first), own)]
    for name, other in first["measures"].items():
        each.append((other | {"measure": name}, within(arrays, f"measures/{name}")))
    moved: dict[str, Array] = {}
    for number, (settings, its) in enumerate(each):
        settings.setdefault("shares", {})
        for fit in _with_key(settings, "n_shapes", "specific"):
            fit["basis"] = its["cohort/basis"].tolist()
        settings["kind"] = next((key for key in ("mean", "total") if key in settings), "response")
        if settings["kind"] == "response":
            _describe_courses(settings, its)
        moved |= under(f"predictors/{number}", its)
    return {"predictors": [settings for settings, _ in each]}, moved


def _describe_courses(settings: Json, arrays: dict[str, Array]) -> None:
    settings["onset"] = 0.0
    if within(arrays, "course0"):
        settings["courses"] = [{"even_share": EVEN_SHARE, "drift": 0.0}] * len(settings["tails"])
        return
    model = with_delays(Predictor.unpack(settings | {"courses": []}, arrays), "A course")
    courses = [_smooth_course(model, number) for number in range(len(model.tails))]
    settings["courses"] = [keyed(course, TRUST_IN_COURSE) for course in courses]
    for number, course in enumerate(courses):
        arrays |= under(f"course{number}", keyed(course, COURSE))


def _smooth_course(model: CurePredictor, number: int) -> Course:
    """Format 1 has no life tables. The fit's mean curve stands in, and so corrects nothing.

    Its count of responses is read from how sure the fit is of the level of the rate.
    """
    parameters = model.parameters(model.encoding.typical_codes(N_PEOPLE), model.arms.labels[number])
    times = np.linspace(0.02, 1, N_ENDS) ** 2 * model.tails[number].horizon
    seen = np.unique(model.clock.end(times))
    ends = np.concatenate([seen, seen[-1] * BEYOND, [seen[-1] * BEYOND[-1] ** 2]])
    rates = response_rate(model.family, parameters, ends / model.clock.scale).mean(axis=1)
    responded = np.append(0.0, rates)
    hazard = -np.log1p(-responded)

    output, column, term = model.anchor.design.layout
    variance = np.square(model.anchor.root[(output == 0) & (column == 0) & (term == 0)]).sum()
    shares = responded[: len(seen) + 1] / responded[len(seen)]
    return Course(
        ends=np.append(0.0, ends),
        observed=hazard,
        expected=hazard,
        counts=shares / variance / len(model.tails),
        staying=np.ones(len(shares)),
        even_share=0.0,
        drift=SMOOTHED,
    )


def _with_key(settings: Json, *keys: str) -> Iterator[dict[str, Json]]:
    """Every dict within some settings that has all of the keys."""
    if isinstance(settings, dict):
        if all(key in settings for key in keys):
            yield settings
        settings = list(settings.values())
    if isinstance(settings, list):
        for inner in settings:
            yield from _with_key(inner, *keys)
