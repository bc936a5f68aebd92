"""The lexer of M."""

import re
from typing import NamedTuple

from adfdocs.model.placeholders import PLACEHOLDER_CHARACTERS

_WORD_REGEX = rf"[\w{PLACEHOLDER_CHARACTERS}]++"
_TOKEN_PATTERN = re.compile(
    rf"""(?P<trivia>\s++|//[^\n]*+|/\*.*?\*/)
    | (?P<text>(?:\#!)?"(?:[^"]++|"")*+") | (?P<quoted_name>\#"(?:[^"]++|"")*+")
    | (?P<unclosed>(?:\#?"|/\*).*)
    | (?P<number>0[xX][0-9a-fA-F]++|(?:[0-9]++(?:\.[0-9]++)?|\.[0-9]++)(?:[eE][+-]?[0-9]++)?)
    | (?P<word>\#?{_WORD_REGEX}(?:\.{_WORD_REGEX})*+)
    | (?P<symbol>=>|<=|>=|<>|\?\?|\.\.\.?|.)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE_PATTERN = re.compile(r"#\(([\w#,]++)\)")
_NAMED_ESCAPES = frozendict({"cr": "\r", "lf": "\n", "tab": "\t", "#": "#"})
KEYWORDS = frozenset(
    {"and", "as", "each", "else", "error", "false", "if", "in", "is", "let", "meta", "not", "null", "or"}
    | {"otherwise", "section", "shared", "then", "true", "try", "type"}
)


class Token(NamedTuple):
    kind: str  # `text`, `name`, `number`, `unclosed` or `end`; the kind of a keyword or symbol is its value.
    value: str  # Without quotes, and with escapes decoded.
    start: int
    end: int


def tokenize_document(text: str) -> list[Token]:
    """Return the tokens of `text`, without whitespace and comments, followed by an `end` token."""
    tokens = []
    for match in _TOKEN_PATTERN.finditer(text):
        kind, value = match.lastgroup or "", match[0]
        if kind == "trivia":
            continue
        if kind == "text":
            value = _unquote_literal(value)
        elif kind == "quoted_name":
            kind, value = "name", _unquote_literal(value)
        elif kind == "word":
            kind = value if value in KEYWORDS else "name"
        elif kind == "symbol":
            kind = value
        tokens.append(Token(kind, value, *match.span()))
    return [*tokens, Token("end", "", len(text), len(text))]


def _unquote_literal(literal: str) -> str:
    content = literal[literal.index('"') + 1 : -1]
    return _ESCAPE_PATTERN.sub(_decode_escape, content.replace('""', '"'))


def _decode_escape(escape: re.Match[str]) -> str:
    """Return the characters of an `escape` such as `#(cr,lf)` or `#(00e9)`, or its text if a code is invalid."""
    characters = []
    for code in escape[1].split(","):
        if code in _NAMED_ESCAPES:
            characters.append(_NAMED_ESCAPES[code])
        elif re.fullmatch(r"(?![dD][89a-fA-F])[0-9a-fA-F]{4}|000[1-9a-eA-E][0-9a-fA-F]{4}", code):
            characters.append(chr(int(code, 16)))
        else:
            return escape[0]
    return "".join(characters)
