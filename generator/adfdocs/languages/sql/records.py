"""The records and collections of procedural SQL. A collection has the lineage of all its elements together."""

from adfdocs.languages.relation import Column, Relation
from adfdocs.languages.sql.column_positions import OPAQUE_RELATION, union_by_name
from adfdocs.languages.sql.definitions import parse_column_definitions
from adfdocs.languages.sql.queries import trace_scalar_expression
from adfdocs.languages.sql.runtime import Runtime
from adfdocs.languages.sql.syntax.lexer import Token, TokenKind, Tokens, create_group, find_keyword, get_token
from adfdocs.languages.sql.syntax.names import get_variable_key, read_name

# After these words, a name followed by parentheses is a table or a member, even if a variable has the same name.
_NON_VARIABLE_PREDECESSORS = ("INTO", ".", "TABLE", "DECLARE", "CURSOR")


def strip_subscripts(runtime: Runtime, tokens: Tokens) -> list[Token]:
    """Return the PL/SQL `tokens` with each `collection(index)` or `cursor(arguments)` reduced to the variable."""
    result: list[Token] = []
    for index, token in enumerate(tokens):
        if token.kind is not TokenKind.GROUP:
            result.append(token)
        elif (
            not _is_variable(runtime, get_token(tokens, index - 1))
            or get_token(tokens, index - 2).word in _NON_VARIABLE_PREDECESSORS
        ):
            result.append(create_group(strip_subscripts(runtime, token.children), token))
    return result


def _is_variable(runtime: Runtime, token: Token) -> bool:
    return token.kind is TokenKind.WORD and get_variable_key(token.text) in runtime.state.variables


def is_member_statement(runtime: Runtime, tokens: Tokens) -> bool:
    """Return whether `tokens` start with an element, field or method of a variable."""
    next_token = get_token(tokens, 1)
    if next_token.kind is TokenKind.GROUP or next_token.word == "[":
        return _is_variable(runtime, tokens[0]) and find_keyword(tokens, (":=",)) < len(tokens)
    return next_token.word == "." and _is_variable(runtime, tokens[0])


def execute_member_statement(runtime: Runtime, tokens: Tokens) -> None:
    """Execute `collection(index).field := value`, where the index or the field may be absent.

    A method call such as `collection.EXTEND` has no effect.
    """
    operator_index = find_keyword(tokens, (":=", "="))
    value = strip_subscripts(runtime, tokens[operator_index + 1 :])
    if not value:
        return
    variables, key = runtime.state.variables, get_variable_key(tokens[0].text)
    is_record_copy = len(value) == 1 and _is_variable(runtime, value[0])
    relation = variables[get_variable_key(value[0].text)] if is_record_copy else trace_scalar_expression(runtime, value)
    runtime.record_reads(relation)
    previous = variables[key]
    if get_token(tokens, operator_index - 2).word == ".":
        field_name = tokens[operator_index - 1].value
        if previous == Relation():  # The order of the assignments is not that of the fields.
            names = runtime.record_fields.get(key)
            previous = Relation(tuple(map(Column, names))) if names else OPAQUE_RELATION
        relation = relation.select_columns(column.copy_with_name(field_name) for column in relation.columns[:1])
        if operator_index == 3:  # A record has one value per field, which the assignment replaces.
            previous = previous.derive_columns(relation.columns)
        elif field := previous.find_column(field_name):
            previous = previous.derive_columns([field])
    variables[key] = union_by_name(previous, relation) if previous != Relation() else relation
    runtime.state.invalidate_value(key)


def declare_record_fields(runtime: Runtime, declaration: Tokens) -> None:
    """Record the field names of the record, collection of records, or such type that `declaration` declares."""
    if declaration[0].word == "TYPE" and get_token(declaration, 2).word == "IS":
        declaration = [declaration[1], *(declaration[find_keyword(declaration, ("OF",)) + 1 :] or declaration[3:])]
    key, (type_name, type_end) = get_variable_key(declaration[0].text), read_name(declaration, 1)
    type_key = ".".join(type_name).lower()
    if type_key == "record":
        names = [field.name for field in parse_column_definitions(get_token(declaration, type_end))]
    elif get_token(declaration, type_end + 1).word != "ROWTYPE" or not type_name:
        names = runtime.record_fields.get(type_key, [])
    elif cursor := runtime.state.variables.get(type_key):
        names = [column.name for column in cursor.columns] if not cursor.unlisted_columns else []
    else:
        names = [column.name for column in runtime.get_columns(runtime.resolve_location(type_name))]
    runtime.record_fields[key] = names
