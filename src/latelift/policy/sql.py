"""A tree as a CASE expression that gives the same arms as `predict`, in six dialects.

Each test names the side without the missing, so that NULL and new levels fall to ELSE. Columns are
read as the package reads them, whichever type the database gives them.
"""

import unicodedata
from collections.abc import Iterable

import numpy as np
from sqlglot import exp
from sqlglot.expressions import Expression

from latelift.cohort.arms import label_text
from latelift.cohort.encoding import Feature
from latelift.cohort.tree import Leaf, Node, Split
from latelift.policy.dialects import DIALECTS, Dialect, checked_dialect, constant
from latelift.policy.tree import TreeRule
from latelift.policy.wording import marked_levels
from latelift.tables import numerals, spelling

NO_BREAK_SPACE = "\u00a0"
SPACES = " \t\n\r\u2007\u2009\u202f\u3000"  # that may stand around a label
NUMERALS = "0123456789.Ee+-"  # all that a database writes a number with
TRUE_WORDS = ("true", "t", "yes", "y")  # a database may store these as booleans
FALSE_WORDS = ("false", "f", "no", "n")  # and these


def case_expression(rule: TreeRule, dialect: object) -> str:
    database = DIALECTS[checked_dialect(dialect)]
    labels = list(rule.arms.labels)
    textual = any(isinstance(label, str) for label in labels)
    arms = [database.literal(str(label)) if textual else constant(label) for label in labels]

    def written(node: Node, indent: str) -> str:
        if isinstance(node, Leaf):
            return database.sql(arms[node.arm])
        then = written(node.left, indent + "  ")
        otherwise = written(node.right, indent + "  ")
        if node.split.left[0]:  # missing values go left
            then, otherwise = otherwise, then
        column = _Column(rule.encoding.features[node.split.feature], database)
        test = database.sql(column.test(node.split))
        return f"CASE\n{indent}  WHEN {test} THEN {then}\n{indent}  ELSE {otherwise}\n{indent}END"

    if isinstance(rule.root, Leaf):
        return database.sql(exp.case().when(exp.true(), arms[rule.root.arm]))
    return written(rule.root, "")


class _Column:
    """One feature in one database, read as `tables.values` reads it in a frame."""

    def __init__(self, feature: Feature, database: Dialect) -> None:
        self.feature = feature
        self.database = database
        self.stored = database.column(str(feature.name))
        self.text = database.text(str(feature.name))
        self.label = database.trimmed(database.replaced(self.text, {NO_BREAK_SPACE: " "}), SPACES)

    def test(self, split: Split) -> Expression:
        """That a row is on the side of the split where missing values are not."""
        feature = self.feature
        codes = np.array(split.left) != split.left[0]
        if feature.categorical:
            return self._among(marked_levels(feature, codes))
        number = self._number()
        if codes[1:].all():
            return exp.not_(exp.paren(number.is_(exp.null())))
        marked = np.flatnonzero(codes[1:])
        if codes[1]:
            return number <= _double(feature.edges[marked[-1]])
        return number > _double(feature.edges[marked[0] - 1])

    def _number(self) -> Expression:
        """NULL where it is missing. Some databases put NaN last, and some read any word as 0."""
        among = self.database.among
        feature = self.feature
        word = exp.Lower(this=self.label if feature.text else exp.Trim(this=self.text))
        number = exp.case().when(among(word, spelling.MISSING), exp.null())
        may_be_words = np.isin(feature.values[1:], (0, 1)).all()
        if may_be_words:
            number = number.when(among(word, spelling.YES), constant(1))
            number = number.when(among(word, spelling.NO), constant(0))
        if feature.text:
            return number.else_(self._written_number())
        # Not every database makes a number of a boolean, and text has too few digits for a float.
        return number.else_(_as_double(self.text if may_be_words else self.stored))

    def _written_number(self) -> Expression:
        """Of text such as "$1,200.50", "1 200,5" or "12%"."""
        database = self.database
        decimal = self.feature.decimal or "."
        dropped = numerals.THOUSANDS[decimal] + numerals.GAPS + numerals.UNITS
        changes = dict.fromkeys(dropped, "") | {decimal: ".", numerals.MINUS: "-"}
        digits = database.replaced(database.trimmed(self.text, SPACES), changes)
        without_per_cent = database.replaced(self.text, {"%": ""})
        is_bare = exp.Length(this=without_per_cent).eq(exp.Length(this=self.text))
        divisor = exp.case().when(is_bare, constant(1)).else_(constant(100))
        return exp.Div(this=_as_double(digits), expression=divisor, typed=True, safe=False)

    def _among(self, levels: list[str]) -> Expression:
        """That a categorical feature has one of these levels."""
        feature = self.feature
        known = [*feature.levels[:-1], *feature.pooled] if feature.pooled else list(feature.levels)
        if all(_is_number(level) for level in known):
            return self._numeric_level().isin(*(_double(float(level)) for level in levels))
        texts = list(levels)
        for level in levels:
            texts += [text for text in _spellings(level, known) if text not in known]
        return self.database.among(self.label, texts)

    def _numeric_level(self) -> Expression:
        """As a number, since 2 may be stored as 2.00. A new level that is a word is NULL."""
        among = self.database.among
        text = exp.Trim(this=self.text)
        is_numeral = among(self.database.trimmed(text, NUMERALS), [""])
        has_no_digit = among(self.database.trimmed(text, NUMERALS.lstrip("0123456789")), [""])
        number = _as_double(self.stored)
        return exp.case().when(has_no_digit, exp.null()).when(is_numeral, number)


def _is_number(level: str) -> bool:
    """Whether a level is a number as `label_text` writes one, and a double holds it exactly."""
    try:
        number = float(level)
    except ValueError:
        return False
    return abs(number) < 2**53 and label_text(number) == level


def _spellings(level: str, known: Iterable[str]) -> list[str]:
    """Other ways in which a column cast to text writes the same label."""
    spellings = [unicodedata.normalize("NFD", level)]
    if level in ("true", "false"):
        spellings += [level.title(), level.upper()]
    if all(other.lower() in (*TRUE_WORDS, *FALSE_WORDS) for other in known):
        spellings += ["true", "1"] if level.lower() in TRUE_WORDS else ["false", "0"]
    return spellings


def _as_double(value: Expression) -> Expression:
    return exp.Cast(this=value.copy(), to=exp.DataType.build("DOUBLE"))


def _double(number: float) -> Expression:
    """With an exponent, as SQL reads any other literal as a decimal, and may round it."""
    text = repr(float(number))
    return exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)
