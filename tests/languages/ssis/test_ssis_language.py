import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.languages.sql.interpreter import SqlInterpreter
from adfdocs.languages.ssis.document import parse_document
from adfdocs.languages.ssis.expressions import evaluate_expression
from adfdocs.languages.ssis.package import PackageOverrides, PackageSource
from adfdocs.languages.ssis.tasks import interpret_package
from adfdocs.lineage.stores.store import Store
from adfdocs.model.errors import ParseError
from adfdocs.model.placeholders import PlaceholderKind, find_placeholders, replace_placeholders_with_wildcards
from tests.helpers.factories import EXAMPLES_DIRECTORY


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r'"C:\\in\\" + @[User::a] + ".csv"', r"C:\in\User::a.csv"),
        ('"t" + (DT_WSTR, 4) (1 + 2)', "t3"),
        ('@a == "a" && !FALSE ? UPPER("x") : "y"', "X"),
        ('REPLACE(SUBSTRING("abcd", 2, 2), "c", RIGHT("012", 1))', "b2"),
        ('"t_" + TOKEN("a,b", ",", 1)', "t_*"),
        ('"t_" + UPPER(1) + "/" + LEFT("a") + "/" + LEFT("abc", -1) + "/" + REPLACE("a", "a", 1)', "t_*/*/*/*"),
    ],
)
def test_expression_evaluates_to_expected_text(text, expected):
    assert replace_placeholders_with_wildcards(evaluate_expression(text, str)) == expected


def test_expression_over_dates_returns_time_placeholder():
    value = evaluate_expression('RIGHT("0" + (DT_STR, 2, 1252) DATEPART("mm", GETDATE()), 2)', str)
    assert [placeholder.kind for placeholder in find_placeholders(value)] == [PlaceholderKind.TIME]


EXPRESSION_TOKENS = [
    '"a"',
    '"',
    "@[a]",
    "@",
    "(",
    ")",
    "(DT_WSTR,1)",
    "+",
    "-",
    "!",
    "?",
    ":",
    ",",
    "==",
    "1",
    "LEFT(",
    "REPLACE(",
]


@given(st.lists(st.sampled_from(EXPRESSION_TOKENS) | st.text(max_size=3)).map(" ".join))
def test_any_expression_returns_value_or_raises_error_with_offset(text):
    try:
        assert isinstance(evaluate_expression(text, str), str | int)
    except ParseError as error:
        assert 0 <= error.offset <= len(text)


class StubHost:
    def connect_database(self, manager):
        return SqlInterpreter(Store.from_address("mssql", "server"))

    def resolve_file(self, manager, path=""):
        return None

    def find_child_package(self, path, parent):
        return parent

    def get_project_documents(self, package):
        return []


PACKAGE_TEXT = (EXAMPLES_DIRECTORY / "ssis/Stock/LoadStock.dtsx").read_text()
VALUE_SPANS = [match.span(match.lastindex) for match in re.finditer(r'="([^"]*)"|>([^<\n]+)<', PACKAGE_TEXT)]


@given(
    st.lists(st.tuples(st.sampled_from(VALUE_SPANS), st.sampled_from(VALUE_SPANS) | st.text(max_size=4)), max_size=8)
)
def test_mutated_package_returns_effects_or_raises_error_with_line(mutations):
    text = PACKAGE_TEXT
    for (start, end), replacement in sorted(dict(mutations).items(), reverse=True):
        new_value = replacement if isinstance(replacement, str) else PACKAGE_TEXT[slice(*replacement)]
        text = text[:start] + new_value + text[end:]
    try:
        effects = interpret_package(PackageSource("p", None, parse_document(text)), StubHost(), PackageOverrides())
        assert {diagnostic.code for diagnostic in effects.diagnostics} <= {"unparsed-code", "opaque-code"}
    except ParseError as error:
        assert 1 <= error.line <= text.count("\n") + 1
