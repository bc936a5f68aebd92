"""Signatures of built-in functions, which the evaluators check before a call."""

import inspect
from collections.abc import Callable, Sequence
from types import UnionType
from typing import Any

from adfdocs.model.errors import EvaluationError
from adfdocs.model.json import Json

ParameterType = type | UnionType  # As for `isinstance`; `object` accepts any value.
Number = int | float


class BuiltinFunction:
    """An `implementation` with the types of its `required` parameters, then of its `optional` ones.

    If `variadic` is provided, any number of further arguments of that type is accepted.
    """

    __slots__ = ("implementation", "parameter_types", "required_count", "variadic_type")

    def __init__(
        self,
        implementation: Callable[..., Json],
        *required: ParameterType,
        optional: tuple[ParameterType, ...] = (),
        variadic: ParameterType | None = None,
    ) -> None:
        self.implementation = implementation
        self.parameter_types = required + optional
        self.required_count = len(required)
        self.variadic_type = variadic

    def __call__(self, arguments: Sequence[Json]) -> Json:
        """Return the result for `arguments`; raise `EvaluationError` if their count, types or values are invalid.

        Exceptions such as `TypeError` and `AttributeError` propagate, because they indicate a bug in `implementation`.
        """
        self._check_arguments(arguments)
        try:
            return self.implementation(*arguments)
        except (ArithmeticError, ValueError) as error:  # For example `div(1, 0)` and `int('a')`.
            raise EvaluationError(f"invalid argument value: {error}") from error

    def _check_arguments(self, arguments: Sequence[Json]) -> None:
        parameter_count = len(self.parameter_types)
        if len(arguments) < self.required_count:
            raise EvaluationError(f"expected at least {self.required_count} arguments, got {len(arguments)}")
        for index, argument in enumerate(arguments):
            expected_type = self.parameter_types[index] if index < parameter_count else self.variadic_type
            if expected_type is None:
                raise EvaluationError(f"expected at most {parameter_count} arguments, got {len(arguments)}")
            if not isinstance(argument, expected_type):
                raise EvaluationError(f"argument {index + 1} must be {expected_type}, got {type(argument)}")


def create_function_from_annotations(implementation: Callable[..., Json]) -> BuiltinFunction:
    """Return `implementation` with its declared signature. Each annotation must be `Any` or a `ParameterType`."""
    required, optional, variadic = [], [], None
    for parameter in inspect.signature(implementation).parameters.values():
        parameter_type = object if parameter.annotation is Any else parameter.annotation
        if parameter.kind is parameter.VAR_POSITIONAL:
            variadic = parameter_type
        elif parameter.default is parameter.empty:
            required.append(parameter_type)
        else:
            optional.append(parameter_type)
    return BuiltinFunction(implementation, *required, optional=tuple(optional), variadic=variadic)


def create_comparison(
    compare: Callable[[Json, Json], bool], string_key: Callable[[str], object] = str
) -> BuiltinFunction:
    """Return a function that applies the operator `compare` to two numbers, or to the keys of two strings."""

    def compare_operands(left: str | Number, right: str | Number) -> bool:
        if isinstance(left, str) and isinstance(right, str):
            return compare(string_key(left), string_key(right))
        if isinstance(left, str) or isinstance(right, str):
            raise EvaluationError("cannot compare a string with a number")
        return compare(left, right)

    return BuiltinFunction(compare_operands, str | Number, str | Number)
