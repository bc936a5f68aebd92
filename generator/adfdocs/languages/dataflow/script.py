"""The parser of whole scripts and libraries. Statements are parsed separately, so an error affects only its own."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from msgspec.structs import replace

from adfdocs.languages.dataflow.lexer import END_TOKEN, UNCLOSED_TOKEN, WORD_REGEX
from adfdocs.languages.dataflow.parser import Parser
from adfdocs.languages.dataflow.syntax import Declaration, Function, Node, Script, Statement
from adfdocs.model import limits
from adfdocs.model.errors import ParseError
from adfdocs.model.limits import MAX_CODE_LENGTH
from adfdocs.support.algorithms import sort_topologically

_TERMINATOR_PATTERN = re.compile(rf"~>\s*+({WORD_REGEX}|\{{[^{{}}]*+\}})(?:\s*+@\s*+\(([^()~]*+)\))?")
_FUNCTION_START_PATTERN = re.compile(r"^(?=[ \t]*+\w++[ \t]*+\([^\n=]*\)[ \t]*+as\b)", re.MULTILINE)


def parse_script(text: str) -> Script:
    """Return the syntax tree of `text`. Parse errors are stored on the statement or the script, never raised."""
    if len(text) > MAX_CODE_LENGTH:
        return Script(errors=(_create_length_error(),))
    parser = _ScriptParser(text)
    statements = {statement.name.lower(): statement for statement in parser.parse_statements()}
    sorted_names = sort_topologically(statements, lambda name: _get_dependencies(statements[name], statements))
    sorted_statements = tuple(statements[name] for name in sorted_names)
    return Script(tuple(parser.parameters), sorted_statements, frozenset(parser.qualifiers), tuple(parser.errors))


def parse_library(text: str) -> tuple[list[Function], list[ParseError]]:
    """Return the valid `name(types) as type = body` definitions in `text`, and the errors of the others."""
    if len(text) > MAX_CODE_LENGTH:
        return [], [_create_length_error()]
    try:
        return list(_parse_functions(Parser(text))), []
    except ParseError:
        pass  # Parse each function separately to recover the valid ones.
    functions, errors, line_offset = list[Function](), [], 0
    for segment in _FUNCTION_START_PATTERN.split(text):
        try:
            functions.extend(_parse_functions(Parser(segment)))
        except ParseError as error:
            errors.append(_shift_error_line(error, line_offset))
        line_offset += segment.count("\n")
    return functions, errors


def _parse_functions(parser: Parser) -> Iterator[Function]:
    while parser.tokens[parser.index] != END_TOKEN:
        name, parameter_types = parser.parse_name(), []
        parser.expect_token("(")
        while not parser.accept_token(")"):
            parameter_types.append(parser.parse_type().type)
            parser.accept_token(",")
        parser.expect_token("as")
        return_type = parser.parse_type().type
        parser.expect_token("=")
        yield Function(name, tuple(parameter_types), return_type, parser.parse_expression())
        parser.accept_token(",")


def _create_length_error() -> ParseError:
    return ParseError(f"the script is longer than {MAX_CODE_LENGTH:,} characters", "", 0)


def _shift_error_line(error: ParseError, line_offset: int) -> ParseError:
    """Add `line_offset` to the line of `error`, making it relative to the script instead of a segment; return it."""
    error.line += line_offset
    error.args = (f"line {error.line}, column {error.column}: {error.reason}",)
    return error.with_traceback(None)


def _get_dependencies(statement: Statement, statements: dict[str, Statement]) -> list[str]:
    """Return the keys of `statements` that `statement` reads as input streams or caches."""
    return [name for name in list_input_steps(statement) if name in statements]


def list_input_steps(statement: Statement) -> list[str]:
    """Return the lower-case names of the steps that `statement` reads as input streams or caches."""
    return [stream.partition("@")[0].lower() for stream in statement.inputs + statement.cache_names]


class _ScriptParser:
    """Splits `text` into segments at each terminator (`~> name`), and parses each segment as one statement."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.terminators = list(_TERMINATOR_PATTERN.finditer(text))
        self.rescan_budget = limits.MAX_RESCAN_COUNT * len(text) + 100_000  # In characters.
        self.parameters: list[Declaration] = []
        self.qualifiers: set[str] = set()
        self.errors: list[ParseError] = []

    def parse_statements(self) -> Iterator[Statement]:
        start_offset = line_offset = terminator_index = 0
        seen_names = set[str]()
        while start_offset < len(self.text):
            parser, terminator_index = self._find_segment(start_offset, terminator_index)
            terminator = self.terminators[terminator_index] if terminator_index < len(self.terminators) else None
            if statement := self._parse_statement(parser, terminator, line_offset):
                if statement.name.lower() in seen_names:
                    error = parser.create_error(f"duplicate step name {statement.name}")
                    self.errors.append(_shift_error_line(error, line_offset))
                else:
                    seen_names.add(statement.name.lower())
                    yield statement
            self.qualifiers |= parser.qualifiers
            start_offset += len(parser.text)
            line_offset += parser.text.count("\n")
            terminator_index += 1

    def _find_segment(self, start_offset: int, first_index: int) -> tuple[Parser, int]:
        """Return a parser for the segment at `start_offset`, and the index of its terminator.

        The segment ends at the terminator `first_index`, or at a later one if that is inside a string or a comment.
        """
        first_parser = parser = self._create_segment_parser(start_offset, first_index)
        index = first_index
        while index < len(self.terminators) and (UNCLOSED_TOKEN in parser.tokens[-3:] or "~>" not in parser.tokens):
            index = self._find_next_terminator(start_offset, parser, index)
            parser = self._create_segment_parser(start_offset, index) if self.rescan_budget > 0 else first_parser
            self.rescan_budget -= len(parser.text)
            if self.rescan_budget <= 0:
                return first_parser, first_index
        if parser is not first_parser and not _is_single_statement(parser.text):
            return first_parser, first_index
        return parser, index

    def _find_next_terminator(self, start_offset: int, parser: Parser, index: int) -> int:
        """Return the index of the terminator after `index`, skipping those in a comment that `parser` leaves open."""
        last_token_offset = start_offset + sum(map(len, parser.parts[:-3]))
        if self.text.startswith("/*", last_token_offset):
            comment_end = self.text.find("*/", last_token_offset)
            if comment_end > 0:
                return max(index + 1, bisect_left(self.terminators, comment_end, key=re.Match.start))
        return index + 1

    def _create_segment_parser(self, start_offset: int, terminator_index: int) -> Parser:
        end_offset = self.terminators[terminator_index].end() if terminator_index < len(self.terminators) else None
        return Parser(self.text[start_offset:end_offset])

    def _parse_statement(self, parser: Parser, terminator: re.Match[str] | None, line_offset: int) -> Statement | None:
        """Parse the segment of `parser`. A statement with an error takes its name and branches from `terminator`."""
        try:
            _parse_parameters(parser, self.parameters)
        except ParseError as error:
            self.errors.append(_shift_error_line(error, line_offset))
            if "}" not in parser.tokens[parser.index :]:
                return None
            parser.index = parser.tokens.index("}", parser.index) + 1
            parser.depth = 0
        if parser.tokens[parser.index] == END_TOKEN:
            return None
        head = Statement("", "")
        try:
            head = _parse_statement_head(parser)
            return _parse_statement_body(parser, head)
        except ParseError as error:
            if terminator is None:
                self.errors.append(_shift_error_line(error, line_offset))
                return None
            name, branch_list = terminator[1], terminator[2] or ""
            branches = tuple(filter(None, map(str.strip, branch_list.split(","))))
            return replace(head, name=name, branches=branches, error=_shift_error_line(error, line_offset))


def _is_single_statement(text: str) -> bool:
    """Return whether `text` parses as one statement, rather than being two whose unbalanced quotes pair up."""
    parser = Parser(text)
    try:
        _parse_parameters(parser, [])
        if parser.tokens[parser.index] != END_TOKEN:
            _parse_statement_body(parser, _parse_statement_head(parser))
    except ParseError:
        return False
    return True


def _parse_parameters(parser: Parser, parameters: list[Declaration]) -> None:
    """Parse the `parameters{...}` header, if it is next, and append its declarations to `parameters`."""
    token = parser.tokens[parser.index]
    if not (token.startswith("parameters") and token.endswith("{")):
        return
    parser.index += 1
    while not parser.accept_token("}"):
        declaration = parser.parse_declaration()
        if parser.accept_token("("):
            start_index = parser.index
            default = parser.parse_expression()
            declaration = replace(declaration, default=default, default_text=parser.get_source_text(start_index))
            parser.expect_token(")")
        parameters.append(declaration)
        parser.accept_token(",")


def _parse_statement_head(parser: Parser) -> Statement:
    """Parse `inputs operation(`, and return a statement that has only these two fields."""
    names: list[str] = []
    while parser.tokens[parser.index] != "(" or not names:
        name = parser.parse_name()
        names.append(f"{name}@{parser.parse_name()}" if parser.accept_token("@") else name)
        if len(names) > 1 and parser.tokens[parser.index] != "(" and parser.tokens[parser.index - 2] not in ",@":
            raise parser.create_token_error("`(`")
        parser.accept_token(",")
    parser.index += 1
    return Statement("", names[-1], tuple(names[:-1]))


def _parse_statement_body(parser: Parser, head: Statement) -> Statement:
    """Parse `arguments) ~> name@(branches)`, and return the statement that starts with `head`."""
    options: dict[str, Node] = {}
    argument_texts: list[str] = []
    arguments = parser.parse_arguments(options, argument_texts)
    parser.expect_token("~>")
    name, branches = parser.parse_name(), []
    if parser.accept_token("@"):
        parser.expect_token("(")
        while not parser.accept_token(")"):
            branches.append(parser.parse_name())
            parser.accept_token(",")
    parser.expect_token(END_TOKEN)
    cache_names = tuple(dict.fromkeys(parser.cache_names))
    return Statement(
        name, head.operation, head.inputs, arguments, options, tuple(branches), cache_names, tuple(argument_texts)
    )
