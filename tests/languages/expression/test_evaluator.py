import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.languages.expression.dates import DATE_FUNCTIONS
from adfdocs.languages.expression.evaluator import evaluate_json, find_json_references
from adfdocs.languages.expression.functions import FUNCTIONS
from adfdocs.languages.expression.syntax import Reference, parse_expression
from adfdocs.languages.expression.values import convert_to_text
from adfdocs.model.errors import ParseError
from adfdocs.model.placeholders import (
    Cause,
    PlaceholderKind,
    create_unknown,
    find_placeholders,
    render_placeholders,
    replace_placeholders_with_wildcards,
)

PARAMETERS = {"name": "Orders", "n": 3, "list": ["a", "b"], "row": {"Schema": "stg", "a b": {"c": [7]}}, "none": None}


class StubScope:
    def resolve_reference(self, reference, text):
        if reference.root == "parameter" and reference.name in PARAMETERS:
            return PARAMETERS[reference.name]
        return create_unknown(text, Cause.LOOKUP, reference.name)


def evaluate_text(text):
    """Evaluate `text`, in which `P.` abbreviates a pipeline parameter and `?X` is an unknown value."""
    return evaluate_json(
        text.replace("P.", "pipeline().parameters.").replace("?X", "activity('x').output.y"), StubScope()
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("plain", "plain"),
        ("@", "@"),
        ("@@x", "@x"),
        ("a @@{x} @{P.n}", "a @{x} 3"),
        ("DECLARE @x; SELECT @@ROWCOUNT", "DECLARE @x; SELECT @@ROWCOUNT"),
        ("@P.n", 3),
        ("@{P.n}", "3"),
        ("@{'}'}{@{P.list}", '}{["a","b"]'),
        ("@Pipeline().Parameters['NAME']", "Orders"),
        ("@P.row.schema", "stg"),
        ("@P.row['a b'].c[0]", 7),
        ("@P.row?.missing?['x']", None),
        ("@P.row?Schema", "stg"),
        ("@concat('it''s',\n ' ', 1, true, null)", "it's 1True"),
        ("@endsWith('Hello', 'LO')", True),
        ("@startsWith('Hello', 'x')", False),
        ("@indexOf('hello', 'L')", 2),
        ("@lastIndexOf('hello', 'L')", 3),
        ("@replace('aAa', 'a', 'b')", "bAb"),
        ("@split('a,,b', ',')", ["a", "", "b"]),
        ("@substring('hello', 1, 3)", "ell"),
        ("@toUpper(trim(toLower(' aB ')))", "AB"),
        ("@contains(P.row, 'SCHEMA')", True),
        ("@contains(P.list, 'c')", False),
        ("@empty(P.none)", True),
        ("@concat(first(P.list), last('xyz'), length(P.list))", "az2"),
        ("@intersection(createArray(1, 2, 2), createArray(2, 3))", [2]),
        ("@union(createArray(1, 2), createArray(2, 3))", [1, 2, 3]),
        ("""@union(json('{"a":1}'), json('{a: 2, ''b'': 3}'))""", {"a": 2, "b": 3}),
        ("@join(skip(take(range(1, 5), 4), 1), '-')", "2-3-4"),
        ("@and(or(false, greater(2, 1)), not(less('b', 'a')))", True),
        ("@and(greaterOrEquals(1, 1), lessOrEquals(2, 1))", False),
        ("@if(equals(true, 1), 'y', 'n')", "y"),
        ("@array('a')", ["a"]),
        ("@base64ToString(base64('é'))", "é"),
        ("@dataUriToString(dataUri('hi'))", "hi"),
        ("@uriComponent('a b/c')", "a%20b%2Fc"),
        ("@decodeUriComponent('%0A')", "\n"),
        ("@bool('False')", False),
        ("@coalesce(null, '', 'x')", ""),
        ("@add(int('2'), float('0.5'))", 2.5),
        ("@createArray(div(-7, 2), mod(-7, 2), div(7.0, 2), sub(1, mul(2, 3)))", [-3, -1, 3.5, -5]),
        ("@createArray(max(1, 5), min(createArray(4, 2)))", [5, 2]),
        ("""@xpath(xml(json('{"r":{"v":[{"n":"a"},{"n":"b"}]}}')), '/r/v/n/text()')""", ["a", "b"]),
        ("@xpath(xml('<r><v>1</v><v>2</v></r>'), 'sum(/r/v)')", 3),
        ("@addDays('2024-02-28T00:00:00Z', 2)", "2024-03-01T00:00:00.0000000Z"),
        ("@addHours(addMinutes(addSeconds('2024-01-01', 1), 2), 13, 'hh:mm:ss tt')", "01:02:01 PM"),
        ("@addToTime('2024-01-31', 1, 'Month', 'yyyy/M/d')", "2024/2/29"),
        ("@subtractFromTime('2024-01-01', 1, 'Week', 'ddd MMM yy')", "Mon Dec 23"),
        ("@convertFromUtc('2024-07-01T12:00:00Z', 'Pacific Standard Time', 'HH')", "05"),
        ("@convertToUtc('01/01/2024 00:00:00', 'India Standard Time')", "2023-12-31T18:30:00.0000000Z"),
        ("@convertTimeZone('2024-01-01T00:00:00Z', 'UTC', 'Tokyo Standard Time', 's')", "2024-01-01T09:00:00"),
        ("@createArray(dayOfMonth('2024-02-04'), dayOfWeek('2024-02-04'), dayOfYear('2024-02-04'))", [4, 0, 35]),
        ("@startOfMonth(startOfDay(startOfHour('2024-02-04T05:06:07Z')))", "2024-02-01T00:00:00.0000000Z"),
        ("@formatDateTime('2024-02-04', '''day'' dd')", "day 04"),
        ("@ticks('0001-01-01T00:00:01Z')", 10_000_000),
    ],
)
def test_constant_expression_evaluates_to_value(text, expected):
    assert evaluate_text(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@concat('stg_', ?X, '.csv')", "stg_*.csv"),
        ("@toUpper(replace(concat('a-', ?X), '-', '_'))", "A_*"),
        ("@split(concat('raw/sales/', ?X), '/')[1]", "sales"),
        ("@split(concat(?X, '/sales'), '/')[1]", "*"),
        ("@last(split(concat(?X, '/sales'), '/'))", "sales"),
        ("@length(split(concat(?X, '/sales'), '/'))", "*"),
        ("@substring(concat('abc', ?X), 0, 2)", "ab"),
        ("@substring(concat(?X, 'abc'), 1, 2)", "*"),
        ("@if(?X, 'same', 'same')", "same"),
        ("@if(?X, 'a', 'b')", "*"),
        ("@and(?X, false)", "False"),
        ("@or(?X, false)", "*"),
        ("@equals(concat('a', ?X), 'b')", "False"),
        ("@equals(concat('a', ?X), 'ab')", "*"),
        ("@empty(concat('a', ?X))", "False"),
        ("@empty(?X)", "*"),
        ("@contains(concat('a', ?X), 'b')", "*"),
        ("@coalesce(?X, 'fallback')", "*"),
        ("""@json(concat('{"t":"dim_', ?X, '","n":', ?X, '}')).t""", "dim_*"),
        ("@P.list[?X]", "*"),
        ("@noSuchFunction(1)", "*"),
        ("@div(1, 0)", "*"),
        ("@range(0, 999999999)", "*"),
    ],
)
def test_placeholder_replaces_only_unknown_part(text, expected):
    assert replace_placeholders_with_wildcards(convert_to_text(evaluate_text(text))) == expected


def test_placeholder_records_expression_and_cause():
    result = evaluate_text("@length(?X)")
    assert render_placeholders(result) == "@{length(activity('x').output.y)}"
    assert [(placeholder.cause, placeholder.name) for placeholder in find_placeholders(result)] == [(Cause.LOOKUP, "x")]


@pytest.mark.parametrize(
    "text", ["@utcNow('yyyy')", "@formatDateTime(?X, 'MM')", "@string(dayOfMonth(utcnow()))", "@guid()"]
)
def test_dates_and_guids_evaluate_to_time_placeholders(text):
    assert [placeholder.kind for placeholder in find_placeholders(evaluate_text(text))] == [PlaceholderKind.TIME]


def test_references_are_found_without_evaluating():
    raw_value = {
        "a": ["@if(variables('V'), item().x, pipeline().globalParameters.G)"],
        "b": "x @{activity('A b').output}",
    }
    expected = [("variable", "v"), ("item", ""), ("global", "g"), ("activity", "a b")]
    assert find_json_references(raw_value) == {Reference(*pair) for pair in expected}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@concat('a'\n 'b')", "line 2, column 2: expected ','"),
        ("x @{f(", "expected a value, found the end"),
        ("@" + "f(" * 500, "nested more than"),
        ("@f()" + ".a" * 500, "nested more than"),
        ("@f(" + "1," * 60_000 + "1)", "longer than"),
    ],
)
def test_parse_error_reports_position_and_reason(text, message):
    with pytest.raises(ParseError, match=message):
        parse_expression(text)


def test_value_size_is_limited():
    text = "'aaaaaaaaaa'"
    for _ in range(20):
        text = f"replace({text}, 'a', 'aaaaaaaaaa')"
    assert len(evaluate_text("@" + text)) < 5_000_000


@given(st.lists(st.sampled_from(["@", "{", "}", "(", ")", "'", ",", ".", "?", "[", "]", "f", "1", " ", "é", "-"])))
def test_arbitrary_text_parses_or_fails_with_valid_offset(fragments):
    text = "@" + "".join(fragments)
    try:
        parse_expression(text)
    except ParseError as error:
        assert 0 <= error.offset <= len(text)


ATOMS = st.sampled_from(["1", "-2", "1.5", "''", "'a,b'", "'2024-01-01'", "null", "true", "P.list", "P.row", "?X"])
CALL_EXPRESSIONS = st.recursive(
    ATOMS,
    lambda children: st.builds(
        lambda name, arguments: f"{name}({', '.join(arguments)})",
        st.sampled_from(sorted([*FUNCTIONS, *DATE_FUNCTIONS, "if"])),
        st.lists(children, max_size=3),
    ),
    max_leaves=8,
)


@given(CALL_EXPRESSIONS)
def test_arbitrary_call_evaluates_to_json_value(text):
    json.dumps(evaluate_text("@" + text), allow_nan=False)
