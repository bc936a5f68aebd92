"""Translation of Scala's definitions, blocks and control expressions."""

import ast
from functools import lru_cache
from typing import override

from adfdocs.languages.notebook.scala.expressions import CONSTANTS, ExpressionTranslator, create_unexpected_error
from adfdocs.languages.notebook.scala.lexer import ScalaSyntaxError, Token, TokenStream, split_group, tokenize_scala
from adfdocs.languages.notebook.scala.nodes import (
    Block,
    Node,
    call_intrinsic,
    create_function,
    create_reassignment,
    iter_reassigned_names,
    set_missing_lines,
    to_expression,
    to_statements,
)

_MODIFIERS = ("private", "protected", "final", "lazy", "override", "implicit", "sealed", "abstract", "case")


@lru_cache(maxsize=1024)
def translate_scala(text: str) -> list[ast.stmt]:
    """Return the Python statements for `text`. Code that cannot be translated reports that when it is executed."""
    try:
        return _Translator().translate_sequence(TokenStream(tokenize_scala(text), 1))
    except ScalaSyntaxError as error:
        return set_missing_lines([_create_report(error.reason)], error.line)


def _create_report(reason: str) -> ast.stmt:
    return ast.Expr(call_intrinsic("report", reason))


class _Translator(ExpressionTranslator):
    def translate_sequence(self, stream: TokenStream, is_case_body: bool = False) -> list[ast.stmt]:
        """Translate the statements of `stream`. Functions are defined first, since Scala allows forward references."""
        functions: list[ast.stmt] = []
        statements: list[ast.stmt] = []
        function_names: set[str] = set()
        while not stream.is_at_end and not (is_case_body and stream.peek_token().symbol == "case"):
            if stream.accept_symbol(";"):
                continue
            start_index, line = stream.index, stream.peek_token().line
            try:
                keyword, translation = self._translate_statement(stream)
                if not stream.peek_token().starts_line and stream.peek_token().symbol not in (";", "case"):
                    raise create_unexpected_error(stream.peek_token())
            except ScalaSyntaxError as error:
                stream.index = start_index
                keyword, translation = "", self._skip_statement(stream, error)
            if keyword == "def" and isinstance(definition := translation[0], ast.Assign):
                if (name := ast.unparse(definition.targets[0])) in function_names:
                    definition.value = call_intrinsic("overload", name, ast.Name(name), definition.value)
                function_names.add(name)
            (functions if keyword == "def" else statements).extend(set_missing_lines(translation, line))
        return functions + statements

    def _skip_statement(self, stream: TokenStream, error: ScalaSyntaxError) -> list[ast.stmt]:
        """Consume the statement at `stream`. Return a report of `error`, and invalidate the name that it assigns."""
        tokens = stream.read_until(";", stops_at_line_end=True)
        while not stream.is_at_end and (stream.peek_token().symbol in (".", "else") or tokens[-1].symbol in ("=", ".")):
            tokens += stream.read_until(";", stops_at_line_end=True) or [stream.read_token()]
        report = call_intrinsic("report", error.reason)
        match [token.symbol for token in tokens[:2]]:
            case ["val" | "var" | "def", name]:
                return [ast.Assign([self.declare_variable(name)], report)]
            case [name, *_] if name in self.local_names:
                return [create_reassignment(self.local_names[name], report)]
        return [ast.Expr(report)]

    def _translate_statement(self, stream: TokenStream) -> tuple[str, list[ast.stmt]]:
        """Return the keyword of the statement at `stream`, and its translation."""
        is_implicit = False
        while modifier := stream.accept_symbol(*_MODIFIERS, "@"):
            is_implicit |= modifier.text == "implicit"
            if modifier.text == "@":
                stream.read_name()
            stream.accept_symbol("[", "(")
        keyword = stream.accept_symbol("val", "var", "def", "object", "class", "trait", "import", "package", "type")
        if keyword is None:
            return "", to_statements(self.translate_expression(stream))
        if keyword.text in ("val", "var"):
            return keyword.text, self._translate_variable(stream)
        if keyword.text == "def":
            return keyword.text, [self._translate_function(stream)]
        if keyword.text in ("import", "package", "type"):
            stream.read_until(";", stops_at_line_end=True)
            return keyword.text, []
        definition = self._translate_template(stream, is_object=keyword.text == "object")
        return keyword.text, [_create_report("implicit classes are not supported") if is_implicit else definition]

    def _translate_variable(self, stream: TokenStream) -> list[ast.stmt]:
        pattern = stream.read_until(":", "=", stops_at_line_end=True)
        if stream.peek_token().symbol == ":":
            stream.read_until("=", stops_at_line_end=True)
        has_value = stream.accept_symbol("=") and not stream.accept_symbol("_")
        value = to_expression(self.translate_expression(stream)) if has_value else ast.Constant(None)
        if len(pattern) == 1 and pattern[0].kind == "name":
            return [ast.Assign([self.declare_variable(pattern[0].text.strip("`"))], value)]
        return self._bind_pattern(pattern, value)

    def _bind_pattern(self, pattern: list[Token], value: ast.expr) -> list[ast.stmt]:
        """Return the statements that declare the variables of `pattern`, which `value` matches."""
        symbols = [token.symbol for token in pattern]
        if symbols[1:2] in ([], [":"]) and pattern and _is_variable(pattern[0]):
            return [ast.Assign([self.declare_variable(symbols[0])], value)]
        if symbols in (["("], ["Array", "("], ["Seq", "("], ["List", "("]):
            patterns = [item.tokens for item in split_group(pattern[-1])]
            items = [ast.Name(self.create_unique_name()) for _ in patterns]
            assignment = ast.Assign([items[0] if symbols == ["("] and len(items) == 1 else ast.List([*items])], value)
            return [assignment, *(*self._bind_pattern(*pair) for pair in zip(patterns, items, strict=True))]
        unknown = ast.Name(self.create_unique_name())
        return [
            ast.Assign([unknown], call_intrinsic("unknown", value)),
            *(ast.Assign([self.declare_variable(name)], unknown) for name in _list_variables(pattern)),
        ]

    def _translate_parameter_lists(self, stream: TokenStream) -> list[ast.arguments]:
        """Declare and return the parameter lists at `stream`. Implicit parameters are left to the enclosing scope."""
        stream.accept_symbol("[")
        parameter_lists = []
        while group := stream.accept_symbol("("):
            if not group.children or group.children[0].symbol != "implicit":
                parameter_lists.append(self.translate_parameters(split_group(group)))
        return parameter_lists

    def _translate_function(self, stream: TokenStream) -> ast.stmt:
        name = stream.read_name()
        self.local_names[name] = name
        with self.open_scope():
            parameter_lists = self._translate_parameter_lists(stream)
            if stream.peek_token().symbol == ":":
                stream.read_until("=", stops_at_line_end=True)
            has_body = stream.accept_symbol("=") or stream.peek_token().symbol == "{"
            body = self.translate_expression(stream) if has_body else call_intrinsic("unknown")
        for parameters in reversed(parameter_lists or [ast.arguments()]):
            body = create_function(parameters, body)
        return ast.Assign([ast.Name(name)], call_intrinsic("define", body))

    def _translate_template(self, stream: TokenStream, is_object: bool) -> ast.stmt:
        """Translate a class as a function that returns its members, and an object as the result of one."""
        name = stream.read_name()
        with self.open_scope():
            parameters, *_ = *self._translate_parameter_lists(stream), ast.arguments()
            while stream.accept_symbol("extends", "with"):
                stream.read_until("{", ";", stops_at_line_end=True)
            group = stream.accept_symbol("{")
            statements = self.translate_sequence(TokenStream(group.children, group.line)) if group else []
            names = self.local_names.maps[0]
            members = ast.Dict(
                [ast.Constant(key) for key in names], [_create_accessor(*item) for item in names.items()]
            )
        constructor = create_function(parameters, Block([*statements, ast.Expr(call_intrinsic("object", members))]))
        self.local_names[name] = name
        return ast.Assign([ast.Name(name)], ast.Call(constructor, [], []) if is_object else constructor)

    @override
    def translate_block(self, group: Token) -> Node:
        stream = TokenStream(group.children, group.line)
        if stream.peek_token().symbol == "case" and stream.peek_token(1).symbol not in ("class", "object"):
            name = self.create_unique_name()
            cases = self.translate_cases(call_intrinsic("tuple", ast.Name(name)), group)
            return create_function(ast.arguments(vararg=ast.arg(name)), cases)
        with self.open_scope():
            if stream.peek_token(1).symbol in ("=>", ":"):
                head = stream.read_until("=>", stops_at_line_end=True)
                if stream.accept_symbol("=>"):
                    items = split_group(head[0]) if head and head[0].symbol == "(" else [TokenStream(head, group.line)]
                    return create_function(self.translate_parameters(items), Block(self.translate_sequence(stream)))
                stream.index = 0
            return Block(self.translate_sequence(stream))

    @override
    def translate_cases(self, subject: Node, group: Token) -> Block:
        stream, variable = TokenStream(group.children, group.line), ast.Name(self.create_unique_name())
        statements = alternative = list[ast.stmt]([ast.Assign([variable], to_expression(subject))])
        while not stream.is_at_end:
            stream.expect_symbol("case")
            with self.open_scope():
                pattern = stream.read_until("if", "=>")
                condition = _translate_pattern_test(pattern, variable)
                alternative += self._bind_pattern(pattern, variable)
                if stream.accept_symbol("if"):
                    condition = ast.BoolOp(ast.And(), [condition, to_expression(self.translate_operators(stream))])
                stream.expect_symbol("=>")
                branch = ast.If(condition, to_statements(Block(self.translate_sequence(stream, is_case_body=True))))
            alternative.append(branch)
            alternative = branch.orelse
        alternative.append(ast.Raise())  # A `MatchError`.
        return Block(statements)

    @override
    def translate_control(self, stream: TokenStream) -> Node | None:
        keyword = stream.accept_symbol("if", "while", "for", "try", "throw", "return")
        if keyword is None:
            return None
        if keyword.text == "for":
            return self._translate_for(stream)
        if keyword.text == "try":
            return self._translate_try(stream)
        if keyword.text == "throw":
            return Block([*self.translate_statements(stream), ast.Raise()])
        if keyword.text == "return":
            has_value = not stream.peek_token().starts_line and stream.peek_token().symbol not in (";", "else")
            return Block([ast.Return(to_expression(self.translate_expression(stream)) if has_value else None)])
        condition = self.translate_item(TokenStream(stream.expect_symbol("(").children, keyword.line))
        body = self.translate_statements(stream)
        if keyword.text == "while":
            names = sorted(set(iter_reassigned_names(body)))
            widenings = [create_reassignment(name, call_intrinsic("widen", ast.Name(name))) for name in names]
            return Block([*widenings, ast.While(condition, body)])
        if stream.peek_token().symbol == ";" and stream.peek_token(1).symbol == "else":
            stream.read_token()
        return Block(
            [ast.If(condition, body, self.translate_statements(stream) if stream.accept_symbol("else") else [])]
        )

    def _translate_for(self, stream: TokenStream) -> Block:
        group = stream.expect_symbol("(", "{")
        clauses, results = TokenStream(group.children, group.line), ast.Name(self.create_unique_name())
        statements = body = list[ast.stmt]([ast.Assign([results], ast.List([]))])
        with self.open_scope():
            while not clauses.is_at_end:
                if clauses.accept_symbol(";"):
                    continue
                if clauses.accept_symbol("if"):
                    body.append(guard := ast.If(to_expression(self.translate_operators(clauses))))
                    body = guard.body
                    continue
                pattern = clauses.read_until("<-", "=")
                is_generator = clauses.expect_symbol("<-", "=").text == "<-"
                value = to_expression(self.translate_expression(clauses))
                if is_generator:
                    item = ast.Name(self.create_unique_name())
                    body.append(loop := ast.For(item, call_intrinsic("items", value)))
                    body, value = loop.body, item
                body += self._bind_pattern(pattern, value)
            if not stream.accept_symbol("yield"):
                body += self.translate_statements(stream)
                return Block(statements)
            body.append(ast.Expr(call_intrinsic("method", results, "append", self.translate_expression(stream))))
        return Block([*statements, ast.Expr(results)])

    def _translate_try(self, stream: TokenStream) -> Block:
        node = ast.Try(self.translate_statements(stream))
        if stream.accept_symbol("catch"):
            cases = self.translate_cases(call_intrinsic("unknown"), stream.expect_symbol("{"))
            node.handlers.append(ast.ExceptHandler(body=cases.statements))
        if stream.accept_symbol("finally"):
            node.finalbody = self.translate_statements(stream)
        return Block([node])


def _create_accessor(name: str, python_name: str) -> ast.expr:
    """Return the member `name` of an object. A variable is read on each access, since methods may assign it."""
    variable = ast.Name(python_name)
    return variable if name == python_name else call_intrinsic("define", create_function(ast.arguments(), variable))


def _is_variable(token: Token) -> bool:
    return token.kind == "name" and (token.text[0].islower() or token.text[0] == "_") and token.text not in CONSTANTS


def _list_variables(pattern: list[Token]) -> list[str]:
    return [*([token.text] if _is_variable(token) else _list_variables(token.children)) for token in pattern]


def _translate_pattern_test(pattern: list[Token], subject: ast.expr) -> ast.expr:
    """Return the condition under which `subject` matches `pattern`. It is unknown unless the pattern is simple."""
    if len(pattern) == 1 and _is_variable(pattern[0]):
        return ast.Constant(True)
    if len(pattern) == 1 and pattern[0].symbol == "(":
        tests = [
            _translate_pattern_test(item.tokens, ast.Subscript(subject, ast.Constant(index)))
            for index, item in enumerate(split_group(pattern[0]))
        ]
        return ast.BoolOp(ast.And(), [ast.Constant(True), *tests])
    literals = [token for token in pattern if token.symbol != "|"]
    if not literals or not all(token.kind in ("string", "number") or token.text in CONSTANTS for token in literals):
        return call_intrinsic("unknown")
    values = [_Translator().translate_item(TokenStream([token], token.line)) for token in literals]
    return ast.Compare(subject, [ast.In()], [ast.List(values)])
