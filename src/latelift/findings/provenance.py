"""What made some findings, so that they can be made again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass

from latelift.analysis import Analysis
from latelift.declared_roles import DeclaredRoles
from latelift.tables.inputs import Input
from latelift.version import __version__


@dataclass(frozen=True)
class Provenance:
    """`command` is None for the library, whose `options` are arguments in place of TOML keys."""

    command: str | None
    options: Mapping[str, object]
    inputs: Sequence[Input]
    version: str = __version__

    @staticmethod
    def of(analysis: Analysis, **asked: object) -> "Provenance":
        """The roles and options of an analysis, and those that were `asked` of it."""
        cohort = analysis.cohort
        options = {role.name: getattr(cohort.roles, role.name) for role in fields(DeclaredRoles)}
        options["metrics"] = {
            name: _as_written(each) for name, each in cohort.roles.metrics.items()
        }
        if log := cohort.roles.log:
            options |= {"response": None, "time": log.time, "amount": log.amount}
            options |= {"past": log.past, "cap": log.cap}
        options |= analysis.model.get_params(deep=False) | asked
        given = {name: value for name, value in options.items() if not _is_empty(value)}
        rows = Input.of_rows("the cohort's rows", cohort.given)  # as frames have no file
        return Provenance(None, given, [*cohort.inputs, rows])


def _as_written(metric: object) -> str:
    """A metric as a user would write it, without the settings that are at their defaults."""
    if not is_dataclass(metric):
        return repr(metric)
    settings = [
        f"{setting.name}={_as_written(value)}"
        for setting in fields(metric)
        if setting.repr and (value := getattr(metric, setting.name)) != setting.default
    ]
    return f"{type(metric).__name__}({', '.join(settings)})"


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, list | tuple | dict) and not value)
