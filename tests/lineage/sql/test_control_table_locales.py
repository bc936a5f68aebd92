"""Control tables as Excel and SSMS save them in several locales."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.languages.sql.rows.notations import Notation, parse_text
from tests.helpers.factories import build_test_catalog, get_table_edges
from tests.helpers.metadata import make_metadata_driven_pipeline

HEADER = ("source", "target", "weight", "valid_to", "enabled")
ROWS_BY_LOCALE = {
    "SSMS": (
        ",",
        "1200.50|2024-03-15 00:00:00.000|1",
        "9.50|2020-12-31 14:30:00.000|0",
        "10.00|2024-02-01 00:00:00.000|1",
    ),
    "en-US": (",", '"1,200.50"|3/15/2024|TRUE', "9.5|12/31/2020 2:30 PM|FALSE", "10|2/1/2024|TRUE"),
    "en-GB": (",", "1200.5|15/03/2024 00:00|TRUE", "9.5|31/12/2020 14:30|FALSE", "10|01/02/2024 00:00|TRUE"),
    "de-DE": (";", "1.200,50|15.03.2024|WAHR", "9,5|31.12.2020 14:30|FALSCH", "10|01.02.2024|WAHR"),
    "de-CH": (";", "1'200.50|15.03.24|WAHR", "9.5|31.12.20 14:30|FALSCH", "10|01.02.24|WAHR"),
    "fr-FR": (";", "1\u202f200,50|15/03/2024|VRAI", "9,5|31/12/2020 14:30|FAUX", "10|01/02/2024|VRAI"),
    "Oracle": (",", "1200.5|15-MAR-24|1", "9.5|31-DEC-20 02.30.00 PM|0", "10|01-FEB-24|1"),
}
EXPECTED_SOURCES = {
    "SELECT TOP 1 * FROM etl.feeds ORDER BY weight DESC": {"a"},
    "SELECT TOP 1 source, target, valid_to AS expiry FROM etl.feeds ORDER BY expiry": {"b"},
    "SELECT * FROM etl.feeds WHERE 9.75 < weight AND weight * 2 <= 20": {"c"},
    "SELECT * FROM etl.feeds WHERE weight = (SELECT MAX(weight) FROM etl.feeds)": {"a"},
    "SELECT * FROM etl.feeds WHERE valid_to IN (SELECT MIN(valid_to) FROM etl.feeds)": {"b"},
    "SELECT * FROM etl.feeds WHERE valid_to = '2024-02-01'": {"c"},
    "SELECT * FROM etl.feeds WHERE ISNULL(valid_to, '1900-01-01') BETWEEN '20240115' AND '2024-03-15'": {"a", "c"},
    "SELECT * FROM etl.feeds WHERE CAST(valid_to AS date) = '2020-12-31' AND valid_to > '2020-12-31T14:00'": {"b"},
    "SELECT * FROM etl.feeds WHERE enabled = 'True'": {"a", "c"},
    "SELECT * FROM etl.feeds WHERE enabled = 0": {"b"},
}


def build_catalog(root, query, csv_text, ddl=""):
    files = {"pipeline/load": make_metadata_driven_pipeline(query), "feeds.csv": csv_text, "ddl.sql": ddl}
    return build_test_catalog(root, files, control_tables={"etl.feeds": "feeds.csv"})


@pytest.mark.parametrize("locale", ROWS_BY_LOCALE)
@pytest.mark.parametrize("query", EXPECTED_SOURCES)
def test_query_selects_same_rows_in_every_locale(tmp_path, query, locale):
    delimiter, *rows = ROWS_BY_LOCALE[locale]
    lines = ["|".join(HEADER), *(f"{source}|007|{row}" for source, row in zip("abc", rows, strict=True))]
    catalog = build_catalog(tmp_path, query, "\n".join(lines).replace("|", delimiter))
    assert get_table_edges(catalog) == {(f"src.{source}", "stg.007") for source in EXPECTED_SOURCES[query]}


@pytest.mark.parametrize(
    ("values", "condition", "expected_message"),
    [
        (("01/02/2024", "03/01/2024"), "x > '2024-01-15'", "the values of `x` are ambiguous: the day or the month"),
        (("1.234", "2.500"), "x > 2", "the values of `x` are ambiguous: `,` and `.`"),
        (("45292", "45300"), "x = '2024-01-01'", "`x` is compared with a date"),
        (("00:00.0", "30:00.0"), "x > '2024-01-01'", "`x` is compared with a date"),
    ],
)
def test_ambiguous_column_is_named_in_finding(tmp_path, values, condition, expected_message):
    csv_text = "source;target;x\na;a;{}\nb;b;{}\n".format(*values)
    catalog = build_catalog(tmp_path, f"SELECT * FROM etl.feeds WHERE {condition}", csv_text)
    assert get_table_edges(catalog) == {("src.*", "stg.*")}
    assert any(expected_message in finding.message for finding in catalog.findings)


@pytest.mark.parametrize(
    ("csv_text", "query", "expected_target"),
    [
        (
            "x,y\n01/02/2024,15/01/2024\n03/01/2024,\n",
            "SELECT 'a' source, COUNT(*) target {} WHERE x > '20240115'",
            "1",
        ),
        ("x\n01/02/2024\nNULL\n", "SELECT 'a' source, COUNT(*) target {} WHERE x IS NULL OR x < GETDATE()", "2"),
        ("x\n1.10\n1.1\n", "SELECT 'a' source, 'v' + REPLACE(x, '.', '_') target {} WHERE x = '1.10'", "v1_10"),
        ("x\n10.50\n9.5\n", "SELECT 'a' source, REPLACE(MAX(x), '.', '_') target {}", "10_50"),
        ("x\n15.03.2024\n", "SELECT 'a' source, x target {}", "*"),
    ],
)
def test_value_is_parsed_only_where_it_is_compared(tmp_path, csv_text, query, expected_target):
    catalog = build_catalog(tmp_path, query.format("FROM etl.feeds"), csv_text)
    assert get_table_edges(catalog) == {("src.a", f"stg.{expected_target}")}


def test_column_of_numbers_and_text_is_not_sorted(tmp_path):
    csv_text = "source,target,x\na,a,10\nb,b,9\nc,c,n/a\n"
    catalog = build_catalog(tmp_path, "SELECT TOP 1 * FROM etl.feeds ORDER BY x", csv_text)
    assert get_table_edges(catalog) == {("src.*", "stg.*")}
    assert any("`x` cannot be sorted" in finding.message for finding in catalog.findings)


def test_column_declared_as_text_sorts_as_text(tmp_path):
    ddl = "CREATE TABLE etl.feeds (source sysname, target sysname, x varchar(9))"
    query = "SELECT TOP 1 * FROM etl.feeds ORDER BY x DESC"
    catalog = build_catalog(tmp_path, query, "source,target,x\na,a,10.5\nb,b,9.5\n", ddl)
    assert get_table_edges(catalog) == {("src.b", "stg.b")}


@given(st.text("0123456789./-,: TZ+eEAPM'", max_size=24), st.sampled_from(Notation))
def test_parse_text_returns_value_of_notation_or_none(text, notation):
    assert isinstance(parse_text(text, notation), (str if notation.is_date else float) | None)


@given(st.datetimes().filter(lambda value: value.year >= 1000))
def test_date_has_same_value_in_every_notation(value):
    expected = value.replace(microsecond=0).isoformat().removesuffix("T00:00:00")
    assert parse_text(f"{value:%d/%m/%Y %H:%M:%S}", Notation.DAY_FIRST) == expected
    assert parse_text(f"{value:%m/%d/%Y %I:%M:%S %p}", Notation.MONTH_FIRST) == expected
