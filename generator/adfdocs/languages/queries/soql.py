"""SOQL, the query language of Salesforce. A parent's field, such as `Account.Name`, is treated as a nested field."""

from collections.abc import Iterator

from adfdocs.languages.effects import Diagnostic, Effects
from adfdocs.languages.queries.fields import create_field_column, report_unparsed_query, select_fields
from adfdocs.languages.relation import Column, Relation, create_computed_column
from adfdocs.languages.sql.references import read_table_reference
from adfdocs.languages.sql.runtime import Database
from adfdocs.languages.sql.syntax.lexer import (
    TokenKind,
    Tokens,
    find_keyword,
    flatten_tokens,
    get_token,
    is_query,
    render_tokens,
    split_tokens,
    tokenize_sql,
)
from adfdocs.languages.sql.syntax.names import read_name
from adfdocs.model.locations import Location

_WORDS_BEFORE_FIELD = ("WHERE", "AND", "OR", "NOT", "BY", "HAVING", ",", "")
_WILDCARD_WORDS = ("*", "FIELDS")


def trace_query(text: str, database: Database, dataset_table: Location | None, effects: Effects) -> Relation | None:
    tokens = tokenize_sql(text, "snowflake")
    for subquery in filter(is_query, tokens[1 : find_keyword(tokens, ("FROM",))]):
        name = ".".join(read_name(subquery.children, find_keyword(subquery.children, ("FROM",)) + 1)[0])
        message = f"The subquery on `{name}` is skipped: only the Salesforce schema defines its target object."
        effects.diagnostics.append(Diagnostic("unparsed-code", message))
    return _trace_select(tokens, database) or report_unparsed_query("SOQL", dataset_table, effects)


def _trace_select(tokens: Tokens, database: Database) -> Relation | None:
    """Return the rows of the SELECT in `tokens`, or None if it is not a SELECT that names an object."""
    from_index = find_keyword(tokens, ("FROM",))
    source, clauses_index = read_table_reference(tokens, from_index + 1)
    if get_token(tokens, 0).word != "SELECT" or not source.name:
        return None
    table, qualifiers = database.resolve_table(source.name[-1:]), (source.alias.lower(), source.name[-1].lower())

    def iter_fields(expression: Tokens) -> Iterator[Column]:
        for index, token in enumerate(expression):
            previous_word = get_token(expression, index - 1).word
            if token.kind is TokenKind.GROUP and not is_query(token) and previous_word != "IN":
                yield from iter_fields(token.children)
            elif token.is_name and previous_word in _WORDS_BEFORE_FIELD and token.word != "NOT":
                starts_operand = index == 0 or previous_word != ""
                path, next_index = read_name(expression, index)
                if starts_operand and get_token(expression, next_index).kind is not TokenKind.GROUP:
                    is_qualified = len(path) > 1 and path[0].lower() in qualifiers
                    yield create_field_column(table, ".".join(path[1:] if is_qualified else path))

    items = [item for item in split_tokens(tokens[1:from_index]) if not is_query(item[0]) and item[0].word != "TYPEOF"]
    selects_all = any(item[0].word in _WILDCARD_WORDS for item in items)
    columns, unaliased_count = [], 0
    for item in items:
        if item[0].word in _WILDCARD_WORDS:
            continue
        inputs = list(iter_fields(item))
        alias = item[-1].value if len(item) > 1 and item[-1].is_name and item[-2].word != "." else ""
        if get_token(item, 1).kind is TokenKind.GROUP:
            columns.append(create_computed_column(alias or f"expr{unaliased_count}", render_tokens(item[:2]), inputs))
            if not alias:
                unaliased_count += 1
        elif inputs:
            columns.append(inputs[0].copy_with_name(alias or inputs[0].name))
    clauses = tokens[clauses_index:]
    subqueries = (token for token in flatten_tokens(clauses) if token.kind is TokenKind.GROUP and is_query(token))
    subquery_results = (_trace_select(subquery.children, database) for subquery in subqueries)
    semi_joins = [rows.add_influences(rows.columns) for rows in subquery_results if rows]
    return select_fields(table, columns, selects_all).add_influences(iter_fields(clauses), semi_joins)
