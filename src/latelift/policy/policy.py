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
from latelift.errors import Doubt, InputError, checked_level, warn
from latelift.learners.training import seed_from
from latelift.parallel.parts import threads
from latelift.policy import wording
from latelift.policy.assigning import Allowance, costs_of, dealt
from latelift.policy.follow_through import COSTS, fixed_values
from latelift.policy.modelled import ModelRule
from latelift.policy.stakes import checked_amount
from latelift.policy.tree import TreeRule
from latelift.storage import archive
from latelift.types import Array, Table

_TABLES = ("values", "comparison")


class Policy:
    """The result of `learn_policy`. It keeps no rows. Amounts are per person in the cohort.

    Attributes:
        values: A row per `policy`: "learned", "nobody", "everybody: ARM" and "delay-blind". The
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
        """How the features were coded when the rule was learned."""
        return self.rule.encoding

    @property
    def features(self) -> list[Any]:
        """The columns that `predict` needs."""
        return self.encoding.names

    def predict(self, X: Any) -> Array:
        """Each row's arm, by its label. X is a table or a Cohort. On Dask, a Dask Series.

        It keeps to no budget, and warns where a table in memory would pass the policy's own.
        """
        rule = self.rule
        labels = self._labels
        with threads(None):
            table = per_row(X, rule.encoding, lambda codes: {"arm": labels[rule.assign(codes)]})
        column = table["arm"]
        if not isinstance(column, pd.Series):
            return column
        self._warn_of_spending(column)
        return column.to_numpy()

    def assign(
        self,
        X: Table,
        *,
        budget: float | None = None,
        holdout: float = 0.0,
        random_state: int | None = None,
    ) -> pd.DataFrame:
        """The next campaign's list: each row's `arm`, and its chance of that as `propensity`.

        It keeps to the budget, and to the policy's `share`. Where they cannot cover all whom the
        rule would treat, a rule that follows the model takes those who gain most for their cost,
        and a tree draws among them at random. With outcomes, the result goes into
        `Cohort.from_frame(..., treatment="arm", propensity="propensity")`.

        Args:
            X: A pandas, Polars or Arrow table, or a Cohort. The result has its index.
            budget: The most to spend on this list; by default the policy's own.
            holdout: The share of those to be treated who get the control instead, at random, so
                that the campaign can be measured.
            random_state: The seed of the draw. By default each call draws afresh.
        """
        if checked_amount("holdout", holdout) >= 1:
            raise InputError(f"holdout must be a share below 1, such as 0.05, not {holdout!r}.")
        seed = seed_from(random_state)
        with threads(None):
            table = per_row(X, self.encoding, self._preferred)
        if not isinstance(table, pd.DataFrame):
            raise InputError(
                "assign shares one budget over the whole list, and does not take a Dask table. "
                "Give it the columns in policy.features, computed."
            )
        allowance = Allowance.of(self.options, self.rule.arms, budget, len(table))
        gain = table["gain"].to_numpy() if "gain" in table else None
        arm, chance = dealt(table["arm"].to_numpy(), gain, allowance, holdout, seed)
        return pd.DataFrame({"arm": self._labels[arm], "propensity": chance}, table.index)

    @property
    def _labels(self) -> Array:
        return pd.Index(list(self.rule.arms.labels)).to_numpy()

    def _preferred(self, codes: Array) -> dict[str, Array]:
        """The number of each row's `arm`, and its `gain` net of cost where the rule knows that."""
        if isinstance(self.rule, TreeRule):
            return {"arm": self.rule.assign(codes)}
        net = self.rule.net(codes)
        arm = net.argmax(axis=1)
        price = self.rule.charges - costs_of(self.options, self.rule.arms)
        return {"arm": arm, "gain": net.max(axis=1) - net[:, 0] + price[arm]}

    def _warn_of_spending(self, arms: pd.Series) -> None:
        budget = self.options.get("budget")
        if budget is None:
            return
        spent = sum(self.options["cost"][arm] * n for arm, n in arms.value_counts().items())
        if spent > budget * (1 + 1e-9):
            warn(
                f"These arms cost {spent:,.8g}, and the policy's budget is {budget:,.8g}. predict "
                "keeps to no budget: use assign (latelift assign), which does."
            )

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
        said = (
            f"Give the arm whose predicted gain most exceeds its hurdle ({hurdles}); "
            f"if none does, {self.rule.arms.control}."
        )
        if self.rule.eligibility.ungated.all():
            return said
        return f"{said} An arm goes only to kinds of people who had a chance of it in the test."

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
