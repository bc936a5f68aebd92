"""INSERT, and the parts that all data modification statements share: CTEs and OUTPUT clauses."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from adfdocs.languages.relation import Column, Relation
from adfdocs.languages.sql import literal_lists
from adfdocs.languages.sql.column_positions import (
    WILDCARD_COLUMN,
    align_columns,
    get_positional_columns,
    has_wildcard,
    rename_by_position,
    union_by_position,
)
from adfdocs.languages.sql.external_sources import resolve_external_path, resolve_table_files
from adfdocs.languages.sql.queries import trace_scalar_expression
from adfdocs.languages.sql.references import CLAUSE_KEYWORDS, skip_select_modifiers
from adfdocs.languages.sql.runtime import Runtime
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
    tokenize_sql,
)
from adfdocs.languages.sql.syntax.names import QualifiedName, get_variable_key, read_column_names, read_name
from adfdocs.languages.sql.syntax.nodes import SqlError
from adfdocs.model.placeholders import has_placeholders

SELECT, FROM, WHERE, COMMA, AS = map(create_token, ("SELECT", "FROM", "WHERE", ",", "AS"))
DML_VERBS = ("SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "FROM")
_OUTPUT_TERMINATORS = ("VALUES", "SELECT", "FROM", "WHERE", "EXEC", "EXECUTE", "DEFAULT", "OPTION", "OUTPUT")
_PROPOSED_ROWS = "adfdocs_proposed_rows"  # The temporary table of the rows that an upsert tries to insert.
_TARGET_PREFIXES = ("INTO", "OVERWRITE", "TABLE", "IGNORE", "LOCAL", "LOW_PRIORITY")
_SOURCE_KEYWORDS = ("VALUES", "VALUE", "SELECT", "WITH", "EXEC", "EXECUTE", "DEFAULT", "FROM", "SET", "TABLE")


class DmlStatement(NamedTuple):
    ctes: Tokens
    tokens: Tokens  # From the verb on, without `output_clauses`.
    output_clauses: list[Tokens]  # The tokens after each OUTPUT or RETURNING.


def parse_dml_statement(tokens: Tokens) -> DmlStatement:
    """Split `tokens` into the CTEs, the statement itself, and its OUTPUT or RETURNING clauses."""
    verb_index = find_keyword(tokens, DML_VERBS) if tokens[0].word == "WITH" else 0
    ctes, body = tokens[:verb_index], list(tokens[verb_index:])
    output_clauses: list[Tokens] = []
    keyword = "OUTPUT" if tokens[0].dialect == "tsql" else "RETURNING"
    search_end = find_keyword(body, ("SELECT", "EXEC", "EXECUTE")) if keyword == "OUTPUT" else len(body)
    index = find_keyword(body, (keyword,), 2)
    while index < min(search_end, len(body)):
        if _is_used_as_identifier(body, index):
            index += 1
        else:
            clause_end = find_keyword(body, _OUTPUT_TERMINATORS, index + 1)
            output_clauses.append(body[index + 1 : clause_end])
            del body[index:clause_end]
        index = find_keyword(body, (keyword,), index)
    return DmlStatement(ctes, body, output_clauses)


def _is_used_as_identifier(tokens: Tokens, index: int) -> bool:
    """Return whether the OUTPUT or RETURNING at `index` names a column or table instead of starting a clause."""
    if tokens[index - 1].word in ("SET", ",", "=", "WHERE", "AND", "OR", "INTO", "FROM"):
        return True
    next_token = get_token(tokens, index + 1)
    return next_token.word in ("=", ",") or not next_token.text


def execute_output_clauses(
    runtime: Runtime, statement: DmlStatement, from_clause: Tokens, alias: Token
) -> Relation | None:
    """Execute the output clauses of `statement`, and return the result set of the one that has no INTO.

    `from_clause` contains the modified table under the name `alias`.
    """
    result = None
    for clause in statement.output_clauses:
        into_index = find_keyword(clause, ("INTO",))
        is_bulk = get_token(clause, into_index - 2).word == "BULK"  # `BULK COLLECT INTO`.
        select_list = _replace_pseudo_tables(clause[: into_index - 2 if is_bulk else into_index], alias)
        relation = runtime.trace_query([*statement.ctes, SELECT, *select_list, FROM, *from_clause])
        target_name, name_end = read_name(clause, into_index + 1)
        if not target_name:
            result = relation
        elif runtime.dialect == "tsql":
            insert_by_position(runtime, target_name, read_column_names(get_token(clause, name_end)), relation)
        else:
            assign_row(runtime, [item[0] for item in split_tokens(clause[into_index + 1 :])], relation)
    return result


def _replace_pseudo_tables(tokens: Tokens, alias: Token) -> Tokens:
    """Return `tokens` with `inserted` and `deleted` replaced by `alias`, and `$action` by a string literal."""

    def replace_token(token: Token) -> Token:
        if token.kind is TokenKind.GROUP:
            return create_group(_replace_pseudo_tables(token.children, alias), token)
        if token.word == "$ACTION":
            return create_token("'$action'")
        is_pseudo_table = token.is_name and token.value.upper() in ("INSERTED", "DELETED")
        return Token(alias.kind, alias.text, "", token.end - len(alias.text)) if is_pseudo_table else token

    return [replace_token(token) for token in tokens]


def assign_row(runtime: Runtime, targets: Sequence[Token], relation: Relation) -> None:
    """Assign the columns of `relation` to the variables `targets`, as `INTO @a, @b` does.

    A single target may be a record, which receives the whole row.
    """
    runtime.record_reads(relation)
    is_record = len(targets) == 1 and len(get_positional_columns(relation)) + len(relation.unlisted_columns) > 1
    for target, column in zip(targets, align_columns(relation, len(targets)), strict=True):
        key = get_variable_key(target.text)
        if is_record:
            names = runtime.record_fields.get(key, ())
            has_fields = len(names) == len(get_positional_columns(relation))
            runtime.state.variables[key] = rename_by_position(relation, names) if has_fields else relation
        else:
            runtime.state.variables[key] = relation.select_columns([column.copy_with_name("")] if column else [])
        runtime.state.invalidate_value(key)


def map_to_target_columns(runtime: Runtime, table: QualifiedName, names: Sequence[str], relation: Relation) -> Relation:
    """Return `relation` with its columns renamed, by position, to the columns of `table` that receive them.

    `names` is the statement's column list, which may be empty.
    """
    has_known_names = bool(names) and not any(map(has_placeholders, names))
    target_names: Sequence[str] = []
    if has_known_names:
        target_names = names
    elif not names:
        target_names = runtime.list_insertable_columns(table)
    columns = get_positional_columns(relation)
    if not has_known_names and relation.unlisted_columns and columns == (WILDCARD_COLUMN,):
        # `SELECT *` implies that both tables have the same schema, so the known columns are matched by name.
        if not target_names:
            return relation
        return relation.select_columns(
            _mark_as_inferred(relation.find_column(name) or Column(name)) for name in target_names
        )
    has_known_positions = not has_wildcard(columns)
    if not has_known_names and has_known_positions and len(columns) != len(target_names):
        target_names = []  # The definition of `table` is out of date.
    if (
        not names
        and not target_names
        and has_known_positions
        and not runtime.find_temporary_slot(table)
        and relation.tables
    ):
        declared_names = runtime.library.get_declared_columns(runtime.resolve_base_object(table))
        if len(declared_names) == len(columns):
            pairs = zip(declared_names, columns, strict=True)
            return relation.select_columns(_mark_as_inferred(column).copy_with_name(name) for name, column in pairs)
    if target_names:
        result = rename_by_position(relation, target_names)
        if has_known_positions or None not in align_columns(relation, len(target_names)):
            return result
    else:
        result = relation.select_columns(())
    if relation.tables and not has_placeholders(table[-1] if table else ""):
        message = f"The mapping of the inserted values to the columns of `{'.'.join(table)}` is unknown."
        runtime.add_diagnostic("unknown-mapping", message)
    return result


def _mark_as_inferred(column: Column) -> Column:
    return replace(column, origins=frozenset(origin._replace(is_inferred=True) for origin in column.origins))


def insert_by_position(runtime: Runtime, table: QualifiedName, names: Sequence[str], relation: Relation) -> None:
    """Write `relation` to the columns `names` of `table`, or to all insertable columns if `names` is empty."""
    insert_by_name(runtime, table, map_to_target_columns(runtime, table, names, relation))


def insert_by_name(runtime: Runtime, table: QualifiedName, relation: Relation) -> None:
    """Write `relation` to `table`, matching columns by name.

    If the executed code created `table` over files, the files become a target of the rows instead of a source.
    """
    runtime.write_relation(table, relation)
    if runtime.created_objects and not runtime.find_temporary_slot(table):
        target = runtime.resolve_base_object(table)
        definition = runtime.created_objects.get(("", target))
        if definition and (files := resolve_table_files(runtime, definition)):
            writes = runtime.effects.writes
            writes[:] = [
                write
                for write in writes
                if write.target != target or write.rows.tables != {files} or write is writes[-1]
            ]
            runtime.record_write(files, relation)


def _trace_values_clause(runtime: Runtime, tokens: Tokens) -> Relation:
    """Return the relation of `VALUES (a, b), (c, d)`. After the first row, rows of only literals add no lineage."""
    groups = [token for token in tokens[: find_keyword(tokens, ("AS",))] if token.kind is TokenKind.GROUP]
    if not groups:  # PL/SQL's `VALUES record`, or `DEFAULT VALUES`.
        record = runtime.state.variables.get(get_variable_key(get_token(tokens, 1).text))
        return record if record and record.tables else Relation((WILDCARD_COLUMN,))
    union = None
    for group in groups:
        if union is None or group.cached_children is not None or "@" in group.text or "select" in group.text.lower():
            cells = [trace_scalar_expression(runtime, cell) for cell in split_tokens(group.children)]
            columns = tuple(cell.columns[0] if cell.columns else Column("") for cell in cells)
            if len(groups) > 1:
                columns = tuple(column if column.origins else Column("") for column in columns)
            row = Relation(columns).add_influences(other_relations=cells)
            union = row if union is None else union_by_position(union, row)
    return union or Relation()


def execute_insert(runtime: Runtime, tokens: Tokens) -> Relation | None:
    statement = parse_dml_statement(tokens)
    tokens = statement.tokens
    if get_token(tokens, skip_keywords(tokens, 1, ("OVERWRITE",))).word in ("ALL", "FIRST"):
        _execute_insert_all(runtime, tokens)
        return None
    name_start = skip_keywords(tokens, skip_select_modifiers(tokens, 1), _TARGET_PREFIXES)
    if get_token(tokens, name_start).word == "DIRECTORY":
        relation = runtime.trace_query([*statement.ctes, *tokens[find_keyword(tokens, ("SELECT",)) :]])
        runtime.record_write(resolve_external_path(runtime, get_token(tokens, name_start + 1).value), relation)
        return None
    table, name_end = read_name(tokens, name_start)
    names, partitions, source_start = _read_column_and_partition_lists(tokens, name_end)
    source = tokens[source_start:]
    conflict_index = _find_conflict_clause(source)
    relation = _trace_insert_source(runtime, statement.ctes, source[:conflict_index])
    if tokens[1].word == "OVERWRITE" and not partitions:
        runtime.clear_table(table)
    is_by_name = (
        any(token.word == "NAME" for token in tokens[name_end:source_start]) or get_token(source, 0).word == "SET"
    )
    if is_by_name:
        insert_by_name(runtime, table, relation)
    else:
        static_partitions = {item[0].value.lower() for item in partitions if len(item) > 1}
        if static_partitions and not names:
            names = [name for name in runtime.list_insertable_columns(table) if name.lower() not in static_partitions]
        existing_rows = runtime.literal_tables.get(table[-1].lower()) if runtime.find_temporary_slot(table) else None
        relation = map_to_target_columns(runtime, table, names, relation)
        insert_by_name(runtime, table, relation)
        if existing_rows is not None:
            names = names or runtime.list_insertable_columns(table)
            literal_lists.record_inserted_rows(runtime, table, names, source, existing_rows)
    if has_keyword(source[conflict_index:], ("UPDATE",)):
        target_end = name_end + 2 if get_token(tokens, name_end).word == "AS" else name_end
        _execute_conflict_update(runtime, statement.ctes, tokens[name_start:target_end], source, relation)
    alias = create_token("inserted")
    return execute_output_clauses(runtime, statement, [*tokens[name_start:name_end], AS, alias], alias)


def _read_column_and_partition_lists(tokens: Tokens, index: int) -> tuple[list[str], list[Tokens], int]:
    """Return the column names and PARTITION items of an INSERT from `index` on, and the index of its source."""
    names: list[str] = []
    partitions: list[Tokens] = []
    while index < len(tokens):
        token, next_token = tokens[index], get_token(tokens, index + 1)
        if token.word in ("WITH", "PARTITION") and next_token.kind is TokenKind.GROUP:
            if token.word == "PARTITION":
                partitions = split_tokens(next_token.children)
            index += 1
        elif _is_source_start(tokens, index):
            break
        elif token.kind is TokenKind.GROUP:
            names = read_column_names(token)
        index += 1
    return names, partitions, index


def _is_source_start(tokens: Tokens, index: int) -> bool:
    token = tokens[index]
    if token.word in _SOURCE_KEYWORDS and get_token(tokens, index - 1).word not in ("SYSTEM", "USER"):
        return True  # The exceptions are `OVERRIDING SYSTEM VALUE` and `OVERRIDING USER VALUE`.
    return is_query(token) or (has_placeholders(token.word) and index == len(tokens) - 1)


def _find_conflict_clause(tokens: Tokens) -> int:
    """Return the index of the clause that handles rejected rows, or `len(tokens)`."""
    for index, token in enumerate(tokens):
        if (token.word, get_token(tokens, index + 1).word) in (
            ("ON", "CONFLICT"),
            ("ON", "DUPLICATE"),
            ("LOG", "ERRORS"),
        ):
            return index
    return len(tokens)


def _execute_conflict_update(
    runtime: Runtime, ctes: Tokens, target: Tokens, source: Tokens, inserted_rows: Relation
) -> None:
    """Execute the `ON CONFLICT DO UPDATE` or `ON DUPLICATE KEY UPDATE` that ends `source`, as an UPDATE of `target`."""
    conflict_index = _find_conflict_clause(source)
    start = skip_keywords(source, find_keyword(source, ("UPDATE",), conflict_index) + 1, ("SET",))
    where_index = find_keyword(source, ("WHERE",), start)
    has_row_alias = source[0].word == "VALUES" and get_token(source, conflict_index - 2).word == "AS"
    alias = source[conflict_index - 1] if has_row_alias else create_token("excluded")
    from_clause: Tokens = [create_token(_PROPOSED_ROWS), AS, alias]
    from_index = find_keyword(source, ("FROM",))
    if runtime.dialect == "mysql" and from_index < conflict_index:  # The assignments can use the query's tables.
        from_end = min(find_keyword(source, CLAUSE_KEYWORDS, from_index), conflict_index)
        from_clause = [*from_clause, COMMA, *source[from_index + 1 : from_end]]
    assignments = _replace_values_calls(source[start:where_index], alias)
    update = [create_token("UPDATE"), *target, create_token("SET"), *assignments, FROM, *from_clause]
    runtime.state.temporary_tables[_PROPOSED_ROWS] = inserted_rows
    runtime.execute_statement([*ctes, *update, *source[where_index:]])
    del runtime.state.temporary_tables[_PROPOSED_ROWS]


def _replace_values_calls(tokens: Tokens, alias: Token) -> Tokens:
    """Return `tokens` with MySQL's `VALUES(column)` replaced by `alias.column`."""
    result: list[Token] = []
    for token in tokens:
        if token.kind is not TokenKind.GROUP:
            result.append(token)
        elif result and result[-1].word == "VALUES":
            result[-1:] = tokenize_sql(f"{alias.text}.{token.text[1:-1].strip()}", token.dialect)
        else:
            result.append(create_group(_replace_values_calls(token.children, alias), token))
    return result


def _trace_insert_source(runtime: Runtime, ctes: Tokens, tokens: Tokens) -> Relation:
    if not tokens:
        raise SqlError("VALUES or a query was expected")
    word = tokens[0].word
    if word in ("VALUES", "VALUE", "DEFAULT"):
        return _trace_values_clause(runtime, tokens)
    if word in ("EXEC", "EXECUTE"):
        return runtime.execute_statement(tokens) or Relation((WILDCARD_COLUMN,))
    if word == "TABLE":
        return runtime.read_relation(read_name(tokens, 1)[0])
    if word == "SET":
        assignments = [(item[0].value, trace_scalar_expression(runtime, item[2:])) for item in split_tokens(tokens[1:])]
        columns = tuple(value.columns[0].copy_with_name(name) for name, value in assignments if value.columns)
        return Relation(columns).add_influences(other_relations=[value for _, value in assignments])
    return runtime.trace_query([*ctes, *tokens])


def _execute_insert_all(runtime: Runtime, tokens: Tokens) -> None:
    """Execute Oracle's and Snowflake's `INSERT ALL [WHEN c THEN] INTO t (a) VALUES (x) ... SELECT`."""
    query_start = find_keyword(tokens, ("SELECT", "WITH"))
    from_clause: Tokens = [FROM, create_group(tokens[query_start:]), create_token("adfdocs_source")]
    where_clause: Tokens = ()
    for index, token in enumerate(tokens[:query_start]):
        if token.word == "WHEN":
            where_clause = [WHERE, *tokens[index + 1 : find_keyword(tokens, ("THEN",), index)]]
        elif token.word == "INTO":
            table, name_end = read_name(tokens, index + 1)
            names = read_column_names(get_token(tokens, name_end))
            values_index = name_end + 1 if names else name_end
            has_values = get_token(tokens, values_index).word == "VALUES"
            select_list = get_token(tokens, values_index + 1).children if has_values else [create_token("*")]
            relation = runtime.trace_query([SELECT, *select_list, *from_clause, *where_clause])
            insert_by_position(runtime, table, names, relation)


def execute_multi_insert(runtime: Runtime, tokens: Tokens) -> Relation | None:
    """Execute Hive's `FROM t INSERT ... SELECT ... INSERT ... SELECT ...`, or a query that starts with FROM."""
    ctes, tokens, _ = parse_dml_statement(tokens)
    from_clause, *insert_clauses = split_tokens(tokens, "INSERT")
    if not insert_clauses:
        return runtime.trace_query([*ctes, *tokens])
    for clause in insert_clauses:
        list_end = find_keyword(
            clause, ("WHERE", "GROUP", "ORDER", "LIMIT", "CLUSTER", "DISTRIBUTE", "SORT", "LATERAL")
        )
        execute_insert(runtime, [*ctes, create_token("INSERT"), *clause[:list_end], *from_clause, *clause[list_end:]])
    return None
