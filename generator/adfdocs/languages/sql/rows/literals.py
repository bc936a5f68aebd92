"""The fast path for plain literals, which make up most of a seed script. It does not import sqlglot."""

from collections.abc import Callable, Mapping

from adfdocs.languages.sql.rows.table import Cell, coerce_to_sql_type
from adfdocs.languages.sql.syntax.lexer import (
    TokenKind,
    Tokens,
    find_keyword,
    get_token,
    is_query,
    render_tokens,
    split_tokens,
)

_KEYWORD_VALUES: frozendict[str, Cell] = frozendict(NULL=None, TRUE=True, FALSE=False)
_MAX_INTEGER_LENGTH = 18


def evaluate_cell(tokens: Tokens, variables: Mapping[str, Cell], evaluate_other: Callable[[Tokens], Cell]) -> Cell:
    """Return the value of `tokens` if it is a literal or one of `variables`, and otherwise `evaluate_other(tokens)`."""
    first, last = get_token(tokens, 0), get_token(tokens, len(tokens) - 1)
    if last.kind is TokenKind.NUMBER and (len(tokens) == 1 or (len(tokens) == 2 and first.word == "-")):
        text = last.text if first is last else f"-{last.text}"
        if len(last.text) <= _MAX_INTEGER_LENGTH:
            return int(text) if last.text.isdecimal() else float(text)
        return text
    if len(tokens) == 1:
        if first.kind is TokenKind.STRING:
            return first.value
        if first.word in _KEYWORD_VALUES:
            return _KEYWORD_VALUES[first.word]
        if first.kind is TokenKind.VARIABLE and first.text.lower() in variables:
            return variables[first.text.lower()]
        if first.kind is TokenKind.GROUP and not is_query(first):
            return evaluate_cell(first.children, variables, evaluate_other)
    elif len(tokens) == 2 and first.word == "CAST" and find_keyword(last.children, ("AS",)) == 1:
        sql_type = render_tokens(last.children[2:])
        if "char" not in sql_type.lower():  # SSMS scripts every date and decimal as a cast, which truncates no text.
            return coerce_to_sql_type(evaluate_cell(last.children[:1], variables, evaluate_other), sql_type)
    return evaluate_other(tokens)


def split_values_clause(tokens: Tokens) -> list[list[Tokens]] | None:
    """Return the cells of each row if `tokens` is exactly `VALUES (...), (...)`, and otherwise None."""
    if get_token(tokens, 0).word not in ("VALUES", "VALUE"):
        return None
    if any(token.kind is not TokenKind.GROUP and token.word not in (",", "ROW") for token in tokens[1:]):
        return None
    return [split_tokens(token.children) for token in tokens if token.kind is TokenKind.GROUP]
