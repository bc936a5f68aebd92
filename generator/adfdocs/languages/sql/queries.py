"""Traces a query or a scalar expression to a `Relation`, using sqlglot only if its tokens are not sufficient."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from adfdocs.languages.budget import ITEM_COST, STEP_COST, spend_work
from adfdocs.languages.relation import Column, Relation, create_computed_column
from adfdocs.languages.sql.column_positions import OPAQUE_RELATION, WILDCARD_COLUMN
from adfdocs.languages.sql.constants import evaluate_condition
from adfdocs.languages.sql.external_sources import read_rowset
from adfdocs.languages.sql.references import (
    CLAUSE_KEYWORDS,
    SELECT_LIST_TERMINATORS,
    is_table_hint,
    read_referenced_tables,
    skip_select_modifiers,
)
from adfdocs.languages.sql.runtime import Runtime
from adfdocs.languages.sql.simple_select import trace_simple_select
from adfdocs.languages.sql.syntax.lexer import (
    Token,
    TokenKind,
    Tokens,
    create_group,
    create_token,
    find_keyword,
    flatten_tokens,
    get_token,
    has_keyword,
    render_tokens,
    split_tokens,
)
from adfdocs.languages.sql.syntax.names import QualifiedName, get_variable_key, read_name
from adfdocs.languages.sql.syntax.nodes import TOO_DEEP_MESSAGE, TOO_LONG_MESSAGE, SqlLimitError
from adfdocs.model import limits
from adfdocs.model.placeholders import has_placeholders

# These modules import sqlglot, which takes longer than interpreting the SQL of most factories.
lazy from adfdocs.languages.sql.select_parser import parse_query
lazy from adfdocs.languages.sql.selects import QueryTracer

_SQLGLOT_FRAMES_PER_LEVEL = 50
_MODIFICATION_VERBS = ("INSERT", "UPDATE", "DELETE", "MERGE")


@contextmanager
def _extend_recursion_limit() -> Iterator[None]:
    """Raise Python's recursion limit, so that sqlglot can parse and print `MAX_CODE_DEPTH` levels of nesting."""
    previous_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(previous_limit, _SQLGLOT_FRAMES_PER_LEVEL * limits.MAX_CODE_DEPTH))
    try:
        yield
    finally:
        sys.setrecursionlimit(previous_limit)


@_extend_recursion_limit()
def trace_query(runtime: Runtime, tokens: Tokens, source_only_index: int | None = None) -> Relation:
    """Implement `Runtime.trace_query`. A query that cannot be parsed still produces its tables, and a diagnostic."""
    if len(tokens) == 1 and has_placeholders(tokens[0].word):
        runtime.add_diagnostic("dynamic-name", f"The query `{tokens[0].text}` is known only at run time.")
        return runtime.read_relation((tokens[0].text, tokens[0].text)).select_columns([WILDCARD_COLUMN])
    length = sum(len(token.text) for token in tokens)
    if length > limits.MAX_CODE_LENGTH:
        raise SqlLimitError(TOO_LONG_MESSAGE)
    spend_work(length * ITEM_COST + len(tokens) * STEP_COST)
    if source_only_index is None and (relation := trace_simple_select(runtime, tokens)) is not None:
        return relation
    rowsets: dict[str, Relation] = {}
    tokens = _extract_rowsets(runtime, tokens, rowsets)
    parsed_query = parse_query(render_tokens(tokens), runtime.dialect)
    if isinstance(parsed_query, str):
        relation = OPAQUE_RELATION
        _report_parse_error(runtime, tokens, "Only the source tables", parsed_query)
    else:
        relation = QueryTracer(runtime, parsed_query, rowsets, source_only_index).trace_root()
        if not parsed_query.partial_parse_error:
            return relation
        if not parsed_query.has_omitted_placeholders:
            _report_parse_error(runtime, tokens, "Only part", parsed_query.partial_parse_error)
    runtime.state.temporary_tables.update(rowsets)
    return relation.add_influences(other_relations=[read_referenced_tables(runtime, tokens)])


def _report_parse_error(runtime: Runtime, tokens: Tokens, traced_part: str, reason: str) -> None:
    code = "limit-reached" if reason == TOO_DEEP_MESSAGE else "unparsed-code"
    excerpt = format_excerpt(runtime.frame.current_statement or tokens)
    runtime.add_diagnostic(code, f"{traced_part} of `{excerpt}` could be traced: {reason}.")


def is_empty_query(query: Tokens) -> bool:
    """Return whether `query` returns no rows, like `SELECT TOP 0 * FROM t`, which only copies a table's schema."""
    if has_keyword(query, ("UNION",)):
        return False
    if len(query) == 1 and query[0].kind is TokenKind.GROUP:
        return is_empty_query(query[0].children)
    row_limit = get_token(query, find_keyword(query, ("TOP", "LIMIT")) + 1)
    if row_limit.text.strip("( )") == "0":
        return True
    condition_start = find_keyword(query, ("WHERE",)) + 1
    return (
        evaluate_condition(query[condition_start : find_keyword(query, CLAUSE_KEYWORDS, condition_start)], {}) is False
    )


def format_excerpt(tokens: Tokens) -> str:
    """Return the start of `tokens` as one short line, for a message."""
    text = render_tokens(tokens[:30]).replace("`", "")
    return " ".join(text[:70].split()) + ("…" if len(text) > 70 or len(tokens) > 30 else "")


def trace_scalar_expression(runtime: Runtime, tokens: Tokens) -> Relation:
    """Return a relation with one column for `tokens`, an expression outside any query."""
    all_tokens = list(flatten_tokens(tokens))
    if any(token.word == "SELECT" for token in all_tokens) or any(iter_function_calls(runtime, tokens)):
        return runtime.trace_query([create_token("SELECT"), *tokens, create_token("AS"), create_token("adfdocs_value")])
    variables, inputs = runtime.state.variables, []
    for index, token in enumerate(all_tokens):
        variable = (
            variables.get(get_variable_key(token.text)) if token.kind in (TokenKind.VARIABLE, TokenKind.WORD) else None
        )
        if variable is not None and variable.tables:
            if get_token(all_tokens, index + 1).word == "." and runtime.dialect != "tsql":  # `record.field`.
                field = variable.find_column(get_token(all_tokens, index + 2).value)
                variable = variable.select_columns([field] if field else [])
            inputs.append(variable)
    if not inputs:
        return Relation((Column("", expression=render_tokens(tokens) if len(all_tokens) < 100 else None),))
    if len(tokens) == 1 and len(inputs[0].columns) == 1:
        column = inputs[0].columns[0].copy_with_name("")
    else:
        column = create_computed_column("", render_tokens(tokens), [*relation.columns for relation in inputs])
    return Relation((column,)).add_influences(other_relations=inputs)


def iter_function_calls(runtime: Runtime, tokens: Tokens) -> Iterator[QualifiedName]:
    """Yield the name of each function that `tokens` call, at any depth, and that the library may define."""
    name_start = 0
    for index, token in enumerate(tokens):
        previous_token = get_token(tokens, index - 1)
        if token.kind is TokenKind.GROUP:
            if previous_token.is_name and runtime.library.has_possible_definition(previous_token.value):
                name = read_name(tokens, name_start)[0]
                if len(name) > (1 if runtime.dialect == "tsql" else 0):  # T-SQL requires the schema.
                    yield name
            yield from iter_function_calls(runtime, token.children)
        elif "." not in (token.word, previous_token.word):
            name_start = index


def _is_table_function_call(tokens: Tokens, index: int) -> bool:
    """Return whether the token at `index` is the name in a qualified function call after FROM, JOIN or APPLY."""
    token = tokens[index]
    if token.kind is not TokenKind.WORD or get_token(tokens, index - 1).word != "." or token.text.lower() == "nodes":
        return False
    if get_token(tokens, index + 1).kind is not TokenKind.GROUP or is_table_hint(tokens[index + 1]):
        return False
    # The keyword is 3 tokens before the name with one qualifier, and 5 tokens with two.
    return any(get_token(tokens, index - offset).word in ("FROM", "JOIN", "APPLY") for offset in (3, 5))


def _get_complete_ctes(prefix: Tokens) -> Tokens:
    """Return the WITH clause in `prefix`, the start of a statement, up to its last complete CTE."""
    end = find_keyword(prefix, ("SELECT",))
    if end == len(prefix):
        end = max((index for index, token in enumerate(prefix) if token.word == ","), default=0)
    return prefix[:end] if get_token(prefix, 0).word == "WITH" else ()


def _is_variable_nodes_call(tokens: Tokens, index: int) -> bool:
    """Return whether T-SQL's `@variable.nodes(path)` starts at `index`."""
    return (
        tokens[index].kind is TokenKind.VARIABLE
        and get_token(tokens, index + 2).text.lower() == "nodes"
        and get_token(tokens, index + 3).kind is TokenKind.GROUP
    )


def _find_collection(runtime: Runtime, tokens: Tokens, index: int) -> Relation | None:
    """Return the rows of the PL/SQL collection if the token at `index` is the group of `TABLE(collection)`."""
    arguments = get_token(tokens, index).children
    rows = runtime.state.variables.get(get_variable_key(arguments[0].text)) if len(arguments) == 1 else None
    if rows is None or runtime.dialect != "oracle":
        return None
    return rows.rename_column("", "column_value") if len(rows.columns) == 1 else rows


def _quote_string_aliases(tokens: Tokens) -> Tokens:
    """Return `tokens` with each select list item `'alias' = value` written as `[alias] = value`."""
    aliases: dict[Token, Token] = {}
    for index, token in enumerate(tokens):
        if token.word == "SELECT":
            start = skip_select_modifiers(tokens, index + 1)
            for item in split_tokens(tokens[start : find_keyword(tokens, SELECT_LIST_TERMINATORS, start)]):
                if item[0].kind is TokenKind.STRING and get_token(item, 1).word == "=":
                    aliases[item[0]] = Token(TokenKind.QUOTED, f"[{item[0].value.replace(']', ']]')}]")
    return [aliases.get(token, token) for token in tokens] if aliases else tokens


def _extract_rowsets(runtime: Runtime, tokens: Tokens, rowsets: dict[str, Relation]) -> list[Token]:
    """Return `tokens` without table hints, and with a generated name for each row source that sqlglot cannot trace.

    The relation of each generated name is added to `rowsets`.
    """
    result: list[Token] = []
    index = 0
    if runtime.dialect == "tsql":
        tokens = _quote_string_aliases(tokens)

    def register_rowset(relation: Relation) -> Token:
        name = f"adfdocs_rows_{len(rowsets)}"
        rowsets[name] = relation
        return create_token(name)

    while index < len(tokens):
        token = tokens[index]
        can_be_source = get_token(tokens, index - 1).word in ("FROM", "JOIN", "APPLY", ",")
        if can_be_source and (rowset := read_rowset(runtime, tokens, index)):
            relation, index = rowset
            result.append(register_rowset(relation))
            continue
        if can_be_source and _is_variable_nodes_call(tokens, index):  # sqlglot would parse `@doc` as a schema.
            result += create_token("NODES"), create_group([token, create_token(","), *tokens[index + 3].children])
            index += 4
            continue
        if can_be_source and token.word == "TABLE" and (collection := _find_collection(runtime, tokens, index + 1)):
            result.append(register_rowset(collection))
            index += 2
            continue
        if token.kind is TokenKind.TOO_DEEP:
            raise SqlLimitError(TOO_DEEP_MESSAGE)
        if _is_table_function_call(tokens, index):
            # Without the prefix, sqlglot would parse `dbo.Split` as the built-in function.
            result.append(create_token(f"adfdocs_{token.text}"))
        elif token.kind is not TokenKind.GROUP:
            result.append(token)
        elif get_token(token.children, 0).word in _MODIFICATION_VERBS and len(token.children) > 2:
            relation = runtime.execute_statement([*_get_complete_ctes(result), *token.children]) or Relation()
            result.append(create_group([*map(create_token, ("SELECT", "*", "FROM")), register_rowset(relation)]))
        elif not is_table_hint(token):
            result.append(create_group(_extract_rowsets(runtime, token.children, rowsets), token))
            # Omit the method call of `(query).value(...)`, where sqlglot would parse the columns as parts of a name.
            has_method_call = (
                get_token(tokens, index + 1).word == "." and get_token(tokens, index + 3).kind is TokenKind.GROUP
            )
            if has_method_call and runtime.dialect == "tsql":
                index += 3
        elif result and result[-1].word == "WITH":
            result.pop()
        index += 1
    return result
