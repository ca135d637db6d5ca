"""A tree as a CASE expression that gives the same arms as `predict`, in six dialects.

Each test names the side without the missing, so that NULL and new levels fall to ELSE. Columns are
read as the package reads them, whichever type the database gives them.
"""

import unicodedata
from collections.abc import Iterable
from functools import reduce
from itertools import chain, groupby
from typing import Any

import numpy as np
from sqlglot import exp

from latelift.cohort.arms import label_text
from latelift.cohort.encoding import Feature
from latelift.errors import InputError, listing
from latelift.policy.tree import Leaf, Node, Split, TreeRule
from latelift.policy.wording import is_flag, marked_levels
from latelift.tables import spelling

DIALECTS = ("duckdb", "postgres", "sqlite", "mysql", "bigquery", "snowflake")
NO_BREAK_SPACE = 160
SPACES = (32, 9, 10, 13, 8199, 8201, 8239, 12288)  # that may stand around a label
TRUTHS = (("true", "yes", "y"), ("false", "no", "n"))  # a database may store these as booleans


def case_expression(rule: TreeRule, dialect: Any) -> str:
    writer, labels = _Writer(checked_dialect(dialect)), list(rule.arms.labels)
    textual = any(isinstance(label, str) for label in labels)
    arms = [writer.literal(str(label)) if textual else exp.convert(label) for label in labels]

    def written(node: Node, indent: str) -> str:
        if isinstance(node, Leaf):
            return writer.sql(arms[node.arm])
        sides = (node.right, node.left) if node.split.left[0] else (node.left, node.right)
        then, otherwise = (written(side, indent + "  ") for side in sides)
        test = writer.sql(writer.test(rule.encoding.features[node.split.feature], node.split))
        return f"CASE\n{indent}  WHEN {test} THEN {then}\n{indent}  ELSE {otherwise}\n{indent}END"

    if isinstance(rule.root, Leaf):
        return writer.sql(exp.case().when(exp.true(), arms[rule.root.arm]))
    return written(rule.root, "")


def checked_dialect(dialect: Any) -> str:
    name = str(dialect).lower().replace("postgresql", "postgres")
    if name not in DIALECTS:
        raise InputError(f"dialect must be one of {listing(DIALECTS)}, not {dialect!r}.")
    return name


class _Writer:
    def __init__(self, dialect: str) -> None:
        self.dialect = dialect

    def sql(self, expression: Any) -> str:
        return expression.sql(dialect=self.dialect)

    def literal(self, text: str) -> Any:
        """Control characters are spelled by number, as editors and consoles would change them."""
        plain = self.dialect == "mysql"  # whose CHAR counts bytes
        parts = [
            [exp.convert("".join(run))] if shown else [self._character(ord(c)) for c in run]
            for shown, run in groupby(text, lambda c: c.isprintable() or (plain and c > "\x7f"))
        ]
        return _joined(chain.from_iterable(parts))

    def test(self, feature: Feature, split: Split) -> Any:
        codes = np.array(split.left) != split.left[0]
        if feature.categorical:
            return self._among(feature, marked_levels(feature, codes))
        if is_flag(feature):
            words = (*spelling.NO * bool(codes[1]), *spelling.YES * bool(codes[2]))
            return self._plain(feature).isin(*words)
        marked, number = np.flatnonzero(codes[1:]), self._number(feature)
        if codes[1:].all():
            return exp.not_(number.is_(exp.null()))
        if codes[1]:
            return number <= _double(feature.edges[marked[-1]])
        return number > _double(feature.edges[marked[0] - 1])

    def _column(self, feature: Feature) -> Any:
        name = str(feature.name)
        if self.dialect == "sqlite":  # where a name in double quotes that matches nothing is text
            return exp.Var(this="`" + name.replace("`", "``") + "`")
        return exp.column(name, quoted=True)

    def _text(self, feature: Feature) -> Any:
        return exp.cast(self._column(feature), "TEXT")

    def _label(self, feature: Feature) -> Any:
        """Without the spaces around it."""
        if self.dialect == "mysql":
            plain = _call("REGEXP_REPLACE", self._text(feature), r"\x{00A0}", " ")
            return _call("REGEXP_REPLACE", plain, r"^\s+|\s+$", "")
        plain = _call("REPLACE", self._text(feature), self._character(NO_BREAK_SPACE), " ")
        return exp.Trim(this=plain, expression=_joined(map(self._character, SPACES)))

    def _character(self, code: int) -> Any:
        return _call("CHAR" if self.dialect in ("sqlite", "mysql") else "CHR", code)

    def _plain(self, feature: Feature) -> Any:
        """For a flag: in lower case, and 1 for 1.00."""
        text = exp.Lower(this=self._label(feature) if feature.text else self._text(feature))
        digit = exp.Substring(this=text.copy(), start=exp.convert(1), length=exp.convert(1))
        return exp.case().when(text.like("_.0%"), digit).else_(text)

    def _number(self, feature: Feature) -> Any:
        """NULL where it is missing. Some databases put NaN last, and some read any word as 0."""
        words, text, number = ("", "nan"), self._text(feature), self._column(feature)
        if feature.text:
            thousands = "." if feature.decimal == "," else ","
            words, text = spelling.MISSING, self._label(feature)  # type: ignore[assignment]
            number = _call("REPLACE", _call("REPLACE", text.copy(), thousands, ""), ",", ".")
        known = exp.not_(exp.Lower(this=text).isin(*words))
        return exp.case().when(known, exp.cast(number, "DOUBLE"))

    def _among(self, feature: Feature, levels: list[str]) -> Any:
        known = [*feature.levels[: -1 if feature.pooled else None], *feature.pooled]
        if all(map(_is_number, known)):
            return self._number(feature).isin(*(_double(float(level)) for level in levels))
        others = [x for level in levels for x in _spellings(level, known) if x not in known]
        label = self._label(feature)
        if self.dialect == "mysql":  # whose usual collations ignore case and accents
            label = exp.cast(label, "BINARY")
        return label.isin(*map(self.literal, dict.fromkeys([*levels, *others])))


def _joined(texts: Iterable[Any]) -> Any:
    return reduce(lambda first, second: exp.DPipe(this=first, expression=second), texts)


def _call(name: str, *arguments: Any) -> Any:
    return exp.Anonymous(this=name, expressions=[exp.convert(x) for x in arguments])


def _is_number(level: str) -> bool:
    """Whether a level is a number as `label_text` writes one, and a double holds it exactly."""
    try:
        return abs(number := float(level)) < 2**53 and label_text(number) == level
    except ValueError:
        return False


def _spellings(level: str, known: Iterable[str]) -> list[str]:
    """Other ways in which a column cast to text writes the same label."""
    for words, digit in zip(TRUTHS, "10", strict=True):
        if level.lower() in words and all(x.lower() in (*TRUTHS[0], *TRUTHS[1]) for x in known):
            return [words[0], digit, *[level.title(), level.upper()] * (level == words[0])]
    return [unicodedata.normalize("NFD", level)]


def _double(number: float) -> Any:
    """With an exponent, as SQL reads any other literal as a decimal, and may round it."""
    text = repr(float(number))
    return exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)
