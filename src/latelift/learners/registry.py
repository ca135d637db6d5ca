"""The built-in learners and delay families by name, and fits to and from their saved form."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import TypeVar, get_args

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
from latelift.response.transformation import Transformation
from latelift.storage.archive import under, within
from latelift.types import Json

T = TypeVar("T")

BuiltInLearner = Additive | Boosted | CFRDF | TDF
BuiltInFamily = Weibull | Exponential | LogNormal | LogLogistic | Transformation | Kernel | Mixture
BuiltInFit = AdditiveFit | BoostedFit | NeuralFit

LEARNERS: dict[str, type[BuiltInLearner]] = {kind.name: kind for kind in get_args(BuiltInLearner)}
FAMILIES: dict[str, type[BuiltInFamily]] = {kind.name: kind for kind in get_args(BuiltInFamily)}
FITS: dict[str, type[BuiltInFit]] = {fit.kind: fit for fit in get_args(BuiltInFit)}
CONTENDERS = (Weibull, Exponential, LogNormal, LogLogistic, Transformation, Mixture)  # for "auto"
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
    if option == "auto":
        return [family() for family in CONTENDERS]
    if isinstance(option, str) and option in FAMILIES:
        return [FAMILIES[option]()]
    raise InputError(
        f"delay must be one of {listing(['auto', *FAMILIES])} or a Family, not {option!r}."
    )


def configured(option: object, setting: str, value: object) -> object:
    """A learner or a family, or its name, with one setting changed."""
    part = PARTS[option]() if isinstance(option, str) and option in PARTS else option
    names = []
    if is_dataclass(part) and not isinstance(part, type):
        names = [field.name for field in fields(part)]
        if setting in names:
            return replace(part, **{setting: value})
    raise InputError(f"{option!r} has no setting {setting!r}. It has {listing(names) or 'none'}.")


def describe(option: LearnerOption | DelayOption) -> Json:
    """A learner or delay option as JSON. Only built-in ones have such a form."""
    if isinstance(option, str):
        return option
    if isinstance(option, Stack):
        return describe(list(option.learners))
    if isinstance(option, list | tuple):
        return [describe(member) for member in option]
    part = _built_in(option, PARTS)
    settings = {field.name: getattr(part, field.name) for field in fields(part)}
    return {"name": part.name, "settings": settings}


def restore(described: Json) -> object:
    """The option that `describe` was given."""
    if isinstance(described, list):
        return [restore(member) for member in described]
    if isinstance(described, str):
        return described
    return restore_part(described, PARTS)


def restore_part(described: Json, known: Mapping[str, type[T]]) -> T:
    """One learner or family, which must be of a `known` kind."""
    settings = {name: _tupled(value) for name, value in described["settings"].items()}
    return known[described["name"]](**settings)


def save_fit(fit: Fit) -> Saved:
    if type(fit) is not StackFit:
        built_in = _built_in(fit, FITS)
        settings, arrays = built_in.save()
        return {"kind": built_in.kind, "settings": settings}, arrays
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


def _built_in(thing: object, known: Mapping[str, type[T]]) -> T:
    """A user's subclass is not built in, as it would be read back as its parent."""
    for kind in known.values():
        if type(thing) is kind:
            return thing
    raise InputError(
        f"Only the built-in learners and delay families can be saved, and "
        f"{type(thing).__name__} is not one. The model still predicts in this process."
    )
