"""The subset of the SSIS expression language that builds names: strings, variables, casts, conditions and dates."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from adfdocs.languages.signatures import BuiltinFunction
from adfdocs.model import limits
from adfdocs.model.errors import EvaluationError, ParseError
from adfdocs.model.placeholders import (
    PLACEHOLDER_PATTERN,
    Cause,
    Placeholder,
    PlaceholderKind,
    create_unknown,
    get_placeholder,
    has_placeholders,
    intern_placeholder,
)

Value = str | int | bool

_TOKEN_PATTERN = re.compile(
    r"""\s*(?:(?P<string>"(?:[^"\\]|\\.)*")|(?P<variable>@\[[^\]]*\]|@[\w$:]+)|(?P<cast>\(\s*DT_\w+[\d\s,]*\))"""
    r"""|(?P<number>\d[\w.]*)|(?P<identifier>\w+)|(?P<symbol>[=!<>]=|&&|\|\||\S))""",
    re.S | re.I,
)
_OPERATOR_PRECEDENCE = frozendict(
    (symbol, precedence)
    for precedence, symbols in enumerate(("||", "&&", "| ^ &", "== !=", "< > <= >=", "+ -", "* / %"), 1)
    for symbol in symbols.split()
)
_ESCAPE_SEQUENCES = frozendict(n="\n", t="\t", r="\r")


def _get_substring(text: str, position: int, length: int) -> str:
    """Return up to `length` characters of `text` from the 1-based `position`."""
    if position < 1 or length < 0:
        raise EvaluationError(f"`position` must be positive and `length` non-negative, got {position} and {length}")
    return text[position - 1 : position - 1 + length]


# Functions whose result is valid even if the arguments contain placeholders.
_PLACEHOLDER_SAFE_FUNCTIONS = frozendict(
    UPPER=BuiltinFunction(str.upper, str),
    LOWER=BuiltinFunction(str.lower, str),
    TRIM=BuiltinFunction(str.strip, str),
    LTRIM=BuiltinFunction(str.lstrip, str),
    RTRIM=BuiltinFunction(str.rstrip, str),
    REPLACE=BuiltinFunction(
        lambda text, old, new: text.replace(old, new, limits.MAX_CODE_LENGTH // (len(new) + 1)), str, str, str
    ),
)
# Functions that require completely known arguments.
_KNOWN_TEXT_FUNCTIONS = frozendict(
    LEN=BuiltinFunction(len, str),
    LEFT=BuiltinFunction(lambda text, length: _get_substring(text, 1, length), str, int),
    RIGHT=BuiltinFunction(lambda text, length: _get_substring(text, max(0, len(text) - length) + 1, length), str, int),
    SUBSTRING=BuiltinFunction(_get_substring, str, int, int),
)


def create_date_placeholder(expression: str) -> str:
    return intern_placeholder(Placeholder(PlaceholderKind.TIME, expression))


def evaluate_expression(text: str, get_variable: Callable[[str], Value]) -> Value:
    """Return the value of `text`, reading variables with `get_variable`. Raise `ParseError` if it is malformed."""
    evaluator = _Evaluator(text, get_variable)
    value = evaluator.evaluate_conditional(0)
    evaluator.expect_symbol("")
    return value


class _Token(NamedTuple):
    kind: str | None  # A group name of `_TOKEN_PATTERN`; None at the end of the input.
    text: str
    end_offset: int


class _Evaluator:
    """A recursive descent parser that evaluates as it parses. The empty symbol is the end of the input."""

    def __init__(self, text: str, get_variable: Callable[[str], Value]) -> None:
        self.text, self.get_variable = text, get_variable
        matches = _TOKEN_PATTERN.finditer(text.rstrip())
        tokens = [_Token(match.lastgroup, match[0].lstrip(), match.end()) for match in matches]
        self.token_stack = [_Token(None, "", len(text)), *reversed(tokens)]

    def accept_symbol(self, symbol: str) -> bool:
        """Consume the next token if it is `symbol`, and return whether it is."""
        is_match = self.token_stack[-1].text == symbol
        if is_match and symbol:
            self.token_stack.pop()
        return is_match

    def expect_symbol(self, symbol: str) -> None:
        if not self.accept_symbol(symbol):
            raise self.create_error(f"expected {symbol or 'the end of the expression'}")

    def create_error(self, reason: str) -> ParseError:
        token = self.token_stack[-1]
        return ParseError(reason, self.text, token.end_offset - len(token.text))

    def evaluate_conditional(self, depth: int) -> Value:
        """Evaluate `condition ? a : b`, or an expression of higher precedence."""
        condition = self.evaluate_binary_operation(1, depth)
        if not self.accept_symbol("?"):
            return condition
        true_value = self.evaluate_conditional(depth + 1)
        self.expect_symbol(":")
        false_value = self.evaluate_conditional(depth + 1)
        if isinstance(condition, bool) or true_value == false_value:
            return true_value if condition else false_value
        return _derive_unknown("a condition", [true_value, false_value])

    def evaluate_binary_operation(self, min_precedence: int, depth: int) -> Value:
        left = self.evaluate_operand(depth)
        while (precedence := _OPERATOR_PRECEDENCE.get(self.token_stack[-1].text, 0)) >= min_precedence:
            symbol = self.token_stack.pop().text
            left = _apply_operator(symbol, left, self.evaluate_binary_operation(precedence + 1, depth + 1))
        return left

    def evaluate_operand(self, depth: int) -> Value:
        kind, text, _ = self.token_stack[-1]
        if depth > limits.MAX_CODE_DEPTH:
            raise self.create_error(f"the expression depth exceeds the limit of {limits.MAX_CODE_DEPTH}")
        if kind is None or (kind == "symbol" and text not in "(!-~"):
            raise self.create_error("expected a value")
        self.token_stack.pop()
        if kind == "string":
            return re.sub(r"\\(.)", lambda match: _ESCAPE_SEQUENCES.get(match[1], match[1]), text[1:-1])
        if kind == "variable":
            return self.get_variable(text[1:].strip("[]"))
        if kind == "number":
            return int(text) if text.isdecimal() and len(text) < 20 else create_unknown(text[:20], Cause.CODE)
        if kind == "identifier":
            return self.evaluate_identifier(text.upper(), depth)
        if text == "(":
            value = self.evaluate_conditional(depth + 1)
            self.expect_symbol(")")
            return value
        operand = self.evaluate_operand(depth + 1)
        if kind == "cast":
            return str(operand) if "STR" in text.upper() else operand
        return not operand if text == "!" and isinstance(operand, bool) else _apply_operator(text, 0, operand)

    def evaluate_identifier(self, name: str, depth: int) -> Value:
        """Evaluate the constant or the function call that starts with the uppercase identifier `name`."""
        if not self.accept_symbol("("):
            return name == "TRUE" if name in ("TRUE", "FALSE") else create_unknown(name, Cause.CODE)
        arguments: list[Value] = []
        while not self.accept_symbol(")"):
            if arguments:
                self.expect_symbol(",")
            arguments.append(self.evaluate_conditional(depth + 1))
        if name in ("GETDATE", "GETUTCDATE"):
            return create_date_placeholder(f"{name}()")
        is_known = not any(has_placeholders(str(argument)) for argument in arguments)
        function = _PLACEHOLDER_SAFE_FUNCTIONS.get(name) or (_KNOWN_TEXT_FUNCTIONS.get(name) if is_known else None)
        if function:
            with suppress(EvaluationError):
                result: Value = function(arguments)
                return result
        return _derive_unknown(f"{name}()", arguments)


def _apply_operator(symbol: str, left: Value, right: Value) -> Value:
    if symbol == "+" and isinstance(left, str) and isinstance(right, str):
        if len(left) + len(right) > limits.MAX_CODE_LENGTH:
            return create_unknown("a long text", Cause.LIMIT)
        return left + right
    if not has_placeholders(f"{left}{right}"):
        if symbol == "==":
            return str(left) == str(right)
        if symbol == "!=":
            return str(left) != str(right)
        if symbol == "&&":
            return bool(left and right)
        if symbol == "||":
            return bool(left or right)
        if symbol in ("+", "-") and isinstance(left, int) and isinstance(right, int):
            return left + right if symbol == "+" else left - right
    return _derive_unknown("an expression", [left, right])


def _derive_unknown(description: str, inputs: list[Value]) -> str:
    """Return the placeholder for the unknown result of an operation on `inputs`.

    It is their first placeholder that is not a date, which identifies the cause. If all are dates, the result is
    also a date. If there are none, it is a new placeholder whose expression is `description`.
    """
    characters: list[str] = PLACEHOLDER_PATTERN.findall("".join(map(str, inputs)))
    if not characters:
        return create_unknown(description, Cause.CODE)
    return min(characters, key=lambda character: get_placeholder(character).kind is PlaceholderKind.TIME)
