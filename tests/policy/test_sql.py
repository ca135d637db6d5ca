"""The exported rule, row for row against `predict`. Three dialects are run, and six are parsed."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import psycopg
import pytest
import sqlglot

import latelift as ll
from latelift.cohort.arms import Arms
from latelift.cohort.tree import Branch, Leaf, Split
from latelift.policy.sql import DIALECTS
from latelift.policy.tree import TreeRule

N = 1_200
NAME = 'it\'s a "name"'
RNG = np.random.default_rng(0)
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
    "odd levels": (RNG.choice(["a\\", "x'); --", "50%", "Łódź", "x\ry", "A", "a"], N), ["b\\'"]),
    "coded levels": (RNG.choice(["01", "1", "1.10", "1.1"], N), ["001"]),
    "decimal levels": (RNG.choice([Decimal("1.10"), Decimal("2.00"), Decimal("0.25")], N), [None]),
    "float32 levels": (RNG.choice(np.float32([0.1, 0.7, 3]), N), np.float32([np.nan, 0.2])),
    "true levels": (RNG.random(N) < 0.5, [True]),
    "yes levels": (RNG.choice(["yes", "no"], N), [None]),
    "flags with blanks": (RNG.choice(["Y", "n", ""], N), [" y ", "NA"]),
    "decimal flags": (RNG.choice([Decimal("1.00"), Decimal("0.00")], N), [None]),
    "numbers as text": (RNG.choice(["1,200.5", "7", " 30 ", ""], N), ["NA", None]),
}


def policy_of(root, encoding, labels=("no one's", "<b>", "c")):
    rule = TreeRule.of(root, encoding, Arms.discrete(labels, labels[0], "arm"))
    return ll.Policy(rule, pd.DataFrame(), pd.DataFrame(), {"cost": {}}, [])


def encoding_of(values, categorical=False):
    frame = pd.DataFrame({NAME: values, "arm": np.arange(N) % 2, "t": 1.0, "event": 1})
    roles = {"treatment": "arm", "duration": "t", "event": "event", "features": [NAME]}
    return ll.Cohort.from_frame(frame, categorical=[NAME] * categorical, **roles).encoding


@pytest.fixture(scope="module")
def postgres():
    """A server of the test's own, on a socket in a new folder."""
    if not shutil.which("initdb"):
        pytest.skip("PostgreSQL's initdb is not on PATH")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(*command):
            options = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
            subprocess.run([*command, "-D", f"{folder}/data"], check=True, **options)

        run("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "start", "-w", "-o", f"-k {folder} -c listen_addresses='' -c fsync=off")
        try:
            with psycopg.connect(
                host=folder, user="test", dbname="postgres", autocommit=True
            ) as db:
                yield db
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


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
    kinds = {"float32": "real", "float64": "float8", "bool": "boolean"}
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


ENGINES = pytest.mark.parametrize("engine", [in_duckdb, in_sqlite, in_postgres])


def stumps(kind):
    """Some people, and rules of one question about them."""
    seen, later = COLUMNS[kind]
    encoding = encoding_of(seen, "levels" in kind)
    (feature,) = encoding.features
    frame = pd.DataFrame({NAME: pd.concat([pd.Series(seen), pd.Series(later)], ignore_index=True)})
    if kind == "floats":
        frame.loc[: len(feature.edges) - 1, NAME] = feature.edges
    codes = np.arange(feature.size)
    masks = [codes <= cut for cut in (0, 1, feature.size // 2)]
    for left in masks + [mask & (codes > 0) for mask in masks[1:]]:
        if not (feature.shares[0] or feature.categorical):
            left[0] = left[feature.median_code]
        if left.any():
            root = Branch(Split(0, tuple(left.tolist())), Leaf(0, 0.5), Leaf(1, 0.5))
            yield policy_of(root, encoding), frame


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


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_parses_with_its_text_whole(dialect):
    for kind in COLUMNS:
        for policy, _ in stumps(kind):
            parsed = sqlglot.parse_one(policy.sql(dialect), read=dialect)
            assert {column.name for column in parsed.find_all(sqlglot.exp.Column)} == {NAME}
            texts = {x.this for x in parsed.find_all(sqlglot.exp.Literal) if x.is_string}
            assert {"no one's", "<b>"} <= texts
    policy, _ = next(stumps("odd levels"))
    parsed = sqlglot.parse_one(policy.sql(dialect), read=dialect)
    assert set(policy.encoding.features[0].levels) - {"x\ry"} <= {
        x.this for x in parsed.find_all(sqlglot.exp.Literal)
    }


def test_yes_and_no_that_a_database_has_made_booleans():
    for policy, frame in stumps("yes levels"):
        stored = frame.assign(
            **{NAME: frame[NAME].map({"yes": True, "no": False}).astype("boolean")}
        )
        for engine in (in_duckdb, in_sqlite):
            assert [arm for (arm,) in engine(policy, stored)] == policy.predict(frame).tolist()


def test_a_missing_column_or_dialect_is_an_error():
    policy, _ = next(stumps("levels"))
    with closing(sqlite3.connect(":memory:")) as database, pytest.raises(sqlite3.OperationalError):
        database.execute(f"SELECT {policy.sql('sqlite')}")
    with pytest.raises(ll.InputError, match="dialect must be one of"):
        policy.sql("oracle")
