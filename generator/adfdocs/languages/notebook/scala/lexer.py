"""Tokenization of Scala into a tree, in which each pair of brackets is one token."""

import re
from dataclasses import dataclass, field
from typing import Literal

TokenKind = Literal["name", "operator", "number", "string", "interpolation", "column", "group", "punctuation", "end"]

_TOKEN = re.compile(
    r"(?P<space>\s++|//[^\n]*+)|(?P<comment>/\*)"
    r'|(?P<string>(?P<prefix>[A-Za-z_$]\w*+)?(?P<quote>"""|"))'
    r"|(?P<character>'(?:\\u[0-9a-fA-F]{4}|\\.|[^\\\n])')|(?P<column>'\w++)"
    r"|(?P<number>0[xX][0-9a-fA-F]++L?|\d++(?:\.\d++)?(?:[eE][-+]?\d++)?[LlFfDd]?)"
    r"|(?P<name>[\w$]++|`[^`\n]++`)|(?P<operator>(?:(?!//|/\*)[-+*/%<>=!&|^~:?#@\\⇒←→])++)|(?P<punctuation>.)",
    re.S,
)
_COMMENT_DELIMITER = re.compile(r"/\*|\*/")
_ESCAPE = re.compile(r"\\(u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|.)", re.S)
_ESCAPED_CHARACTERS = frozendict(n="\n", t="\t", r="\r")
_STRING_PART = frozendict(
    {
        '"': re.compile(r'(?P<end>")|(?P<dollar>\$)|(?:[^"\\$\n]|\\.)++'),
        '"""': re.compile(r'(?P<end>"""(?!"))|(?P<dollar>\$)|[^"$]++|"'),
    }
)
_INTERPOLATED_NAME = re.compile(r"[^\W\d]\w*+")
_CLOSING_BRACKETS = frozendict({"(": ")", "[": "]", "{": "}"})
_ASCII_OPERATORS = frozendict({"⇒": "=>", "←": "<-", "→": "->"})


class ScalaSyntaxError(Exception):
    def __init__(self, reason: str, line: int) -> None:
        self.reason, self.line = reason, line


@dataclass(slots=True)
class Token:
    kind: TokenKind
    text: str  # The value of a string, the prefix of an interpolation, or the opening bracket of a group.
    line: int
    starts_line: bool = False  # False inside parentheses, where a line break ends no statement.
    children: list[Token] = field(default_factory=list)  # Of an interpolation: strings, and groups of code.

    @property
    def symbol(self) -> str:
        """The text, unless the token is a literal."""
        return "" if self.kind in ("string", "interpolation", "column") else self.text


def tokenize_scala(text: str) -> list[Token]:
    """Return the tokens of `text`. Raise `ScalaSyntaxError` if a string, a comment or a bracket is not closed."""
    return _Lexer(text).read_tokens("")


class _Lexer:
    def __init__(self, text: str) -> None:
        self.text, self.position, self.line = text, 0, 1

    def _advance_to(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def read_tokens(self, closing_bracket: str) -> list[Token]:
        tokens: list[Token] = []
        start_line = previous_line = self.line
        while match := _TOKEN.match(self.text, self.position):
            line = self.line
            self._advance_to(match.end())
            if match["comment"]:
                self._skip_comment()
            elif match[0] == closing_bracket:
                return tokens
            elif not match["space"]:
                tokens.append(self._read_token(match, line))
                tokens[-1].starts_line = line > previous_line and closing_bracket in ("", "}")
                previous_line = self.line
        if closing_bracket:
            raise ScalaSyntaxError(f"`{closing_bracket}` was expected", start_line)
        return tokens

    def _read_token(self, match: re.Match[str], line: int) -> Token:
        text = match[0]
        if match["string"]:
            return self._read_string(match["prefix"] or "", match["quote"])
        if match["character"]:
            return Token("string", _unescape_text(text[1:-1]), line)
        if match["column"]:
            return Token("column", text[1:], line)
        if text in _CLOSING_BRACKETS:
            return Token("group", text, line, children=self.read_tokens(_CLOSING_BRACKETS[text]))
        if match["name"]:
            return Token("name", text, line)
        if match["operator"]:
            return Token("operator", _ASCII_OPERATORS.get(text, text), line)
        return Token("number" if match["number"] else "punctuation", text, line)

    def _skip_comment(self) -> None:
        depth = 1
        for delimiter in _COMMENT_DELIMITER.finditer(self.text, self.position):
            depth += 1 if delimiter[0] == "/*" else -1
            if not depth:
                self._advance_to(delimiter.end())
                return
        raise ScalaSyntaxError("a comment is unterminated", self.line)

    def _read_string(self, prefix: str, quote: str) -> Token:
        token = Token("interpolation", prefix, self.line)
        has_escapes = prefix != "raw" and (quote == '"' or bool(prefix))
        while match := _STRING_PART[quote].match(self.text, self.position):
            self._advance_to(match.end())
            if match["end"]:
                return token if prefix else Token("string", "".join(part.text for part in token.children), token.line)
            if match["dollar"] and prefix:
                token.children.append(self._read_interpolated_code())
            else:
                token.children.append(Token("string", _unescape_text(match[0]) if has_escapes else match[0], self.line))
        raise ScalaSyntaxError("a string is unterminated", token.line)

    def _read_interpolated_code(self) -> Token:
        """Return the token for the text after a `$` in an interpolated string."""
        if name := _INTERPOLATED_NAME.match(self.text, self.position):
            self._advance_to(name.end())
            return Token("group", "{", self.line, children=[Token("name", name[0], self.line)])
        character = self.text[self.position : self.position + 1]
        self._advance_to(self.position + len(character))
        if character == "{":
            return Token("group", "{", self.line, children=self.read_tokens("}"))
        return Token("string", character, self.line)


def _unescape_text(text: str) -> str:
    return _ESCAPE.sub(
        lambda match: chr(int(match[1][1:], 16)) if match[1][1:] else _ESCAPED_CHARACTERS.get(match[1], match[1]), text
    )


class TokenStream:
    """A cursor over the tokens of one group."""

    def __init__(self, tokens: list[Token], line: int) -> None:
        self.tokens, self.index = tokens, 0
        self._end = Token("end", "", tokens[-1].line if tokens else line, True)

    @property
    def is_at_end(self) -> bool:
        return self.index >= len(self.tokens)

    def peek_token(self, offset: int = 0) -> Token:
        index = self.index + offset
        return self.tokens[index] if index < len(self.tokens) else self._end

    def read_token(self) -> Token:
        token = self.peek_token()
        self.index += 1
        return token

    def accept_symbol(self, *symbols: str) -> Token | None:
        """Consume and return the next token if it is one of `symbols`."""
        return self.read_token() if self.peek_token().symbol in symbols else None

    def expect_symbol(self, *symbols: str) -> Token:
        if token := self.accept_symbol(*symbols):
            return token
        raise ScalaSyntaxError(f"`{symbols[0]}` was expected", self.peek_token().line)

    def read_name(self) -> str:
        token = self.read_token()
        if token.kind not in ("name", "operator"):
            raise ScalaSyntaxError("a name was expected", token.line)
        return token.text.strip("`")

    def read_until(self, *symbols: str, stops_at_line_end: bool = False) -> list[Token]:
        """Consume and return the tokens before the first of `symbols`."""
        start = self.index
        while not self.is_at_end and (token := self.peek_token()).symbol not in symbols:
            if stops_at_line_end and token.starts_line and self.index > start:
                break
            self.index += 1
        return self.tokens[start : self.index]


def split_group(group: Token) -> list[TokenStream]:
    """Return a stream for each of the comma-separated items in `group`."""
    stream, items = TokenStream(group.children, group.line), []
    while not stream.is_at_end:
        items.append(TokenStream(stream.read_until(","), group.line))
        stream.accept_symbol(",")
    return items
