"""DECLARE, SET, cursors, and SELECT statements, which can assign variables or create a table."""

from adfdocs.languages.environments import update_environment
from adfdocs.languages.relation import Relation
from adfdocs.languages.sql import literal_lists
from adfdocs.languages.sql.column_positions import (
    OPAQUE_RELATION,
    create_empty_copy,
    get_positional_columns,
    has_wildcard,
)
from adfdocs.languages.sql.constants import evaluate_expression
from adfdocs.languages.sql.ddl import create_from_query
from adfdocs.languages.sql.definitions import SqlDefinition, parse_column_definitions
from adfdocs.languages.sql.external_sources import resolve_external_path
from adfdocs.languages.sql.inserts import AS, COMMA, DML_VERBS, SELECT, assign_row
from adfdocs.languages.sql.queries import is_empty_query, trace_scalar_expression
from adfdocs.languages.sql.records import declare_record_fields
from adfdocs.languages.sql.references import CLAUSE_KEYWORDS, skip_select_modifiers
from adfdocs.languages.sql.row_queries import evaluate_row_query, has_function_call
from adfdocs.languages.sql.runtime import Runtime, create_empty_relation
from adfdocs.languages.sql.state import deduplicate_environments
from adfdocs.languages.sql.syntax.lexer import (
    Token,
    TokenKind,
    Tokens,
    create_token,
    find_keyword,
    flatten_tokens,
    get_token,
    has_keyword,
    is_query,
    skip_keywords,
    split_tokens,
)
from adfdocs.languages.sql.syntax.names import get_variable_key, read_name
from adfdocs.model.placeholders import has_placeholders

_ASSIGNMENT_OPERATORS = ("=", ":=", "+=", "-=", "*=", "/=")
_SELECT_LIST_TERMINATORS = CLAUSE_KEYWORDS | {"FROM", "INTO"}


def execute_declare(runtime: Runtime, tokens: Tokens) -> None:
    """Execute DECLARE, or Snowflake's LET."""
    tokens = tokens[skip_keywords(tokens, 1, ("OR", "REPLACE", "VARIABLE")) :]
    query_start = find_keyword(tokens, ("FOR", "IS")) + 1
    if find_keyword(tokens, ("CURSOR",)) < query_start <= len(tokens):
        cursor = tokens[1] if tokens[0].word == "CURSOR" else tokens[0]
        _bind_cursor(runtime, cursor, tokens[query_start:])
        return
    if tokens and runtime.dialect in ("oracle", "postgres"):
        declare_record_fields(runtime, tokens)
    for item in split_tokens(tokens):
        key, type_index = get_variable_key(item[0].text), skip_keywords(item, 1, ("AS",))
        value = item[find_keyword(item, ("=", ":=", "DEFAULT")) + 1 :]
        runtime.state.declare_type(key, get_token(item, type_index).text)
        if get_token(item, type_index).word == "TABLE":
            runtime.state.variables[key] = create_empty_relation(
                parse_column_definitions(get_token(item, type_index + 1))
            )
            runtime.literal_tables[key] = []
        elif value and get_token(item, type_index).word == "RESULTSET":
            _bind_cursor(runtime, item[0], value)
        elif value:
            assign_variable(runtime, key, value)
        else:
            runtime.state.variables[key] = instantiate_type(runtime, item[type_index:])
            runtime.state.set_value(key, lambda _: None)
            if len(item) == 1:  # The `a` of `DECLARE a, b INT DEFAULT 1`.
                runtime.state.invalidate_value(key)


def instantiate_type(runtime: Runtime, type_tokens: Tokens) -> Relation:
    """Return the empty relation of a variable of type `type_tokens`. It has columns only for a known table type."""
    name = read_name(type_tokens)[0]
    if name and (runtime.created_objects or runtime.library.has_possible_definition(name[-1])):
        match = runtime.find_definition(runtime.resolve_location(name), "type")
        return create_empty_relation(match.definition.columns if match else ())
    return Relation()


def _bind_cursor(runtime: Runtime, cursor: Token, query: Tokens) -> None:
    """Bind the variable `cursor` to the rows of `query`, which may also be a call or another cursor."""
    if len(query) == 1 and query[0].kind is TokenKind.GROUP:
        query = query[0].children
    if query and (is_query(query[0]) or query[0].word in ("EXECUTE", "CALL")):
        relation = runtime.execute_statement(_strip_lock_clause(query)) or OPAQUE_RELATION
    else:
        relation = runtime.state.variables.get(get_variable_key(get_token(query, 0).text), OPAQUE_RELATION)
    key = get_variable_key(cursor.text)
    literal_rows = evaluate_row_query(runtime, _strip_lock_clause(query))
    # A cursor that has rows but is not a variable of this state was declared by another clause of the same IF.
    other_clause_rows = [] if key in runtime.state.variables else runtime.literal_cursors.get(key, [])
    if literal_rows is None or other_clause_rows is None:
        runtime.literal_cursors[key] = None
    else:
        runtime.literal_cursors[key] = [*other_clause_rows, *literal_rows]
    runtime.state.variables[key] = relation


def _strip_lock_clause(query: Tokens) -> Tokens:
    for_index = find_keyword(query, ("FOR",))
    return query[:for_index] if get_token(query, for_index + 1).word in ("READ", "UPDATE") else query


def execute_open(runtime: Runtime, tokens: Tokens) -> None:
    """Execute `OPEN cursor FOR query`, which also produces a result set. A plain OPEN has no effect."""
    if get_token(tokens, 2).word == "FOR":
        _bind_cursor(runtime, tokens[1], tokens[3:])
        runtime.state.record_result(runtime.state.variables[get_variable_key(tokens[1].text)])


def bind_loop_variable(runtime: Runtime, header: Tokens) -> None:
    """Bind the variable of `header`, which is `FOR row IN query`. The query may be a cursor or a range."""
    variable = get_token(header, 1)
    _bind_cursor(runtime, variable, header[3:])
    key = get_variable_key(variable.text)
    runtime.state.invalidate_value(key)
    cursor_key = get_variable_key(header[3].text) if len(header) == 4 and header[3].is_name else key
    if rows := runtime.literal_cursors.get(cursor_key):
        literal_lists.assign_literal_rows(runtime, [f"{key}.{name}" for name in rows[0].values], rows)
    else:  # An earlier loop may have had a record of the same name.
        for field_key in sorted({*environment for environment in runtime.state.environments}):
            if field_key.startswith(f"{key}."):
                runtime.state.invalidate_value(field_key)


def execute_fetch(runtime: Runtime, tokens: Tokens) -> None:
    into_index = find_keyword(tokens, ("INTO", "BULK"))
    cursor_key = get_variable_key(tokens[into_index - 1].text)
    limit_index = find_keyword(tokens, ("LIMIT",), into_index + 2)  # The batch size of BULK COLLECT.
    targets = [item[-1] for item in split_tokens(tokens[into_index + 1 : limit_index])]
    assign_row(runtime, targets, runtime.state.variables.get(cursor_key, OPAQUE_RELATION))
    target_keys = [get_variable_key(target.text) for target in targets]
    literal_lists.assign_literal_rows(runtime, target_keys, runtime.literal_cursors.get(cursor_key))


def execute_set(runtime: Runtime, tokens: Tokens) -> None:
    """Execute `SET x = value` or `x := value`. Options such as `SET NOCOUNT ON` assign nothing."""
    tokens = tokens[skip_keywords(tokens, 0, ("SET", "VAR", "VARIABLE")) :]
    assignments = split_tokens(tokens) if runtime.dialect == "mysql" else [tokens]
    for assignment in assignments:
        operator_index = find_keyword(assignment, _ASSIGNMENT_OPERATORS)
        value = assignment[operator_index + 1 :]
        if not value or operator_index != 1:
            continue
        target = assignment[0]
        if target.kind is TokenKind.GROUP:
            query = value[0].children if is_query(value[0]) else [SELECT, *value[0].children]
            relation = runtime.trace_query(query)
            assign_row(runtime, [item[0] for item in split_tokens(target.children)], relation)
        elif value[0].word == "CURSOR" or get_token(value[0].children, 0).word in ("EXECUTE", "CALL"):
            _bind_cursor(runtime, target, value[find_keyword(value, ("FOR",)) + 1 :] or value)
        else:
            assign_variable(runtime, get_variable_key(target.text), _get_assigned_expression(assignment))


def _get_assigned_expression(assignment: Tokens) -> Tokens:
    """Return the expression that `assignment` stores: `a` for `@x = a`, and `@x + a` for `@x += a`."""
    operator = assignment[1].word.strip(":=")
    return [assignment[0], create_token(operator), *assignment[2:]] if operator else assignment[2:]


def assign_variable(runtime: Runtime, key: str, value: Tokens) -> None:
    """Set the lineage of the variable `key`, and its value in each environment, from the expression `value`."""
    is_subquery = len(value) == 1 and is_query(value[0])
    is_result_set = is_subquery and runtime.dialect == "snowflake"
    relation = runtime.trace_query(value[0].children) if is_result_set else trace_scalar_expression(runtime, value)
    runtime.record_reads(relation)
    runtime.state.variables[key] = relation if is_result_set else _select_scalar(relation, 0)
    runtime.state.set_value(key, lambda environment: evaluate_expression(value, environment))
    if is_subquery and has_keyword(value[0].children, ("FROM",)):
        literal_lists.assign_literal_rows(runtime, [key], evaluate_row_query(runtime, value, [key]))
    elif has_function_call(runtime, value):
        literal_lists.assign_literal_rows(runtime, [key], evaluate_row_query(runtime, [SELECT, *value], [key]))


def _select_scalar(relation: Relation, index: int) -> Relation:
    """Return `relation` with only its column at `index`, unnamed."""
    return relation.select_columns(column.copy_with_name("") for column in relation.columns[index : index + 1])


def execute_select(runtime: Runtime, tokens: Tokens) -> Relation | None:
    """Execute a SELECT. Return its result set, or None if it assigns variables or has an INTO clause."""
    list_start = skip_select_modifiers(tokens, find_keyword(tokens, DML_VERBS) + 1)
    if (
        get_token(tokens, list_start).kind is TokenKind.VARIABLE
        and get_token(tokens, list_start + 1).word in _ASSIGNMENT_OPERATORS
    ):
        _execute_select_assignment(runtime, tokens, list_start)
        return None
    into_index = find_keyword(tokens, ("INTO",))
    if into_index < len(tokens):
        _execute_select_into(runtime, tokens, into_index)
        return None
    relation = runtime.trace_query(tokens)
    runtime.record_reads(relation)
    return relation


def _execute_select_into(runtime: Runtime, tokens: Tokens, into_index: int) -> None:
    """Execute a SELECT whose INTO, at `into_index`, targets a file, variables or a new table."""
    clause_start = into_index
    if get_token(tokens, into_index - 1).word == "COLLECT":  # `BULK COLLECT INTO`.
        clause_start -= 2
    clause_end = find_keyword(tokens, _SELECT_LIST_TERMINATORS, into_index + 1)
    target_start = skip_keywords(tokens, into_index + 1, ("TEMP", "TEMPORARY", "UNLOGGED", "TABLE", "STRICT"))
    if target_start >= clause_end or get_token(tokens, target_start).word == ",":  # A variable named `temp`.
        target_start = into_index + 1
    target = tokens[target_start:clause_end]
    query = [*tokens[:clause_start], *tokens[clause_end:]]
    relation = runtime.trace_query(query)
    name, first_token = read_name(target)[0], get_token(target, 0)
    is_unprefixed_variable = runtime.dialect != "tsql" and get_variable_key(first_token.text) in runtime.state.variables
    has_temporary_modifier = target_start > into_index + 1 and tokens[into_index + 1].word.startswith("TEMP")
    if first_token.word in ("OUTFILE", "DUMPFILE"):
        runtime.record_write(resolve_external_path(runtime, get_token(target, 1).value), relation)
    elif first_token.kind is TokenKind.VARIABLE or is_unprefixed_variable:
        assign_row(runtime, [item[0] for item in split_tokens(target)], relation)
    elif name and (name[-1].startswith("#") or has_temporary_modifier):
        runtime.create_temporary_table(name[-1], create_empty_copy(relation) if is_empty_query(tokens) else relation)
        if runtime.dialect == "tsql" and not has_wildcard(get_positional_columns(relation)):
            literal_lists.record_inserted_rows(runtime, name, [column.name for column in relation.columns], query, [])
    else:
        create_from_query(runtime, SqlDefinition("table", name, query_tokens=tokens), relation)


def _execute_select_assignment(runtime: Runtime, tokens: Tokens, list_start: int) -> None:
    """Execute `SELECT @a = x, @b = y ...`, whose select list starts at `list_start`."""
    list_end = find_keyword(tokens, _SELECT_LIST_TERMINATORS, list_start)
    assignments = [
        (get_variable_key(item[0].text), _get_assigned_expression(item))
        for item in split_tokens(tokens[list_start:list_end])
        if len(item) > 2
    ]
    if list_end == len(tokens) and tokens[0].word == "SELECT":
        for key, value in assignments:
            assign_variable(runtime, key, value)
        return
    aliased_items = [*(COMMA, *value, AS, create_token("adfdocs_value")) for _, value in assignments]
    relation = runtime.trace_query([*tokens[:list_start], *aliased_items[1:], *tokens[list_end:]])
    runtime.record_reads(relation)
    state = runtime.state
    keys = [key for key, _ in assignments]
    # `SELECT @s = @s + name FROM ...` concatenates all rows instead of selecting one.
    is_accumulation = any(get_variable_key(token.text) in keys for token in flatten_tokens(aliased_items))
    accumulated_environments = None
    if is_accumulation and len(assignments) == 1:
        key, value = assignments[0]
        accumulated_environments = literal_lists.accumulate_rows(
            runtime, key, value, tokens[:list_start], tokens[list_end:]
        )
    for index, (key, value) in enumerate(assignments):
        state.variables[key] = _select_scalar(relation, index)
        updated = [
            update_environment(environment, {key: evaluate_expression(value, environment)})
            for environment in state.environments
        ]
        # A query without rows assigns nothing. That path matters only if the new value could determine a condition.
        is_constant = not any(has_placeholders(environment[key] or "") for environment in updated)
        unchanged = state.environments if is_constant else []
        state.environments = deduplicate_environments([*updated, *unchanged])
    if accumulated_environments:
        state.environments = deduplicate_environments(accumulated_environments)
    elif not is_accumulation:
        items = [*(COMMA, *value) for _, value in assignments]
        query = [*tokens[:list_start], *items[1:], *tokens[list_end:]]
        literal_lists.assign_literal_rows(runtime, keys, evaluate_row_query(runtime, query, keys))
