"""Queries of real SQLite, DuckDB and PostgreSQL databases give what the same rows give as files."""

import json
import shlex
import sqlite3
import sys
import traceback
import zipfile
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import duckdb
import pandas as pd
import psycopg
import pytest

import latelift as ll
from latelift.cli.source import Source
from latelift.tables.reading import read_table

PASSWORD = "Tr0ub@dor/3#x?"
SHOP = ll.simulate.orders(600, random_state=2)
LIFTS = pd.DataFrame({"estimate": [0.01, -0.02, 0.05], "std_error": 0.02})
TABLES = {
    "people": SHOP.people[["customer", "arm", "member", "region", "sent_at"]],
    "exposures": pd.concat([SHOP.people[["customer", "arm", "member", "region", "sent_at"]]] * 2),
    "orders": SHOP.orders[["customer", "ordered_at", "total"]],
    "lifts": LIFTS,
}
LOG = "--id customer --time ordered_at --amount total"
ROLES = f"{LOG} --treatment arm --start sent_at --cutoff 2026-05-05"
QUICK = f"{ROLES} --features member,region --learner additive --delay exponential"
QUERIES = "--query 'SELECT * FROM people' --events-query 'SELECT * FROM orders'"
POSTGRES_TYPES = {"i": "bigint", "f": "float8", "b": "boolean", "M": "timestamp", "O": "text"}


@pytest.fixture(scope="module")
def sqlite(tmp_path_factory):
    file = tmp_path_factory.mktemp("a folder #1") / "shop.db"
    with closing(sqlite3.connect(file)) as database:
        for name, frame in TABLES.items():
            frame.to_sql(name, database, index=False)
    return f"sqlite:///{file}"


@pytest.fixture(scope="module")
def duck(tmp_path_factory):
    file = tmp_path_factory.mktemp("duck") / "shop.duckdb"
    with duckdb.connect(file) as database:
        for name, frame in TABLES.items():
            database.from_df(frame).create(name)
    return str(file)


@pytest.fixture(scope="module")
def postgres(postgres_folder):
    """With its password, unescaped, as people paste it."""
    server = {"host": postgres_folder, "autocommit": True}
    with psycopg.connect(**server, user="test", dbname="postgres") as database:
        database.execute(f"CREATE USER analyst PASSWORD '{PASSWORD}'")
        database.execute("CREATE DATABASE shop OWNER analyst")
    with psycopg.connect(**server, user="analyst", password=PASSWORD, dbname="shop") as database:
        for name, frame in TABLES.items():
            columns = [f"{column} {POSTGRES_TYPES[frame[column].dtype.kind]}" for column in frame]
            database.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
            with database.cursor().copy(f"COPY {name} FROM STDIN CSV") as copy:
                copy.write(frame.to_csv(index=False, header=False))
    return f"postgresql://analyst:{PASSWORD}@/shop?host={postgres_folder}"


@pytest.fixture(params=["sqlite", "duck", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)


def test_people_and_events_are_those_of_the_frames(database):
    queries = {"query": "SELECT * FROM exposures;", "events_query": "SELECT * FROM orders -- all"}
    found = ll.Cohort.from_events(database, database, **queries, **SHOP.roles, repeated="first")
    expected = SHOP.cohort
    pd.testing.assert_frame_equal(found.summary, expected.summary)
    pd.testing.assert_series_equal(found.events, expected.events)
    assert found.sample.time == pytest.approx(expected.sample.time, abs=1e-9)
    assert (found.sample.codes == expected.sample.codes).all()
    assert [each.query for each in found.inputs] == list(queries.values())


@pytest.mark.parametrize("end", ["", ";", "; -- it's all;", " ;\n/* the\nend */\n-- of it\n"])
def test_comments_may_follow_the_semicolon(database, end):
    found = read_table(database, query=f"SELECT 'a; -- b' AS note{end}")
    assert found["note"].tolist() == ["a; -- b"]


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("SELECT * FROM peple", "peple"),
        ("SELEC 1", "syntax error"),
        ("SELECT * FROM people WHERE 1 = 0", "gives no rows: SELECT * FROM people WHERE 1 = 0"),
        ("SELECT arm, arm FROM people", "more than one column called 'arm'"),
        ("", "needs a query"),
        ("DELETE FROM people", "Cannot read"),
        ("DELETE FROM people RETURNING *", "Cannot read"),
        ("COMMIT; DROP TABLE people", "Cannot read"),
    ],
)
def test_a_failed_query_gets_one_line_and_changes_nothing(latelift, database, query, said):
    Path("out").mkdir()
    Path("out/results.json").write_text("earlier")
    status, _, err = latelift(
        f"analyze '{database}' --query '{query}' --treatment arm --outcome member --out out"
    )
    (line,) = [line for line in err.splitlines() if not line.endswith("] Reading the table")]
    assert status == 2
    assert said in line
    assert "Tr0ub" not in line
    assert [file.read_text() for file in Path("out").iterdir()] == ["earlier"]
    assert len(read_table(database, query="SELECT * FROM people")) == 600


@pytest.mark.parametrize("name", ["sqlite:///absent.db", "duckdb:///absent.db", "absent.duckdb"])
def test_an_absent_database_is_not_made(latelift, name):
    status, _, err = latelift(f"analyze {name} {QUERIES} {QUICK}")
    assert status == 2
    assert "There is no file absent." in err
    assert not list(Path().iterdir())


def test_the_password_is_in_no_output_and_may_come_from_the_environment(
    latelift, postgres, monkeypatch
):
    library = f"--library '{postgres}' --library-query 'SELECT * FROM lifts'"
    finished = latelift(f"analyze '{postgres}' {QUERIES} {QUICK} {library} --no-replay --out a")
    assert finished.status == 0, finished.err
    written = [finished.out.encode(), finished.err.encode()]
    for file in Path("a").iterdir():
        written.append(file.read_bytes())
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as saved:
                written += map(saved.read, saved.namelist())
    assert not any(b"Tr0ub" in content for content in written)

    assert "no password" in latelift("analyze --config a/results.json").err
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    again = latelift("analyze --config a/results.json --json")
    assert json.loads(again.out) == json.loads(Path("a/results.json").read_text())
    assert len(json.loads(again.out)["provenance"]["inputs"]) == 3


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://analyst:{escaped}@/shop?host={folder}",
        "postgres://analyst@/shop?host={folder}&password={escaped}",
        "postgresql+psycopg2://analyst:{raw}@{socket}/shop",
    ],
)
def test_forms_of_a_url(postgres, postgres_folder, form):
    parts = {"folder": postgres_folder, "socket": quote(postgres_folder, safe="")}
    url = form.format(raw=PASSWORD, escaped=quote(PASSWORD, safe=""), **parts)
    cohort = ll.Cohort.read(url, query="SELECT * FROM people", treatment="arm", outcome="member")
    assert len(cohort) == 600
    assert "Tr0ub" not in repr(cohort.inputs)


@pytest.mark.parametrize(
    ("form", "said"),
    [
        ("postgresql://analyst:{secret}@/shop?host={folder}", "password authentication failed"),
        ("postgresql://analyst:{secret}@/shop?host={folder}/absent", "No such file"),
        ("postgresql://analyst@/shop?host={folder}&password={secret}&colour=red", "colour"),
        ("mysql://analyst:{secret}@/shop", "Write a database as"),
        ("postgresql:/analyst:{secret}@/shop", "Write a database as"),
        ("host={folder} user=analyst password={secret}", "Write a database as"),
        ("duckdb://analyst:{secret}@/shop", "no login"),
    ],
)
def test_a_failed_connection_shows_no_password(latelift, postgres, postgres_folder, form, said):
    url = form.format(secret="wr0ng@p/ss%zz", folder=postgres_folder)
    with pytest.raises(ll.InputError, match=said) as raised:
        ll.Cohort.read(url, query="SELECT 1", treatment="arm", outcome="member")
    shown = "".join(traceback.format_exception(raised.value))
    assert "\n" not in str(raised.value)
    for command in ("analyze '{}' --query q", "analyze a.csv '{}'", "predict '{}' a.csv"):
        status, out, err = latelift(command.format(url) + " --id customer")
        assert status == 2
        shown += out + err
    assert "wr0ng" not in shown
    assert "%zz" not in shown


def test_other_commands_take_queries(latelift, duck):
    for name, frame in TABLES.items():
        frame.to_parquet(f"{name}.parquet")
    files = "people.parquet --events orders.parquet"
    past_files = "--history people.parquet --history-events orders.parquet"
    past_queries = f"--history {duck} " + QUERIES.replace("--", "--history-")
    commands = [
        (f"plan {{}} {ROLES} --lift 0.2 --per-day 50 --horizon 7 --json", past_files, past_queries),
        (f"fit {{}} {QUICK} --out m.latelift --json", files, f"{duck} {QUERIES}"),
        (f"predict m.latelift {{}} {LOG} --start sent_at --json", files, f"{duck} {QUERIES}"),
    ]
    for command, *sources in commands:
        of_files, of_queries = (latelift(command.format(source)) for source in sources)
        assert of_files.status == 0, of_files.err
        assert of_queries.out == of_files.out, of_queries.err


def test_a_database_is_not_overwritten(latelift, duck):
    status, _, err = latelift(f"fit {duck} {QUERIES} {QUICK} --out {shlex.quote(duck)}")
    assert status == 2
    assert "input" in err


@pytest.mark.parametrize("engine", ["duck", "postgres"])
def test_the_types_of_a_warehouse(request, engine):
    key = "0a1b2c3d-0000-4000-8000-000000000001"
    columns = {
        f"'{key}'::uuid": key,
        "9007199254740993::bigint": 9007199254740993,
        "12.50::numeric(6, 2)": 12.5,
        "sum(3::bigint)": 3,
        "date '2026-03-01'": pd.Timestamp("2026-03-01"),
        "timestamptz '2026-03-01 12:00+02'": pd.Timestamp("2026-03-01 10:00Z"),
        "interval '1 day 12 hours'": pd.Timedelta(hours=36),
        "timestamp 'infinity'": pd.Timestamp("9999-12-31"),
        "date 'infinity'": pd.Timestamp("9999-12-31"),
    }
    listed = ", ".join(f"{column} AS c{k}" for k, column in enumerate(columns))
    frame = read_table(request.getfixturevalue(engine), query=f"SELECT {listed}")
    assert [frame[name].iloc[0] for name in frame] == list(columns.values())


def test_sqlite_keeps_every_digit_beside_empty_text(sqlite):
    frame = read_table(sqlite, query="SELECT '' AS x UNION ALL SELECT 1234567.891")
    assert frame["x"].dropna().tolist() == [1234567.891]


def test_a_column_is_no_password(sqlite):
    query = "SELECT * FROM (SELECT *, 1 AS reset_password FROM people) WHERE reset_password = 1"
    cohort = ll.Cohort.read(sqlite, query=query, treatment="arm", outcome="member")
    assert cohort.inputs[0].query == query


def test_the_extra_is_named(duck, monkeypatch):
    monkeypatch.setitem(sys.modules, "adbc_driver_manager", None)
    with pytest.raises(ll.InputError, match="'databases' extra"):
        read_table(duck, query="SELECT 1")


def test_the_password_may_come_from_a_file(postgres, postgres_folder, tmp_path, monkeypatch):
    file = tmp_path / "pgpass"
    file.write_text(f"*:*:shop:analyst:{PASSWORD}\n")
    file.chmod(0o600)
    monkeypatch.setenv("PGPASSFILE", str(file))
    url = f"postgresql://analyst@/shop?host={postgres_folder}"
    assert len(read_table(url, query="SELECT * FROM people")) == 600


def test_with_a_scheduler_the_rows_are_spread(duck):
    orders = Source(duck, events_query="SELECT * FROM orders", scheduler="local").log(["total"])
    assert orders["total"].compute(scheduler="sync").tolist() == SHOP.orders["total"].tolist()
