"""The options that name finished studies to borrow from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from latelift.cli.tables import Columns, Source
from latelift.errors import InputError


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

    def options(self, columns: Columns, source: Source | None = None) -> dict[str, Any]:
        """The arguments `history` and `drift`. Tables are read as `source` is."""
        studies = [self._study(name, columns, source) for name in self.history or ()]
        return {"history": studies or None, "drift": self.drift}

    def _study(self, name: str, columns: Columns, source: Source | None) -> Any:
        from latelift.cohort import Cohort
        from latelift.cohort.roles import Roles
        from latelift.cohort.timestamps import latest
        from latelift.loading import load
        from latelift.storage.archive import is_archive

        if is_archive(name):
            return load(name)
        if source and source.events:
            raise InputError("With --events, --history takes the model that analyze or fit saved.")
        reading = replace(source, file=name, scheduler=None, sheet=None) if source else Source(name)
        roles = columns.roles()
        roles |= dict.fromkeys(("features", "keep", "categorical"), ())
        roles |= {
            "propensity": None,
            "received": None,
            "cutoff": self.history_cutoff or columns.cutoff,
        }
        try:
            with reading.frame(Roles(**roles).wanted()) as frame:
                if columns.response and not self.history_cutoff and columns.cutoff not in frame:
                    roles["cutoff"] = latest(frame, Roles(**roles))
                elif columns.end and not self.history_cutoff:
                    roles["cutoff"] = None
                return Cohort.from_frame(frame, **roles)
        except InputError as error:
            raise InputError(f"In the history {name}: {error}") from error
