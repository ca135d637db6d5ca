"""The built-in learners and delay families by name, and fits to and from their saved form."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

from latelift.cohort.arms import Arms
from latelift.cohort.encoding import Encoding
from latelift.errors import InputError, listing
from latelift.learners.additive import Additive, AdditiveFit
from latelift.learners.boosted import Boosted, BoostedFit
from latelift.learners.neural import CFRDF, TDF, NeuralFit
from latelift.learners.protocol import Fit, Learner, Saved
from latelift.learners.stack import Stack, StackFit
from latelift.response.families import Exponential, Family, LogLogistic, LogNormal, Weibull
from latelift.response.kernel import Kernel
from latelift.response.mixture import Mixture
from latelift.storage.archive import under, within
from latelift.types import Json

LEARNERS: dict[str, Any] = {kind.name: kind for kind in (Additive, Boosted, CFRDF, TDF)}
FITS: dict[str, Any] = {fit.kind: fit for fit in (AdditiveFit, BoostedFit, NeuralFit)}
FAMILIES: dict[str, Any] = {
    family.name: family
    for family in (Weibull, Exponential, LogNormal, LogLogistic, Kernel, Mixture)
}


PARTS = LEARNERS | FAMILIES

LearnerOption = str | Learner | Sequence[str | Learner]
DelayOption = str | Family


def learner_from(option: LearnerOption, arms: Arms) -> Learner:
    """The learner that an option asks for. "auto" is additive plus boosted; for doses, additive."""
    if isinstance(option, list | tuple):
        return Stack([learner_from(member, arms) for member in option])
    if option == "auto":
        return Additive() if arms.continuous else Stack([Additive(), Boosted()])
    if isinstance(option, str) and option in LEARNERS:
        return LEARNERS[option]()
    if isinstance(option, Stack):
        return learner_from(list(option.learners), arms)
    is_class = isinstance(option, type)
    is_estimator = hasattr(option, "predict")  # scikit-learn's have a `fit` of another kind
    if isinstance(option, Learner) and not is_class and not is_estimator:
        return option
    raise InputError(
        f"learner must be one of {listing(['auto', *LEARNERS])}, a latelift learner, or a list of "
        f"these, not {option!r}."
    )


def families_from(option: DelayOption) -> list[Family]:
    """The families to choose among."""
    if isinstance(option, Family):
        return [option]
    if isinstance(option, str) and option in ("auto", *FAMILIES):
        return [family() for name, family in FAMILIES.items() if option in ("auto", name)]
    raise InputError(
        f"delay must be one of {listing(['auto', *FAMILIES])} or a Family, not {option!r}."
    )


def configured(option: object, setting: str, value: object) -> object:
    """A learner or a family, or its name, with one setting changed."""
    part: Any = option
    if isinstance(option, str) and option in PARTS:
        part = PARTS[option]()
    names = [field.name for field in fields(part)] if is_dataclass(part) else []
    if setting not in names:
        raise InputError(
            f"{option!r} has no setting {setting!r}. It has {listing(names) or 'none'}."
        )
    return replace(part, **{setting: value})


def describe(option: Any) -> Json:
    """A learner or delay option as JSON. Only built-in ones have such a form."""
    if isinstance(option, str):
        return option
    if isinstance(option, Stack):
        return describe(list(option.learners))
    if isinstance(option, list | tuple):
        return [describe(member) for member in option]
    _require_built_in(option, PARTS)
    settings = {field.name: getattr(option, field.name) for field in fields(option)}
    return {"name": option.name, "settings": settings}


def restore(described: Json) -> Any:
    """The option that `describe` was given."""
    if isinstance(described, list):
        return [restore(member) for member in described]
    if isinstance(described, str):
        return described
    settings = {name: _tupled(value) for name, value in described["settings"].items()}
    return PARTS[described["name"]](**settings)


def save_fit(fit: Any) -> Saved:
    if type(fit) is not StackFit:
        _require_built_in(fit, FITS)
        settings, arrays = fit.save()
        return {"kind": fit.kind, "settings": settings}, arrays
    members = []
    arrays = {"weights": fit.weights}
    for k, member in enumerate(fit.fits):
        member_settings, member_arrays = save_fit(member)
        members.append(member_settings)
        arrays |= under(str(k), member_arrays)
    return {"kind": fit.kind, "names": fit.names, "fits": members}, arrays


def load_fit(saved: Saved, encoding: Encoding, arms: Arms) -> Fit:
    about, arrays = saved
    if about["kind"] != StackFit.kind:
        return FITS[about["kind"]].load((about["settings"], arrays), encoding, arms)
    fits = [
        load_fit((member, within(arrays, str(k))), encoding, arms)
        for k, member in enumerate(about["fits"])
    ]
    return StackFit(about["names"], arrays["weights"], fits)


def _tupled(value: Json) -> object:
    """JSON has only lists, where frozen settings hold tuples."""
    return tuple(map(_tupled, value)) if isinstance(value, list) else value


def _require_built_in(thing: object, known: Mapping[str, type]) -> None:
    if type(thing) not in known.values():
        raise InputError(
            f"Only the built-in learners and delay families can be saved, and "
            f"{type(thing).__name__} is not one. The model still predicts in this process."
        )
