"""Which column plays which part, and the checks that need no rows."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from numbers import Real
from typing import Any

from latelift.errors import Doubt, InputError, listing
from latelift.tables.formats import Formats

MOST_FEATURES = 1_000
SECONDS = {"seconds": 1, "minutes": 60, "hours": 3_600, "days": 86_400, "weeks": 604_800}
SECONDS |= {"months": 2_629_800, "years": 31_557_600}
_TIMING = ("start", "response", "end", "duration", "event", "outcome")
_WAYS = ({"start", "response"}, {"duration", "event"}, {"start", "end", "event"}, {"outcome"})
_NAMED = ("treatment", "dose", *_TIMING, "competing", "received")
_CODES = ("event_value", "competing_value", "censored_value")
_DESIGN = ("weight", "cluster", "id", "reported", "count")
FIRST, PACKED = "(first event)", "(events)"  # the columns that joining a log adds
PAST = ("past_amount", "past_count", "past_recency")


def pace(theirs: str, ours: str, owner: str) -> float:
    """How many of our units make one of the `owner`'s."""
    if theirs == ours:
        return 1.0
    if not {theirs, ours} <= SECONDS.keys():
        raise InputError(
            f"{owner} is in {theirs} and the cohort in {ours}, and one cannot be converted to the "
            f"other. Give both the same unit, or each one of {listing(SECONDS)}."
        )
    return SECONDS[theirs] / SECONDS[ours]


@dataclass(frozen=True)
class Log:
    """The options of `Cohort.from_events` that are about its log."""

    time: Hashable
    amount: Hashable = None
    past: float | None = None
    cap: float | None = None

    def __post_init__(self) -> None:
        if self.time is None:
            raise InputError("Name the column of the events' times as time (--time).")
        for option, value in (("past", self.past), ("cap", self.cap)):
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) < 1e300):
                raise InputError(f"{option} must be a number, 0 or more, not {value!r}.")
        if self.cap is not None and self.amount is None:
            raise InputError("cap limits amounts, so name their column as amount.")

    def columns(self, id: Hashable, header: Sequence[Hashable] | None = None) -> list[Hashable]:
        """The log's own columns, checked against its `header` if there is one."""
        named = {"id": id, "time": self.time, "amount": self.amount}
        used = {role: name for role, name in named.items() if name is not None}
        for role, name in used.items() if header is not None else ():
            _require(name, f"the events' {role}", header or ())
        return list(used.values())


@dataclass(frozen=True)
class Roles:
    """The options of `Cohort.from_frame`, which describes them.

    `until` looks at the table as it stood earlier: a time where there are timestamps, otherwise
    the longest follow-up. `formats` is filled in from the table's rows.
    """

    treatment: Hashable = None
    control: Hashable = None
    features: Sequence[Hashable] = ()
    start: Hashable = None
    response: Hashable = None
    cutoff: Any = None
    unit: str = "days"
    duration: Hashable = None
    event: Hashable = None
    outcome: Hashable = None
    dose: Hashable = None
    weight: Hashable = None
    cluster: Hashable = None
    propensity: Mapping[Hashable, Any] | None = None
    id: Hashable = None
    keep: Sequence[Hashable] = ()
    desirable: bool = True
    resolution: float | None = None
    invalid: str = "raise"
    categorical: Sequence[Hashable] = ()
    dayfirst: bool | None = None
    reported: Hashable = None
    lag: float | None = None
    end: Hashable = None
    event_value: Any = None
    competing_value: Any = None
    censored_value: Any = None
    competing: Hashable = None
    received: Hashable = None
    count: Hashable = None
    log: Any = None
    until: Any = None
    formats: Formats = field(default_factory=Formats)

    def __post_init__(self) -> None:
        for option in ("features", "keep", "categorical"):
            names = getattr(self, option)
            if isinstance(names, str) or not isinstance(names, Iterable):
                names = [] if names is None else [names]
            names = list(names)
            if not all(isinstance(name, Hashable) for name in names):
                raise InputError(f"{option} must be names of columns, not their values.")
            object.__setattr__(self, option, tuple(dict.fromkeys(names)))
        if (self.treatment is None) == (self.dose is None):
            raise InputError("Name the column of arms as treatment, or of amounts as dose (one).")
        given = {role for role in _TIMING if getattr(self, role) is not None}
        if given not in _WAYS:
            raise InputError(
                "Say what happened in one of four ways: start, response and cutoff; duration and "
                "event; start, end and event; or outcome. You gave "
                f"{', '.join(sorted(given)) or 'none of these'}."
            )
        self._check_trial()
        if not isinstance(self.cutoff, Hashable):
            raise InputError("cutoff must be one time, or the name of a column of times.")
        for option, value in (("desirable", self.desirable), ("dayfirst", self.dayfirst or False)):
            if value not in (True, False):
                raise InputError(f"{option} must be True or False, not {value!r}.")
        if self.cutoff is not None and self.start is None:
            raise InputError("cutoff goes with start and response. Durations already end at it.")
        if self.start is not None and str(self.unit) not in SECONDS:
            raise InputError(f"unit must be one of {listing(SECONDS)}, not {self.unit!r}.")
        if self.lag is not None and not (isinstance(self.lag, Real) and 0 <= float(self.lag) < 1e9):
            raise InputError(f"lag must be a time of 0 or more, in {self.unit}, not {self.lag!r}.")
        if (late := (self.reported is not None) + (self.lag is not None)) > (
            self.response is not None
        ):
            both = "Give reported or lag, not both." if late > 1 else ""
            raise InputError(both or "reported and lag go with start, response and cutoff.")
        if self.invalid not in ("raise", "drop"):
            raise InputError(f"invalid must be 'raise' or 'drop', not {self.invalid!r}.")
        step = self.resolution
        if step is not None and not (isinstance(step, Real) and 0 <= float(step) < float("inf")):
            raise InputError(f"resolution must be a positive step, or 0 for exact, not {step!r}.")
        if self.propensity is not None and not isinstance(self.propensity, Mapping):
            raise InputError("propensity must map each arm to a number or to a column's name.")
        if self.propensity is not None and self.dose is not None:
            raise InputError("propensity needs discrete arms. Leave it out with dose.")

    def _check_trial(self) -> None:
        for option in _CODES:
            codes = getattr(self, option)
            listed = isinstance(codes, Iterable) and not isinstance(codes, str)
            codes = tuple(codes) if listed else () if codes is None else (codes,)
            object.__setattr__(self, option, codes)
            if codes and self.event is None:
                raise InputError(f"{option} names codes of the column given as event. Give event.")
        if self.competing is not None and self.competing_value:
            raise InputError("Give competing or competing_value, not both.")
        if self.competes and (self.outcome, self.reported, self.log) != (None,) * 3:
            raise InputError(
                "A competing event needs a first response with its time. It does not go with "
                "outcome, reported or a log of events; lag may stand in for reported."
            )
        if self.count is not None and self.log is not None:
            raise InputError("With a log of events, each row is one person. Leave count out.")
        if self.received is not None and self.dose is not None:
            raise InputError("received needs discrete arms. Leave it out with dose.")

    @property
    def competes(self) -> bool:
        return self.competing is not None or bool(self.competing_value)

    @property
    def dated(self) -> list[Hashable]:
        """The columns of times. The cut-off may be a time itself."""
        dates = self.competing if self.response is not None else None
        names = (self.start, self.response, self.end, self.cutoff, self.reported, dates)
        return [name for name in names if name is not None]

    def columns(self) -> dict[str, Hashable]:
        """The columns that have a role other than feature or kept, by that role."""
        named = {role: getattr(self, role) for role in _NAMED + _DESIGN}
        chances = (self.propensity or {}).items()
        named |= {f"propensity of {arm}": c for arm, c in chances if isinstance(c, str)}
        return {role: column for role, column in named.items() if column is not None}

    def wanted(self) -> list[str]:
        """Every name or pattern that may stand in the table's header."""
        names = (*self.columns().values(), self.cutoff, *self.features, *self.keep)
        return [str(name) for name in names if name is not None]

    def resolved(self, header: Sequence[Hashable]) -> tuple["Roles", list[Doubt]]:
        """These roles checked against a header, with patterns replaced by the names they match."""
        named = self.columns()
        for role, column in (*named.items(), *(("keep", name) for name in self.keep)):
            _require(column, role, header)
        seen: dict[Hashable, str] = {}
        for role in _NAMED:
            if role in named and seen.setdefault(named[role], role) != role:
                raise InputError(
                    f"Column {named[role]!r} is both the {seen[named[role]]} and the {role}. "
                    "Give each role its own column."
                )
        taken = [*named.values(), *self.keep, self.cutoff]
        features = _matched(self.features, "features", header, taken)
        doubts = []
        for role in (*_NAMED, "id", "reported"):
            if named.get(role) not in features:
                continue
            clash = f"Column {named[role]!r} is the {role}, so it cannot be a feature."
            if role not in ("duration", "response", "end", "id"):
                raise InputError(f"{clash} Take it out of features.")
            features.remove(named[role])
            doubts.append(
                Doubt("features", f"{clash} It was left out.", "Take it out of features.")
            )
        if len(features) > MOST_FEATURES:
            raise InputError(
                f"There are {len(features):,} features, and the limit is {MOST_FEATURES:,}. "
                "Keep those that may bear on the treatment or the response."
            )
        categorical = _matched(self.categorical, "categorical", header, ())
        roles = replace(self, features=features, categorical=categorical)
        if doubled := [name for name in roles.used(header) if list(header).count(name) > 1]:
            raise InputError(f"More than one column is named {listing(doubled)}. Rename them.")
        return roles, doubts

    def used(self, header: Sequence[Hashable]) -> list[Hashable]:
        """The columns that resolved roles read."""
        cutoff = [self.cutoff] if isinstance(self.cutoff, str) and self.cutoff in header else []
        named = [*self.columns().values(), *cutoff, *self.features, *self.keep]
        return list(dict.fromkeys(named))


def _matched(
    names: Sequence[Hashable], role: str, header: Sequence[Hashable], taken: Sequence[Any]
) -> list[Hashable]:
    """Names, and the columns without another role that patterns match. Sorted, so order is moot."""
    found = set()
    for name in names:
        matches = [name] if name in header else []
        if not matches and isinstance(name, str):
            matches = [c for c in header if fnmatchcase(str(c), name) and c not in taken]
        if not matches:
            _require(name, role, header)
        found.update(matches)
    return sorted(found, key=str)


def _require(column: Hashable, role: str, header: Sequence[Hashable]) -> None:
    if not isinstance(column, Hashable):
        raise InputError(f"{role} must be the name of a column, not a {type(column).__name__}.")
    if column not in header:
        by_lowercase = {str(name).lower(): name for name in header}
        close = get_close_matches(str(column).lower(), by_lowercase, n=1)
        hint = f" Did you mean {by_lowercase[close[0]]!r}?" if close else ""
        raise InputError(
            f"No column matches {column!r}, given as {role}.{hint} "
            f"The columns are {listing(header, 30)}."
        )
