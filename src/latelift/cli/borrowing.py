"""The options that name finished studies to borrow from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from latelift.cli.command import Typed
from latelift.cli.source import Source
from latelift.declared_roles import DeclaredRoles
from latelift.errors import InputError, Lack, cannot

if TYPE_CHECKING:
    from latelift.cohort import Cohort
    from latelift.cohort.definition import Definition
    from latelift.model.lenders import Finished

NO_LOG = (
    "A table given as --history comes without its log of events. Give the model that analyze or "
    "fit saved."
)


@dataclass(frozen=True)
class Borrowing:
    history: Annotated[
        list[str] | None,
        Option(help="A finished study: a saved model, or a table with these columns. Repeatable."),
    ] = None
    history_cutoff: Annotated[
        str | None, Option(help="When such a table's records end. Default: its latest time.")
    ] = None
    drift: Annotated[float, Option(help="How far today's pace may lie from the history's.")] = 0.1

    @property
    def paths(self) -> list[Path]:
        return [Path(name) for name in self.history or ()]

    def check(self, typed: Typed) -> None:
        from latelift.storage.archive import is_archive

        if not self.history:
            typed.refuse("drift", "history_cutoff", reason="goes with --history.")
        elif all(map(is_archive, self.history)):
            typed.refuse("history_cutoff", reason="is for a table, not a saved model.")

    def studies(
        self, roles: DeclaredRoles, source: Source | None = None
    ) -> "list[Finished] | None":
        """The argument `history`. Tables are read as `source` is."""
        return [self._study(name, roles, source) for name in self.history or ()] or None

    def _study(self, name: str, roles: DeclaredRoles, source: Source | None) -> "Finished":
        from latelift.loading import load
        from latelift.model import DelayedUplift
        from latelift.storage.archive import is_archive

        if is_archive(name):
            saved = load(name)
            if not isinstance(saved, DelayedUplift):
                raise InputError(f"--history takes a model or a table, and {name} is a policy.")
            return saved
        if source and source.events:
            raise InputError(NO_LOG)
        reading = replace(source, file=name, scheduler=None, sheet=None) if source else Source(name)
        try:
            return self._cohort(reading, roles)
        except InputError as error:
            raise InputError(f"In the history {name}: {error}") from error

    def _cohort(self, reading: Source, today: DeclaredRoles) -> "Cohort":
        """It lends the delays of its first measure, so it needs no columns for anything else."""
        from latelift.cohort import Cohort
        from latelift.cohort.roles import Roles
        from latelift.cohort.timestamps import latest

        roles = replace(
            today,
            features=(),
            keep=(),
            categorical=(),
            propensity=None,
            received=None,
            metrics=_lending_metric(today),
            cutoff=self.history_cutoff or today.cutoff,
        )
        checked = Roles(**vars(roles))
        with reading.people(checked.wanted()) as frame:
            if self.history_cutoff is None and roles.end is not None:
                roles = replace(roles, cutoff=None)
            elif self.history_cutoff is None and roles.start and roles.cutoff not in frame:
                roles = replace(roles, cutoff=latest(frame, checked))
            return Cohort.from_frame(frame, **vars(roles))


def _lending_metric(roles: DeclaredRoles) -> dict[str, "Definition"]:
    """The first of the metrics, where the roles themselves say nothing of what happened."""
    if not roles.metrics or roles.response or roles.event or roles.outcome:
        return {}
    if any(metric.needs_log() for metric in roles.metrics.values()):
        raise InputError(NO_LOG)
    name, metric = next(iter(roles.metrics.items()))
    if not metric.date_columns():
        raise cannot("history", name, Lack.HISTORY)
    return {name: metric}
