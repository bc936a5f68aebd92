"""UPDATE, MERGE and DELETE, each rewritten as a SELECT of the affected rows and their new values."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from adfdocs.languages.relation import Column, Relation, merge_columns
from adfdocs.languages.sql.column_positions import has_wildcard, union_by_name
from adfdocs.languages.sql.inserts import (
    AS,
    COMMA,
    FROM,
    SELECT,
    WHERE,
    execute_output_clauses,
    insert_by_name,
    map_to_target_columns,
    parse_dml_statement,
)
from adfdocs.languages.sql.literal_lists import remove_deleted_rows
from adfdocs.languages.sql.references import (
    TableReference,
    find_ctes,
    iter_table_references,
    read_referenced_tables,
    read_table_reference,
    skip_select_modifiers,
)
from adfdocs.languages.sql.rows.table import Cell
from adfdocs.languages.sql.runtime import Runtime
from adfdocs.languages.sql.state import create_variable_placeholder
from adfdocs.languages.sql.syntax.lexer import (
    Token,
    TokenKind,
    Tokens,
    create_group,
    create_token,
    find_keyword,
    get_token,
    has_keyword,
    is_query,
    skip_keywords,
    split_tokens,
)
from adfdocs.languages.sql.syntax.names import QualifiedName, get_variable_key, read_column_names, read_name
from adfdocs.languages.sql.syntax.nodes import SqlError

_IGNORED_TRAILING_CLAUSES = ("OPTION", "ORDER", "LIMIT")


class _DmlTarget(NamedTuple):
    table: QualifiedName
    alias: Token  # The name by which the statement refers to `table`.
    from_clause: Tokens  # The items of a FROM clause that includes `table`.
    is_indirect: bool  # Whether `table` is modified through a CTE or a subquery.


def _resolve_target(ctes: Tokens, target_tokens: Tokens, from_clause: Tokens) -> _DmlTarget:
    """Return the table that `target_tokens` name, directly or by an alias in the statement's `from_clause`."""
    target = read_table_reference(target_tokens, 0)[0]
    sources = list(iter_table_references([FROM, *from_clause]))
    lower_case_name = tuple(map(str.lower, target.name))
    match = next((source for source in sources if (source.alias.lower(),) == lower_case_name), None)
    if not match and not target.alias and get_token(target_tokens, 0).dialect == "tsql":
        candidates = [source for source in sources if _is_same_table(source.name, target.name)]
        match = min(candidates, key=lambda source: bool(source.alias), default=None)
    if match:
        target = match
    else:
        from_clause = [*target_tokens, COMMA, *from_clause] if from_clause else target_tokens
    alias = target.alias or (target.name[-1] if target.name else "")
    quoted_alias = alias if alias.lstrip("#@").isidentifier() else f'"{alias}"'
    base_table = _find_base_table(target, find_ctes(ctes))
    return _DmlTarget(base_table, Token(TokenKind.WORD, quoted_alias), from_clause, base_table != target.name)


def _is_same_table(left: QualifiedName, right: QualifiedName) -> bool:
    """Return whether `left` and `right` agree in the trailing parts that both have."""
    pairs = zip(reversed(left), reversed(right), strict=False)
    return bool(left) and all(left_part.lower() == right_part.lower() for left_part, right_part in pairs)


def _find_base_table(reference: TableReference, ctes: dict[str, Token]) -> QualifiedName:
    """Return the name in `reference`, or the first table of the CTE or subquery that it refers to."""
    name = reference.name
    if not name:
        query = reference.first_token
    elif len(name) == 1 and name[0].lower() in ctes:
        query = ctes.pop(name[0].lower())
    else:
        return name
    first_reference = next(iter_table_references(query.children), None)
    if first_reference is None:
        raise SqlError("a table was expected")
    return _find_base_table(first_reference, ctes)


def _resolve_base_columns(
    runtime: Runtime, ctes: Tokens, target: _DmlTarget, columns: list[Column]
) -> tuple[QualifiedName, list[Column]]:
    """Return the base table of `columns` of the indirect `target`, and `columns` under their names in that table.

    It need not be the first table of the CTE.
    """
    dot = create_token(".")
    references: list[Tokens] = [[target.alias, dot, Token(TokenKind.QUOTED, f'"{column.name}"')] for column in columns]
    base_columns = runtime.trace_query([*ctes, *_build_select_clause(references), FROM, *target.from_clause]).columns
    origins = [*column.origins for column in base_columns if len(column.origins) == 1]
    if len(origins) != len(columns):
        return target.table, columns
    base_table = origins[0].table
    name = target.table
    if base_table != runtime.resolve_base_object(target.table):
        name = (base_table.database, base_table.schema, base_table.name)
    return name, [column.copy_with_name(origin.column) for column, origin in zip(columns, origins, strict=True)]


def _parse_assignments(runtime: Runtime, tokens: Tokens) -> Iterator[tuple[str, Tokens]]:
    """Yield the column name and value of each item in the SET list `tokens`, and invalidate assigned variables."""
    for item in split_tokens(tokens):
        operator_index = find_keyword(item, ("=", "+=", "-=", "*=", "/="))
        left, right = item[:operator_index], item[operator_index + 1 :]
        if not left or not right:
            continue  # A placeholder, or `column.WRITE(...)`.
        if left[0].kind is TokenKind.VARIABLE and len(left) == 1:
            runtime.state.invalidate_value(get_variable_key(left[0].text))
            if get_token(right, 1).word == "=":  # `@variable = column = value`.
                yield from _parse_assignments(runtime, right)
        elif left[0].kind is TokenKind.GROUP:
            yield from zip(read_column_names(left[0]), _split_row_value(right[-1]), strict=False)
        else:
            operator = item[operator_index].word[:-1]
            value = [*left, create_token(operator), *right] if operator else right
            yield left[-1].value, _replace_default_with_null(value)


def _replace_default_with_null(value: Tokens) -> Tokens:
    return [create_token("NULL")] if value[0].word == "DEFAULT" else value


def _split_row_value(group: Token) -> list[Tokens]:
    """Return one scalar expression for each column of `group`, which is `(a, b)` or `(SELECT a, b FROM t)`."""
    tokens = group.children
    if not is_query(group):
        return split_tokens(tokens)
    from_index = find_keyword(tokens, ("FROM",))
    items = split_tokens(tokens[skip_select_modifiers(tokens, 1) : from_index])
    return [[create_group([SELECT, *item, *tokens[from_index:]])] for item in items]


def _build_select_clause(values: list[Tokens]) -> list[Token]:
    """Return a SELECT clause with one aliased item for each of `values`, or `SELECT 1` if there is none."""
    if not values:
        return [SELECT, create_token("1")]
    items = [*(COMMA, *value, AS, create_token(f"adfdocs_{index}")) for index, value in enumerate(values)]
    return [SELECT, *items[1:]]


def _rename_columns(names: list[str], columns: tuple[Column, ...]) -> list[Column]:
    """Return the leading `columns` renamed to `names`, or none if their positions are unknown."""
    if has_wildcard(columns):
        return []
    return [column.copy_with_name(name) for name, column in zip(names, columns, strict=False)]


def _get_where_clause(tokens: Tokens, where_index: int) -> Tokens:
    """Return `tokens` from `where_index` on, or nothing for `WHERE CURRENT OF cursor`."""
    return () if get_token(tokens, where_index + 1).word == "CURRENT" else tokens[where_index:]


def _apply_update(runtime: Runtime, table: QualifiedName, relation: Relation, is_unconditional: bool = False) -> None:
    """Write the modified columns in `relation` to `table`. Reading `table` to find its rows does not make it a source.

    In a temporary table, the columns also keep their previous lineage, unless `is_unconditional`.
    """
    slot = runtime.find_temporary_slot(table)
    if not slot:
        source_tables = relation.tables - {runtime.resolve_base_object(table)}
        insert_by_name(runtime, table, replace(relation, tables=source_tables))
        return
    if literal_rows := runtime.literal_tables.pop(slot.key, None):
        unknown_values: dict[str, Cell] = {
            column.name.lower(): create_variable_placeholder(column.name) for column in relation.columns
        }
        runtime.literal_tables[slot.key] = [row._replace(values=row.values | unknown_values) for row in literal_rows]
    previous = slot.relations.get(slot.key, Relation())
    new_influences = relation.influences - previous.influences  # They affect only the modified columns.
    columns = [
        replace(column, influences=column.influences | new_influences if column.influences else new_influences)
        for column in relation.columns
    ]
    if not is_unconditional:
        columns = [merge_columns(column.name, [previous.find_column(column.name), column]) for column in columns]
    tables_only = replace(relation, columns=(), influences=frozenset())
    updated = previous.derive_columns(columns)
    slot.relations[slot.key] = (
        union_by_name(updated, tables_only) if relation.unlisted_columns else updated.add_influences((), [tables_only])
    )


def execute_update(runtime: Runtime, tokens: Tokens) -> Relation | None:
    statement = parse_dml_statement(tokens)
    tokens = statement.tokens[: find_keyword(statement.tokens, _IGNORED_TRAILING_CLAUSES)]
    if get_token(tokens, 1).word == "STATISTICS":
        return None
    set_index, where_index = find_keyword(tokens, ("SET",)), find_keyword(tokens, ("WHERE",))
    if set_index == len(tokens):
        raise SqlError("SET was expected")
    if (from_index := find_keyword(tokens, ("FROM",))) < set_index < where_index:  # As in Snowflake and Teradata.
        assignment_clause, from_clause = tokens[set_index:where_index], tokens[from_index:set_index]
        tokens = [*tokens[:from_index], *assignment_clause, *from_clause, *tokens[where_index:]]
        set_index = from_index
    assignments_end = min(find_keyword(tokens, ("FROM",), set_index), where_index)
    target_tokens = tokens[skip_keywords(tokens, skip_select_modifiers(tokens, 1), ("ONLY", "IGNORE")) : set_index]
    if runtime.dialect == "mysql" and get_token(tokens, set_index + 2).word == ".":  # `UPDATE a JOIN b SET b.x = ...`.
        target = _resolve_target(statement.ctes, [tokens[set_index + 1]], target_tokens)
    else:
        target = _resolve_target(statement.ctes, target_tokens, tokens[assignments_end + 1 : where_index])
    assignments = list(_parse_assignments(runtime, tokens[set_index + 1 : assignments_end]))
    select_clause = _build_select_clause([value for _, value in assignments])
    filtered_from_clause = [*target.from_clause, *_get_where_clause(tokens, where_index)]
    relation = runtime.trace_query([*statement.ctes, *select_clause, FROM, *filtered_from_clause])
    table, columns = target.table, _rename_columns([name for name, _ in assignments], relation.columns)
    if target.is_indirect and columns and not runtime.find_temporary_slot(table):
        table, columns = _resolve_base_columns(runtime, statement.ctes, target, columns)
    _apply_update(runtime, table, relation.select_columns(columns), is_unconditional=assignments_end == len(tokens))
    return execute_output_clauses(runtime, statement, filtered_from_clause, target.alias)


def execute_delete(runtime: Runtime, tokens: Tokens) -> Relation | None:
    statement = parse_dml_statement(tokens)
    tokens = statement.tokens[: find_keyword(statement.tokens, _IGNORED_TRAILING_CLAUSES)]
    target_start = skip_keywords(tokens, skip_select_modifiers(tokens, 1), ("FROM", "ONLY"))
    where_index = find_keyword(tokens, ("WHERE",))
    target_end = min(find_keyword(tokens, ("FROM", "USING"), target_start), where_index)
    target = _resolve_target(statement.ctes, tokens[target_start:target_end], tokens[target_end + 1 : where_index])
    filtered_from_clause = [*target.from_clause, *_get_where_clause(tokens, where_index)]
    result = execute_output_clauses(runtime, statement, filtered_from_clause, target.alias)
    is_unconditional = target_end == len(tokens) and not statement.ctes and get_token(tokens, 1).word != "TOP"
    if is_unconditional:
        runtime.clear_table(target.table)
    elif slot := runtime.find_temporary_slot(target.table):
        deleted_rows = runtime.trace_query([*statement.ctes, SELECT, create_token("1"), FROM, *filtered_from_clause])
        slot.relations[slot.key] = runtime.read_relation(target.table).add_influences(other_relations=[deleted_rows])
        if target_end == where_index and not statement.ctes and get_token(tokens, 1).word != "TOP":
            remove_deleted_rows(runtime, slot.key, filtered_from_clause)
    else:
        location = runtime.resolve_base_object(target.table)
        runtime.effects.clears.append(runtime.resolve_cleared_table(target.table).mark_partial())
        referenced_tables = read_referenced_tables(runtime, [*statement.ctes, FROM, *filtered_from_clause]).tables
        runtime.record_reads(Relation(tables=referenced_tables - {location}))
    return result


def execute_merge(runtime: Runtime, tokens: Tokens) -> Relation | None:
    statement = parse_dml_statement(tokens)
    tokens = statement.tokens[: find_keyword(statement.tokens, ("OPTION",))]
    using_index, when_index = find_keyword(tokens, ("USING",)), find_keyword(tokens, ("WHEN",))
    on_index = max((index for index in range(using_index, when_index) if tokens[index].word == "ON"), default=None)
    if on_index is None:
        raise SqlError("USING and ON were expected")
    target_start = skip_keywords(tokens, skip_select_modifiers(tokens, 1), ("WITH", "SCHEMA", "EVOLUTION", "INTO"))
    alias = read_table_reference(tokens, target_start)[0].alias
    target_tokens = tokens[target_start:using_index]
    if alias.isidentifier():  # Omit table hints, which MERGE puts before the alias and SELECT after it.
        name_end = read_name(tokens, target_start)[1]
        target_tokens = [*tokens[target_start:name_end], AS, create_token(alias)]
    target = _resolve_target(statement.ctes, target_tokens, ())
    source = tokens[using_index + 1 : on_index]
    actions = _MergeActions(runtime, split_tokens(tokens[when_index:], "WHEN"))
    join_condition = create_group(tokens[on_index + 1 : when_index])
    filtered_from_clause = [*target.from_clause, COMMA, *source, WHERE, join_condition, *actions.conditions]
    values = [value for _, value in actions.updates] + [*row for _, row in actions.inserts]
    query = [*statement.ctes, *_build_select_clause(values), FROM, *filtered_from_clause]
    relation = runtime.trace_query(query, source_only_index=len(actions.updates))
    updated_columns = _rename_columns([name for name, _ in actions.updates], relation.columns)
    written_rows = union_by_name(relation.select_columns(()), Relation(tuple(updated_columns)))
    offset = len(actions.updates)
    for names, row in actions.inserts:
        inserted_rows = relation.select_columns(relation.columns[offset : offset + len(row)])
        written_rows = union_by_name(written_rows, map_to_target_columns(runtime, target.table, names, inserted_rows))
        offset += len(row)
    if actions.has_wildcard_action:
        source_rows = runtime.trace_query([*statement.ctes, SELECT, create_token("*"), FROM, *source])
        written_rows = union_by_name(written_rows, source_rows)
    is_delete_only = not values and not actions.has_wildcard_action and has_keyword(tokens, ("DELETE",))
    if is_delete_only and not runtime.find_temporary_slot(target.table):
        runtime.effects.clears.append(runtime.resolve_cleared_table(target.table).mark_partial())
        runtime.record_reads(relation)
    else:
        runtime.literal_tables.pop(target.table[-1].lower() if target.table else "", None)  # MERGE may add rows.
        _apply_update(runtime, target.table, written_rows)
    return execute_output_clauses(runtime, statement, filtered_from_clause, target.alias)


class _MergeActions:
    """The conditions and actions in the `when_clauses` of a MERGE."""

    def __init__(self, runtime: Runtime, when_clauses: list[Tokens]) -> None:
        self.conditions: list[Token] = []  # Each is preceded by AND.
        self.updates: list[tuple[str, Tokens]] = []  # Column name and value.
        self.inserts: list[tuple[list[str], list[Tokens]]] = []  # Column names and values.
        self.has_wildcard_action = False  # An action such as `UPDATE SET *` or `INSERT ROW` copies all source columns.
        for clause in when_clauses:
            then_index = find_keyword(clause, ("THEN",))
            action_end = find_keyword(clause, ("WHERE", "DELETE"), then_index + 2)  # Oracle puts the condition last.
            action = clause[then_index + 1 : action_end]
            leading_condition = clause[find_keyword(clause, ("AND",)) + 1 : then_index]
            trailing_condition = clause[action_end + 1 : find_keyword(clause, ("DELETE",), action_end)]
            for condition in (leading_condition, trailing_condition):
                if condition and condition[0].word != "WHERE":
                    self.conditions += [create_token("AND"), create_group(condition)]
            if 0 < len(action) < 5 and action[-1].word in ("*", "ROW", "NAME"):
                self.has_wildcard_action = True
            elif get_token(action, 0).word == "UPDATE":
                self.updates += _parse_assignments(runtime, action[2:])
            elif get_token(action, 0).word == "INSERT":
                row = split_tokens(get_token(action, find_keyword(action, ("VALUES",)) + 1).children)
                self.inserts.append(
                    (read_column_names(get_token(action, 1)), [_replace_default_with_null(value) for value in row])
                )
