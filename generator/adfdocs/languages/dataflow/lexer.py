"""The lexer of data flow script. One regular expression splits the text; a token's first character gives its kind."""

import re

from adfdocs.model.placeholders import PLACEHOLDER_CHARACTERS

END_TOKEN = " "  # Cannot occur as a real token, but has a first character to index, as real tokens do.
UNCLOSED_TOKEN = "\n"  # Replaces a string, braced name or comment that extends to the end of the text.

WORD_REGEX = rf"[\w{PLACEHOLDER_CHARACTERS}]++"
_SINGLE_QUOTED = r"'(?:[^'\\]++|\\.)*+'"
_DOUBLE_QUOTED = r'"(?:[^"\\]++|\\.)*+"'
_BRACED_NAME = r"\{(?:[^{}\\]++|\\.|\{[^{}]*+\})*+\}"
INTERPOLATION_REGEX = rf"""\{{(?:[^{{}}"']++|{_SINGLE_QUOTED}|{_DOUBLE_QUOTED}|\{{[^{{}}]*+\}})++\}}"""
_INTERPOLATED_STRING = rf'"(?:[^"\\{{]++|\\.|{INTERPOLATION_REGEX}|\{{)*+"'
_TOKEN_PATTERN = re.compile(
    rf"""(
        [(),] | parameters\s*+\{{ | \d*+\.\d++(?:[eE][+-]?\d++)?[a-zA-Z]? | \d++[eE][+-]\d++ | {WORD_REGEX}
        | {_SINGLE_QUOTED} | {_INTERPOLATED_STRING} | {_DOUBLE_QUOTED} | `[^`]*+` | {_BRACED_NAME}
        | \$(?:[$\#]|{WORD_REGEX}|{_BRACED_NAME}) | \#{WORD_REGEX} | /\*.*?\*/ | //[^\n]*+
        | ~> | -> | := | <=> | ===? | [!<>]= | <> | && | \|\| | (?!/\*|\{{[^{{}}]*+\Z)[^\s'"`]
    ) | \S.*""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE_PATTERN = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED_CHARACTERS = frozendict({"n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"', "{": "{", "}": "}"})
_IDENTIFIER_PATTERN = re.compile(r"[^\W\d]\w*")


def split_tokens(text: str) -> list[str]:
    """Return `text` as alternating separators and tokens, starting with a separator and ending with `END_TOKEN`.

    A separator consists of whitespace and comments, and may be empty.
    """
    parts = _TOKEN_PATTERN.split(text)
    if len(parts) > 1 and parts[-2] is None:
        parts[-2] = UNCLOSED_TOKEN
    if "/*" in text or "//" in text:
        parts = _merge_comments_into_separators(parts)
    parts.append(END_TOKEN)
    return parts


def _merge_comments_into_separators(parts: list[str]) -> list[str]:
    merged_parts: list[str] = []
    separator_parts = [parts[0]]
    for token, next_separator in zip(parts[1::2], parts[2::2], strict=True):
        if token.startswith(("/*", "//")):
            separator_parts += token, next_separator
        else:
            merged_parts += "".join(separator_parts), token
            separator_parts = [next_separator]
    return [*merged_parts, "".join(separator_parts)]


def render_single_line(parts: list[str]) -> str:
    """Join `parts`, which alternate between tokens and separators, with one space for each non-empty separator."""
    collapsed_parts = parts.copy()
    collapsed_parts[1::2] = [separator and " " for separator in parts[1::2]]
    return "".join(collapsed_parts)


def unescape_string(text: str) -> str:
    return _ESCAPE_PATTERN.sub(_decode_escape, text) if "\\" in text else text


def _decode_escape(escape: re.Match[str]) -> str:
    if len(escape[1]) == 1:
        return _ESCAPED_CHARACTERS.get(escape[1], escape[0])
    code_point = int(escape[1][1:], 16)
    is_surrogate = 0xD800 <= code_point <= 0xDFFF  # A lone surrogate cannot be encoded as UTF-8.
    return escape[0] if is_surrogate else chr(code_point)


def unquote_name(token: str) -> str:
    """Return the name that `token` denotes, without its braces and their escapes."""
    return token[1:-1].replace("\\}", "}").replace("\\{", "{") if token[0] == "{" else token


def quote_name(name: str) -> str:
    """Return the column name `name` as a script writes it: in braces unless it is an identifier."""
    return name if _IDENTIFIER_PATTERN.fullmatch(name) else f"{{{name}}}"
