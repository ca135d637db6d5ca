"""How each database spells a column, a text and a few steps on text. SQLGlot does the rest."""

import re
from collections.abc import Iterable, Mapping
from functools import reduce
from itertools import groupby
from typing import cast

from sqlglot import exp
from sqlglot.expressions import Expression

from latelift.errors import InputError, listing


class Dialect:
    """As PostgreSQL has it."""

    name = "postgres"
    character = "CHR"  # the function from a code point to its character

    def sql(self, expression: Expression) -> str:
        return expression.sql(dialect=self.name)

    def column(self, name: str) -> Expression:
        return exp.column(name, quoted=True)

    def text(self, name: str) -> Expression:
        """A column of any type as text, without the collation that it was declared with."""
        return exp.cast(self.column(name), "TEXT")

    def literal(self, text: str) -> Expression:
        """Control characters are spelled by number, as editors and consoles would change them."""
        parts = []
        for is_printable, run in groupby(text, str.isprintable):
            if is_printable:
                parts.append(constant("".join(run)))
            else:
                parts += [call(self.character, ord(character)) for character in run]
        if not parts:
            return constant("")
        return reduce(lambda first, second: exp.DPipe(this=first, expression=second), parts)

    def among(self, text: Expression, words: Iterable[str]) -> Expression:
        """That the text is one of the words, letter for letter."""
        return text.isin(*map(self.literal, dict.fromkeys(words)))

    def trimmed(self, text: Expression, characters: str) -> Expression:
        return exp.Trim(this=text.copy(), expression=self.literal(characters))

    def replaced(self, text: Expression, changes: Mapping[str, str]) -> Expression:
        """With each character changed to another, or to nothing, in the order given."""
        kept = [old for old, new in changes.items() if new]
        dropped = [old for old, new in changes.items() if not new]
        sources = self.literal("".join(kept + dropped))
        return call("TRANSLATE", text, sources, self.literal("".join(changes.values())))


class DuckDB(Dialect):
    name = "duckdb"

    def text(self, name: str) -> Expression:
        return exp.Collate(this=super().text(name), expression=exp.var("C"))


class BigQuery(Dialect):
    name = "bigquery"

    def text(self, name: str) -> Expression:
        return call("COLLATE", super().text(name), "")


class Snowflake(BigQuery):
    """It drops a collation as BigQuery does."""

    name = "snowflake"

    def column(self, name: str) -> Expression:
        """A name that needs no quotes is stored in upper case. The quotes let it be a keyword."""
        is_folded = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$]*", name)
        return super().column(name.upper() if is_folded else name)


class SQLite(Dialect):
    name = "sqlite"
    character = "CHAR"

    def column(self, name: str) -> Expression:
        """In backticks, as a name in double quotes that matches no column is taken for text."""
        return exp.Var(this="`" + name.replace("`", "``") + "`")

    def replaced(self, text: Expression, changes: Mapping[str, str]) -> Expression:
        for old, new in changes.items():
            text = call("REPLACE", text, self.literal(old), self.literal(new))
        return text


class MySQL(SQLite):
    """It has SQLite's backticks, and no TRANSLATE either. Nothing here depends on the connection's
    character set, or on `sql_mode`."""

    name = "mysql"

    def column(self, name: str) -> Expression:
        """COALESCE makes a BIT its number and an ENUM its label, not a byte and a position."""
        return call("COALESCE", super().column(name))

    def text(self, name: str) -> Expression:
        return exp.Cast(this=self.column(name), to=exp.var("CHAR CHARACTER SET utf8mb4"))

    def literal(self, text: str) -> Expression:
        """Anything but plain ASCII is spelled by its bytes, and so is a backslash."""
        if text.isascii() and text.isprintable() and "\\" not in text:
            return constant(text)
        return exp.Var(this=f"_utf8mb4 X'{text.encode().hex().upper()}'")

    def among(self, text: Expression, words: Iterable[str]) -> Expression:
        """By bytes, as the usual collations ignore case, accents or spaces at the end."""
        return super().among(exp.cast(text, "BINARY"), words)

    def trimmed(self, text: Expression, characters: str) -> Expression:
        """Its TRIM takes a word, not a set of characters. A hyphen among them must come last."""
        run = "[" + characters.replace(" ", "[:space:]") + "]+"
        return call("REGEXP_REPLACE", text, self.literal(f"^{run}|{run}$"), "")


DIALECTS = {
    each.name: each for each in (DuckDB(), Dialect(), SQLite(), MySQL(), BigQuery(), Snowflake())
}


def checked_dialect(dialect: object) -> str:
    name = str(dialect).lower().replace("postgresql", "postgres")
    if name not in DIALECTS:
        raise InputError(f"dialect must be one of {listing(DIALECTS)}, not {dialect!r}.")
    return name


def constant(value: object) -> Expression:
    return cast(Expression, exp.convert(value))


def call(name: str, *arguments: Expression | str | int) -> Expression:
    return exp.Anonymous(this=name, expressions=[exp.convert(x, copy=True) for x in arguments])
