"""A rule to deploy, with the evidence for it."""

from collections.abc import Mapping, Sequence
from html import escape
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from latelift.analysis import Analysis, require_analysis
from latelift.cohort.batches import per_row
from latelift.cohort.encoding import Encoding
from latelift.errors import Doubt, InputError, checked_level
from latelift.parallel.parts import threads
from latelift.policy import wording
from latelift.policy.follow_through import COSTS, fixed_values
from latelift.policy.modelled import ModelRule
from latelift.policy.tree import TreeRule
from latelift.storage import archive
from latelift.types import Array

_TABLES = ("values", "comparison")


class Policy:
    """The result of `learn_policy`. It keeps no rows. Amounts are per person in the cohort.

    Attributes:
        values: A row per `policy`: "learned", "nobody", "everybody: <arm>" and "delay-blind". The
            estimate is the value of responses less costs, and `gain` its lead over "nobody".
        comparison: The learned policy's lead over each of the others, named in `against`.
        options: The arguments that it was learned with, with a cost for every arm.
        doubts: The warnings raised in learning it.
        about: The `rows`, `unit`, `desirable` and `past` of the cohort that it was learned on.
    """

    def __init__(
        self,
        rule: TreeRule | ModelRule,
        values: pd.DataFrame,
        comparison: pd.DataFrame,
        options: Mapping[str, Any],
        doubts: Sequence[Doubt],
        about: Mapping[str, Any] | None = None,
    ) -> None:
        self.rule, self.values, self.comparison = rule, values, comparison
        self.options: dict[str, Any] = {k: dict(v) if k in COSTS else v for k, v in options.items()}
        self.doubts, self.about = list(doubts), dict(about or {})

    @property
    def encoding(self) -> Encoding:
        return self.rule.encoding

    @property
    def features(self) -> list[Any]:
        """The columns that `predict` needs."""
        return self.encoding.names

    def predict(self, X: Any) -> Array:
        """Each row's arm, by its label. X is a table or a Cohort. On Dask, a Dask Series."""
        rule, labels = self.rule, pd.Index(list(self.rule.arms.labels)).to_numpy()
        with threads(None):
            table = per_row(X, rule.encoding, lambda codes: {"arm": labels[rule.assign(codes)]})
        column = table["arm"]
        return column.to_numpy() if isinstance(column, pd.Series) else column

    def evaluate(
        self, analysis: Analysis, *, horizon: float | None = None, level: float | None = None
    ) -> pd.DataFrame:
        """The table of `values` for this fixed rule on other people, such as the next campaign's.

        The measure, the value and the costs are the rule's own, as are `horizon` and `level` unless
        given. On the rows that it was learned from, this would flatter it.
        """
        require_analysis(analysis, "Policy.evaluate")
        level = checked_level(self.options["level"] if level is None else level)
        with threads(analysis.n_jobs):
            return fixed_values(self.rule, self.options, self.about, analysis, horizon, level)

    def rules(self) -> str:
        """The policy in words: for a tree, a line for each kind of person."""
        if isinstance(self.rule, TreeRule):
            return wording.rules(self.rule)
        charges = zip(self.rule.arms.labels[1:], self.rule.charges[1:], strict=True)
        hurdles = ", ".join(f"{charge:.4g} for {arm}" for arm, charge in charges if charge < np.inf)
        if not hurdles:
            return f"everyone: {self.rule.arms.control}"
        return (
            f"Give the arm whose predicted gain most exceeds its hurdle ({hurdles}); "
            f"if none does, {self.rule.arms.control}."
        )

    def sql(self, dialect: str = "duckdb") -> str:
        """A CASE expression that gives the same arms as `predict`.

        `dialect` is "duckdb", "postgres", "sqlite", "mysql", "bigquery" or "snowflake".
        """
        from latelift.policy.sql import case_expression

        if not isinstance(self.rule, TreeRule):
            raise InputError(
                "A policy learned with depth=None follows the model, and has no SQL form. Learn it "
                "with a depth, such as 2, or save it and call predict."
            )
        return case_expression(self.rule, dialect)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one versioned file, atomically. It holds no code and no rows."""
        rule, arrays = self.rule.pack()
        tables = {name: getattr(self, name).to_dict("list") for name in _TABLES}
        options = {k: list(v.items()) if k in COSTS else v for k, v in self.options.items()}
        about = {
            "rule": rule,
            "about": self.about,
            "options": options,
            "doubts": list(map(archive.doubt_keys, self.doubts)),
        }
        archive.write(path, "policy", about | tables, arrays)

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> "Policy":
        """The policy that `save` wrote. `latelift.load` calls this."""
        kind = TreeRule if "tree" in settings["rule"] else ModelRule
        values, comparison = (pd.DataFrame(settings[name]) for name in _TABLES)
        rule = kind.unpack(settings["rule"], arrays)
        return cls(
            rule,
            values,
            comparison,
            settings["options"],
            archive.doubts(settings),
            settings["about"],
        )

    def __str__(self) -> str:
        return self.rules()

    def __repr__(self) -> str:
        return f"{self.rules()}\n\n{self._brief().to_string(index=False)}"

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self.rules())}</pre>{self._brief().to_html(index=False)}"

    def _brief(self) -> pd.DataFrame:
        shown = ["policy", "share_treated", "estimate", "gain", "gain_lower", "gain_upper"]
        return self.values.filter([*shown, "verdict"])
