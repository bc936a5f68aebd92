"""Parsing of table, procedure, column and variable names."""

from collections.abc import Sequence

from adfdocs.languages.sql.syntax.lexer import (
    SPARK_DIALECTS,
    Token,
    TokenKind,
    Tokens,
    get_token,
    split_tokens,
    tokenize_sql,
)
from adfdocs.model.placeholders import is_placeholder

QualifiedName = tuple[str, ...]  # The unquoted parts of a dotted name. An omitted part, as in `db..t`, is empty.


class QuotedName(tuple[str, ...]):
    """A qualified name whose last part is quoted, which makes its letter case significant in some dialects."""

    __slots__ = ()


def read_name(tokens: Tokens, index: int = 0) -> tuple[QualifiedName, int]:
    """Return the dotted name at `index` and the index after it. The name is empty if there is none."""
    first_token = get_token(tokens, index)
    if first_token.kind is TokenKind.VARIABLE:
        return (first_token.text,), index + 1
    parts: list[str] = []
    while (token := get_token(tokens, index)).is_name or (parts and token.word == "."):
        part = ""
        if token.is_name:
            part = token.value
            index += 1
        while (
            token.dialect == "bigquery"
            and get_token(tokens, index).word == "-"
            and not get_token(tokens, index + 1).has_leading_space
        ):
            part += "-" + tokens[index + 1].text.rstrip(".")
            index += 2
        parts += part.split(".") if token.dialect == "bigquery" else [part]
        if get_token(tokens, index).word == ".":
            index += 1
        elif not tokens[index - 1].text.endswith("."):  # In `project-1.`, the dot is part of the number token.
            break
    return qualify_placeholder_name(parts, bool(parts) and tokens[index - 1].kind is TokenKind.QUOTED), index


def qualify_placeholder_name(parts: Sequence[str], is_quoted: bool) -> QualifiedName:
    """Return `parts`, of which the last `is_quoted` or not, as a name.

    A single unquoted placeholder may include a schema, so it is used for both parts.
    """
    if len(parts) == 1 and is_placeholder(parts[0]) and not is_quoted:
        return parts[0], parts[0]
    return QuotedName(parts) if is_quoted else tuple(parts)


def split_name(text: str, dialect: str = "tsql") -> QualifiedName:
    """Return the parts of the name `text`: `("a", "b")` for `[a].[b]`.

    An invalid name, such as `etl.load orders`, is split at its dots.
    """
    tokens = tokenize_sql(text, dialect)
    name, end = read_name(tokens)
    if name and (end == len(tokens) or tokens[end].word == ";"):
        return name
    return tuple(part.strip('[]"` ') for part in text.strip().split("."))


def read_column_names(group: Token) -> list[str]:
    """Return the unqualified names in `group`, a list such as `(a, t.b, [c d])`. Any other item gives ""."""
    names = (read_name(item)[0] for item in split_tokens(group.children))
    return [name[-1] if name else "" for name in names]


def get_variable_key(name: str) -> str:
    """Return the dictionary key of the variable `name`. `x`, `:x` and `$x` share a key; `@x` has another."""
    return name.lower().lstrip(":$")


def apply_use_statement(tokens: Tokens, database: str, schema: str) -> tuple[str, str]:
    """Return the values of `database` and `schema` after the USE statement `tokens`."""
    object_type = get_token(tokens, 1).word if get_token(tokens, 2).is_name else ""
    name, _ = read_name(tokens, 2 if object_type else 1)
    if not name or object_type not in ("", "DATABASE", "CATALOG", "SCHEMA"):
        return database, schema
    is_schema = object_type == "SCHEMA" or (object_type != "CATALOG" and tokens[0].dialect in SPARK_DIALECTS)
    if len(name) > 1 and name[0] != name[1]:
        return name[-2], name[-1]
    return (database, name[-1]) if is_schema else (name[-1], "")
