"""A recursive descent parser for ARM template expressions."""

import re
from functools import lru_cache
from typing import NamedTuple

from adfdocs.model import limits
from adfdocs.model.errors import ParseError


class ArmCall(NamedTuple):
    function_name: str
    arguments: tuple[ArmNode, ...]


class MemberAccess(NamedTuple):
    """`container.key` or `container[key]`."""

    container: ArmNode
    key: ArmNode


ArmNode = ArmCall | MemberAccess | str | int

_TOKEN = re.compile(r"\s*+(?:'((?:[^']|'')*+)'|(-?[0-9]{1,19})|([^\W\d][\w$]*|\$\w+)|(.|\Z))", re.S)
_STRING_GROUP, _NUMBER_GROUP, _NAME_GROUP, _SYMBOL_GROUP = 1, 2, 3, 4


def is_arm_expression(text: str) -> bool:
    return text.startswith("[") and text.endswith("]") and not text.startswith("[[")


@lru_cache(maxsize=4096)
def parse_arm_expression(text: str) -> ArmNode:
    """Return the syntax tree of `text`, an expression without its enclosing brackets. Raise `ParseError` if invalid."""
    if len(text) > limits.MAX_EXPRESSION_LENGTH:
        raise ParseError(f"the expression length exceeds the limit of {limits.MAX_EXPRESSION_LENGTH:,}", text, 0)
    parser = _Parser(text)
    node = parser.parse_expression(0)
    parser.expect_symbol("")
    return node


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = _TOKEN.finditer(text)
        self.current_token = next(self.tokens)

    def consume_token(self) -> re.Match[str]:
        token = self.current_token
        self.current_token = next(self.tokens, token)
        return token

    def accept_symbol(self, symbol: str) -> bool:
        """Consume the current token if it is `symbol`, and return whether it was. "" matches the end of the text."""
        if self.current_token[_SYMBOL_GROUP] != symbol:
            return False
        self.consume_token()
        return True

    def expect_symbol(self, symbol: str) -> None:
        if not self.accept_symbol(symbol):
            raise self.create_error(f"expected {symbol or 'the end of the expression'}")

    def create_error(self, reason: str) -> ParseError:
        return ParseError(reason, self.text, self.current_token.start())

    def parse_name(self) -> str:
        if self.current_token.lastindex != _NAME_GROUP:
            raise self.create_error("expected a name or a value")
        return self.consume_token()[_NAME_GROUP]

    def parse_expression(self, depth: int) -> ArmNode:
        if depth > limits.MAX_CODE_DEPTH:
            raise self.create_error(f"the nesting depth exceeds the limit of {limits.MAX_CODE_DEPTH}")
        if self.current_token.lastindex == _STRING_GROUP:
            return self.consume_token()[_STRING_GROUP].replace("''", "'")
        if self.current_token.lastindex == _NUMBER_GROUP:
            return int(self.consume_token()[_NUMBER_GROUP])
        node: ArmNode = self.parse_call(depth)
        while True:
            if self.accept_symbol("."):
                node = MemberAccess(node, self.parse_name())
            elif self.accept_symbol("["):
                node = MemberAccess(node, self.parse_expression(depth + 1))
                self.expect_symbol("]")
            else:
                return node

    def parse_call(self, depth: int) -> ArmCall:
        function_name = self.parse_name()
        if function_name.lower() in ("true", "false", "null") and self.current_token[_SYMBOL_GROUP] != "(":
            return ArmCall(function_name, ())
        if self.accept_symbol("."):  # A user-defined function: `namespace.name`.
            function_name += "." + self.parse_name()
        self.expect_symbol("(")
        arguments: list[ArmNode] = []
        while not self.accept_symbol(")"):
            if arguments:
                self.expect_symbol(",")
            arguments.append(self.parse_expression(depth + 1))
        return ArmCall(function_name, tuple(arguments))
