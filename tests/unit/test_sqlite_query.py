import json
import subprocess
import sys

import pytest

from sandboxrun.mcp import sqlite_query

ROWS = [["north", 1, "007"], ["a, b", 2.5, None]]


def query(folder, sql, content=b"a\n1", room=1000, database=""):
    (folder / "my sales.csv").write_bytes(content)
    request = json.dumps({"query": sql, "database": database, "csv_files": ["my sales.csv"], "room": room})
    done = subprocess.run(
        [sys.executable, "-I", sqlite_query.__file__], input=request, capture_output=True, text=True, cwd=folder
    )
    assert len(done.stdout) <= room
    return done.stderr if done.returncode else json.loads(done.stdout) | ({"notes": done.stderr} if done.stderr else {})


@pytest.mark.parametrize(
    "content",
    [
        b'region,amount,code\nnorth,1,007\n"a, b",2.5,\n',
        b"\xef\xbb\xbfregion;amount;code;\r\nnorth ;1;007;\r\n;;\r\na, b;2.5\r\n\r\n",
        b"\nregion\tamount \tcode\rnorth\t 1\t007\ra, b\t2.5 \t\t",
    ],
)
def test_a_csv_as_people_save_it(tmp_path, content):
    table = query(tmp_path, "SELECT * FROM my_sales; -- all", content)
    assert (table["columns"], table["rows"]) == (["region", "amount", "code"], ROWS)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("é,b\n1,2".encode("cp1252"), "not UTF-8"),
        (b"Report\na,b\n1,2", "line 2"),
        (b"", "empty"),
        (b"a,a\n1,2", "duplicate"),
    ],
)
def test_a_csv_that_cannot_be_read_is_named(tmp_path, content, words):
    assert words in query(tmp_path, "SELECT 1", content)


@pytest.mark.parametrize(
    ("content", "words"),
    [(b'a,b\nx,"1,200"\ny,3', "b has '1,200'"), (b"Report,\na,b\n1,2", "a title"), (b"a,b\nx,1\nTotal,1", "a total")],
)
def test_what_a_query_might_get_wrong_is_noted(tmp_path, content, words):
    assert words in query(tmp_path, "SELECT 1", content)["notes"]


def test_a_database_keeps_changes_and_an_endless_result_is_cut(tmp_path):
    assert "no database" in query(tmp_path, "SELECT 1", database="a.db")
    assert query(tmp_path, "CREATE TABLE t(a); INSERT INTO t VALUES ('a;b'), (x'ff')", database="a.db") == {
        "rows_changed": 2
    }
    assert query(tmp_path, "SELECT a FROM t", database="a.db")["rows"] == [["a;b"], ["x'ff'"]]
    assert query(tmp_path, "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n")[
        "truncated"
    ]
