import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.languages.dataflow.constants import ConstantEvaluator
from adfdocs.languages.dataflow.functions import KNOWN_VALUE_FUNCTIONS, PLACEHOLDER_AWARE_FUNCTIONS
from adfdocs.languages.dataflow.interpreter import Flow, trace_flow
from adfdocs.languages.dataflow.parser import parse_expression
from adfdocs.languages.dataflow.script import parse_library, parse_script
from adfdocs.languages.dataflow.transformations import TRANSFORMATIONS
from adfdocs.languages.relation import Relation
from adfdocs.model.limits import MAX_CODE_LENGTH
from adfdocs.model.locations import Location
from adfdocs.model.placeholders import (
    PlaceholderKind,
    create_unknown,
    find_placeholders,
    replace_placeholders_with_wildcards,
)

PLACEHOLDER = create_unknown("somewhere")


def evaluate_text(text):
    constants = ConstantEvaluator({})
    constants.parameter_values["$unknown"] = PLACEHOLDER
    return constants.evaluate_expression(parse_expression(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2 * 3 - 4L / 2", 5),
        ("-(1 + .5) < 0 && !false() || 1 / 0 == 1", True),
        (r"'it\'s\n' + `\d` + '\d\u00e9'", "it's\n\\d\\dé"),
        ('"a{1 + 1}b{upper("c")}\\{d\\}"', "a2bC{d}"),
        ('"{\\"json\\": 1}"', '{"json": 1}'),
        ("['a', 'b'][2] + ['k' -> 'v']['k'] + @(f = 'w').f", "bvw"),
        ("'Ab' <=> 'aB'", True),
        ("substring('abcdef', 2, 3) + right('xy', 5) + lpad('7', 3, '0')", "bcdxy007"),
        ("case(1 > 2, 'a', 2 > 1, 'b', 'c') + case(false(), 'a', 'z')", "bz"),
        ("map(filter(split('a,bb', ','), length(#item) > 1), #item + toString(#index))", ["bb1"]),
        ("regexReplace('a_b', `(.)_(.)`, '$2$1')", "ba"),
        ("like('a.csv', '%.cs_') && !like('abcsv', '%.csv')", True),
        ("decode(unhex(hex(encode('é'))))", "é"),
        ("iifNull(null(), 'x') /* 'comment */ // another", "x"),
        ("false() && $unknown == 1", False),
        ("iif($unknown == 1, 'same', 'same')", "same"),
    ],
)
def test_constant_expression_evaluates_to_value(text, expected):
    assert evaluate_text(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lower(concat('A/', $unknown, '.CSV'))", "a/*.csv"),
        ("'t_' + iif($unknown == 'x', 'a', 'b')", "t_*"),
        ("'t_' + left($unknown + 'abc', 2)", "t_*"),
        ("'t_' + somethingNew(1)", "t_*"),
        ("lpad('a', 999999999999, 'b')", "*"),
    ],
)
def test_placeholder_replaces_only_unknown_part(text, expected):
    assert replace_placeholders_with_wildcards(evaluate_text(text)) == expected


def test_current_date_evaluates_to_time_placeholder():
    value = evaluate_text("toString(subDays(currentDate(), 1), 'yyyy')")
    assert [placeholder.kind for placeholder in find_placeholders(value)] == [PlaceholderKind.TIME]


@pytest.mark.parametrize(
    ("type_text", "expected_type"),
    [
        ("decimal(10, 2) '000.00'", "decimal(10,2)"),
        ("timestamp 'dd/MM' 'en-GB'", "timestamp"),
        ("boolean ['y', 'n']", "boolean"),
        ("[string,string[]][]", "[string,string[]][]"),
        ("(a as (b as long)[], {c d} as date)[]", "complex[]"),
    ],
)
def test_parser_normalizes_declared_type(type_text, expected_type):
    (statement,) = parse_script(f"source(output(x as {type_text}, y as string)) ~> a").statements
    assert [(column.name, column.type) for column in statement.get_declarations("output")] == [
        ("x", expected_type),
        ("y", "string"),
    ]


def test_terminator_in_string_name_or_comment_does_not_end_statement():
    script = parse_script(
        """/* source() ~> gone
        gone sink() ~> too */ source(wildcardPaths: ['/*/a ~> b']) ~> a // a sink() ~> neither
        a derive({p ~> q} = "~> r") ~> d /* ~> last */"""
    )
    assert [(statement.name, statement.error) for statement in script.statements] == [("a", None), ("d", None)]
    assert script.errors == ()


def test_parse_errors_have_positions_and_preserve_other_statements():
    script = parse_script(
        "parameters{ p as (1) }\nsource() ~> a\na split(1 +\n  ) ~> s@(x, y)\ns@y sink() ~> out\nleft over"
    )
    assert [(statement.name, statement.inputs, statement.branches) for statement in script.statements] == [
        ("a", (), ()),
        ("s", ("a",), ("x", "y")),
        ("out", ("s@y",), ()),
    ]
    assert str(script.statements[1].error) == "line 4, column 3: expected an expression, found `)`"
    assert [error.line for error in script.errors] == [1, 6]


def test_parse_error_omits_string_content():
    assert "hunter2" not in str(parse_script("source(a 'hunter2') ~> a").statements[0].error)


@pytest.mark.parametrize("opening", ["(", "f(", "[", "!", "x as (", "@(a = "])
def test_parser_rejects_deep_nesting(opening):
    assert "nested more than" in str(parse_script(f"a filter({opening * 5000}) ~> f").statements[0].error)


@pytest.mark.parametrize("fragment", ["\\'", '"{', "{", "/*", "' ~> a ", "/* ~> a ", "~> a@(", "a(", "1"])
def test_parser_terminates_on_repeated_opening_tokens(fragment):
    script = parse_script(fragment * 20_000)
    assert script.errors or all(statement.error for statement in script.statements)
    assert parse_library(fragment * 20_000)[0] == []


def test_parser_rejects_script_over_length_limit():
    assert "longer than" in str(parse_script(" " * (MAX_CODE_LENGTH + 1)).errors[0])


SYMBOLS = [*"()[]{},.:=@#$?!+-*'\"`\\\n", "~>", "->", ":=", "/*", "*/", "==", " as ", "parameters{", " ", PLACEHOLDER]
ATOMS = [
    "x",
    "y",
    "s.f",
    "a@x",
    "name",
    "type",
    "$$",
    "$1",
    "$p",
    ":l",
    "#item",
    "1",
    "0",
    "'x'",
    "`(.)`",
    "true()",
    PLACEHOLDER,
]
FUNCTION_NAMES = [
    *KNOWN_VALUE_FUNCTIONS,
    *PLACEHOLDER_AWARE_FUNCTIONS,
    "byName",
    "byNames",
    "byPath",
    "byPosition",
    "columns",
    "iif",
    "case",
    "map",
    "filter",
    "iifNull",
    "a#lookup",
    "@",
]
CLAUSE_NAMES = [
    "each",
    "match",
    "patternMatch",
    "mapColumn",
    "groupBy",
    "pivotBy",
    "ungroupBy",
    "over",
    "asc",
    "output",
]
EXPRESSION_TEMPLATES = [
    "{} = {}",
    "({} + {})",
    "({} == {})",
    "[{}, {}]",
    "({})[{}]",
    "[{} -> {}]",
    "l := {}",
    "keys: {}",
    "({} ? (f as t))",
]
EXPRESSIONS = st.recursive(
    st.sampled_from([*ATOMS, "x as string"]),
    lambda children: st.one_of(
        st.builds(
            "{}({})".format,
            st.sampled_from(FUNCTION_NAMES) | st.sampled_from(CLAUSE_NAMES),
            st.lists(children, max_size=3).map(", ".join),
        ),
        st.builds(str.format, st.sampled_from(EXPRESSION_TEMPLATES), children, children),
    ),
    max_leaves=10,
)
STATEMENTS = st.builds(
    "{}({})".format,
    st.sampled_from([*TRANSFORMATIONS, "compose"]),
    st.lists(EXPRESSIONS, max_size=3).map(", ".join),
)


@given(st.text() | st.lists(st.sampled_from(SYMBOLS + ATOMS + CLAUSE_NAMES)).map("".join))
def test_arbitrary_text_parses_or_has_errors_with_valid_lines(text):
    script = parse_script(text)
    statement_errors = [statement.error for statement in script.statements if statement.error]
    for error in [*script.errors, *statement_errors, *parse_library(text)[1]]:
        assert 1 <= error.line <= text.count("\n") + 1


@given(st.sampled_from(["", "a", "b", "a, b"]), STATEMENTS, STATEMENTS)
def test_arbitrary_statements_have_origins_only_in_source_tables(inputs, first, second):
    tables = {name: Location.from_name("mssql", "host", "", "", name) for name in "ab"}
    sources = "source(output(x as string, s as (f as long))) ~> a\nsource() ~> b"
    script = parse_script(f"{sources}\n{inputs} {first} ~> c\nc {second} ~> d\nd sink() ~> out")
    result = trace_flow(
        Flow(script, ConstantEvaluator({}), {name: Relation.scan_table(table) for name, table in tables.items()})
    )
    for sink_write in result.sink_writes:
        assert {
            origin.table for column in sink_write.rows.columns for origin in column.origins
        } <= sink_write.rows.tables
