"""The exported rule, row for row against `predict`. Four dialects are run, and six are parsed."""

import getpass
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from decimal import Decimal
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import psycopg
import pymysql
import pytest
import sqlglot

import latelift as ll
from latelift.cohort.arms import Arms
from latelift.cohort.tree import Branch, Leaf, Split
from latelift.policy.dialects import DIALECTS
from latelift.policy.tree import TreeRule

N = 1_200
NAME = 'it\'s a "name"'
LABELS = ("no one's", "<b>", "c")
RNG = np.random.default_rng(0)
LOOK_ALIKES = ["b\\'", "á", "Lodz", "ŁÓDŹ", "a  ", "a\u200b", "\N{GRINNING FACE}"]
COLUMNS = {  # as in training, and what else is met later
    "floats": (RNG.normal(size=N) * 1e-7, [np.nan, 1e9, -1e9]),
    "float32": (RNG.normal(size=N).astype(np.float32), np.float32([np.nan])),
    "gaps": (np.where(RNG.random(N) < 0.2, np.nan, RNG.integers(0, 3, N) + 0.1), [7.0]),
    "flags": (RNG.random(N) < 0.5, [True]),
    "words for flags": (RNG.choice(["yes", "no"], N), [None]),
    "levels": (RNG.choice(["O'Neil", 'a "b"', "café", "x"], N), ["new", None, " x ", "cafe\u0301"]),
    "levels with gaps": (RNG.choice(np.array(["a", "b", "c", None]), N), ["new", ""]),
    "pooled levels": ([f"s{k % 280}" for k in range(N)], ["new", None]),
    "numbered levels": (RNG.integers(1, 5, N), [np.nan, 9.0]),
    "spaced levels": (
        RNG.choice(["a\u00a0b", "c\r", "\u00a0d", "e\t"], N),
        ["a b", "c", "\u3000e"],
    ),
    "odd levels": (RNG.choice(["a\\", "x'); --", "50%", "Łódź", "x\ry", "A", "a"], N), LOOK_ALIKES),
    "coded levels": (RNG.choice(["01", "1", "1.10", "1.1"], N), ["001"]),
    "decimal levels": (RNG.choice([Decimal("1.10"), Decimal("2.00"), Decimal("0.25")], N), [None]),
    "float32 levels": (RNG.choice(np.float32([0.1, 0.7, 3]), N), np.float32([np.nan, 0.2])),
    "true levels": (RNG.random(N) < 0.5, [True]),
    "yes levels": (RNG.choice(["yes", "no"], N), [None]),
    "flags with blanks": (RNG.choice(["Y", "n", ""], N), [" y ", "NA"]),
    "decimal flags": (RNG.choice([Decimal("1.00"), Decimal("0.00")], N), [None]),
    "numbers as text": (RNG.choice(["1,200.5", "7", " 30 ", ""], N), ["NA", None]),
    "yes or blank": (RNG.choice(np.array(["yes", None]), N), ["no", " YES", "", "n/a"]),
    "no or blank": (RNG.choice(["No", ""], N), [None, "yes"]),
    "true or blank": (pd.array(RNG.choice([True, None], N)), pd.array([False])),
    "one or blank": (RNG.choice([1, np.nan], N), [0.0, 2.0]),
    "a letter or blank": (RNG.choice(["Y", ""], N), ["N", None]),
    "flags that grow": (RNG.integers(0, 2, N) * 1.0, [2.0, -1.0, 0.25, 10.0]),
    "prices": (RNG.choice(["$1,200.50", "$7", "-$30", "$ 1,100"], N), ["\u2212$5", "\u2014"]),
    "commas": (RNG.choice(["1.200,5 €", "7,25 €", "1\u00a0100 €"], N), ["7,3 €", "1.150 €", "-"]),
    "percentages": (RNG.choice(["5%", "12.5 %", "0", "100%"], N), ["8.75%", "\\N"]),
    "true among levels": (RNG.choice(["True", "FALSE", "unknown"], N), ["true", "1"]),
    "digits as levels": (RNG.choice(["0", "1", "3"], N), ["other", "3a", "", "-", " 1 ", "e"]),
}


def policy_of(root, encoding, labels=LABELS):
    rule = TreeRule.of(root, encoding, Arms.discrete(labels, labels[0], "arm"))
    return ll.Policy(rule, pd.DataFrame(), pd.DataFrame(), {"cost": {}}, [])


def encoding_of(values, categorical=False):
    frame = pd.DataFrame({NAME: values, "arm": np.arange(N) % 2, "t": 1.0, "event": 1})
    roles = {"treatment": "arm", "duration": "t", "event": "event", "features": [NAME]}
    return ll.Cohort.from_frame(frame, categorical=[NAME] * categorical, **roles).encoding


@pytest.fixture(scope="module")
def postgres(postgres_folder):
    login = {"host": postgres_folder, "user": "test", "dbname": "postgres"}
    with psycopg.connect(**login, autocommit=True) as database:
        yield database


@pytest.fixture(scope="module")
def mysql():
    """A function that connects to a server of the test's own, with the options of the session."""
    if not shutil.which("mysqld"):
        pytest.skip("MySQL's mysqld is not on PATH")
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder) / "socket"
        command = ["mysqld", "--no-defaults", f"--user={getpass.getuser()}"]
        command += [f"--datadir={folder}/data", f"--log-error={folder}/log"]
        command += ["--innodb-flush-method=nosync", "--skip-log-bin", "--performance-schema=OFF"]
        subprocess.run([*command, "--initialize-insecure"], check=True)
        command += [f"--socket={socket}", "--skip-networking", "--mysqlx=OFF"]
        connect = partial(pymysql.connect, unix_socket=str(socket), user="root", autocommit=True)
        with subprocess.Popen(command) as server:
            try:
                while not socket.exists():
                    assert server.poll() is None, (Path(folder) / "log").read_text()
                    time.sleep(0.05)
                with connect() as database:
                    database.cursor().execute("CREATE DATABASE test")
                yield partial(connect, database="test")
            finally:
                server.kill()


def cells(frame):
    return [None if x is None or x is pd.NA else x for x in frame[NAME].tolist()]


def in_duckdb(policy, frame, _=None):
    found = []
    for table in (frame, pl.from_pandas(frame, nan_to_null=False).to_arrow()):
        with duckdb.connect() as database:
            database.register("people", table)
            found.append(database.sql(f"SELECT {policy.sql()} FROM people").fetchall())
    assert found[0] == found[1]
    return found[0]


def in_sqlite(policy, frame, _=None):
    rows = [(float(x) if isinstance(x, Decimal) else x,) for x in cells(frame)]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE people ([{NAME}])")
        database.executemany("INSERT INTO people VALUES (?)", rows)
        return database.execute(f"SELECT {policy.sql('sqlite')} FROM people").fetchall()


def in_postgres(policy, frame, request):
    database, column = request.getfixturevalue("postgres"), frame[NAME]
    kinds = {"float32": "real", "float64": "float8", "bool": "boolean", "boolean": "boolean"}
    kind = kinds.get(
        str(column.dtype), "numeric(6, 2)" if isinstance(column[0], Decimal) else "text"
    )
    name = NAME.replace('"', '""')
    database.execute(
        f'DROP TABLE IF EXISTS people; CREATE TABLE people (n serial, "{name}" {kind})'
    )
    with database.cursor().copy(f'COPY people ("{name}") FROM STDIN') as copy:
        for cell in cells(frame):
            copy.write_row([cell])
    return database.execute(
        f"SELECT {policy.sql(dialect='postgres')} FROM people ORDER BY n"
    ).fetchall()


def in_mysql(policy, frame, request, kind=None, **session):
    """The arms go into a table, which makes any warning an error, and are read from there."""
    connect = request.getfixturevalue("mysql")
    column = frame[NAME]
    kinds = {"float32": "FLOAT", "float64": "DOUBLE", "bool": "BIT(1)", "boolean": "BIT(1)"}
    other = "DECIMAL(6, 2)" if isinstance(column[0], Decimal) else "VARCHAR(20)"
    kind = kind or kinds.get(str(column.dtype), other)
    rows = [(n, None if pd.isna(cell) else cell) for n, cell in enumerate(cells(frame))]
    with connect() as usual, connect(**session) as own:
        cursor = usual.cursor()
        cursor.execute("DROP TABLE IF EXISTS people, arms")
        cursor.execute(f"CREATE TABLE people (n INT, `{NAME}` {kind}) ENGINE = MEMORY")
        cursor.executemany("INSERT INTO people VALUES (%s, %s)", rows)
        query = f"SELECT n, {policy.sql('mysql')} AS arm FROM people"
        own.cursor().execute(f"CREATE TABLE arms ENGINE = MyISAM {query}".encode())
        cursor.execute("SELECT arm FROM arms ORDER BY n")
        return list(cursor.fetchall())


ENGINES = pytest.mark.parametrize("engine", [in_duckdb, in_sqlite, in_postgres, in_mysql])


def stumps(kind, labels=LABELS):
    """Some people, and rules of one question about them."""
    seen, later = COLUMNS[kind]
    encoding = encoding_of(seen, "levels" in kind)
    (feature,) = encoding.features
    frame = pd.DataFrame({NAME: pd.concat([pd.Series(seen), pd.Series(later)], ignore_index=True)})
    if kind == "floats":
        frame.loc[: len(feature.edges) - 1, NAME] = feature.edges
    frame = frame.drop_duplicates(ignore_index=True)
    codes = np.arange(feature.size)
    masks = [codes <= cut for cut in (0, 1, feature.size // 2)]
    for left in masks + [mask & (codes > 0) for mask in masks[1:]]:
        if not (feature.shares[0] or feature.categorical):
            left[0] = left[feature.median_code]
        if left.any() and not left.all():
            root = Branch(Split(0, tuple(left.tolist())), Leaf(0, 0.5), Leaf(1, 0.5))
            yield policy_of(root, encoding, labels), frame


@ENGINES
@pytest.mark.parametrize("kind", COLUMNS)
def test_sql_gives_the_same_arms(kind, engine, request):
    variety = set()
    for policy, frame in stumps(kind):
        arms = policy.predict(frame).tolist()
        assert [arm for (arm,) in engine(policy, frame, request)] == arms
        variety.add(len(set(arms)))
    assert 2 in variety


@ENGINES
@pytest.mark.parametrize(
    "labels", [(0, 1), (False, True), (0.5, 2), ("no", "it's \\'; --"), ("0", "01")]
)
def test_labels_keep_their_type(labels, engine, request):
    policy, frame = (
        policy_of(Leaf(1, 1.0), encoding_of(np.ones(N)), labels),
        pd.DataFrame({NAME: [1.0]}),
    )
    assert engine(policy, frame, request) == [(labels[1],)]


@pytest.mark.parametrize(
    "session",
    [
        {"charset": "latin1"},
        {"charset": "sjis", "sql_mode": "ANSI,NO_BACKSLASH_ESCAPES,HIGH_NOT_PRECEDENCE"},
        {"collation": "utf8mb4_general_ci", "sql_mode": "TRADITIONAL"},
    ],
)
def test_mysql_gives_the_same_arms_in_any_session(session, request):
    for kind in ("levels", "odd levels", "commas"):
        for policy, frame in stumps(kind, ("it's", "Łódź \\'")):
            found = in_mysql(policy, frame, request, **session)
            assert [arm for (arm,) in found] == policy.predict(frame).tolist()


@pytest.mark.parametrize(
    ("kind", "stored"),
    [
        ("odd levels", "CHAR(20) COLLATE utf8mb4_general_ci"),  # which pads, and ignores case
        ("odd levels", "VARCHAR(20) CHARACTER SET utf16"),
        ("odd levels", "VARBINARY(20)"),
        ("flags", "BOOLEAN"),
        ("flags with blanks", "VARCHAR(9) CHARACTER SET latin1"),
        ("digits as levels", "ENUM('3', '1', '0', 'other', '3a', '', '-', ' 1', 'e')"),
        ("numbered levels", "BIT(8)"),
    ],
)
def test_mysql_gives_the_same_arms_for_any_type(kind, stored, request):
    for policy, frame in stumps(kind):
        found = in_mysql(policy, frame, request, stored)
        assert [arm for (arm,) in found] == policy.predict(frame).tolist()


def test_a_collation_that_ignores_case_merges_no_levels():
    for policy, frame in stumps("odd levels"):
        for name, connect in (("duckdb", duckdb.connect), ("sqlite", sqlite3.connect)):
            with closing(connect(":memory:")) as database:
                column = NAME.replace('"', '""')
                database.execute(f'CREATE TABLE people ("{column}" TEXT COLLATE NOCASE)')
                database.execute("INSERT INTO people VALUES ('a'), ('A')")
                found = database.execute(f"SELECT {policy.sql(name)} FROM people").fetchall()
            expected = policy.predict(frame[:2].assign(**{NAME: ["a", "A"]}))
            assert [arm for (arm,) in found] == expected.tolist()


@ENGINES
def test_numbers_that_a_database_keeps_as_text_for_their_gaps(engine, request):
    for policy, frame in stumps("gaps"):
        stored = frame.map(lambda number: "NA" if np.isnan(number) else repr(number))
        assert [arm for (arm,) in engine(policy, stored, request)] == policy.predict(frame).tolist()


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
def test_the_dialects_that_are_not_run_parse_with_their_text_whole(dialect):
    for kind in COLUMNS:
        policy, _ = next(stumps(kind))
        parsed = sqlglot.parse_one(policy.sql(dialect), read=dialect)
        assert {column.name for column in parsed.find_all(sqlglot.exp.Column)} == {NAME}
        texts = {x.this for x in parsed.find_all(sqlglot.exp.Literal) if x.is_string}
        assert {"no one's", "<b>"} <= texts
    policy, _ = next(stumps("odd levels"))
    parsed = sqlglot.parse_one(policy.sql(dialect), read=dialect)
    assert set(policy.encoding.features[0].levels) - {"x\ry"} <= {
        x.this for x in parsed.find_all(sqlglot.exp.Literal)
    }


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("age", "AGE"),
        ("Group", "GROUP"),
        ("_a$1", "_A$1"),
        ("a b", "a b"),
        ("1st", "1st"),
        ("é", "é"),
    ],
)
def test_snowflake_has_plain_names_in_upper_case(name, stored):
    snowflake = DIALECTS["snowflake"]
    assert snowflake.sql(snowflake.column(name)) == f'"{stored}"'


def test_yes_and_no_that_a_database_has_made_booleans():
    for policy, frame in stumps("yes levels"):
        stored = frame.assign(
            **{NAME: frame[NAME].map({"yes": True, "no": False}).astype("boolean")}
        )
        for engine in (in_duckdb, in_sqlite):
            assert [arm for (arm,) in engine(policy, stored)] == policy.predict(frame).tolist()


def test_the_decimal_mark_that_a_file_was_read_with_goes_into_the_rule(tmp_path):
    prices = pd.DataFrame({NAME: np.resize(["1.200 €", "900 €"], N)})
    prices.assign(arm=np.arange(N) // 2 % 2, y=1).to_csv(tmp_path / "in.csv", index=False)
    roles = {"treatment": "arm", "outcome": "y", "features": [NAME]}
    encoding = ll.Cohort.read(tmp_path / "in.csv", decimal=",", **roles).encoding
    root = Branch(Split(0, (True, True, False)), Leaf(0, 0.5), Leaf(1, 0.5))
    policy = policy_of(root, encoding, (0, 1))
    assert policy.predict(prices[:2]).tolist() == [1, 0]
    assert in_sqlite(policy, prices[:2]) == [(1,), (0,)]


def test_a_missing_column_or_dialect_is_an_error():
    policy, _ = next(stumps("levels"))
    with closing(sqlite3.connect(":memory:")) as database, pytest.raises(sqlite3.OperationalError):
        database.execute(f"SELECT {policy.sql('sqlite')}")
    with pytest.raises(ll.InputError, match="dialect must be one of"):
        policy.sql("oracle")
