"""Finding the string literals that an expression in SQL or Python can evaluate to, such as a default or a branch."""

import re
from collections.abc import Iterator

from adfdocs.read.redaction.names import create_word_set
from adfdocs.read.redaction.spans import Span

_MAX_EXPRESSION_LENGTH = 600  # Characters. Bounds the work for each expression.
_MIN_LITERAL_LENGTH = 6  # A shorter literal is a flag or a code.

_TOKEN = re.compile(
    r"""[NnrRbu]?(?P<literal>'(?:[^'\n]|'')*+'|"(?:[^"\\\n]|\\.)*+")|(?:environ\.)?\w*+\(|\w++|\\\r?\n|\n|\S"""
)
_ALL_POSITIONS = range(_MAX_EXPRESSION_LENGTH)
# By function: the positions of the arguments that it returns, possibly converted or encoded. `{` is a dictionary.
_RESULT_POSITIONS = frozendict(
    dict.fromkeys(("{", "coalesce", "isnull", "ifnull", "nvl"), _ALL_POSITIONS)
    | dict.fromkeys(
        ("", "cast", "lit", "str", "bytes", "quote", "quote_plus", "b64decode", "secretstr", "md5"), range(1)
    )
    | dict.fromkeys(("convert", "hashbytes", "getenv", "environ.get", "getargument", "when"), range(1, 2))
    | dict.fromkeys(("if", "iif", "iff"), range(1, 3))
)
# A literal between any other tokens is an operand, a subscript or a dictionary key.
_TOKENS_BEFORE_RESULT = create_word_set("( , : then else or")
_TOKENS_AFTER_RESULT = create_word_set(") } , ; if else when end as or from") | {"", "\n"}
_TERMINATORS = create_word_set(", ; # as from where select set exec insert update declare on for")


def find_result_literals(text: str, start: int, end: int) -> Iterator[Span]:
    """Yield the content of each literal without whitespace that the expression at `start` can evaluate to."""
    calls: list[tuple[str, int]] = []  # The function name and the current argument position of each open bracket.
    previous_token, case_depth = "(", 0
    candidate: Span | None = None
    for match in _TOKEN.finditer(text, start, min(end, start + _MAX_EXPRESSION_LENGTH)):
        token = match[0].lower()
        if token.startswith("\\") or (token == "\n" and (calls or case_depth)):
            continue
        if token == "," and calls and not calls[-1][0]:  # The parentheses enclose a tuple.
            candidate = None
        if candidate and (token in _TOKENS_AFTER_RESULT or text.startswith(".encode(", match.start())):
            yield candidate
        candidate = None
        if not calls and not case_depth and (token in _TERMINATORS or token in "\n)]}"):
            return
        if match["literal"]:
            is_result = previous_token in _TOKENS_BEFORE_RESULT and all(
                position in _RESULT_POSITIONS.get(name, ()) for name, position in calls
            )
            content = match["literal"][1:-1]
            if is_result and len(content) >= _MIN_LITERAL_LENGTH and not re.search(r"[\s{]", content):
                candidate = Span(match.start("literal") + 1, match.end() - 1)
        elif token.endswith("(") or token in "[{":
            is_function_name = token == "(" and previous_token.isidentifier()  # As in `IN (` and `ISNULL (`.
            is_group = not is_function_name or previous_token in _TOKENS_BEFORE_RESULT
            calls.append((token.removesuffix("(") if is_group else previous_token, 0))
            token = token[-1]
        elif token in ")]}":
            del calls[-1:]
        elif token == "," and calls:
            calls[-1] = calls[-1][0], calls[-1][1] + 1
        elif token in ("case", "end"):
            case_depth = max(case_depth + (1 if token == "case" else -1), 0)
        previous_token = token
    if candidate:
        yield candidate
