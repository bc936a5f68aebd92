"""Dispatches each statement to the handler for its verb. A verb that is neither handled nor a no-op is a finding."""

from collections.abc import Callable

from adfdocs.languages.relation import Relation
from adfdocs.languages.sql import bulk_loads, calls, ddl, inserts, records, updates, variables
from adfdocs.languages.sql.column_positions import union_by_name
from adfdocs.languages.sql.constants import evaluate_expression
from adfdocs.languages.sql.queries import format_excerpt, trace_scalar_expression
from adfdocs.languages.sql.runtime import Runtime
from adfdocs.languages.sql.state import Environment, create_variable_placeholder
from adfdocs.languages.sql.syntax.lexer import (
    Token,
    TokenKind,
    Tokens,
    create_group,
    create_token,
    find_keyword,
    get_first_word,
    get_token,
    has_keyword,
    is_query,
    tokenize_sql,
)
from adfdocs.languages.sql.syntax.names import apply_use_statement, get_variable_key, read_name
from adfdocs.languages.sql.syntax.nodes import TOO_DEEP_MESSAGE, SqlError, SqlLimitError
from adfdocs.languages.sql.syntax.search_path import read_search_path
from adfdocs.model.placeholders import has_placeholders

StatementHandler = Callable[[Runtime, Tokens], Relation | None]

_TERADATA_VERBS = frozendict(SEL="SELECT", INS="INSERT", UPD="UPDATE", DEL="DELETE")
# The verbs of statements that move no data.
_NO_OP_VERBS = frozenset(
    """
    ABORT ADD ANALYZE ASSERT BACKUP BEGIN BREAK CHECKPOINT CLEAR CLOSE CLUSTER COLLECT COMMENT COMMIT CONTINUE CONVERT
    DBCC DEALLOCATE DENY DESC DESCRIBE DISABLE DISCARD ENABLE EXIT EXPLAIN FLUSH FSCK GET GOTO GRANT INVALIDATE ITERATE
    KILL LEAVE LIST LISTEN LOCK LS MSCK NOTIFY NULL OPTIMIZE PRAGMA PRINT PROMPT RAISE RAISERROR RECONFIGURE REFRESH
    REINDEX RELEASE REMOVE REORG REPAIR RESET RESIGNAL REVERT REVOKE RM ROLLBACK SAVE SAVEPOINT SHOW SIGNAL START THROW
    UNCACHE UNDROP UNLOCK UNSET VACUUM WAITFOR
    """.split()  # noqa: SIM905
)


def execute_statement(runtime: Runtime, tokens: Tokens) -> Relation | None:
    """Execute the statement `tokens` and return its result set, if it has one."""
    if tokens[-1].kind is TokenKind.UNTERMINATED:
        raise SqlError("a string or comment is unterminated")
    if tokens[0].kind is TokenKind.TOO_DEEP:
        raise SqlLimitError(TOO_DEEP_MESSAGE)
    if runtime.dialect == "teradata":
        tokens = _expand_abbreviations(tokens)
    if runtime.dialect == "teradata" and tokens[0].word in ("LOCK", "LOCKING"):
        select_index = find_keyword(tokens, ("SELECT",))
        if select_index < len(tokens):
            tokens = [create_token("SELECT"), *tokens[select_index + 1 :]]
    if runtime.dialect != "tsql" and records.is_member_statement(runtime, tokens):
        records.execute_member_statement(runtime, tokens)
        return None
    if runtime.dialect == "oracle" and runtime.state.variables:
        tokens = records.strip_subscripts(runtime, tokens)
    if runtime.dialect == "postgres" and _is_function_call(runtime, tokens):
        return calls.execute_call(runtime, [create_token("CALL"), *tokens[1:]])
    verb = get_first_word(tokens[0])
    if verb == "WITH" and tokens[0].kind is TokenKind.WORD:
        verb = get_token(tokens, find_keyword(tokens, inserts.DML_VERBS)).word or "SELECT"
    if get_token(tokens, 1).word in ((":=", "=") if runtime.dialect in ("postgres", "redshift") else (":=",)):
        verb = "SET"
    if verb in ("SET", "ALTER") and runtime.dialect != "tsql" and (schemas := read_search_path(tokens)) is not None:
        runtime.frame.search_path = schemas
        return None
    if handler := _HANDLERS_BY_VERB.get(verb):
        can_use_identifier = runtime.dialect in ("snowflake", "databricks", "spark") and verb != "RETURN"
        if can_use_identifier and _has_identifier_clause(tokens):
            return _execute_per_environment(runtime, handler, tokens)
        return handler(runtime, tokens)
    if verb in _NO_OP_VERBS:
        return None
    if has_placeholders(verb):
        runtime.add_diagnostic("dynamic-name", f"The statement `{format_excerpt(tokens)}` is known only at run time.")
        return None
    if _is_implicit_call(tokens, runtime.dialect):
        return calls.execute_call(runtime, [create_token("CALL"), *tokens])
    raise SqlError("the statement type is not recognized")


def _expand_abbreviations(tokens: Tokens) -> Tokens:
    """Return `tokens` with Teradata's short forms of verbs, such as SEL, spelled out."""
    return [create_token(verb) if (verb := _TERADATA_VERBS.get(token.word)) else token for token in tokens]


def _is_implicit_call(tokens: Tokens, dialect: str) -> bool:
    """Return whether `tokens` call a procedure without a verb, as PL/SQL allows, and T-SQL at the start of a batch."""
    name, end = read_name(tokens)
    if not name or tokens[0].kind is TokenKind.VARIABLE:
        return False
    if dialect == "oracle":
        if get_token(tokens, end).kind is TokenKind.GROUP:
            end += 1
        return end == len(tokens)
    has_valid_arguments = end == len(tokens) or tokens[end].kind in (
        TokenKind.VARIABLE,
        TokenKind.STRING,
        TokenKind.NUMBER,
    )
    return dialect == "tsql" and has_valid_arguments


def _is_function_call(runtime: Runtime, tokens: Tokens) -> bool:
    """Return whether `tokens` have the form `SELECT etl.load()`, by which Postgres runs a function as a procedure."""
    name, end = read_name(tokens, 1)
    is_call = tokens[0].word == "SELECT" and end == len(tokens) - 1 and tokens[end].kind is TokenKind.GROUP
    if not is_call or not name:
        return False
    if len(name) > 1:
        return name[0].lower() != "pg_catalog"
    return runtime.find_definition(runtime.resolve_location(name, is_procedure=True)) is not None


def _is_identifier_clause(word: str, group: Token) -> bool:
    """Return whether `word` followed by `group` is `IDENTIFIER(...)`, or `TABLE(...)` of a variable or string."""
    is_single_value = len(group.children) == 1 and group.children[0].kind in (TokenKind.VARIABLE, TokenKind.STRING)
    return word == "IDENTIFIER" or (word == "TABLE" and is_single_value)


def _has_identifier_clause(tokens: Tokens) -> bool:
    return any(
        _is_identifier_clause(get_token(tokens, index - 1).word, token) or _has_identifier_clause(token.children)
        for index, token in enumerate(tokens)
        if token.kind is TokenKind.GROUP
    )


def _execute_per_environment(runtime: Runtime, handler: StatementHandler, tokens: Tokens) -> Relation | None:
    """Call `handler` for each environment, with every `IDENTIFIER(:variable)` in `tokens` replaced by its value."""

    def substitute_identifiers(level: Tokens, environment: Environment) -> list[Token]:
        result: list[Token] = []
        for token in level:
            if token.kind is not TokenKind.GROUP:
                result.append(token)
            elif result and _is_identifier_clause(result[-1].word, token):
                name = evaluate_expression(token.children, environment) or create_variable_placeholder(token.text)
                result[-1:] = tokenize_sql(name, runtime.dialect)
            else:
                result.append(create_group(substitute_identifiers(token.children, environment), token))
        return result

    environments = list(runtime.state.environments)
    results = [handler(runtime, substitute_identifiers(tokens, environment)) for environment in environments]
    return calls.merge_results(results)


def _execute_use(runtime: Runtime, tokens: Tokens) -> None:
    frame = runtime.frame
    database, frame.schema = apply_use_statement(tokens, "", frame.schema)
    frame.search_path = ()
    if database:
        frame.database = frame.database.use_database(database)


def _execute_return(runtime: Runtime, tokens: Tokens) -> Relation | None:
    frame, value = runtime.frame, tokens[1:]
    is_function = frame.definition is not None and frame.definition.kind == "function"
    if get_token(value, 0).word == "QUERY":
        return execute_statement(runtime, value[1:]) if value[1:] else None
    if get_token(value, 0).word == "TABLE":  # Snowflake's `RETURN TABLE(result_set)`.
        key = get_variable_key(get_token(get_token(value, 1).children, 0).text)
        runtime.state.record_result(runtime.state.variables.get(key))
    elif value and is_function:
        is_table_valued = is_query(value[0]) and (len(value) == 1 or value[0].kind is TokenKind.WORD)
        relation = runtime.trace_query(value) if is_table_valued else trace_scalar_expression(runtime, value)
        frame.return_value = union_by_name(frame.return_value, relation) if frame.return_value else relation
    if runtime.can_prune_branches and not frame.has_goto and get_token(value, 0).word != "NEXT":
        frame.return_environments += runtime.state.environments
        runtime.state.environments = []
    return None


def _execute_cache(runtime: Runtime, tokens: Tokens) -> None:
    """Execute Spark's `CACHE TABLE name AS query`, which creates a temporary view."""
    if has_keyword(tokens, ("AS", "SELECT")):
        table_index = find_keyword(tokens, ("TABLE",))
        ddl.execute_create(runtime, [create_token("CREATE"), create_token("TEMP"), *tokens[table_index:]])


def _execute_prepare(runtime: Runtime, tokens: Tokens) -> None:
    """Execute MySQL's `PREPARE name FROM text`, storing the text in a variable for a later `EXECUTE name`."""
    if get_token(tokens, 2).word != "FROM" or len(tokens) < 4:
        raise SqlError("FROM was expected")
    variables.assign_variable(runtime, get_variable_key(tokens[1].text), tokens[3:])


_HANDLERS_BY_VERB: frozendict[str, StatementHandler] = frozendict(
    SELECT=variables.execute_select,
    VALUES=variables.execute_select,
    FROM=inserts.execute_multi_insert,
    INSERT=inserts.execute_insert,
    REPLACE=inserts.execute_insert,
    UPSERT=inserts.execute_insert,
    UPDATE=updates.execute_update,
    DELETE=updates.execute_delete,
    MERGE=updates.execute_merge,
    CREATE=ddl.execute_create,
    ALTER=ddl.execute_alter,
    DROP=ddl.execute_drop,
    TRUNCATE=ddl.execute_truncate,
    RENAME=ddl.execute_rename,
    CACHE=_execute_cache,
    COPY=bulk_loads.execute_copy,
    BULK=bulk_loads.execute_copy,
    LOAD=bulk_loads.execute_load,
    UNLOAD=bulk_loads.execute_unload,
    EXPORT=bulk_loads.execute_export,
    DECLARE=variables.execute_declare,
    LET=variables.execute_declare,
    SET=variables.execute_set,
    OPEN=variables.execute_open,
    FETCH=variables.execute_fetch,
    EXEC=calls.execute_call,
    EXECUTE=calls.execute_call,
    CALL=calls.execute_call,
    PERFORM=calls.execute_call,
    DO=calls.execute_call,
    PREPARE=_execute_prepare,
    RETURN=_execute_return,
    USE=_execute_use,
    DATABASE=_execute_use,  # Teradata's form.
)
