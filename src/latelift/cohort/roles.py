"""Which column plays which part, and the checks that need no rows."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import compress, takewhile
from numbers import Real
from typing import NamedTuple

import pandas as pd

from latelift.cohort.definition import Definition
from latelift.cohort.due import Due, checked_due
from latelift.declared_roles import COLUMN_ROLES, DeclaredRoles
from latelift.errors import Doubt, InputError, listing
from latelift.tables.formats import Formats

MOST_FEATURES = 1_000
SECONDS = {
    "seconds": 1,
    "minutes": 60,
    "hours": 3_600,
    "days": 86_400,
    "weeks": 604_800,
    "months": 2_629_800,
    "years": 31_557_600,
}
FIRST = "(first event)"  # the column of each person's first event, which joining a log adds
PACKED = "(events)"  # and that of all of their events
PAST = ("past_amount", "past_count", "past_recency")

_TIMING = ("start", "response", "end", "duration", "event", "outcome")
_WAYS = ({"start", "response"}, {"duration", "event"}, {"start", "end", "event"}, {"outcome"})
_WAYS_WITH_METRICS: tuple[set[str], ...] = (*_WAYS, {"start"}, set())
_MOMENTS = ("entry", "last_negative")
_ARMS = ("treatment", "dose", "treated_at")
_EXCLUSIVE = (*_ARMS, *_TIMING, "competing", "received", *_MOMENTS)  # a column each
_NOT_WITH_LANDMARK = ("outcome", "propensity", "strata", "received", "reported")
_HARMLESS_FEATURES = ("duration", "response", "end", "id")  # such a slip is mended, not refused
_CODES = ("event_value", "competing_value", "censored_value")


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
    """The options of `Cohort.from_events` that are about its log.

    Each event is packed as its time, its amount, and then the `marks`: (metric, mark) pairs.
    """

    time: Hashable
    amount: Hashable = None
    past: float | None = None
    cap: float | None = None
    marks: Sequence[tuple[str, str]] = ()

    def __post_init__(self) -> None:
        if self.time is None:
            raise InputError("Name the column of the events' times as time (--time).")
        for option, value in (("past", self.past), ("cap", self.cap)):
            if value is not None and not _is_below(value, 1e300):
                raise InputError(f"{option} must be a number, 0 or more, not {value!r}.")
        if self.cap is not None and self.amount is None:
            raise InputError("cap limits amounts, so name their column as amount.")

    @property
    def width(self) -> int:
        return 2 + len(self.marks)

    def columns(self, id: Hashable, metrics: Mapping[str, Definition]) -> dict[Hashable, str]:
        """The columns to read in the log, each with what it was given as."""
        own = {"id": id, "time": self.time, "amount": self.amount}
        found = {column: f"the events' {role}" for role, column in own.items()}
        for name, metric in metrics.items():
            for column in metric.event_columns():
                found.setdefault(column, f"a column of the log for metric {name!r}")
        found.pop(None, None)
        return found


class Restart(NamedTuple):
    """Times are read from so long `after` each start. So many rows are `left_out` for it."""

    after: float = 0.0
    left_out: int = 0


@dataclass(frozen=True, kw_only=True)
class Roles(DeclaredRoles):
    """The declared roles, checked, with what reading the tables adds to them.

    `until` looks at the table as it stood earlier: a time where there are timestamps, otherwise
    the longest follow-up. `formats` is filled in from the table's rows, and so are the `spans`:
    those of the `aged` columns that are times since the start, and not dates. So is
    `records_end`, where some cut-off is open.
    """

    metrics: Mapping[str, Definition] = field(default_factory=dict)
    event_value: tuple[Hashable, ...] = ()
    competing_value: tuple[Hashable, ...] = ()
    censored_value: tuple[Hashable, ...] = ()
    due: Due = None
    log: Log | None = None
    until: pd.Timestamp | str | float | None = None
    formats: Formats = field(default_factory=Formats)
    spans: tuple[Hashable, ...] = ()
    restart: Restart = field(default_factory=Restart)
    records_end: pd.Timestamp | None = None

    def __post_init__(self) -> None:
        for option in ("features", "keep", "categorical", "strata"):
            object.__setattr__(self, option, _names(option, getattr(self, option)))
        for option in _CODES:
            object.__setattr__(self, option, _listed(getattr(self, option)))
        object.__setattr__(self, "metrics", _named_metrics(self.metrics))
        object.__setattr__(self, "due", checked_due(self.due, self.unit))
        self._check_landmark()
        self._check_arms()
        self._check_timing()
        self._check_trial()
        self._check_moments()
        self._check_options()
        self._check_repeated()
        self._check_metrics()

    def _check_landmark(self) -> None:
        if (self.treated_at is None) != (self.landmark is None):
            raise InputError(
                "treated_at and landmark go together: people are compared by whether they had been "
                "treated by that time."
            )
        if self.landmark is None:
            return
        if not (self.landmark and _is_below(self.landmark, 1e9)):
            raise InputError(f"landmark must be a time above 0, not {self.landmark!r}.")
        for option in (*_NOT_WITH_LANDMARK, *self.moments):
            if getattr(self, option) not in (None, ()):
                raise InputError(f"treated_at and landmark do not go with {option}.")
        if self.start is None and self.duration is None:
            raise InputError("A landmark needs each row's time: give start or duration.")

    def _check_arms(self) -> None:
        if sum(getattr(self, role) is not None for role in _ARMS) != 1:
            raise InputError(
                "Name the column of arms as treatment, or of amounts as dose, or of times of "
                "treatment as treated_at (one)."
            )
        if self.propensity is not None and not isinstance(self.propensity, Mapping | str):
            raise InputError(
                "propensity must map each arm to a number or to a column's name, or name one "
                "column of the chance of the arm that each row got."
            )
        for option in ("propensity", "received"):
            if getattr(self, option) is not None and self.dose is not None:
                raise InputError(f"{option} needs discrete arms. Leave it out with dose.")
        if isinstance(self.due, Mapping) and self.dose is not None:
            raise InputError("due by arm needs discrete arms. With dose, give one list for all.")
        if self.strata and (self.dose is not None or self.observational):
            raise InputError(
                "strata are for arms that were drawn at random within them. With dose or "
                "observational, give those columns as features."
            )
        if self.treatment in self.strata:
            raise InputError(f"Column {self.treatment!r} is the treatment. Take it out of strata.")

    def _check_timing(self) -> None:
        given = {role for role in _TIMING if getattr(self, role) is not None}
        if given not in (_WAYS_WITH_METRICS if self.metrics else _WAYS):
            raise InputError(
                "Say what happened in one of four ways: start, response and cutoff; duration and "
                "event; start, end and event; or outcome. Or name metrics. You gave "
                f"{', '.join(sorted(given)) or 'none of these'}."
            )
        if not isinstance(self.cutoff, Hashable):
            raise InputError("cutoff must be one time, or the name of a column of times.")
        if self.cutoff is not None and self.start is None:
            raise InputError("cutoff goes with start and response. Durations already end at it.")
        if self.due is not None and self.start is None and self.duration is None:
            raise InputError("due is about responses that come late. It needs start or duration.")
        if self.start is not None and str(self.unit) not in SECONDS:
            raise InputError(f"unit must be one of {listing(SECONDS)}, not {self.unit!r}.")
        if self.lag is not None and not _is_below(self.lag, 1e9):
            raise InputError(f"lag must be a time of 0 or more, in {self.unit}, not {self.lag!r}.")
        if self.lag is not None and self.reported is not None:
            raise InputError("Give reported or lag, not both.")
        needless_lag = self.lag is not None and (self.start is None or self.end is not None)
        if needless_lag or (self.reported is not None and self.response is None):
            raise InputError("reported and lag go with start, response and cutoff.")

    def _check_trial(self) -> None:
        for option in _CODES:
            if getattr(self, option) and self.event is None:
                raise InputError(f"{option} names codes of the column given as event. Give event.")
        if self.competing is not None and self.competing_value:
            raise InputError("Give competing or competing_value, not both.")
        if self.competes and not (self.own_measure == "response" and self.reported is None):
            raise InputError(
                "A competing event needs a first response with its time, or a log of events. It "
                "does not go with outcome or reported; lag may stand in for reported."
            )
        if self.count is not None and self.log is not None:
            raise InputError("With a log of events, each row is one person. Leave count out.")

    def _check_moments(self) -> None:
        others = {
            "outcome": self.outcome is not None,
            "a log of events": self.log is not None,
            "metrics of other columns": bool(self.metric_columns()),
            "dose": self.dose is not None,
            "reported": self.reported is not None,
            "received": self.received is not None and self.entry is not None,
        }
        if self.last_negative is not None:
            others |= {
                "entry": self.entry is not None,
                "lag": self.lag is not None,
                "resolution, as a visit's time is exact": bool(self.resolution),
                "competing events, which hide any response since the last visit": self.competes,
            }
        for role in reversed(self.moments):
            for other in compress(others, others.values()):
                raise InputError(
                    f"{role} is about one first response in discrete arms, and does not go with "
                    f"{other}."
                )
            if self.own_measure != "response":
                raise InputError(f"{role} needs a first response: give response, or event.")

    def _check_options(self) -> None:
        switches = {
            "desirable": self.desirable,
            "dayfirst": self.dayfirst or False,
            "observational": self.observational,
        }
        for option, value in switches.items():
            if value not in (True, False):
                raise InputError(f"{option} must be True or False, not {value!r}.")
        if self.invalid not in ("raise", "drop"):
            raise InputError(f"invalid must be 'raise' or 'drop', not {self.invalid!r}.")
        step = self.resolution
        if step is not None and not _is_below(step, float("inf")):
            raise InputError(f"resolution must be a positive step, or 0 for exact, not {step!r}.")

    def _check_repeated(self) -> None:
        if self.repeated not in ("raise", "first"):
            raise InputError(f"repeated must be 'raise' or 'first', not {self.repeated!r}.")
        if self.repeated == "raise":
            return
        if self.id is None or self.start is None:
            raise InputError(
                "repeated='first' needs id and start, to know each person's first exposure. It "
                "does not go with duration or outcome; give an outcome as a Mean instead."
            )
        if self.count is not None:
            raise InputError("With repeated='first', each id is one person. Leave count out.")

    def _check_metrics(self) -> None:
        if self.own_measure is None and not self.desirable:
            raise InputError("desirable is about a response or an outcome. Give it to each metric.")
        for name, metric in self.metrics.items():
            if name in self.role_measures:
                raise InputError(f"The cohort has its own metric {name!r}. Give another name.")
            if metric.needs_log() and self.log is None:
                raise InputError(
                    f"Metric {name!r} needs a log of events. Use Cohort.from_events (--events)."
                )
            if metric.date_columns() and (self.start is None or self.end is not None):
                raise InputError(
                    f"Metric {name!r} reads dates, so the cohort needs start and cutoff. It does "
                    "not go with duration, end or outcome; give an outcome as a Mean instead."
                )

    @property
    def chances(self) -> Mapping[Hashable, float | str]:
        """What `propensity` states, by what it is the chance of."""
        if isinstance(self.propensity, str):
            return {"the arm received": self.propensity}
        return self.propensity or {}

    @property
    def arm_column(self) -> Hashable:
        return next(getattr(self, role) for role in _ARMS if getattr(self, role) is not None)

    @property
    def competes(self) -> bool:
        return self.competing is not None or bool(self.competing_value)

    @property
    def moments(self) -> dict[str, Hashable]:
        """The columns, by role, that say how a first response was watched for."""
        given = {role: getattr(self, role) for role in _MOMENTS}
        return {role: column for role, column in given.items() if column is not None}

    @property
    def aged(self) -> dict[str, Hashable]:
        """The columns, by role, that may hold either dates or times since the start."""
        return self.moments | ({} if self.treated_at is None else {"treated_at": self.treated_at})

    @property
    def own_measure(self) -> str | None:
        """The name of what the roles themselves say happened; None where only metrics do."""
        if self.outcome is not None:
            return "outcome"
        return None if self.response is None and self.event is None else "response"

    @property
    def role_measures(self) -> list[str]:
        """The measures that have roles of their own, and so names that no metric may take."""
        given = {
            self.own_measure: self.own_measure is not None,
            "competing": self.competes,
            "received": self.received is not None,
        }
        return [str(name) for name, present in given.items() if present]

    @property
    def measures(self) -> list[str]:
        """Every name that `measure` may take. The first is the default."""
        names = [self.own_measure] if self.own_measure else []
        if self.log is not None:
            names += ["count"] if self.log.amount is None else ["count", "amount"]
        return list(dict.fromkeys([*names, *self.metrics, *self.role_measures]))

    @property
    def dated(self) -> list[Hashable]:
        """The columns of times. The cut-off may be a time itself."""
        names = [self.start, self.response, self.end, self.cutoff, self.reported]
        if self.response is not None:
            names.append(self.competing)
        for metric in self.metrics.values():
            names += metric.date_columns()
        names += [name for name in self.aged.values() if name not in self.spans]
        return [name for name in dict.fromkeys(names) if name is not None]

    def bare(self) -> "Roles":
        """The roles of the start and the cut-off alone. The start stands in for a response."""
        return replace(self, response=self.start, reported=None, competing=None, metrics={})

    def columns(self) -> dict[str, Hashable]:
        """The columns that have a role other than feature, kept or a metric's, by that role."""
        named = {role: getattr(self, role) for role in COLUMN_ROLES}
        for arm, chance in self.chances.items():
            if isinstance(chance, str):
                named[f"propensity of {arm}"] = chance
        return {role: column for role, column in named.items() if column is not None}

    def metric_columns(self) -> dict[Hashable, str]:
        """The people's columns that metrics read, each with the name of one that does."""
        return {c: name for name, metric in self.metrics.items() for c in metric.people_columns()}

    def wanted(self) -> list[str]:
        """Every name or pattern that may stand in the table's header."""
        names = [*self.columns().values(), *self.metric_columns(), *self.strata, self.cutoff]
        return [str(name) for name in (*names, *self.features, *self.keep) if name is not None]

    def used(self, header: Sequence[Hashable]) -> list[Hashable]:
        """The columns that resolved roles read."""
        names = [*self.columns().values(), *self.metric_columns(), *self.strata]
        if isinstance(self.cutoff, str) and self.cutoff in header:
            names.append(self.cutoff)
        return list(dict.fromkeys([*names, *self.features, *self.keep]))

    def resolved(self, header: Sequence[Hashable]) -> tuple["Roles", list[Doubt]]:
        """These roles checked against a header, with patterns replaced by the names they match."""
        self._require_columns(header)
        taken = [*self.columns().values(), *self.metric_columns(), *self.keep, self.cutoff]
        features, doubts = self._without_clashes(_matched(self.features, "features", header, taken))
        if len(features) > MOST_FEATURES:
            raise InputError(
                f"There are {len(features):,} features, and the limit is {MOST_FEATURES:,}. "
                "Keep those that may bear on the treatment or the response."
            )
        categorical = _matched(self.categorical, "categorical", header, ())
        roles = replace(self, features=features, categorical=categorical)
        doubled = [name for name in roles.used(header) if list(header).count(name) > 1]
        if doubled:
            raise InputError(f"More than one column is named {listing(doubled)}. Rename them.")
        return roles, doubts

    def _require_columns(self, header: Sequence[Hashable]) -> None:
        named = self.columns()
        for role, column in named.items():
            require_column(column, role, header)
        for role in ("keep", "strata"):
            for column in getattr(self, role):
                require_column(column, role, header)
        for column, name in self.metric_columns().items():
            require_column(column, f"a column of the people for metric {name!r}", header)
        first_role: dict[Hashable, str] = {}
        for role in filter(named.__contains__, _EXCLUSIVE):
            earlier = first_role.setdefault(named[role], role)
            if earlier != role:
                raise InputError(
                    f"Column {named[role]!r} is both the {earlier} and the {role}. "
                    "Give each role its own column."
                )

    def _without_clashes(self, features: list[Hashable]) -> tuple[list[Hashable], list[Doubt]]:
        """The features, less any that plainly has another role."""
        named = self.columns()
        others = [(role, named.get(role)) for role in (*_EXCLUSIVE, "id", "reported")]
        others += [(f"metric {name!r}", c) for c, name in self.metric_columns().items()]
        remedy = "Take it out of features."
        doubts = []
        for role, column in others:
            if column not in features:
                continue
            clash = f"Column {column!r} is the {role}, so it cannot be a feature."
            if role not in _HARMLESS_FEATURES:
                raise InputError(f"{clash} {remedy}")
            features = [name for name in features if name != column]
            doubts.append(Doubt("features", f"{clash} It was left out.", remedy))
        return features, doubts


def _is_below(value: object, limit: float) -> bool:
    """Whether it is a number from 0 up to, but not, the limit."""
    return isinstance(value, Real) and 0 <= float(value) < limit


def _listed(given: object) -> tuple[Hashable, ...]:
    """One value, several or none, as a tuple."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(given)
    return () if given is None else (given,)


def _names(option: str, given: object) -> tuple[Hashable, ...]:
    names = _listed(given)
    if not all(isinstance(name, Hashable) for name in names):
        raise InputError(f"{option} must be names of columns, not their values.")
    return tuple(dict.fromkeys(names))


def _named_metrics(given: object) -> dict[str, Definition]:
    if given is None:
        return {}
    example = "{'revenue': Total('total')}"
    if not isinstance(given, Mapping):
        raise InputError(f"metrics must map names to metrics, as in {example}.")
    for name, metric in given.items():
        if not (isinstance(name, str) and name and isinstance(metric, Definition)):
            raise InputError(
                f"metrics must map names to metrics, as in {example}, not {name!r} to {metric!r}."
            )
    return dict(given)


def _matched(
    names: Sequence[Hashable], role: str, header: Sequence[Hashable], taken: Sequence[Hashable]
) -> list[Hashable]:
    """Names, and the columns without another role that patterns match. Sorted, so order is moot."""
    found = set()
    for name in names:
        matches = [name] if name in header else []
        if not matches and isinstance(name, str):
            matches = [c for c in header if fnmatchcase(str(c), name) and c not in taken]
        if not matches:
            require_column(name, role, header)
        found.update(matches)
    return sorted(found, key=str)


def require_column(column: Hashable, role: str, header: Sequence[Hashable]) -> None:
    if not isinstance(column, Hashable):
        raise InputError(f"{role} must be the name of a column, not a {type(column).__name__}.")
    if column not in header:
        header = list(takewhile(lambda name: name != FIRST, header))  # the rest come from a log
        by_lowercase = {str(name).lower(): name for name in header}
        close = get_close_matches(str(column).lower(), by_lowercase, n=1)
        hint = f" Did you mean {by_lowercase[close[0]]!r}?" if close else ""
        raise InputError(
            f"No column matches {column!r}, given as {role}.{hint} "
            f"The columns are {listing(header, 30)}."
        )
