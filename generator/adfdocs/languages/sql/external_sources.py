"""Row sources outside the database: files, stages, external tables and linked servers."""

from adfdocs.languages.relation import Column, Origin, Relation
from adfdocs.languages.sql.column_positions import OPAQUE_RELATION
from adfdocs.languages.sql.definitions import SqlDefinition, parse_column_definitions
from adfdocs.languages.sql.runtime import Runtime, create_path_location
from adfdocs.languages.sql.syntax.lexer import (
    EMPTY_TOKEN,
    Token,
    TokenKind,
    Tokens,
    find_option,
    flatten_tokens,
    get_token,
    split_tokens,
)
from adfdocs.languages.sql.syntax.names import read_name, split_name
from adfdocs.languages.sql.syntax.script import parse_script
from adfdocs.model.locations import Location
from adfdocs.model.placeholders import Cause, create_unknown, is_placeholder

_CHANGE_TRACKING_COLUMNS = ("VERSION", "CREATION_VERSION", "OPERATION", "COLUMNS", "CONTEXT")
_FILE_FUNCTIONS = frozenset(["READ_FILES", "CLOUD_FILES", "READ_PARQUET", "READ_CSV"])
_OPAQUE_FUNCTIONS = frozenset(["OPENXML", "EXTERNAL_QUERY", "RESULT_SCAN", "CONTAINSTABLE", "FREETEXTTABLE", "PREDICT"])
_ROWSET_FUNCTIONS = _FILE_FUNCTIONS | _OPAQUE_FUNCTIONS | {"CHANGETABLE", "OPENROWSET", "OPENQUERY", "OPENDATASOURCE"}


def resolve_external_path(runtime: Runtime, path: str, data_source: Token = EMPTY_TOKEN) -> Location:
    """Return the file or directory for `path`: a URL, `@stage/path`, or a path relative to `data_source`."""
    if path.startswith("@"):
        stage_name, _, path = path[1:].partition("/")
        return _resolve_relative_path(runtime, stage_name, path, is_stage=True)
    if data_source.text and "://" not in path:
        return _resolve_relative_path(runtime, data_source.value, path, is_stage=False)
    return runtime.resolve_file(path)


def _resolve_relative_path(runtime: Runtime, source_name: str, path: str, is_stage: bool) -> Location:
    """Return the location of `path` in the stage or external data source `source_name`."""
    source = runtime.resolve_location(split_name(source_name, runtime.dialect))
    match = runtime.find_definition(source, "source")
    if match and (root_url := match.definition.external_path):
        url = root_url.replace("azure://", "https://").replace("adls://", "abfss://").replace("abs://", "wasbs://")
        if location := runtime.frame.database.resolve_url(f"{url.rstrip('/')}/{path.lstrip('/')}"):
            return location
    if is_stage and not source.is_dynamic:  # It may be an internal Snowflake stage, which has no URL.
        return create_path_location(source.technology, source.key.partition(".")[2], path)
    message = f"The definition of the external data source `{source_name}` is not among the inputs."
    runtime.add_diagnostic("opaque-code", message)
    address = create_unknown(f"data source {source_name}", Cause.CODE, source_name)
    return create_path_location("azure_storage", address, path)


def resolve_table_files(runtime: Runtime, table: SqlDefinition) -> Location | None:
    """Return the location of the files of `table`, or None if it is not an external table."""
    if table.kind != "table" or not table.external_path:
        return None
    return resolve_external_path(runtime, table.external_path, find_option(table.options, "DATA_SOURCE"))


def scan_external_table(files: Location, table: SqlDefinition) -> Relation:
    """Return the rows of the external table `table`, inferring that its columns have the same names in `files`."""
    if not table.columns:
        return Relation.scan_table(files)
    columns = (
        Column(column.name, frozenset([Origin(files, column.name, True)]), None, column.type)
        for column in table.columns
    )
    return Relation(tuple(columns), frozenset([files]))


def scan_files(runtime: Runtime, tokens: Tokens, data_source: Token = EMPTY_TOKEN) -> Relation:
    """Return the union of all files whose paths occur in `tokens`. Relative paths refer to `data_source`."""
    paths = [
        token.value
        for token in flatten_tokens(tokens)
        if token.kind in (TokenKind.STRING, TokenKind.VARIABLE) or is_placeholder(token.text)
    ]
    if not paths:
        return OPAQUE_RELATION
    relations = [Relation.scan_table(resolve_external_path(runtime, path, data_source)) for path in paths]
    result = relations[0]
    for relation in relations[1:]:
        result = result.union_relation(relation, by_name=False)
    return result


def execute_on_linked_server(runtime: Runtime, server: str, text: str) -> Relation:
    """Execute the SQL `text` on the linked server `server` and return its first result set."""
    caller = runtime.frame
    frame = caller.create_dynamic_frame(caller.database.use_database(""), "", server)
    return runtime.execute_frame(frame, parse_script(text, runtime.dialect), [{}], {}).result or OPAQUE_RELATION


def read_rowset(runtime: Runtime, tokens: Tokens, index: int) -> tuple[Relation, int] | None:
    """Return the rows of the rowset function, stage or file path at `index`, and the index after it.

    Return None if the token at `index` starts none of them.
    """
    token, group = tokens[index], get_token(tokens, index + 1)
    if token.word == "TABLE" and get_token(group.children, 0).word == "RESULT_SCAN":
        token = group.children[0]
    is_after_from = get_token(tokens, index - 1).word == "FROM" and get_token(tokens, index - 2).word != "DISTINCT"
    is_stage = (
        runtime.dialect == "snowflake" and token.value.startswith("@") and get_token(tokens, index - 1).word != ","
    )
    is_path = token.kind is TokenKind.STRING and is_after_from and "/" in token.text and tokens[0].word == "SELECT"
    if is_stage or is_path:
        end = index + 2 if group.kind is TokenKind.GROUP else index + 1
        return scan_files(runtime, [token]), end
    if group.kind is not TokenKind.GROUP or token.word not in _ROWSET_FUNCTIONS:
        return None
    arguments = split_tokens(group.children)
    if not arguments:
        return None
    call_end = index + 2
    has_schema = get_token(tokens, call_end).word == "WITH" and get_token(tokens, call_end + 1).kind is TokenKind.GROUP
    schema_length = 2 if has_schema else 0
    if token.word in _OPAQUE_FUNCTIONS:
        runtime.add_diagnostic("opaque-code", f"The rows of `{token.text}` are not traced.")
        return OPAQUE_RELATION, call_end + schema_length
    if token.word == "CHANGETABLE":  # It returns the primary keys of a table's changed rows.
        relation = Relation.scan_table(runtime.resolve_base_object(read_name(arguments[0], 1)[0]))
        return relation.derive_columns(Column(f"SYS_CHANGE_{name}") for name in _CHANGE_TRACKING_COLUMNS), call_end
    if token.word in _FILE_FUNCTIONS:
        return scan_files(runtime, arguments[0]), call_end
    if bulk_argument := next((argument for argument in arguments if argument[0].word == "BULK"), None):
        relation = scan_files(runtime, bulk_argument, find_option(group.children, "DATA_SOURCE"))
        if has_schema:
            relation = _apply_rowset_schema(relation, tokens[call_end + 1])
        return relation, call_end + schema_length
    server = arguments[0][0].value if token.word == "OPENQUERY" else _parse_provider_server(arguments)
    last_token = arguments[-1][-1]
    if token.word == "OPENDATASOURCE":
        name, call_end = read_name(tokens, call_end + 1)
    elif last_token.kind is TokenKind.STRING and (token.word == "OPENQUERY" or len(last_token.value.split()) > 1):
        return execute_on_linked_server(runtime, server, last_token.value), call_end + schema_length
    else:
        name = split_name(last_token.value) if last_token.kind is TokenKind.STRING else read_name(arguments[-1])[0]
    return runtime.read_relation((server, *("", "", "", *name)[-3:])), call_end + schema_length


def _parse_provider_server(arguments: list[Tokens]) -> str:
    """Return the server in the provider string `arguments[1]`. The rest is discarded, as it may contain a password."""
    provider_tokens = arguments[1] if len(arguments) > 1 else ()
    provider_string = ";".join(token.value for token in provider_tokens if token.kind is TokenKind.STRING)
    settings = {}
    for setting in provider_string.split(";"):
        key, _, value = setting.partition("=")
        settings[key.strip().lower()] = value.strip()
    server = settings.get("server") or settings.get("data source") or settings.get("account")
    return server or create_unknown("provider string", Cause.CODE)


def _apply_rowset_schema(relation: Relation, schema: Token) -> Relation:
    """Return `relation` with the columns of `schema`, from OPENROWSET's `WITH (name type [ordinal | 'path'])`."""
    columns = []
    for column, item in zip(parse_column_definitions(schema), split_tokens(schema.children), strict=False):
        field_name, data_type, last_token = column.name, column.type or "", item[-1]
        if last_token.kind in (TokenKind.NUMBER, TokenKind.STRING):
            is_ordinal = last_token.kind is TokenKind.NUMBER
            field_name = f"#{last_token.text}" if is_ordinal else last_token.value.rpartition("$.")[2]
            data_type = data_type.removesuffix(last_token.text)
        origins = frozenset(Origin(file, field_name) for file in relation.tables)
        columns.append(Column(column.name, origins, None, data_type.strip()))
    return relation.select_columns(columns)
