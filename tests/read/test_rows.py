import csv
import io
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.model.errors import AdfdocsError
from adfdocs.read.decoding import UnreadableContentError
from adfdocs.read.rows import parse_rows, read_rows

EXPECTED_ROWS = [{"id": 1, "table name": "café", "query": "a, b; c"}, {"id": 2, "table name": "007", "query": None}]
PLAIN_CSV = 'id,table name,query\n1,café,"a, b; c"\n2,007,\n'
FILES_BY_FORMAT = {
    "plain CSV": PLAIN_CSV.encode(),
    "BOM and CRLF": PLAIN_CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": "id\ttable name\tquery\r\n1\tcafé\ta, b; c\r\n2\t007\tNULL\r\n".encode("utf-16"),
    "ANSI with semicolons": 'id;table name;query\n1;café;"a, b; c"\n2;007;\n'.encode("cp1252"),
    "a sep= directive": "sep=|\nid|table name|query\n1|café|a, b; c\n2|007|\n".encode(),
    "a title": f"Feeds,,\n,,\n{PLAIN_CSV}".encode(),
    "a title with a comma": f"Feeds, March\n\n{PLAIN_CSV}".encode(),
    "a title with another delimiter": 'Feeds, March\n\nid;table name;query\n1;café;"a, b; c"\n2;007;\n'.encode(),
    "two titles": f"Feeds\nExported,2026-03-01,\n{PLAIN_CSV}".encode(),
    "empty rows and columns": ',,,,\n,id,table name,query,\n\n,1,café,"a, b; c",\n,,,,\n,2,007,,\n'.encode(),
    "spaces": 'id, table name, query\n1, café , "a, b; c"\n2, 007,\n'.encode(),
    "SSMS results to text": (
        'id,table name,query\n--,----------,-----\n1,café,"a, b; c"\n2,007,NULL\n\n'
        "(2 rows affected)\n\nCompletion time: 2026-03-01T10:00:00.0+00:00\n"
    ).encode(),
    "an array": json.dumps(EXPECTED_ROWS).encode("utf-16"),
    "a Lookup's output": json.dumps({"count": 2, "value": EXPECTED_ROWS, "effectiveIntegrationRuntime": "x"}).encode(),
    "FOR JSON with a root": json.dumps({"feeds": EXPECTED_ROWS}).encode(),
}


@pytest.mark.parametrize("format_name", FILES_BY_FORMAT)
def test_parse_rows_returns_same_rows_for_every_format(format_name):
    assert parse_rows(FILES_BY_FORMAT[format_name]) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name\norders\nitems\n", [{"name": "orders"}, {"name": "items"}]),
        (
            "name,note\norders,\nitems,\nlines,x\n",
            [{"name": name, "note": note} for name, note in (("orders", None), ("items", None), ("lines", "x"))],
        ),
        ("on,off\nTRUE,false\n", [{"on": True, "off": False}]),
        ("a,b\n,x\nNULL,y\nz,NULL\n", [{"a": "", "b": "x"}, {"a": None, "b": "y"}, {"a": "z", "b": None}]),
        ('a;b\n"x\ny";1,5\n', [{"a": "x\ny", "b": "1,5"}]),
        ("[a],[b]\n1,2\n", [{"[a]": 1, "[b]": 2}]),
        ("a,b\n", []),
        (
            "a;b;c\nWAHR;VRAI;TRUE\nFALSCH;;0\n",
            [{"a": True, "b": True, "c": True}, {"a": False, "b": None, "c": False}],
        ),
        ("a,b\nSAND,SAND\nSAND,FALSK\n", [{"a": "SAND", "b": True}, {"a": "SAND", "b": False}]),
        ('{"firstRow": {"a": 1}}', [{"a": 1}]),
        ('{"a": 1, "b": [2]}', [{"a": 1, "b": [2]}]),
    ],
)
def test_parse_rows_infers_layout_and_types(text, expected):
    assert parse_rows(text.encode()) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"1,orders,NULL\n2,items,x\n", "line 1: the first row must be a header"),
        (b"a,A\nx,y\n", "line 1: the first row must be a header with unique column names"),
        (b"a,b\nx,y\nx,y\nx,SELECT c, d\n", "line 4: the row has more values"),
        (b'a,b\nx,"y\nz,w\n', "quote"),
        (b"id   name\n---- ------\n1    orders\n", "aligned with spaces"),
        (b"PK\x03\x04", "workbook"),
        (b'{"value": [1]}', "array of objects"),
        (b'[{"a": 1}', "unexpected end of JSON"),
    ],
)
def test_read_rows_error_names_file_and_reason(tmp_path, content, message):
    (tmp_path / "feeds.csv").write_bytes(content)
    with pytest.raises(AdfdocsError, match=rf"feeds\.csv.*{message}"):
        read_rows(tmp_path / "feeds.csv")


@pytest.mark.parametrize(
    ("referenced_columns", "expected"),
    [
        ({"route"}, [{"route": "a|b"}, {"route": "c|d"}]),
        (set(), [{"a": "c", "b": "d"}]),
        ({"route", "a", "b"}, [{"a": "c", "b": "d"}]),
    ],
)
def test_lone_first_line_is_header_only_if_referenced(referenced_columns, expected):
    assert parse_rows(b"route\na|b\nc|d\n", referenced_columns.__contains__) == expected


@pytest.fixture
def host_field_limit():
    original_limit = csv.field_size_limit(10)
    yield 10
    csv.field_size_limit(original_limit)


def test_parse_rows_reads_long_field_and_preserves_field_size_limit(host_field_limit):
    query = "x" * 200_000
    assert parse_rows(f"id,query\n1,{query}\n".encode()) == [{"id": 1, "query": query}]
    assert csv.field_size_limit() == host_field_limit


def test_parse_rows_preserves_field_size_limit_on_error(host_field_limit):
    with pytest.raises(UnreadableContentError, match="quote"):
        parse_rows(b'a,b\nx,"y\n')
    assert csv.field_size_limit() == host_field_limit


@given(st.binary() | st.text('ab1 ,;\t|"\n\r-{}[]\0=sep').map(str.encode))
def test_parse_rows_raises_or_returns_uniform_rows(data):
    with suppress(UnreadableContentError):
        assert len({tuple(row) for row in parse_rows(data)}) <= 1 or data.lstrip()[:1] in b"[{"


@given(
    st.lists(st.tuples(*[st.text('aé ,;\t|"\n').map("<{}>".format)] * 3), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),  # A code page cannot be detected from random text.
    st.booleans(),
)
def test_parse_rows_round_trips_csv_writer_output(rows, delimiter, encoding, has_title):
    text = io.StringIO()
    title_rows = [("Feeds", "", "")] if has_title else []
    csv.writer(text, delimiter=delimiter).writerows([*title_rows, "abc", *rows])
    assert parse_rows(text.getvalue().encode(encoding)) == [dict(zip("abc", row, strict=True)) for row in rows]
