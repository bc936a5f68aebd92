"""Lists of known rows that drive dynamic SQL, in a cursor or a temporary table.

Fetching from such a list creates one environment per row, so that each source stays paired with its target.
"""

from collections.abc import Sequence

from adfdocs.languages.environments import update_environment
from adfdocs.languages.sql.constants import SqlValue, evaluate_expression
from adfdocs.languages.sql.row_queries import evaluate_row_query
from adfdocs.languages.sql.rows.table import Cell
from adfdocs.languages.sql.runtime import Runtime
from adfdocs.languages.sql.state import (
    ROW_IDENTITY_KEY,
    Environment,
    LiteralRow,
    create_variable_placeholder,
    deduplicate_environments,
)
from adfdocs.languages.sql.syntax.lexer import TokenKind, Tokens, create_token, flatten_tokens, split_tokens
from adfdocs.languages.sql.syntax.names import QualifiedName, get_variable_key
from adfdocs.languages.sql.syntax.nodes import Nodes, Statement, TryBlock
from adfdocs.model import limits
from adfdocs.model.placeholders import has_placeholders

# An environment's `ROW_IDENTITY_KEY` has one line for each nested list: the row's selector, a tab and its identity.
_LINE_SEPARATOR = "\n"


def record_inserted_rows(
    runtime: Runtime, table: QualifiedName, names: Sequence[str], query: Tokens, existing_rows: list[LiteralRow]
) -> None:
    """Store `existing_rows` and the rows of `query`, if known, as the contents of the temporary table `table`.

    `names` are the columns that the INSERT fills.
    """
    rows = evaluate_row_query(runtime, query)
    if rows is None or len(existing_rows) + len(rows) > limits.MAX_CURSOR_ROW_COUNT:
        return
    if any(len(row.values) != len(names) for row in rows):
        return
    unknown_values: dict[str, Cell] = {
        column.name.lower(): create_variable_placeholder(column.name) for column in runtime.read_relation(table).columns
    }
    rows_by_identity = {row.identity: row for row in existing_rows}
    for row in rows:
        values = unknown_values | dict(zip(map(str.lower, names), row.values.values(), strict=True))
        identity = repr((row.identity, *row.values.values()))
        rows_by_identity[identity] = LiteralRow(identity, values)
    runtime.literal_tables[table[-1].lower()] = list(rows_by_identity.values())


def remove_deleted_rows(runtime: Runtime, key: str, from_clause: Tokens) -> None:
    """Remove the rows that `DELETE FROM from_clause` certainly deletes from the temporary table `key`."""
    rows, definition = runtime.literal_tables.get(key), runtime.frame.definition
    if not rows or not definition or not _is_unconditional(runtime.frame.current_statement, definition.body or ()):
        return
    if any(token.kind is TokenKind.VARIABLE for token in flatten_tokens(from_clause[1:])):
        return  # The execution paths may delete different rows.
    query = [create_token("SELECT"), create_token("*"), create_token("FROM"), *from_clause]
    deleted_identities = {row.identity for row in evaluate_row_query(runtime, query, is_exact=True) or ()}
    runtime.literal_tables[key] = [row for row in rows if row.identity not in deleted_identities]


def _is_unconditional(statement: Tokens, nodes: Nodes) -> bool:
    """Return whether `statement` is in `nodes`, and not inside a branch or a loop."""
    return any(
        _is_unconditional(statement, node.body)
        if isinstance(node, TryBlock)
        else isinstance(node, Statement) and node.tokens is statement
        for node in nodes
    )


def assign_literal_rows(runtime: Runtime, keys: Sequence[str], rows: list[LiteralRow] | None) -> None:
    """Assign each of `rows` to the variables `keys` in a separate environment.

    If `rows` is None, the variables keep their values.
    """
    if not rows or any(len(row.values) != len(keys) for row in rows):
        return
    if all(isinstance(cell, str) and has_placeholders(cell) for row in rows for cell in row.values.values()):
        return
    groups: dict[tuple[tuple[str, SqlValue], ...], dict[str, Environment]] = {}
    for row in rows:
        values = dict(zip(keys, map(_format_cell, row.values.values()), strict=True))
        groups.setdefault(row.bindings, {})[f"{row.selector}\t{row.identity}"] = values
    selector, binding_keys = rows[0].selector, [key for key, _ in rows[0].bindings]
    current_lines = {*_get_row_lines(environment) for environment in runtime.state.environments}
    new_lines = {*group for group in groups.values()}
    if (
        selector
        and any(line.startswith(f"{selector}\t") for line in current_lines)
        and current_lines.isdisjoint(new_lines)
    ):
        return  # The same counter selects a row of another list, so a cross product would pair the wrong rows.
    # If every row already has an environment, as at the FETCH that ends a loop, each environment keeps its row.
    is_continuation = current_lines >= new_lines
    environments: list[Environment] = []
    for environment in runtime.state.environments:
        group = groups.get(tuple((key, environment.get(key)) for key in binding_keys), {})
        environments += _assign_group(environment, group, is_continuation)
        if len(environments) > limits.MAX_ROW_COMBINATION_COUNT:
            return
    runtime.state.environments = deduplicate_environments(environments)
    runtime.literal_row_variables.update(keys)


def _assign_group(environment: Environment, group: dict[str, Environment], is_continuation: bool) -> list[Environment]:
    """Return a copy of `environment` for each row that it can fetch from `group`, which has the values by line."""
    lines = _get_row_lines(environment)
    position = next((index for index, line in enumerate(lines) if line in group), len(lines))
    if is_continuation and position < len(lines):
        group = {lines[position]: group[lines[position]]}
    elif len(group) <= 1:
        return [update_environment(environment, next(iter(group.values()), {}))]
    return [
        update_environment(environment, {**values, ROW_IDENTITY_KEY: _LINE_SEPARATOR.join([*lines[:position], line])})
        for line, values in group.items()
    ]


def accumulate_rows(
    runtime: Runtime, key: str, value: Tokens, prefix: Tokens, suffix: Tokens
) -> list[Environment] | None:
    """Return the environments after `prefix key = value suffix`, a SELECT that appends each row to the variable `key`.

    Return None if the rows are unknown.
    """
    is_concat = len(value) == 2 and value[0].word == "CONCAT"
    terms = split_tokens(value[1].children) if is_concat else split_tokens(value, "+")
    row_terms = [term for term in terms if all(get_variable_key(token.text) != key for token in flatten_tokens(term))]
    select_list = [*(create_token(","), *term) for term in row_terms][1:]
    rows = evaluate_row_query(runtime, [*prefix, *select_list, *suffix]) if row_terms else None
    if not rows or rows[0].bindings or rows[0].selector:
        return None
    environments: list[Environment] = []
    for environment in runtime.state.environments:
        current = dict(environment)
        for row in rows:
            cells = map(_format_cell, row.values.values())
            texts = [next(cells) if term in row_terms else evaluate_expression(term, current) for term in terms]
            text = current[key] = None if None in texts and not is_concat else "".join(filter(None, texts))
            if len(text or "") > limits.MAX_CODE_LENGTH:
                return None
        environments.append(current)
    return environments


def _get_row_lines(environment: Environment) -> list[str]:
    path = environment.get(ROW_IDENTITY_KEY)
    return path.split(_LINE_SEPARATOR) if path else []


def _format_cell(cell: Cell) -> SqlValue:
    return None if cell is None else str(int(cell) if isinstance(cell, bool) else cell)
