import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.model.errors import ParseError
from adfdocs.model.placeholders import Cause, find_placeholders, render_json_placeholders
from adfdocs.read.arm.evaluator import ArmEvaluator
from adfdocs.read.arm.functions import FUNCTIONS
from adfdocs.read.arm.syntax import parse_arm_expression
from adfdocs.read.decoding import UnreadableContentError

TEMPLATE = {
    "parameters": {
        "env": {"type": "string", "defaultValue": "dev"},
        "lake": {"type": "string", "defaultValue": "[concat('lake', parameters('ENV'))]"},
        "unset": {"type": "string"},
        "tables": {"type": "array", "defaultValue": [{"Name": "a"}, {"Name": "b"}]},
    },
    "variables": {
        "circular": "[variables('circular')]",
        "copy": [{"name": "numbered", "count": 2, "input": "[concat('n', copyIndex('numbered', 1))]"}],
    },
    "functions": [
        {
            "namespace": "my",
            "members": {"twice": {"parameters": [{"name": "x"}], "output": {"value": "[mul(parameters('x'), 2)]"}}},
        }
    ],
}
UNSET_PARAMETER = "@{parameters('unset')}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[[dbo].[orders]", "[dbo].[orders]"),
        ("[dbo].[orders]", "[dbo].[orders]"),
        ("[orders]", "[orders]"),
        ("[a] b", "[a] b"),
        ("[[1], [2]] x", "[[1], [2]] x"),
        ("[parameters('lake')]", "lakedev"),
        ("[ CONCAT ( 'it''s ',\n 1, ']' ) ]", "it's 1]"),
        ("[concat(createArray(1), createArray(2))]", [1, 2]),
        ("[format('{0}/{1:D3}/{{x}}', parameters('env'), 7)]", "dev/007/{x}"),
        ("[parameters('tables')[1].name]", "b"),
        ("[split('a.b-c', createArray('.', '-'))[2]]", "c"),
        ("[if(equals(parameters('env'), 'dev'), 'd', div(1, 0))]", "d"),
        ("[and(not(empty('x')), or(false(), greater(2, 1)), contains('abc', 'b'), true)]", True),
        ("[toUpper(substring(replace(trim(' a-bcd '), '-', ''), 1, 2))]", "BC"),
        ("[json('{\"a\": [1]}').a]", [1]),
        ("[string(union(createObject('a', 1), createObject('b', true())))]", '{"a":1,"b":true}'),
        ("[createArray(div(-7, 2), mod(-7, 2), indexOf('aBc', 'b'), length(range(3, 4)))]", [-3, -1, 1, 4]),
        ("[coalesce(tryGet(parameters('tables'), 5), base64ToString(base64('x')))]", "x"),
        ("[uri('https://a.example/b/c', 'd')]", "https://a.example/b/d"),
        ("[variables('numbered')]", ["n1", "n2"]),
        ("[my.twice(4)]", 8),
        ("[map(parameters('tables'), lambda('t', lambdaVariables('t').name))]", ["a", "b"]),
        ("[filter(range(0, 4), lambda('n', greater(lambdaVariables('n'), 1)))]", [2, 3]),
        ("[concat('x.blob.', environment().suffixes.storage)]", "x.blob.core.windows.net"),
        (
            "[reference(resourceId('Microsoft.Storage/storageAccounts', 'x'), '2023-01-01').primaryEndpoints.dfs]",
            "https://x.dfs.core.windows.net/",
        ),
        ("[resourceId('s', 'g', 'A.B/c/d', 'e', 'f')]", "/subscriptions/s/resourceGroups/g/providers/A.B/c/e/d/f"),
        ("[toLower(concat('A', parameters('unset')))]", f"a{UNSET_PARAMETER}"),
        ("[if(equals(parameters('unset'), 'x'), 'a', 'b')]", "@{equals(parameters('unset'))}"),
        ("[length(parameters('unset'))]", "@{length(parameters('unset'))}"),
        ("[split(parameters('unset'), '.')[0]]", "@{split(parameters('unset')).0}"),
        ("[resourceGroup().location]", "@{resourceGroup().location}"),
        ("[listKeys('hunter2', '2023-01-01').key1]", "@{listKeys(…).key1}"),
        ("[variables('circular')]", "@{variables('circular')}"),
    ],
)
def test_expression_evaluates_to_expected_value(text, expected):
    assert render_json_placeholders(ArmEvaluator(TEMPLATE).evaluate_json(text)) == expected


def test_placeholder_records_parameter_name():
    (placeholder,) = find_placeholders(ArmEvaluator(TEMPLATE).evaluate_json("[concat('a', parameters('unset'))]"))
    assert (placeholder.cause, placeholder.name) == (Cause.ARM_PARAMETER, "unset")


def test_unique_string_placeholders_are_equal_only_for_equal_arguments():
    first, second, first_repeated = (
        ArmEvaluator(TEMPLATE).evaluate_json(f"[uniqueString('{seed}')]") for seed in "aba"
    )
    assert first == first_repeated != second


def test_object_keys_nulls_and_property_loops_are_evaluated():
    source = {"[parameters('env')]": "[null()]", "[concat('k')]": None, "copy": [{"name": "n", "count": 2, "input": 5}]}
    assert ArmEvaluator(TEMPLATE).evaluate_json(source) == {"k": None, "n": [5, 5]}


@pytest.mark.parametrize("function_name", ["concat", "createArray"])
def test_exponential_variables_exhaust_budget(function_name):
    variables = {
        f"v{index}": f"[{function_name}(variables('v{index - 1}'), variables('v{index - 1}'))]"
        for index in range(1, 60)
    }
    evaluator = ArmEvaluator({"variables": {"v0": "x" * 100, **variables}})
    evaluator.budget.remaining_bytes = 10**7
    with pytest.raises(UnreadableContentError, match="template size exceeds"):
        evaluator.evaluate_json("[variables('v59')]")


@given(st.text("abf(),.'[] 1-$"))
def test_parser_returns_tree_or_error_with_valid_offset(text):
    try:
        parse_arm_expression(text)
    except ParseError as error:
        assert 0 <= error.offset <= len(text)


CALL_STRATEGY = st.recursive(
    st.sampled_from(
        ["''", "'a/{0}'", "-1", "0", "99999999999", "parameters('unset')", "parameters('tables')", "null()"]
    ),
    lambda children: st.builds(
        lambda name, arguments, member: f"{name}({', '.join(arguments)}){member}",
        st.sampled_from(
            [*FUNCTIONS, "if", "map", "lambda", "resourceId", "reference", "variables", "copyIndex", "my.twice"]
        ),
        st.lists(children, max_size=3),
        st.sampled_from(["", "", "[0]", ".a"]),
    ),
    max_leaves=8,
)


@given(CALL_STRATEGY)
def test_any_call_evaluates_to_json(code):
    with contextlib.suppress(UnreadableContentError):
        assert isinstance(
            render_json_placeholders(ArmEvaluator(TEMPLATE).evaluate_json(f"[{code}]")),
            str | int | float | list | dict | None,
        )


@given(st.text(st.characters(codec="utf-8")))
def test_string_literal_round_trips(text):
    assert ArmEvaluator({}).evaluate_json("[concat('{}')]".format(text.replace("'", "''"))) == text
