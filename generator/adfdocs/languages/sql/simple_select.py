"""The fast path for queries such as `SELECT a, b AS c, MAX(d) AS e FROM t WHERE f > '...'`, which uses only tokens.

A metadata-driven loop sends thousands of distinct queries of this form. Any other query is parsed by sqlglot.
"""

from adfdocs.languages.relation import Column, Relation, create_computed_column
from adfdocs.languages.sql.references import read_table_reference, skip_select_modifiers
from adfdocs.languages.sql.runtime import Runtime
from adfdocs.languages.sql.scope import PSEUDO_COLUMNS, TableSource
from adfdocs.languages.sql.syntax.lexer import (
    Token,
    TokenKind,
    Tokens,
    find_keyword,
    get_token,
    render_tokens,
    split_tokens,
)
from adfdocs.model.placeholders import has_placeholders, is_placeholder

_COMPARISON_OPERATORS = frozenset(["=", "<", ">", "<=", ">=", "<>", "!="])
_NON_COLUMN_PREFIXES = ("NULL", "TRUE", "FALSE", "CURRENT_", "LOCALTIME", "UTC_", "SYS", "$")
_CURRENT_TIME_FUNCTIONS = frozenset(
    ["GETDATE", "GETUTCDATE", "SYSDATETIME", "SYSUTCDATETIME", "CURRENT_TIMESTAMP", "NOW"]
)


def trace_simple_select(runtime: Runtime, tokens: Tokens) -> Relation | None:
    """Return the relation of the query `tokens`, or None if it requires the full parser."""
    list_start, from_index, where_index = (
        skip_select_modifiers(tokens, 1),
        find_keyword(tokens, ("FROM",)),
        find_keyword(tokens, ("WHERE",)),
    )
    has_distinct_on = get_token(tokens, list_start - 2).word == "ON"
    if get_token(tokens, 0).word != "SELECT" or has_distinct_on or not get_token(tokens, from_index + 1).is_name:
        return None
    table, table_end = read_table_reference(tokens, from_index + 1)
    if table_end != where_index or not table.name or "@" in table.name[-1] or table.name[-1].lower() == "dual":
        return None
    items, predicates = (
        split_tokens(tokens[list_start:from_index]),
        split_tokens(tokens[where_index + 1 :], "AND", "OR"),
    )
    if not (items and all(map(_is_simple_item, items)) and all(map(_is_simple_predicate, predicates))):
        return None
    if runtime.dialect != "tsql" and _can_reference_non_column(runtime, items, predicates):
        return None
    source = TableSource(
        (), runtime.read_relation(table.name), is_permanent=not runtime.find_temporary_slot(table.name)
    )
    columns = [*_trace_item(item, source) for item in items]
    key_columns = [source.resolve_column(predicate[0].value) for predicate in predicates if predicate[0].is_name]
    if any(column is None for column in columns):
        return None
    star_count = sum(1 for item in items if item[0].word == "*")
    relation = Relation(tuple(filter(None, columns)), unlisted_columns=source.relation.unlisted_columns * star_count)
    return relation.add_influences(filter(None, key_columns), [source.relation])


def _can_reference_non_column(runtime: Runtime, items: list[Tokens], predicates: list[Tokens]) -> bool:
    """Return whether a name in `items` or `predicates` could be a variable or an alias, as it can outside T-SQL."""
    if runtime.state.variables:
        return True
    aliases = {item[-1].value.lower() for item in items if len(item) > 1}
    for expression in (*items, *predicates):
        is_call = get_token(expression, 1).kind is TokenKind.GROUP
        operand = get_token(expression[1].children, 0) if is_call else expression[0]
        if operand.value.lower() in aliases:
            return True
    return False


def _trace_item(item: Tokens, source: TableSource) -> tuple[Column | None, ...]:
    """Return the columns that `item` selects from `source`, with None for one that requires the full parser."""
    if item[0].word == "*":
        return source.star_columns
    name, value = item[-1].value, item[:-2] or item
    if len(value) == 1 and value[0].is_name:
        column = source.resolve_column(value[0].value)
        return (column and column.copy_with_name(name),)
    inputs = [source.resolve_column(token.value) for token in value[-1].children if token.is_name]
    has_only_base_columns = all(column and not column.expression for column in inputs)
    return (
        create_computed_column(name, render_tokens(value), filter(None, inputs)) if has_only_base_columns else None,
    )


def _is_simple_item(item: Tokens) -> bool:
    """Return whether `item` is `*`, a column, or an aliased column, literal, aggregate or current time."""
    if len(item) == 1:
        return item[0].word == "*" or _is_column(item[0])
    value = item[:-2]
    if item[-2].word != "AS" or not item[-1].is_name or not value:
        return False
    if len(value) == 1:
        return value[0].kind in (TokenKind.STRING, TokenKind.NUMBER) or _is_column(value[0])
    if len(value) > 2 or value[1].kind is not TokenKind.GROUP:
        return False
    function, arguments = value[0].word, value[1].children
    if len(arguments) != 1:
        return not arguments and function in _CURRENT_TIME_FUNCTIONS
    if function == "COUNT" and arguments[0].word == "*":
        return True
    return function in ("MAX", "MIN", "COUNT") and _is_column(arguments[0])


def _is_simple_predicate(predicate: Tokens) -> bool:
    """Return whether `predicate` compares a column or a number with a constant, which may be inside a CAST."""
    if len(predicate) < 3 or predicate[1].word not in _COMPARISON_OPERATORS:
        return False
    if predicate[0].kind is not TokenKind.NUMBER and not _is_column(predicate[0]):
        return False
    if len(predicate) == 4 and predicate[2].word == "CAST":
        arguments = predicate[3].children
        return _is_constant(get_token(arguments, 0)) and get_token(arguments, 1).word == "AS"
    return len(predicate) == 3 and _is_constant(predicate[2])


def _is_constant(token: Token) -> bool:
    return token.kind in (TokenKind.STRING, TokenKind.NUMBER) or is_placeholder(token.word)


def _is_column(token: Token) -> bool:
    if token.word.startswith(_NON_COLUMN_PREFIXES) or token.value.lower() in PSEUDO_COLUMNS.get(token.dialect, ()):
        return False
    return token.is_name and not has_placeholders(token.text) and token.value not in ("", "*")
