"""The address of a database, and the care that keeps its password out of all that is shown."""

import glob
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from latelift.errors import InputError

FORMS = "postgresql://user@host/name, sqlite:///file or duckdb:///file"
_SUFFIXES = {".sqlite": "sqlite", ".sqlite3": "sqlite", ".duckdb": "duckdb"}
_SCHEMES = {
    "sqlite": "sqlite",
    "duckdb": "duckdb",
    "postgresql": "postgresql",
    "postgres": "postgresql",
}
_URL = re.compile(r"\s*([a-z][a-z0-9]+)(?:\+\w+)?://(.*?)\s*", re.IGNORECASE | re.DOTALL)
# People do not escape their passwords, so one runs to the last @ before the parameters. What looks
# like a port and a path, with parameters after them, is none.
_LOGIN = re.compile(r"([^:/?]*):(?!\d+/[^@]*\?[\w%]+=)(.*?)@(?=[^@?]*(?:\?[\w%]+=|$))", re.DOTALL)
_NEXT_PARAMETER = re.compile(r"&(?=[a-z_][a-z_%0-9]*=)")
_SECRET_KEY = re.compile(r"password|pwd|secret", re.IGNORECASE)
_IN_ANY_URL = re.compile(r"(\w:/+[^\s:/]*:).*@")
# A URL's key may be client_secret, but reset_password in a query is a column.
_KEY = r"(?:[?&]\w*|(?<!_))(?:password|pwd|secret)"
_AFTER_ITS_KEY = re.compile(
    rf"""({_KEY}(?:\s*=\s*|\s+(?=')))(?:'[^']*'|"[^"]*"|\S+)""", re.IGNORECASE
)


@dataclass(frozen=True)
class Connection:
    """`target` is a file's path or a server's whole URL. `shown` leads there without a password."""

    engine: str
    shown: str
    target: str = field(repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)

    @staticmethod
    def of(given: object) -> "Connection":
        text = str(given)
        url = _URL.fullmatch(text)
        engine = _SCHEMES.get(url[1].lower()) if url else _SUFFIXES.get(Path(text).suffix.lower())
        if engine is None:
            raise InputError(
                f"Write a database as {FORMS}. A table in a file takes no query (--query)."
            )
        if url is None:
            return Connection(engine, text, str(Path(text).expanduser()))
        if engine == "postgresql":
            return _server(url[2])
        if not url[2].startswith("/") or "?" in url[2]:
            raise InputError(
                f"Write the database as {engine}:///file, or {engine}:////folder/file from the "
                "root, with no login and no parameters."
            )
        return Connection(engine, text, str(Path(url[2][1:]).expanduser()))

    @property
    def file(self) -> Path | None:
        return None if self.engine == "postgresql" else Path(self.target)

    def scrubbed(self, message: str) -> str:
        """A driver's message, which may quote what it was given."""
        for secret in self.secrets:
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
        return without_passwords(message)


def is_database(given: object) -> bool:
    """Whether it is meant as one, even of a kind that cannot be read.

    Whatever has a password is, and so is never quoted, unless it is a folder such as secret=no.
    """
    text = str(given)
    url = _URL.fullmatch(text)
    if (url and url[1].lower() in _SCHEMES) or Path(text).suffix.lower() in _SUFFIXES:
        return True
    has_password = without_passwords(text) != text
    return has_password and not glob.glob(text)  # noqa: PTH207


def without_passwords(text: str) -> str:
    """Any text, such as a query or a mistyped command, with stars in their place."""
    return _IN_ANY_URL.sub(r"\1***@", _AFTER_ITS_KEY.sub(r"\1***", text))


def _server(address: str) -> Connection:
    """`address` is what follows postgresql:// in a URL."""
    user = ""
    password = ""
    if login := _LOGIN.match(address):
        user = _escaped(login[1])
        password = login[2]
        address = address[login.end() :]
    place, _, parameters = address.partition("?")
    pairs = [each.partition("=")[::2] for each in _NEXT_PARAMETER.split(parameters) if each]
    public = [(key, value) for key, value in pairs if not _SECRET_KEY.search(unquote(key))]

    written = [password, *(value for key, value in pairs if (key, value) not in public)]
    secrets = {form for each in written if each for form in (each, unquote(each), _escaped(each))}
    return Connection(
        "postgresql",
        shown=_url(user, place, public),
        target=_url(f"{user}:{_escaped(password)}" if password else user, place, pairs),
        secrets=tuple(sorted(secrets, key=len, reverse=True)),
    )


def _url(login: str, place: str, pairs: list[tuple[str, str]]) -> str:
    parameters = "&".join(f"{key}={_escaped(value, safe='/')}" for key, value in pairs)
    return f"postgresql://{login and login + '@'}{place}{parameters and '?' + parameters}"


def _escaped(text: str, safe: str = "") -> str:
    """Whether or not it was already."""
    return quote(unquote(text), safe=safe)
