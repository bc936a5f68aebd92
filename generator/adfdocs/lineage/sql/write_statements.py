"""Parsing of the statements that modify a table's rows."""

from typing import NamedTuple

from adfdocs.languages.sql.accesses import iter_read_tables
from adfdocs.languages.sql.inserts import parse_dml_statement
from adfdocs.languages.sql.references import find_ctes, iter_table_references, read_table_reference
from adfdocs.languages.sql.syntax.lexer import (
    TokenKind,
    Tokens,
    find_keyword,
    get_first_word,
    get_token,
    render_tokens,
    skip_keywords,
    split_tokens,
)
from adfdocs.languages.sql.syntax.names import QualifiedName, read_column_names, read_name

WRITE_KEYWORDS = ("INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "DROP")
_TARGET_PREFIXES = ("INTO", "FROM", "TABLE", "IF", "EXISTS", "IGNORE", "ONLY")


class WriteStatement(NamedTuple):
    keyword: str
    ctes: str  # The WITH clause, or empty.
    target: QualifiedName  # The table, also if the statement refers to it by an alias.
    alias: str  # The SQL by which the statement refers to the target.
    target_source: str  # A FROM item for the target; empty if the statement's FROM clause has it.
    clauses: Tokens  # The tokens after the target, without OUTPUT clauses.
    output_clauses: list[Tokens]
    has_row_limit: bool
    cte_tables: list[QualifiedName]  # If the target is a CTE, the tables that it reads.


def get_statement_keyword(tokens: Tokens) -> str:
    """Return the first keyword of the statement `tokens`, after any CTEs."""
    keyword = get_first_word(tokens[0])
    return get_token(tokens, find_keyword(tokens, ("SELECT", *WRITE_KEYWORDS))).word if keyword == "WITH" else keyword


def parse_write_statement(tokens: Tokens) -> WriteStatement:
    ctes, body, output_clauses = parse_dml_statement(tokens)
    keyword, has_top = get_token(body, 0).word, get_token(body, 1).word == "TOP"
    start = skip_keywords(body, 3 if has_top else 1, _TARGET_PREFIXES)
    target, name_end = read_name(body, start)
    name_text = render_tokens(body[start:name_end])
    end, alias = name_end, ""
    if keyword != "INSERT" or get_token(body, name_end).word in ("WITH", "AS"):
        reference, end = read_table_reference(body, start)
        alias = render_tokens(body[end - 1 : end]) if reference.alias else ""
    clauses, target_source = body[end:], f"{name_text} AS {alias or 'target'}"
    if not alias and get_token(body, start).kind is not TokenKind.VARIABLE:
        alias, target_source = render_tokens(body[name_end - 1 : name_end]), name_text
    if keyword in ("UPDATE", "DELETE") and target and end == name_end:
        for reference in iter_table_references(clauses):
            if reference.name and target[-1].lower() in (reference.alias.lower(), reference.name[-1].lower()):
                target, target_source = reference.name, ""
                alias = f'"{reference.alias}"' if reference.alias else alias
                break
    is_cte = len(target) == 1 and target[0].lower() in find_ctes(ctes)
    has_row_limit = has_top or (keyword != "INSERT" and find_keyword(clauses, ("LIMIT",)) < len(clauses))
    cte_tables = list(iter_read_tables(ctes)) if is_cte else []
    return WriteStatement(
        keyword,
        render_tokens(ctes),
        target,
        alias or "target",
        target_source,
        clauses,
        output_clauses,
        has_row_limit,
        cte_tables,
    )


def parse_assignments(tokens: Tokens) -> dict[str, str]:
    """Return the SQL of each new value in `tokens`, the items of a SET clause, by lowercase column name."""
    assignments: dict[str, str] = {}
    for item in split_tokens(tokens):
        name, end = read_name(item)
        if item[0].kind is TokenKind.GROUP:  # `(a, b) = (...)`, whose values are not evaluated.
            assignments |= dict.fromkeys(map(str.lower, read_column_names(item[0])), render_tokens(item))
        elif name and item[0].kind is not TokenKind.VARIABLE:
            operator, value = get_token(item, end).word.removesuffix("="), render_tokens(item[end + 1 :])
            assignments[name[-1].lower()] = f"{render_tokens(item[:end])} {operator} ({value})" if operator else value
    return assignments


def find_nested_merge(tokens: Tokens) -> int | None:
    """Return the index of the group in `INSERT ... SELECT ... FROM (MERGE ... OUTPUT ...)`, or None."""
    index = find_keyword(tokens, ("FROM",)) + 1
    group = get_token(tokens, index)
    return index if group.kind is TokenKind.GROUP and get_token(group.children, 0).word == "MERGE" else None
