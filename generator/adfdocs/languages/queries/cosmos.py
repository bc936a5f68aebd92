"""The query language of Cosmos DB. Its FROM clause declares only an alias: the dataset names the container."""

from collections.abc import Iterator

from adfdocs.languages.effects import Effects
from adfdocs.languages.queries.fields import create_field_column, report_unparsed_query, select_fields
from adfdocs.languages.relation import Column, Relation, create_computed_column
from adfdocs.languages.sql.references import read_table_reference, skip_select_modifiers
from adfdocs.languages.sql.runtime import Database
from adfdocs.languages.sql.syntax.lexer import (
    TokenKind,
    Tokens,
    find_keyword,
    get_token,
    render_tokens,
    split_tokens,
    tokenize_sql,
)
from adfdocs.model.locations import Location

FieldPath = tuple[str, ...]


def trace_query(text: str, database: Database, dataset_table: Location | None, effects: Effects) -> Relation | None:
    tokens = tokenize_sql(text, "mysql")
    select_list_index, from_index = skip_select_modifiers(tokens, 1), find_keyword(tokens, ("FROM",))
    if dataset_table is None or get_token(tokens, 0).word != "SELECT" or from_index == len(tokens):
        return report_unparsed_query("Cosmos DB", dataset_table, effects)
    alias_paths = _resolve_aliases(tokens, from_index)

    def find_fields(expression: Tokens) -> list[Column]:
        paths = _iter_field_paths(expression, alias_paths)
        return [create_field_column(dataset_table, ".".join(path)) for path, _ in paths if path]

    if get_token(tokens, select_list_index).word == "VALUE":
        select_list_index += 1
    items = split_tokens(tokens[select_list_index:from_index])
    selects_all = any(len(item) == 1 and (item[0].word == "*" or alias_paths.get(item[0].text) == ()) for item in items)
    columns = []
    for item in items:
        expression, alias = _split_alias(item)
        path, token_count = next(_iter_field_paths(expression, alias_paths), ((), 0))
        if path and token_count == len(expression):
            columns.append(create_field_column(dataset_table, ".".join(path), path[-1] if alias is None else alias))
        else:
            columns.append(create_computed_column(alias or "", render_tokens(expression), find_fields(expression)))
    keys = find_fields(tokens[find_keyword(tokens, ("WHERE", "GROUP", "ORDER")) :])
    return select_fields(dataset_table, columns, selects_all).add_influences(keys)


def _split_alias(item: Tokens) -> tuple[Tokens, str | None]:
    """Return the expression of the select list `item`, and its alias or None."""
    if len(item) > 1 and item[-1].is_name:
        if item[-2].word == "AS":
            return item[:-2], item[-1].value
        if item[-2].kind is not TokenKind.SYMBOL:
            return item[:-1], item[-1].value
    return item, None


def _resolve_aliases(tokens: Tokens, from_index: int) -> dict[str, FieldPath]:
    """Return the path that each alias denotes: empty for the document, or the path of a joined array."""
    source = read_table_reference(tokens, from_index + 1)[0]
    alias_paths: dict[str, FieldPath] = {source.alias: source.name[1:], get_token(tokens, from_index + 1).text: ()}
    for index in range(from_index, len(tokens)):
        if tokens[index].word in ("FROM", "JOIN") and get_token(tokens, index + 2).word == "IN":
            alias_paths.setdefault(get_token(tokens, index + 3).text, ())
            array_path, _ = next(_iter_field_paths(tokens[index + 3 :], alias_paths), ((), 0))
            alias_paths[tokens[index + 1].text] = array_path
    return alias_paths


def _iter_field_paths(tokens: Tokens, alias_paths: dict[str, FieldPath]) -> Iterator[tuple[FieldPath, int]]:
    """Yield each path in `tokens`, such as `c.a["b"][0]`, with its token count, which is 0 inside parentheses."""
    for start_index, token in enumerate(tokens):
        if token.kind is TokenKind.GROUP:
            yield from ((path, 0) for path, _ in _iter_field_paths(token.children, alias_paths))
        elif token.word and token.text in alias_paths:
            path, end_index = alias_paths[token.text], start_index + 1
            while (operator := get_token(tokens, end_index).word) in (".", "["):
                key = get_token(tokens, end_index + 1)
                if key.is_name or key.kind is TokenKind.STRING:
                    path += (key.value,)
                end_index += 2 if operator == "." else 3
            yield path, end_index - start_index
