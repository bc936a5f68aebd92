import random
from itertools import product

import pytest

from adfdocs.languages.dataflow import constants
from adfdocs.languages.dataflow.constants import ConstantEvaluator, SymbolicColumnName
from adfdocs.languages.dataflow.functions import KNOWN_VALUE_FUNCTIONS, PLACEHOLDER_AWARE_FUNCTIONS
from adfdocs.languages.dataflow.syntax import DataFlowCall, Literal
from adfdocs.languages.signatures import BuiltinFunction
from adfdocs.model.placeholders import create_unknown, is_placeholder

PLACEHOLDER = create_unknown("a run-time value")
SPECIAL_FORMS = ["and", "or", "iif", "case", "coalesce", "iifnull", "contains", "filter", "map", "mapindex", "find"]
STRINGS = ["", "a", "a,b", "3", "61", "(a)", "(", "a{99999999999}", "$3", r"\g<x>", "utf-8", "hex"]
ARGUMENT_VALUES = [
    *STRINGS,
    *(None, True, 0, 1, -2, 1.5, float("inf"), 10**20, b"a", b"\xff"),
    *([], ["a", 1], [[1]], {"a": 1}),
    *(PLACEHOLDER, f"a{PLACEHOLDER}", [PLACEHOLDER], SymbolicColumnName()),
]


def call_function(name, arguments):
    return ConstantEvaluator({}).evaluate_expression(DataFlowCall(name, tuple(map(Literal, arguments))))


@pytest.mark.parametrize("name", sorted([*KNOWN_VALUE_FUNCTIONS, *PLACEHOLDER_AWARE_FUNCTIONS, *SPECIAL_FORMS]))
def test_function_returns_value_or_placeholder_for_any_arguments(name):
    generator = random.Random(name)
    argument_lists = [*product(ARGUMENT_VALUES, repeat=count) for count in range(3)]
    argument_lists += [generator.choices(ARGUMENT_VALUES, k=generator.randint(3, 4)) for _ in range(300)]
    # Valid leading arguments let the last one reach the implementation.
    argument_lists += product(["a"], [*STRINGS, 1], ARGUMENT_VALUES)
    for arguments in argument_lists:
        result = call_function(name, arguments)
        assert isinstance(result, str | int | float | bytes | list | dict | SymbolicColumnName | None), arguments


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("upper", []),
        ("upper", ["a", "b"]),
        ("upper", [1]),
        ("add", [[1], 1]),
        ("greater", ["1", 0]),
        ("at", [["a"], "key"]),
        ("in", [1, SymbolicColumnName()]),
        ("encode", ["a", "no such charset"]),
        ("regexextract", ["a", "(a)", 2]),
        ("regexreplace", ["a", "(a)", "$2"]),
    ],
)
def test_invalid_call_evaluates_to_placeholder(name, arguments):
    assert is_placeholder(call_function(name, arguments))


@pytest.mark.parametrize("error_type", [TypeError, AttributeError, KeyError])
def test_bug_in_function_propagates(monkeypatch, error_type):
    def raise_error():
        raise error_type

    monkeypatch.setattr(constants, "KNOWN_VALUE_FUNCTIONS", {"defective": BuiltinFunction(raise_error)})
    with pytest.raises(error_type):
        call_function("defective", [])
