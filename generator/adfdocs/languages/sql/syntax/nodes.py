"""The syntax tree of a script (statements and control flow), and the base class of the statement splitters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from adfdocs.languages.sql.syntax.lexer import EMPTY_TOKEN, Token, Tokens, get_first_word, render_tokens
from adfdocs.model import limits


@dataclass(slots=True, eq=False)
class Statement:
    tokens: Tokens
    line: int
    script_text: str = ""  # The text that the offsets of `tokens` refer to.

    @property
    def source_text(self) -> str:
        """The original text, with its layout and comments."""
        return self.script_text[self.tokens[0].start : self.tokens[-1].end]

    @property
    def verb(self) -> str:
        return get_first_word(self.tokens[0])

    @property
    def text(self) -> str:
        return render_tokens(self.tokens)


class BranchClause(NamedTuple):
    condition: Tokens | None  # None for ELSE.
    body: Nodes


@dataclass(slots=True, eq=False)
class Branch:
    """An IF or CASE statement."""

    clauses: tuple[BranchClause, ...]
    line: int


@dataclass(slots=True, eq=False)
class Loop:
    header: Tokens  # `WHILE condition` or `FOR row IN query`; empty for an unconditional loop.
    body: Nodes
    line: int


@dataclass(slots=True, eq=False)
class TryBlock:
    """TRY and CATCH, or a block and its EXCEPTION section."""

    body: Nodes
    handler: Nodes
    line: int


@dataclass(slots=True, eq=False)
class Routine:
    """The definition of a procedure, function or trigger."""

    header: Tokens  # From the keyword PROCEDURE, FUNCTION or TRIGGER up to the body.
    body: Nodes | None  # None if the routine is not written in SQL.
    line: int
    text: str
    package_header: Tokens = ()  # For a member of a PL/SQL package: from the keyword PACKAGE up to its declarations.


Node = Statement | Branch | Loop | TryBlock | Routine
Nodes = Sequence[Node]


class SqlError(Exception):
    """SQL that cannot be parsed. The statement or batch is skipped and reported as a finding."""

    code = "unparsed-code"


class SqlLimitError(SqlError):
    code = "limit-reached"


TOO_DEEP_MESSAGE = "the nesting depth exceeds the limit"
TOO_LONG_MESSAGE = f"the length exceeds the limit of {limits.MAX_CODE_LENGTH:,} characters"


def iter_statements(nodes: Nodes) -> Iterator[Statement]:
    """Yield the statements of `nodes` in source order, including nested ones but not the bodies of routines."""
    for node in nodes:
        match node:
            case Statement():
                yield node
            case Branch():
                for clause in node.clauses:
                    yield from iter_statements(clause.body)
            case Loop():
                yield from iter_statements(node.body)
            case TryBlock():
                yield from iter_statements([*node.body, *node.handler])


class TokenCursor:
    """A position in `tokens`. As a context manager, it counts one nesting level against `MAX_CODE_DEPTH`."""

    def __init__(self, tokens: Tokens, text: str, first_line: int = 1) -> None:
        self.tokens, self.text = tokens, text
        self.index = self.depth = 0
        self._line = first_line
        self._line_offset = 0  # The offset in `text` up to which `_line` has counted newlines.

    def peek_token(self, offset: int = 0) -> Token:
        """Return the token `offset` positions from the current one, or `EMPTY_TOKEN`."""
        index = self.index + offset
        return self.tokens[index] if 0 <= index < len(self.tokens) else EMPTY_TOKEN

    def accept_words(self, *words: str) -> bool:
        """Advance past `words` and return True if they are the next tokens, in that order."""
        if any(self.peek_token(offset).word != word for offset, word in enumerate(words)):
            return False
        self.index += len(words)
        return True

    @property
    def current_line(self) -> int:
        start = self.peek_token().start
        if start > self._line_offset:
            self._line += self.text.count("\n", self._line_offset, start)
            self._line_offset = start
        return self._line

    def get_source_text(self, start_index: int) -> str:
        """Return the text from the token at `start_index` through the last consumed token."""
        last_token = self.tokens[min(self.index, len(self.tokens)) - 1]
        return self.text[self.tokens[start_index].start : last_token.end]

    def __enter__(self) -> None:
        self.depth += 1
        if self.depth > limits.MAX_CODE_DEPTH:
            raise SqlLimitError(TOO_DEEP_MESSAGE)

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
