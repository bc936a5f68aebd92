"""A recursive-descent parser for EQL. Every syntax error reports its source position."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple, NoReturn, override

from adfdocs.analysis.eql.syntax import (
    RELATIONS,
    Condition,
    LogicalCondition,
    Negation,
    PropertyCondition,
    RelationCondition,
)
from adfdocs.config import suggest_correction
from adfdocs.model import limits
from adfdocs.model.errors import ParseError

_TOKEN_PATTERN = re.compile(
    r"""(?P<string>'(?:[^']|'')*+'|"(?:[^"]|"")*+")|(?P<number>[0-9]+\b)|(?P<word>\w+)|(?P<symbol>!=|<>|\S)"""
)
_RESERVED_WORDS = ("and", "or", "not", "in", "is", "like", "null")
_EXCERPT_RADIUS = 60  # The number of characters shown on each side of an error.


class QueryError(ParseError):
    """A syntax error in a query. Its text includes an excerpt of the line, with a caret under the error."""

    @override
    def __str__(self) -> str:
        line = self.text.split("\n")[self.line - 1].replace("\t", " ")
        start = max(0, self.column - 1 - _EXCERPT_RADIUS)
        excerpt = line[start : self.column + _EXCERPT_RADIUS].rstrip()
        caret_indent = " " * (self.column - 1 - start)
        return f"{super().__str__()}\n  {excerpt}\n  {caret_indent}^"


class _Token(NamedTuple):
    kind: str  # A group name of `_TOKEN_PATTERN`, or "end".
    text: str  # In lower case.
    offset: int


def parse_query(query: str) -> Condition:
    """Return the syntax tree of `query`, with names and values in lower case. Raise `QueryError` if it is invalid."""
    if len(query) > limits.MAX_CODE_LENGTH:
        reason = f"the query length of {len(query):,} characters exceeds the limit of {limits.MAX_CODE_LENGTH:,}"
        raise QueryError(reason, query, 0)
    return _QueryParser(query).parse_query()


class _QueryParser:
    def __init__(self, query: str) -> None:
        self._query = query
        self._tokens = [
            _Token(match.lastgroup or "", match[0].lower(), match.start()) for match in _TOKEN_PATTERN.finditer(query)
        ]
        self._tokens += [_Token("end", "", len(query.rstrip()))] * 2
        self._index = 0
        self._nesting_depth = 0

    def parse_query(self) -> Condition:
        condition = self._parse_disjunction()
        if self._next_token.kind != "end":
            self._raise_unexpected_token("AND, OR or the end of the query")
        return condition

    def _parse_disjunction(self) -> Condition:
        self._nesting_depth += 1
        if self._nesting_depth > limits.MAX_CODE_DEPTH:
            self._raise_error(f"conditions are nested more than {limits.MAX_CODE_DEPTH} levels deep")
        condition = self._parse_logical_condition("or", self._parse_conjunction)
        self._nesting_depth -= 1
        return condition

    def _parse_conjunction(self) -> Condition:
        return self._parse_logical_condition("and", self._parse_negation)

    def _parse_logical_condition(
        self, operator: Literal["and", "or"], parse_operand: Callable[[], Condition]
    ) -> Condition:
        """Parse one or more operands that are separated by `operator`."""
        operands = [parse_operand()]
        while self._accept_token(operator):
            operands.append(parse_operand())
        return LogicalCondition(operator, tuple(operands)) if len(operands) > 1 else operands[0]

    def _parse_negation(self) -> Condition:
        is_negated = False
        while self._accept_token("not"):
            is_negated = not is_negated
        condition = self._parse_primary_condition()
        return Negation(condition) if is_negated else condition

    def _parse_primary_condition(self) -> Condition:
        """Parse a parenthesised condition, a relation or a property comparison."""
        if self._accept_token("("):
            condition = self._parse_disjunction()
            self._expect_token(")")
            return condition
        if self._next_token.kind != "word" or self._next_token.text in _RESERVED_WORDS:
            self._raise_unexpected_token("a condition, such as type = 'table'")
        first_word = self._consume_token().text
        if first_word in RELATIONS:
            return self._parse_relation_condition(first_word)
        two_word_name = f"{first_word} {self._next_token.text}"
        if two_word_name in RELATIONS:
            self._consume_token()
            return self._parse_relation_condition(two_word_name)
        if first_word == "has":
            candidates = tuple(name.removeprefix("has ") for name in RELATIONS if name.startswith("has "))
            hint = suggest_correction(self._next_token.text, candidates)
            self._raise_unexpected_token("a relationship, such as upstream", hint)
        return self._parse_property_condition(first_word)

    def _parse_relation_condition(self, relation_name: str) -> Condition:
        """Parse the optional arguments after `relation_name`: `(condition)`, `(depth)` or `(condition, depth)`."""
        condition: Condition | None = None
        depth: int | None = 1
        if self._accept_token("("):
            if self._next_token.kind == "number" or self._next_token.text == "all":
                depth = self._parse_depth()
            else:
                if self._next_token.text not in (",", ")"):
                    condition = self._parse_disjunction()
                if self._accept_token(","):
                    depth = self._parse_depth()
            self._expect_token(")")
        return RelationCondition(RELATIONS[relation_name], condition, depth)

    def _parse_depth(self) -> int | None:
        """Parse a positive integer, or `all`, for which None is returned."""
        if self._accept_token("all"):
            return None
        token = self._next_token
        if token.kind != "number" or len(token.text) > 9 or int(token.text) == 0:
            self._raise_unexpected_token("a depth (a positive integer or ALL)")
        return int(self._consume_token().text)

    def _parse_property_condition(self, property_name: str) -> Condition:
        """Parse the operator and the values after `property_name`."""
        if self._accept_token("="):
            return PropertyCondition(property_name, "in", (self._parse_value(),))
        if self._accept_token("!=") or self._accept_token("<>"):
            return Negation(PropertyCondition(property_name, "in", (self._parse_value(),)))
        is_null_test = self._accept_token("is")
        is_negated = self._accept_token("not")
        if is_null_test:
            self._expect_token("null")
            condition = PropertyCondition(property_name, "null")
        elif self._accept_token("like"):
            condition = PropertyCondition(property_name, "like", (self._parse_value(),))
        elif self._accept_token("in"):
            condition = PropertyCondition(property_name, "in", self._parse_value_list())
        else:
            self._raise_unexpected_token("=, !=, like, in or is null")
        return Negation(condition) if is_negated else condition

    def _parse_value_list(self) -> tuple[str, ...]:
        self._expect_token("(")
        values = [self._parse_value()]
        while self._accept_token(","):
            values.append(self._parse_value())
        self._expect_token(")")
        return tuple(values)

    def _parse_value(self) -> str:
        """Parse a string, number or Boolean literal and return its value as text."""
        token = self._next_token
        if token.kind == "string":
            self._consume_token()
            quote = token.text[0]
            return token.text[1:-1].replace(quote * 2, quote)
        if token.text in ("'", '"'):
            self._raise_error("unterminated string literal")
        if token.kind != "number" and token.text not in ("true", "false"):
            self._raise_unexpected_token("a value in quotes")
        return self._consume_token().text

    @property
    def _next_token(self) -> _Token:
        return self._tokens[self._index]

    def _consume_token(self) -> _Token:
        self._index += 1
        return self._tokens[self._index - 1]

    def _accept_token(self, text: str) -> bool:
        """Consume the next token if it is `text`; return whether it was."""
        if self._next_token.text != text:
            return False
        self._index += 1
        return True

    def _expect_token(self, text: str) -> None:
        if not self._accept_token(text):
            self._raise_unexpected_token(f"`{text}`")

    def _raise_unexpected_token(self, expected: str, hint: str = "") -> NoReturn:
        token = self._next_token
        actual = "the end of the query" if token.kind == "end" else f"`{token.text[:40]}`"
        self._raise_error(f"expected {expected}, but found {actual}.{hint}")

    def _raise_error(self, reason: str) -> NoReturn:
        raise QueryError(reason, self._query, self._next_token.offset)
