import json
import random
from datetime import date
from itertools import product

import pytest

from adfdocs.languages.expression import evaluator
from adfdocs.languages.expression.dates import DATE_FUNCTIONS
from adfdocs.languages.expression.functions import FUNCTIONS
from adfdocs.languages.expression.values import PartialList
from adfdocs.languages.signatures import BuiltinFunction
from adfdocs.model.placeholders import create_unknown, is_placeholder

PLACEHOLDER = create_unknown("a run-time value")
ARGUMENT_VALUES = [
    *(None, True, 0, 1, -2, 1.5, 10**20, 10**400),
    *("", "a", "a,b", "3", "true", "aGk=", "{a: NaN}", "x", "yyyy", "day", "month", "UTC", "Tokyo Standard Time"),
    *("2024-01-31", "0001-01-01T00:00:00+05:00", "<r><v>a</v></r>", "/r/v", "sum(/r/v)", "/r[", "/r[@", "/a:b", "//"),
    *([], ["a", 1], [1, 2], [[1]], {}, {"r": {"v": [1, 2]}}),
    *([date(2024, 1, 31)], {1: "a"}),  # Settings in YAML can contain these.
    *(PLACEHOLDER, f"a,{PLACEHOLDER}", [PLACEHOLDER], PartialList([]), PartialList(["a", PLACEHOLDER], 1)),
]


class ArgumentScope:
    """Resolves `variables('0')`, `variables('1')` and so on to the items of `arguments`."""

    def __init__(self, arguments):
        self.arguments = arguments

    def resolve_reference(self, reference, text):
        return self.arguments[int(reference.name)]


def call_function(name, arguments):
    argument_list = ", ".join(f"variables('{index}')" for index in range(len(arguments)))
    return evaluator.evaluate_json(f"@{name}({argument_list})", ArgumentScope(arguments))


@pytest.mark.parametrize("name", sorted([*FUNCTIONS, *DATE_FUNCTIONS, "if"]))
def test_function_returns_value_or_placeholder_for_any_arguments(name):
    generator = random.Random(name)
    argument_lists = [*product(ARGUMENT_VALUES, repeat=count) for count in range(3)]
    argument_lists += [generator.choices(ARGUMENT_VALUES, k=generator.randint(3, 5)) for _ in range(300)]
    if name in DATE_FUNCTIONS:  # A valid timestamp lets the later arguments reach the implementation.
        argument_lists += [("2024-01-31", *arguments) for arguments in argument_lists]
    for arguments in argument_lists:
        json.dumps(call_function(name, arguments), allow_nan=False, default=date.isoformat)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("toUpper", []),
        ("toUpper", ["a", "b"]),
        ("toUpper", [1]),
        ("add", [1, True]),
        ("greater", ["1", 0]),
        ("contains", ["abc", 1]),
        ("bool", ["maybe"]),
        ("first", [PartialList([])]),
        ("addToTime", ["2024-01-31", 1, "fortnight"]),
        ("convertFromUtc", ["2024-01-31", "No Such Zone"]),
        ("xpath", ["<r/>", "/r["]),
    ],
)
def test_invalid_call_evaluates_to_placeholder(name, arguments):
    assert is_placeholder(call_function(name, arguments))


def test_date_from_yaml_is_interpolated_as_iso_text():
    assert evaluator.evaluate_json("day=@{variables('0')}", ArgumentScope([date(2024, 1, 31)])) == "day=2024-01-31"


@pytest.mark.parametrize("error_type", [TypeError, AttributeError, KeyError])
def test_bug_in_function_propagates(monkeypatch, error_type):
    def raise_error():
        raise error_type

    monkeypatch.setattr(evaluator, "FUNCTIONS", {"defective": BuiltinFunction(raise_error)})
    with pytest.raises(error_type):
        call_function("defective", [])
