"""Statements that move rows between files and tables: COPY INTO, BULK INSERT, LOAD DATA, UNLOAD and EXPORT DATA."""

from adfdocs.languages.relation import Column, Origin, Relation
from adfdocs.languages.sql.external_sources import resolve_external_path, scan_files
from adfdocs.languages.sql.inserts import insert_by_position
from adfdocs.languages.sql.runtime import Runtime
from adfdocs.languages.sql.syntax.lexer import (
    Token,
    TokenKind,
    Tokens,
    find_keyword,
    find_option,
    get_token,
    is_query,
    skip_keywords,
    split_tokens,
    tokenize_sql,
)
from adfdocs.languages.sql.syntax.names import read_column_names, read_name
from adfdocs.languages.sql.syntax.nodes import SqlError


def execute_copy(runtime: Runtime, tokens: Tokens) -> None:
    """Execute `COPY [INTO] left {FROM | TO} right`, or BULK INSERT, which has the same syntax."""
    left_index = skip_keywords(tokens, 1, ("INTO", "INSERT"))
    direction_index = find_keyword(tokens, ("FROM", "TO"), left_index)
    right_index = direction_index + 1
    left, right = get_token(tokens, left_index), get_token(tokens, right_index)
    if not right.text:
        raise SqlError("FROM was expected")
    if tokens[direction_index].word == "TO":
        target = resolve_external_path(runtime, right.value)
        runtime.record_write(target, _read_table_or_query(runtime, tokens, left_index))
        return
    if left.kind in (TokenKind.STRING, TokenKind.VARIABLE):
        target = resolve_external_path(runtime, left.value)
        runtime.record_write(target, _read_table_or_query(runtime, tokens, right_index))
        return
    table, name_end = read_name(tokens, left_index)
    column_list = tokens[name_end] if tokens[name_end].kind is TokenKind.GROUP else None
    if right.kind is TokenKind.GROUP and is_query(right):
        relation = runtime.trace_query(right.children)
        if runtime.dialect == "snowflake":
            insert_by_position(runtime, table, read_column_names(column_list) if column_list else [], relation)
        else:
            runtime.write_relation(table, relation)
        return
    paths_end = right_index + 1
    while get_token(tokens, paths_end).word == ",":
        paths_end += 2
    relation = scan_files(runtime, tokens[right_index:paths_end], find_option(tokens[paths_end:], "DATA_SOURCE"))
    runtime.write_relation(table, _map_file_fields(relation, column_list) if column_list else relation)


def _read_table_or_query(runtime: Runtime, tokens: Tokens, index: int) -> Relation:
    token = get_token(tokens, index)
    if token.kind is TokenKind.GROUP:
        return runtime.trace_query(token.children)
    return runtime.read_relation(read_name(tokens, index)[0])


def _map_file_fields(relation: Relation, column_list: Token) -> Relation:
    """Map each item of `column_list` to a field of the files in `relation`, by field number or else by position."""
    columns = []
    for ordinal, item in enumerate(split_tokens(column_list.children), 1):
        has_field_number = item[-1].kind is TokenKind.NUMBER and get_token(item, len(item) - 2).word != "DEFAULT"
        field_name = f"#{item[-1].text if has_field_number else ordinal}"
        columns.append(Column(item[0].value, frozenset(Origin(file, field_name) for file in relation.tables)))
    return relation.select_columns(columns)


def execute_load(runtime: Runtime, tokens: Tokens) -> None:
    """Execute the LOAD DATA of Hive, MySQL or BigQuery."""
    table_index = skip_keywords(
        tokens, find_keyword(tokens, ("INTO", "OVERWRITE")), ("INTO", "OVERWRITE", "TABLE", "TEMP")
    )
    path_index = find_keyword(tokens, ("INPATH", "INFILE", "FILES")) + 1
    if get_token(tokens, path_index).kind is TokenKind.GROUP:
        path_tokens = next((item for item in split_tokens(tokens[path_index].children) if item[0].word == "URIS"), ())
    else:
        path_tokens = tokens[path_index : path_index + 1]
    runtime.write_relation(read_name(tokens, table_index)[0], scan_files(runtime, path_tokens))


def execute_unload(runtime: Runtime, tokens: Tokens) -> None:
    """Execute Redshift's `UNLOAD ('query') TO 'url'`."""
    query_text = get_token(get_token(tokens, 1).children, 0).value
    relation = runtime.trace_query(tokenize_sql(query_text, runtime.dialect))
    runtime.record_write(resolve_external_path(runtime, get_token(tokens, 3).value), relation)


def execute_export(runtime: Runtime, tokens: Tokens) -> None:
    """Execute BigQuery's `EXPORT DATA OPTIONS (uri = 'url') AS query`."""
    as_index = find_keyword(tokens, ("AS",))
    url = find_option(tokens[:as_index], "URI").value
    if not url:
        raise SqlError("a `uri` was expected")
    runtime.record_write(resolve_external_path(runtime, url), runtime.trace_query(tokens[as_index + 1 :]))
