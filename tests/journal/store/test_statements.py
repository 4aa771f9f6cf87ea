"""What the two databases would read differently, were it not for the driver and the schema."""

from contextlib import closing

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from hookrun.journal.store.store import Store
from support.postgres import open_store, tables
from support.writes import Run

LARGE = 2**63 - 1


@pytest.fixture
def store(tmp_path):
    with closing(open_store(tmp_path)) as store:
        yield store


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.text("\0\ufdd001\\'\"?:$%é😀")
    | st.binary()
    | st.integers(-LARGE, LARGE)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.none()
)
@example("\ufdd00")
def test_a_value_comes_back_as_it_went(store, value):
    [(back,)] = store.db.execute("SELECT ?", [value])
    assert (back, type(back)) == (value, type(value))


@pytest.mark.parametrize(
    ("query", "values", "expected"),
    [
        ("SELECT '?', ':a', ?", [1], ("?", ":a", 1)),
        ("SELECT :b, :a, :b", {"a": 1, "b": 2, "unused": 3}, (2, 1, 2)),
        ("SELECT max(?, 0), min(?, 0), max(1, 2)", [None, None], (None, None, 2)),
        ("SELECT iif(?, 'yes', 'no'), iif(NULL, 'yes', 'no')", [True], ("yes", "no")),
        ("SELECT total(last), sum(last) FROM plugin_generation WHERE last < 0", [], (0, None)),
        ("SELECT CAST(? AS BLOB)", ["\\x41é"], ("\\x41é".encode(),)),
        ("SELECT atom FROM json_each(?) LIMIT 1", ['["a\\"b"]'], ('a"b',)),
        ("SELECT json_group_array(pid) FROM nodes", [], ("[]",)),
        ("SELECT json_group_object(?, ?)", ['"', "\n"], ('{"\\"":"\\n"}',)),
    ],
)
def test_a_statement_means_the_same(store, query, values, expected):
    assert store.db.execute(query, values).fetchall() == [expected]


def test_keys_sort_by_their_bytes(store):
    keys = sorted(["a.b", "a-b", "ab", "B", "~x/a", "~x0", "a0", "é"], key=str.encode)
    insert = "INSERT INTO plugin_usage VALUES (?, 0, 0, 0)"
    store.writer.write_blocking(Run(lambda db: db.executemany(insert, [[key] for key in keys])))
    rows = store.db.execute("SELECT plugin_id FROM plugin_usage ORDER BY plugin_id")
    assert [key for (key,) in rows] == keys


@pytest.mark.sqlite_only("it opens both")
def test_both_have_the_same_tables_with_the_same_columns(tmp_path, cluster_url, monkeypatch):
    """A migration for one needs its twin for the other."""
    Store.open(tmp_path / "alone").close()
    ours = tables(tmp_path / "alone")
    monkeypatch.setenv("HOOKRUN_DATABASE", cluster_url)
    assert {table: names for table, names in tables(tmp_path).items() if table in ours} == ours


@pytest.mark.sqlite_only("it is about PostgreSQL alone")
def test_no_column_sorts_by_the_databases_language(postgres, schema):
    assert not postgres.sql(
        """SELECT table_name, column_name FROM information_schema.columns
           WHERE table_schema = %s AND data_type = 'text' AND table_name != 'hookrun_migrations'
           AND collation_name IS DISTINCT FROM 'C'""",
        schema,
    )
