"""A tree as a CASE expression that gives the same arms as `predict`, in six dialects.

Each test names the side without the missing, so that NULL and new levels fall to ELSE. Columns are
read as the package reads them, whichever type the database gives them.
"""

import unicodedata
from collections.abc import Iterable
from functools import reduce
from itertools import groupby
from typing import cast

import numpy as np
from sqlglot import exp
from sqlglot.expressions import Expression

from latelift.cohort.arms import label_text
from latelift.cohort.encoding import Feature
from latelift.cohort.tree import Leaf, Node, Split
from latelift.errors import InputError, listing
from latelift.policy.tree import TreeRule
from latelift.policy.wording import is_flag, marked_levels
from latelift.tables import spelling

DIALECTS = ("duckdb", "postgres", "sqlite", "mysql", "bigquery", "snowflake")
NO_BREAK_SPACE = 160  # its code point
SPACES = (32, 9, 10, 13, 8199, 8201, 8239, 12288)  # that may stand around a label
TRUE_WORDS = ("true", "yes", "y")  # a database may store these as booleans
FALSE_WORDS = ("false", "no", "n")  # and these


def case_expression(rule: TreeRule, dialect: object) -> str:
    writer = _Writer(checked_dialect(dialect))
    labels = list(rule.arms.labels)
    textual = any(isinstance(label, str) for label in labels)
    arms = [writer.literal(str(label)) if textual else _constant(label) for label in labels]

    def written(node: Node, indent: str) -> str:
        if isinstance(node, Leaf):
            return writer.sql(arms[node.arm])
        then = written(node.left, indent + "  ")
        otherwise = written(node.right, indent + "  ")
        if node.split.left[0]:  # missing values go left
            then, otherwise = otherwise, then
        feature = rule.encoding.features[node.split.feature]
        test = writer.sql(writer.test(feature, node.split))
        return f"CASE\n{indent}  WHEN {test} THEN {then}\n{indent}  ELSE {otherwise}\n{indent}END"

    if isinstance(rule.root, Leaf):
        return writer.sql(exp.case().when(exp.true(), arms[rule.root.arm]))
    return written(rule.root, "")


def checked_dialect(dialect: object) -> str:
    name = str(dialect).lower().replace("postgresql", "postgres")
    if name not in DIALECTS:
        raise InputError(f"dialect must be one of {listing(DIALECTS)}, not {dialect!r}.")
    return name


class _Writer:
    def __init__(self, dialect: str) -> None:
        self.dialect = dialect

    def sql(self, expression: Expression) -> str:
        return expression.sql(dialect=self.dialect)

    def literal(self, text: str) -> Expression:
        """Control characters are spelled by number, as editors and consoles would change them."""
        parts = []
        for as_it_is, run in groupby(text, self._written_as_it_is):
            if as_it_is:
                parts.append(_constant("".join(run)))
            else:
                parts += [self._character(ord(character)) for character in run]
        return _joined(parts)

    def test(self, feature: Feature, split: Split) -> Expression:
        """That a row is on the side of the split where missing values are not."""
        codes = np.array(split.left) != split.left[0]
        if feature.categorical:
            return self._among(feature, marked_levels(feature, codes))
        if is_flag(feature):
            _, no, yes = codes
            words: list[str] = []
            if no:
                words += spelling.NO
            if yes:
                words += spelling.YES
            return self._plain(feature).isin(*words)
        number = self._number(feature)
        if codes[1:].all():
            return exp.not_(number.is_(exp.null()))
        marked = np.flatnonzero(codes[1:])
        if codes[1]:
            return number <= _double(feature.edges[marked[-1]])
        return number > _double(feature.edges[marked[0] - 1])

    def _written_as_it_is(self, character: str) -> bool:
        counts_bytes = self.dialect == "mysql"  # so its CHAR can spell only ASCII
        return character.isprintable() or (counts_bytes and not character.isascii())

    def _column(self, feature: Feature) -> Expression:
        name = str(feature.name)
        if self.dialect == "sqlite":  # where a name in double quotes that matches nothing is text
            return exp.Var(this="`" + name.replace("`", "``") + "`")
        return exp.column(name, quoted=True)

    def _text(self, feature: Feature) -> Expression:
        return exp.cast(self._column(feature), "TEXT")

    def _label(self, feature: Feature) -> Expression:
        """Without the spaces around it."""
        if self.dialect == "mysql":
            plain = _call("REGEXP_REPLACE", self._text(feature), r"\x{00A0}", " ")
            return _call("REGEXP_REPLACE", plain, r"^\s+|\s+$", "")
        plain = _call("REPLACE", self._text(feature), self._character(NO_BREAK_SPACE), " ")
        return exp.Trim(this=plain, expression=_joined(map(self._character, SPACES)))

    def _character(self, code: int) -> Expression:
        return _call("CHAR" if self.dialect in ("sqlite", "mysql") else "CHR", code)

    def _plain(self, feature: Feature) -> Expression:
        """For a flag: in lower case, and 1 for 1.00."""
        text = exp.Lower(this=self._label(feature) if feature.text else self._text(feature))
        digit = exp.Substring(this=text.copy(), start=exp.convert(1), length=exp.convert(1))
        return exp.case().when(text.like("_.0%"), digit).else_(text)

    def _number(self, feature: Feature) -> Expression:
        """NULL where it is missing. Some databases put NaN last, and some read any word as 0."""
        if feature.text:
            missing_words = tuple(spelling.MISSING)
            text = self._label(feature)
            thousands = "." if feature.decimal == "," else ","
            ungrouped = _call("REPLACE", text.copy(), thousands, "")
            number = _call("REPLACE", ungrouped, ",", ".")
        else:
            missing_words = ("", "nan")
            text = self._text(feature)
            number = self._column(feature)
        known = exp.not_(exp.Lower(this=text).isin(*missing_words))
        return exp.case().when(known, exp.cast(number, "DOUBLE"))

    def _among(self, feature: Feature, levels: list[str]) -> Expression:
        """That a categorical feature has one of these levels."""
        known = [*feature.levels[:-1], *feature.pooled] if feature.pooled else list(feature.levels)
        if all(_is_number(level) for level in known):
            numbers = [_double(float(level)) for level in levels]
            return self._number(feature).isin(*numbers)
        texts = list(levels)
        for level in levels:
            texts += [text for text in _spellings(level, known) if text not in known]
        label = self._label(feature)
        if self.dialect == "mysql":  # whose usual collations ignore case and accents
            label = exp.cast(label, "BINARY")
        literals = [self.literal(text) for text in dict.fromkeys(texts)]
        return label.isin(*literals)


def _constant(value: object) -> Expression:
    return cast(Expression, exp.convert(value))


def _joined(texts: Iterable[Expression]) -> Expression:
    return reduce(lambda first, second: exp.DPipe(this=first, expression=second), texts)


def _call(name: str, *arguments: Expression | str | int) -> Expression:
    return exp.Anonymous(this=name, expressions=[exp.convert(x) for x in arguments])


def _is_number(level: str) -> bool:
    """Whether a level is a number as `label_text` writes one, and a double holds it exactly."""
    try:
        number = float(level)
    except ValueError:
        return False
    return abs(number) < 2**53 and label_text(number) == level


def _spellings(level: str, known: Iterable[str]) -> list[str]:
    """Other ways in which a column cast to text writes the same label."""
    truths = (*TRUE_WORDS, *FALSE_WORDS)
    if not all(other.lower() in truths for other in [level, *known]):
        return [unicodedata.normalize("NFD", level)]
    spellings = ["true", "1"] if level.lower() in TRUE_WORDS else ["false", "0"]
    if level in ("true", "false"):
        spellings += [level.title(), level.upper()]
    return spellings


def _double(number: float) -> Expression:
    """With an exponent, as SQL reads any other literal as a decimal, and may round it."""
    text = repr(float(number))
    return exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)
