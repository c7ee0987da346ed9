import datetime
import io
import json
import subprocess
import sys

import openpyxl
import pytest

from sandboxrun.mcp import sqlite

MIDNIGHT = datetime.datetime.fromisoformat("2024-01-31")
ROWS = [["north", 1, "007"], ["a, b", 2.5, None]]


def query(folder, sql, content=b"a\n1", room=1000, database="", name="my sales.csv", prelude=""):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    (folder / "main.py").write_text(prelude + sqlite.program())
    request = json.dumps({"query": sql, "database": database, "csv_files": [name], "room": room})
    done = subprocess.run([sys.executable, "main.py"], input=request, capture_output=True, text=True, cwd=folder)
    assert len(done.stdout) <= room
    assert "Traceback" not in done.stderr
    return done.stderr if done.returncode else json.loads(done.stdout) | ({"notes": done.stderr} if done.stderr else {})


def workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        b'region,amount,code\nnorth,1,007\n"a, b",2.5,\n',
        b"\xef\xbb\xbfregion;amount;code;\r\nnorth ;1;007;\r\n;;\r\na, b;2.5\r\n\r\n",
        b"\nregion\tamount \tcode\rnorth\t 1\t007\ra, b\t2.5 \t\t",
        b"sep=;\nregion;amount;code\nnorth;1;007\na, b;2,5;\n",
        b'Sales, 2024\n\nregion,amount,code\n"north" ,1,007\nregion,amount,code\n"a, b",2.5,\n',
        b"Sales;;\nMade on;31.01.2024;\n;;\nregion;amount;code\nnorth;1,00 \xe2\x82\xac;007\na, b;2,50 \xe2\x82\xac;\n",
        workbook(Sheet=[["Sales"], [], ["region", "amount", "code"], ["north", 1, "007"], ["a, b", 2.5]], Empty=[]),
    ],
    ids=range(7),
)
def test_a_table_as_people_save_it(tmp_path, content):
    table = query(tmp_path, "SELECT * FROM my_sales; -- all", content)
    assert (table["columns"], table["rows"]) == (["region", "amount", "code"], ROWS)


@pytest.mark.parametrize(
    ("content", "values", "note"),
    [
        ("Name;Price (EUR, net)\nx;1,50\n", [1.5], "'1,50' was read as 1.50"),
        ("a\nUSD 1200\nUSD 30\n", [1200, 30], "a: 'USD 1200'"),
        ("Price (EUR, net)\n1,50\n2,75\n", [1.5, 2.75], "'1,50' was read"),
        ("a\n\uff11\uff12\uff0e\uff15\n", [12.5], "was read as 12.5"),
        ("a\n$(30.00)\n$-\n", [-30, None], "became NULL"),
        ("k,a\nx,2024-1-5\ny,2024-01-31 09:05\nz,N/A\n", ["2024-01-05", "2024-01-31 09:05", None], "dates such as"),
        ('k,a\n"1,2",1.234\n', [1.234], None),
        (workbook(A=[["a"], [1.234], ["2,5"]]), [1.234, 2.5], "'2,5' was read"),
        (workbook(A=[["a"], ["=1+1"], [3]]), [3], "formulas that no spreadsheet"),
        (
            workbook(A=[["a"], [MIDNIGHT], [MIDNIGHT.replace(hour=1)]]),
            ["2024-01-31 00:00:00", "2024-01-31 01:00:00"],
            "",
        ),
        ("a\n1,50\n2,75\n", [1.5, 2.75], "a: "),
        ('a\n"$1,200.50"\n($30.00)\n-$2\nN/A\n', [1200.5, -30, -2, None], "'N/A' became NULL"),
        ("k;a\nx;1.200,50\ny;1 300\nz;7-\n", [1200.5, 1300, -7], "a: "),
        ('k,a\nx,"1,200"\ny,3\n', [1200, 3], "'1,200' was read as 1200"),
        ("k;a\n2,5;1.200\n", [1200], "'1.200' was read as 1200"),
        ("k;a\nx;31.01.2024\ny;01.02.2024\n", ["2024-01-31", "2024-02-01"], "became '2024-01-31'"),
        ("k,a\nx,1/31/24 2:05 PM\ny,2/1/24\n", ["2024-01-31 14:05:00", "2024-02-01"], "dates such as"),
        # What has two readings stays as it is, with a note.
        ("k;a\nx;1,200\n", ["1,200"], "a has '1,200', whose comma"),
        ("k;a\nx;1.200\n", [1.2], "may mark thousands"),
        ("k,a\nx,01/02/2024\n", ["01/02/2024"], "either way round"),
        ("a\nUSD 5\nEUR 6\n", ["USD 5", "EUR 6"], "a has EUR and USD"),
        ("k,a\nx,1\ny,about 2\n", ["1", "about 2"], "a has 'about 2'"),
        ("a\nRUB 1200\n30元\n", ["RUB 1200", "30元"], "a has 'RUB 1200'"),
        ("a\nTBD\n1/31/2024\n", ["TBD", "1/31/2024"], "a has 'TBD'"),
        # So does what only looks like a number or a date.
        ("k,a\nx,1.2.10\ny,A100\n", ["1.2.10", "A100"], None),
        ("k;a\nx;192.168.100.200\n", ["192.168.100.200"], None),
        ("id,tags\n1,a|b|c\n2,d|e|f\n", ["a|b|c", "d|e|f"], ""),
        ("name,city,\nAnn,Oslo,vip\nBob,Rome,new\n", ["vip", "new"], "no name"),
        ("k,a\nx,NA\ny,DE\n", ["NA", "DE"], ""),
        ("k,a\nx,1.200\ny,-.5\nz,1e3\n", [1.2, -0.5, 1000], ""),
        ("k,a\nx,2024-01-31T10:00Z\n", ["2024-01-31T10:00Z"], ""),
    ],
    ids=lambda value: "workbook" if isinstance(value, bytes) else None,
)
def test_a_column_is_read_in_the_one_way_that_fits_it(tmp_path, content, values, note):
    table = query(tmp_path, "SELECT * FROM my_sales", content)
    assert [row[-1] for row in table["rows"]] == values
    assert note is None or (note in table["notes"] if note else "notes" not in table)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("é,b\n1,2".encode("cp1252"), "not UTF-8"),
        ("a,b\n1,2".encode("utf-16-le"), "not UTF-8"),
        (b"a,b\n1,2,3\n4,5,6", "line 2"),
        (b"a,b\nx,y\np,q,r\ns,t", "line 3"),
        (b'name,n\n"pipe,1\nbolt,2\nnut,3\n', "line 2 opens a quote"),
        (b'name,n\n"a\nb",0\n"pipe,1\nbolt,2\n"nut",3\n', "line 4 opens a quote"),
        (b'name,n\nbolt,2\n"nut,3', "line 3 opens a quote"),
        (b"", "empty"),
        (b"a,a\n1,2", "duplicate"),
        (b"PK\x03\x04 and no more", "damaged"),
        (b"\xd0\xcf\x11\xe0", "Save it as .xlsx"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, content, words):
    message = query(tmp_path, "SELECT 1", content)
    assert "my sales.csv" in message
    assert words in message


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"a,b\nx,12 kg\ny,3 kg", "The column b is text"),
        (b"a,\nx,1\ny,2", "no name"),
        (b"Report\na,b\n1,2", "under a title"),
        (b",a,b\n,x,1\n,North Total,1", "a total"),
    ],
)
def test_what_a_query_might_get_wrong_is_noted(tmp_path, content, words):
    assert words in query(tmp_path, "SELECT 1 -- sum(round(b))", content)["notes"]


def test_each_sheet_of_a_workbook_is_a_table(tmp_path):
    sold = [["day", "n", "paid"], [datetime.date(2024, 1, 31), 1.234, True]]
    content = workbook(Q1=sold, Q2=[["n", "twice"], [5, "=A2*2"]], Notes=[["a", "a"], ["b", "c"]])
    table = query(tmp_path, "SELECT b.*, q.n FROM book AS b, book_Q2 AS q", content, name="book.xlsx")
    assert table["rows"] == [["2024-01-31", 1.234, 1, 5]]
    for words in ("tables book_Q1, book_Q2", "no spreadsheet has calculated", "sheet Notes: it is left out"):
        assert words in table["notes"]


def test_a_csv_needs_no_library_and_no_file_of_the_users_stands_in_for_one(tmp_path):
    (tmp_path / "csv.py").write_text("raise SystemExit('mine')")
    prelude = "import sys; sys.modules.update(clevercsv=None, openpyxl=None)\n"
    assert query(tmp_path, "SELECT * FROM my_sales", "a;b\nx;1,5", prelude=prelude)["rows"] == [["x", 1.5]]
    assert "lacks the Python package openpyxl" in query(tmp_path, "SELECT 1", workbook(A=[[1]]), prelude=prelude)


def test_a_database_keeps_changes_and_an_endless_result_is_cut(tmp_path):
    assert "no database" in query(tmp_path, "SELECT 1", database="a.db")
    assert query(tmp_path, "CREATE TABLE t(a); INSERT INTO t VALUES ('a;b'), (x'ff')", database="a.db") == {
        "rows_changed": 2
    }
    assert query(tmp_path, "SELECT a FROM t", database="a.db")["rows"] == [["a;b"], ["x'ff'"]]
    assert query(tmp_path, "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n")[
        "truncated"
    ]
