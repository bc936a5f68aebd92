"""Finds the variables that a statement assigns and the tables that it reads, from its tokens alone."""

from collections.abc import Iterator

from adfdocs.languages.sql.references import iter_table_references
from adfdocs.languages.sql.syntax.lexer import TokenKind, Tokens, find_keyword, flatten_tokens, get_token
from adfdocs.languages.sql.syntax.names import QualifiedName, read_name
from adfdocs.languages.sql.syntax.nodes import Nodes, iter_statements

OUTPUT_KEYWORDS = ("OUT", "OUTPUT")


def find_assigned_variables(tokens: Tokens) -> list[str]:
    """Return the lowercase names of the variables that the statement `tokens` assigns."""
    keyword = get_token(tokens, 0).word
    assignments_end = find_keyword(tokens, ("FROM", "WHERE")) if keyword in ("SET", "SELECT", "DECLARE") else 0
    names = []
    for index, token in enumerate(tokens):
        if token.kind is not TokenKind.VARIABLE:
            continue
        next_word = get_token(tokens, index + 1).word
        is_assignment_target = index < assignments_end and next_word.endswith("=")
        if keyword == "FETCH" or next_word in OUTPUT_KEYWORDS or is_assignment_target:
            names.append(token.text.lower())
    return names


def find_loop_counters(body: Nodes) -> set[str]:
    """Return the variables whose next value `body` computes from their current one, as in `SET @i += 1`."""
    counters = set()
    for statement in iter_statements(body):
        if assigned_names := find_assigned_variables(statement.tokens):
            texts = [token.text.lower() for token in flatten_tokens(statement.tokens)]
            is_compound = "+=" in texts or "-=" in texts
            counters |= {name for name in assigned_names if is_compound or texts.count(name) > 1}
    return counters


def iter_read_tables(tokens: Tokens) -> Iterator[QualifiedName]:
    """Yield the names in the FROM and USING clauses of `tokens`, at any depth."""
    groups = [token for token in tokens if token.kind is TokenKind.GROUP and "FROM" in token.text.upper()]
    for query in (tokens, *(token.children for token in flatten_tokens(groups) if token.kind is TokenKind.GROUP)):
        yield from (reference.name for reference in iter_table_references(query) if reference.name)
        if name := read_name(query, find_keyword(query, ("USING",)) + 1)[0]:
            yield name
