"""Translation of Scala's operators, calls, literals and function literals."""

import ast
import re
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from adfdocs.languages.notebook.scala.lexer import ScalaSyntaxError, Token, TokenStream, split_group
from adfdocs.languages.notebook.scala.nodes import (
    INTRINSIC_PREFIX,
    Block,
    Node,
    call_intrinsic,
    create_function,
    create_reassignment,
    to_expression,
    to_statements,
)

CONSTANTS = frozendict(true=True, false=False, null=None, Nil=None) | {"None": None}
_RESERVED_SYMBOLS = (
    *("=", "=>", "<-", ":", "@", "case", "catch", "class", "def", "do", "else", "extends", "finally", "for", "if"),
    *("import", "match", "new", "object", "return", "throw", "trait", "try", "val", "var", "while", "with", "yield"),
)
# By the first character of an operator. A name has the precedence 1, and any other operator the highest.
_PRECEDENCES = frozendict({"|": 2, "^": 3, "&": 4, "=": 5, "!": 5, "<": 6, ">": 6, ":": 7, "+": 8, "-": 8})
_HIGHEST_PRECEDENCE = 9
_UTILITY_NAMES = ("dbutils", "mssparkutils", "notebookutils")
_FORMAT_SPECIFIER = re.compile(r"%([0-9.]{0,5}[sdf])")


class ExpressionTranslator(ABC):
    def __init__(self) -> None:
        # The Python name of each local variable. It is unique, since Python's blocks have no scope.
        self.local_names: ChainMap[str, str] = ChainMap()
        self._numbers = count()
        self._wildcard_names: list[str] = []  # The parameters that the `_` of the open expressions stand for.

    @abstractmethod
    def translate_block(self, group: Token) -> Node: ...

    @abstractmethod
    def translate_control(self, stream: TokenStream) -> Node | None:
        """Return the `if`, `for`, `try` or other control expression at `stream`, if there is one."""

    @abstractmethod
    def translate_cases(self, subject: Node, group: Token) -> Block: ...

    @contextmanager
    def open_scope(self) -> Iterator[None]:
        self.local_names = self.local_names.new_child()
        try:
            yield
        finally:
            self.local_names = self.local_names.parents

    def create_unique_name(self, name: str = "") -> str:
        return f"{name}#{next(self._numbers)}"

    def declare_variable(self, name: str) -> ast.Name:
        self.local_names[name] = self.create_unique_name(name) if len(self.local_names.maps) > 1 else name
        return ast.Name(self.local_names[name])

    def translate_parameters(self, items: list[TokenStream]) -> ast.arguments:
        """Declare the parameters `items` in the current scope, and return them."""
        parameters = ast.arguments()
        for item in items:
            declaration = item.read_until(":", "=")
            name = declaration[-1].text.strip("`") if declaration else "_"
            self.local_names[name] = name
            if (type_tokens := item.read_until("=")) and type_tokens[-1].symbol == "*":
                parameters.vararg = ast.arg(name)
                continue
            parameters.args.append(ast.arg(name))
            if item.accept_symbol("="):
                parameters.defaults.append(to_expression(self.translate_expression(item)))
            elif parameters.defaults:
                parameters.defaults.append(call_intrinsic("unknown"))
        return parameters

    def translate_expression(self, stream: TokenStream) -> Node:
        first_wildcard = len(self._wildcard_names)
        node = self._translate_function_literal(stream) or self.translate_control(stream)
        node = node or self._translate_assignment(stream)
        names = self._wildcard_names[first_wildcard:]
        if not names or isinstance(node, ast.Name):  # A lone `_` belongs to the enclosing expression.
            return node
        del self._wildcard_names[first_wildcard:]
        return create_function(ast.arguments(args=[ast.arg(name) for name in names]), node)

    def _translate_function_literal(self, stream: TokenStream) -> Node | None:
        if stream.peek_token(1).symbol != "=>":
            return None
        head = stream.read_token()
        stream.read_token()
        with self.open_scope():
            items = split_group(head) if head.symbol == "(" else [TokenStream([head], head.line)]
            return create_function(self.translate_parameters(items), self.translate_expression(stream))

    def _translate_assignment(self, stream: TokenStream) -> Node:
        token, operator = stream.peek_token(), stream.peek_token(1).symbol
        if token.kind == "name" and _is_assignment_operator(operator):
            name = stream.read_name()
            name = self.local_names.get(name, name)
            stream.read_token()
            value = self.translate_expression(stream)
            if operator != "=":
                value = call_intrinsic("operator", ast.Name(name), operator[:-1], value)
            return Block([create_reassignment(name, value)])
        node = self.translate_operators(stream)
        if _is_assignment_operator(operator := stream.peek_token().symbol) and not stream.peek_token().starts_line:
            stream.read_token()
            return _create_update(node, operator, self.translate_expression(stream))
        while stream.accept_symbol("match"):
            node = self.translate_cases(node, stream.expect_symbol("{"))
        if stream.accept_symbol(":"):
            is_splat = stream.read_until(";", ",", stops_at_line_end=True)[-1:] and stream.tokens[-1].symbol == "*"
            return ast.Starred(to_expression(node)) if is_splat else node
        return node

    def translate_operators(self, stream: TokenStream, min_precedence: int = 1) -> Node:
        left = self._translate_operand(stream)
        while (precedence := _get_precedence(stream.peek_token())) >= min_precedence:
            operator = stream.read_token()
            if stream.peek_token().symbol == ";" or stream.is_at_end:  # A postfix operator.
                return call_intrinsic("select", left, operator.text)
            right = self.translate_operators(stream, precedence + (not operator.text.endswith(":")))
            left = call_intrinsic("operator" if operator.kind == "operator" else "method", left, operator.text, right)
        return left

    def _translate_operand(self, stream: TokenStream) -> Node:
        if operator := stream.accept_symbol("!", "-", "+", "~"):
            return call_intrinsic("unary", operator.text, self._translate_operand(stream))
        is_utility = stream.peek_token().symbol in _UTILITY_NAMES
        node = self._translate_primary(stream)
        while True:
            stream.accept_symbol("[")
            if stream.accept_symbol("."):
                node = self._translate_member(stream, to_expression(node), is_utility)
            elif (arguments := self._translate_arguments(stream)) is not None:
                if isinstance(node, ast.Call) and getattr(node.func, "id", "") == f"{INTRINSIC_PREFIX}force":
                    node = node.args[0]  # `name()` calls a function once.
                node = call_intrinsic("apply", node, *arguments.args, keywords=arguments.keywords)
            else:
                return node
            is_utility &= isinstance(node, ast.Attribute)

    def _translate_member(self, stream: TokenStream, owner: ast.expr, is_utility: bool) -> ast.expr:
        """Translate the member after a dot. The members that need no adaptation become plain Python."""
        name = stream.read_name()
        call = self._translate_arguments(stream)
        if is_utility or name in (("write", "writeStream") if call is None else ("writeTo",)):
            attribute = ast.Attribute(owner, name)
            return attribute if call is None else ast.Call(attribute, call.args, call.keywords)
        if call is None:
            return call_intrinsic("select", owner, name)
        return call_intrinsic("method", owner, name, *call.args, keywords=call.keywords)

    def _translate_arguments(self, stream: TokenStream) -> ast.Call | None:
        """Return a call with the argument list at `stream`, or None if there is none. Type arguments are skipped."""
        stream.accept_symbol("[")
        if stream.peek_token().starts_line or not (group := stream.accept_symbol("(", "{")):
            return None
        call = ast.Call(ast.Name(""))
        if group.text == "{":
            call.args.append(to_expression(self.translate_block(group)))
            return call
        for item in split_group(group):
            if item.peek_token(1).symbol == "=":
                name = item.read_name()
                item.read_token()
                call.keywords.append(ast.keyword(name, self.translate_item(item)))
            else:
                call.args.append(self.translate_item(item))
        return call

    def translate_item(self, stream: TokenStream) -> ast.expr:
        """Translate all of `stream` as one expression."""
        node = self.translate_expression(stream)
        if not stream.is_at_end:
            raise create_unexpected_error(stream.peek_token())
        return to_expression(node)

    def _translate_primary(self, stream: TokenStream) -> Node:
        token = stream.read_token()
        match token.kind, token.text:
            case "string", text:
                return ast.Constant(text)
            case "number", text:
                digits = text.rstrip("Ll")
                return ast.Constant(int(digits)) if digits.isdecimal() and len(digits) < 20 else _create_number(text)
            case "column", name:
                return call_intrinsic("column", name)
            case "interpolation", prefix:
                text_node = self._translate_interpolation(token)
                return call_intrinsic("column", text_node) if prefix == "$" else text_node
            case "group", "{":
                return self.translate_block(token)
            case "group", "(":
                items = [self.translate_item(item) for item in split_group(token)]
                return items[0] if len(items) == 1 else ast.List(items)
            case "name", "_":
                self._wildcard_names.append(self.create_unique_name())
                return ast.Name(self._wildcard_names[-1])
            case "name", "new":
                return self._translate_construction(stream)
            case "name", name if name in CONSTANTS:
                return ast.List([]) if name == "Nil" else ast.Constant(CONSTANTS[name])
            case "name", name if name not in _RESERVED_SYMBOLS:
                variable = ast.Name(self.local_names.get(name.strip("`"), name.strip("`")))
                return variable if name in _UTILITY_NAMES else call_intrinsic("force", variable)
        raise create_unexpected_error(token)

    def _translate_construction(self, stream: TokenStream) -> Node:
        """Translate the class and arguments after `new`. The package of the class is ignored."""
        name = stream.read_name()
        while stream.accept_symbol("."):
            name = stream.read_name()
        call = self._translate_arguments(stream) or ast.Call(ast.Name(""))
        return call_intrinsic("apply", ast.Name(name), *call.args, keywords=call.keywords)

    def _translate_interpolation(self, token: Token) -> ast.expr:
        parts: list[ast.expr] = []
        for child in token.children:
            if child.kind == "group":
                parts.append(ast.FormattedValue(call_intrinsic("text", self.translate_block(child)), -1))
                continue
            text, last_part = child.text, parts[-1] if parts else None
            specifier = _FORMAT_SPECIFIER.match(text) if token.text == "f" else None
            if specifier and isinstance(last_part, ast.FormattedValue):
                last_part.format_spec = ast.Constant(specifier[1].removesuffix("s"))
                text = text[specifier.end() :]
            parts.append(ast.Constant(text))
        return ast.JoinedStr(parts)

    def translate_statements(self, stream: TokenStream) -> list[ast.stmt]:
        """Translate the expression at `stream`, in a scope of its own, as statements."""
        with self.open_scope():
            return to_statements(self.translate_expression(stream))


def _create_update(target: Node, operator: str, value: Node) -> Node:
    """Return the assignment of `value` to `target`, which is an item such as `items(key)` or a member."""
    match target:
        case ast.Call(ast.Name(name), [container, key]) if name == f"{INTRINSIC_PREFIX}apply":
            new_value = value if operator == "=" else call_intrinsic("unknown", value)
            return Block([ast.Assign([ast.Subscript(container, key)], to_expression(new_value))])
        case ast.Call(_, [owner, *_]):
            return call_intrinsic("assign", owner, value)
    return value


def _create_number(text: str) -> ast.expr:
    digits = text.rstrip("FfDd")
    return ast.Constant(float(digits)) if digits.replace(".", "", 1).isdecimal() else call_intrinsic("unknown")


def _is_assignment_operator(symbol: str) -> bool:
    return symbol == "=" or (symbol.endswith("=") and symbol[0] not in "=!<>")


def _get_precedence(token: Token) -> int:
    """Return the precedence of `token` as an infix operator, or 0 if it is not one."""
    if token.starts_line or token.kind not in ("name", "operator") or token.text in _RESERVED_SYMBOLS:
        return 0
    if token.kind == "name":
        return 1
    return 0 if _is_assignment_operator(token.text) else _PRECEDENCES.get(token.text[0], _HIGHEST_PRECEDENCE)


def create_unexpected_error(token: Token) -> ScalaSyntaxError:
    return ScalaSyntaxError(f"`{token.symbol}` was not expected" if token.symbol else "it is incomplete", token.line)
