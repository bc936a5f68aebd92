"""Parses a script batch by batch, after the preprocessing that a client such as sqlcmd or Beeline applies."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import batched

from adfdocs.languages.sql.syntax.block_splitter import BlockSplitter
from adfdocs.languages.sql.syntax.lexer import Token, TokenKind, Tokens, tokenize_sql
from adfdocs.languages.sql.syntax.nodes import Node, Nodes, SqlLimitError, Statement
from adfdocs.languages.sql.syntax.tsql_splitter import TsqlSplitter
from adfdocs.model.placeholders import PLACEHOLDER_CHARACTERS, Cause, create_unknown, has_placeholders

_SQLCMD_DIRECTIVE = re.compile(r"^[ \t]*:(?:setvar[ \t]+(\w+)[ \t]+(.*)|(?:r|on error|connect|out)\b.*)", re.I | re.M)
_SQLCMD_VARIABLE = re.compile(r"\$\((\w+)\)")
_HIVE_VARIABLE = re.compile(r"\$\{(?:\w+:)?([\w.-]+)\}")
_HIVE_SETTING = re.compile(r"(?:^|;)[ \t]*SET[ \t]+(?:\w+:)?([\w.-]+)[ \t]*=([^;\n]*)(?=;|\s*\Z)", re.I | re.M)
_MYSQL_DELIMITER = re.compile(r"^[ \t]*DELIMITER[ \t]+(\S+)[ \t\r]*$", re.I | re.M)
# A placeholder for a whole row list, which needs parentheses to parse as one.
_UNKNOWN_ROWS = re.compile(rf"(?<=[\s()])(VALUES)[ \t]*([{PLACEHOLDER_CHARACTERS}])(?=\s*\))", re.I)
_ADF_MARKER = re.compile(r"\?(?:Adf|Df)\w+", re.I)


@lru_cache(maxsize=512)  # The entry for a statement with many columns takes 100 KB.
def parse_script(text: str, dialect: str) -> Nodes:
    """Return the nodes of the script `text`. Invalid SQL raises no error.

    A batch that is nested deeper than `MAX_CODE_DEPTH` becomes one statement with a single TOO_DEEP token.
    """
    text = _preprocess_script(text, dialect)
    nodes: list[Node] = []
    splitter_class = TsqlSplitter if dialect == "tsql" else BlockSplitter
    splitter = splitter_class([], text)
    for batch in _split_batches(tokenize_sql(text, dialect)):
        splitter.tokens, splitter.index, splitter.depth = batch, 0, 0
        line = splitter.current_line
        try:
            nodes += splitter.parse_batch()
        except SqlLimitError:
            nodes.append(Statement([Token(TokenKind.TOO_DEEP, "…")], line))
    return tuple(nodes)


def substitute_hive_variables(text: str, values: Mapping[str, str | None]) -> str:
    """Return `text` with each Hive or Spark `${name}` replaced from `values`, which has lower-case keys."""
    return _substitute_variables(_HIVE_VARIABLE, text, values)


def collect_hive_settings(text: str, values: Mapping[str, str | None]) -> dict[str, str | None]:
    """Return a copy of `values`, updated by each `SET name=value` in the Hive or Spark script `text`."""
    settings = dict(values)
    for name, value in _HIVE_SETTING.findall(text):
        settings[name.lower()] = substitute_hive_variables(value.strip(), settings)
    return settings


def _substitute_variables(pattern: re.Pattern[str], text: str, values: Mapping[str, str | None]) -> str:
    """Replace each match of `pattern` in `text` with its entry in `values`, or with a placeholder if it has none."""

    def get_replacement(match: re.Match[str]) -> str:
        value = values.get(match[1].lower())
        return create_unknown(match[0], Cause.CODE, match[1]) if value is None else value

    return pattern.sub(get_replacement, text)


def _preprocess_script(text: str, dialect: str) -> str:
    """Return `text` with ADF's partition markers, sqlcmd's directives and MySQL's custom delimiters replaced."""
    text = _ADF_MARKER.sub(lambda match: create_unknown(match[0]), text)
    if has_placeholders(text):
        text = _UNKNOWN_ROWS.sub(r"\1 (\2)", text)
    if dialect == "tsql":
        values = {name.lower(): value.strip().strip('"') for name, value in _SQLCMD_DIRECTIVE.findall(text)}
        return _substitute_variables(_SQLCMD_VARIABLE, _SQLCMD_DIRECTIVE.sub("", text), values)
    if dialect == "mysql":
        preamble, *parts = _MYSQL_DELIMITER.split(text)
        sections = (section.replace(delimiter, ";") for delimiter, section in batched(parts, 2, strict=True))
        return preamble + "".join(sections)
    return text


def _split_batches(tokens: Tokens) -> Iterator[Tokens]:
    start = 0
    for index, token in enumerate(tokens):
        if token.kind is TokenKind.BATCH_END:
            yield tokens[start:index]
            start = index + 1
    yield tokens[start:]
