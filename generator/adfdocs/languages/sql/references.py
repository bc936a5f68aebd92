"""Finds the tables that a statement references from its tokens alone.

That is sufficient for conditions, which contribute no columns, and is the fallback for a query that cannot be parsed.
"""

from collections.abc import Iterator
from typing import NamedTuple

from adfdocs.languages.relation import Relation
from adfdocs.languages.sql.runtime import Runtime
from adfdocs.languages.sql.syntax.lexer import (
    Token,
    TokenKind,
    Tokens,
    flatten_tokens,
    get_token,
    has_keyword,
    is_query,
    skip_keywords,
)
from adfdocs.languages.sql.syntax.names import QualifiedName, read_name

CLAUSE_KEYWORDS = frozenset(
    ["WHERE", "GROUP", "HAVING", "ORDER", "UNION", "EXCEPT", "INTERSECT", "MINUS", "QUALIFY", "LIMIT", "OPTION", "FOR"]
)
SELECT_LIST_TERMINATORS = CLAUSE_KEYWORDS | {"FROM"}
_NON_ALIAS_KEYWORDS = CLAUSE_KEYWORDS | {
    *("JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "OUTER", "NATURAL", "ON", "USING", "WITH", "SET", "FROM"),
    *("OUTPUT", "RETURNING", "PIVOT", "UNPIVOT", "LATERAL", "WHEN", "SELECT"),
}
_TABLE_HINTS = frozenset(
    ["NOLOCK", "READUNCOMMITTED", "READPAST", "HOLDLOCK", "TABLOCK", "TABLOCKX", "UPDLOCK", "ROWLOCK"]
)
_SYSTEM_SCHEMAS = frozenset(["sys", "information_schema", "pg_catalog"])


class TableReference(NamedTuple):
    name: QualifiedName  # Empty for a subquery or a function call.
    alias: str
    first_token: Token


def is_table_hint(token: Token) -> bool:
    return token.kind is TokenKind.GROUP and get_token(token.children, 0).word in _TABLE_HINTS


def read_table_reference(tokens: Tokens, index: int) -> tuple[TableReference, int]:
    """Return the table reference at `index`, and the index after its hints and alias."""
    first_token = get_token(tokens, index)
    name, index = read_name(tokens, index)
    if get_token(tokens, index).kind is TokenKind.GROUP:
        if not is_table_hint(tokens[index]):
            name = ()
        index += 1
    if get_token(tokens, index).word == "WITH" and get_token(tokens, index + 1).kind is TokenKind.GROUP:
        index += 2
    if get_token(tokens, index).word == "AS":
        index += 1
    alias = get_token(tokens, index)
    if alias.is_name and alias.word not in _NON_ALIAS_KEYWORDS:
        return TableReference(name, alias.value, first_token), index + 1
    return TableReference(name, "", first_token), index


def iter_table_references(tokens: Tokens) -> Iterator[TableReference]:
    """Yield the references in the FROM clauses of `tokens`, without descending into subqueries."""
    is_in_from_clause = False
    for index, token in enumerate(tokens):
        word = token.word
        if word == "FROM" and get_token(tokens, index - 1).word == "DISTINCT":
            continue
        if word in CLAUSE_KEYWORDS or word in ("SELECT", "SET", "LATERAL"):
            is_in_from_clause = False
        elif word in ("FROM", "JOIN") or (word == "," and is_in_from_clause):
            is_in_from_clause = True
            reference = read_table_reference(tokens, index + 1)[0]
            yield reference
            if reference.first_token.kind is TokenKind.GROUP and not is_query(reference.first_token):
                yield from iter_table_references([token, *reference.first_token.children])


def find_ctes(tokens: Tokens) -> dict[str, Token]:
    """Return the body of each CTE at the top level of `tokens`, by lower-case name."""
    bodies_by_name = {}
    for index, token in enumerate(tokens):
        if token.word == "AS" and is_query(get_token(tokens, index + 1)) and tokens[index + 1].kind is TokenKind.GROUP:
            has_column_list = get_token(tokens, index - 1).kind is TokenKind.GROUP
            name_token = get_token(tokens, index - 2 if has_column_list else index - 1)
            bodies_by_name[name_token.value.lower()] = tokens[index + 1]
    return bodies_by_name


def read_referenced_tables(runtime: Runtime, tokens: Tokens, *, include_system_tables: bool = True) -> Relation:
    """Return a relation without columns that reads every table that `tokens` reference, at any depth."""
    groups = (token.children for token in flatten_tokens(tokens) if token.kind is TokenKind.GROUP)
    queries = [tokens, *(children for children in groups if has_keyword(children, ("SELECT",)))]
    non_table_names = {*find_ctes(query) for query in queries} | {"dual"}
    names = [reference.name for query in queries for reference in iter_table_references(query) if reference.name]
    relations = []
    for name in names:
        is_table = len(name) > 1 or name[0].lower() not in non_table_names
        if is_table and (include_system_tables or not _is_system_table(name)):
            relations.append(runtime.read_relation(name))
    return Relation().add_influences(other_relations=relations)


def _is_system_table(name: QualifiedName) -> bool:
    return (len(name) > 1 and name[-2].lower() in _SYSTEM_SCHEMAS) or name[-1].lower() in ("sysobjects", "syscolumns")


def has_subquery(tokens: Tokens) -> bool:
    return any(token.word == "SELECT" for token in flatten_tokens(tokens))


def skip_select_modifiers(tokens: Tokens, index: int) -> int:
    """Return the index after any modifiers at `index`, such as `DISTINCT` or `TOP (10) PERCENT WITH TIES`."""
    index = skip_keywords(tokens, index, ("ALL", "DISTINCT"))
    if get_token(tokens, index).word == "ON":
        return index + 2
    if get_token(tokens, index).word == "TOP" and get_token(tokens, index + 1).word not in (",", "FROM", "AS"):
        index = skip_keywords(tokens, index + 2, ("PERCENT",))
        if get_token(tokens, index + 1).word == "TIES":
            index += 2
    return index
