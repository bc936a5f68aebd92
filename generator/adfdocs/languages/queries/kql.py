"""KQL, the query language of Kusto: pipelines of tabular operators, and the commands that store or export rows."""

import re
from collections.abc import Callable, Mapping

from adfdocs.languages.effects import Diagnostic, Effects
from adfdocs.languages.relation import Column, Relation, create_computed_column
from adfdocs.languages.sql.column_positions import drop_unknown_columns
from adfdocs.languages.sql.runtime import Database
from adfdocs.languages.sql.syntax.lexer import (
    TokenKind,
    Tokens,
    find_keyword,
    flatten_tokens,
    get_token,
    render_tokens,
    skip_keywords,
    split_tokens,
    tokenize_sql,
)
from adfdocs.model.locations import Location
from adfdocs.model.placeholders import has_placeholders

# Syntax that is rewritten for the SQL lexer: `['a b']` is a quoted name, `//` a comment, and `project-away` one word.
_KQL_SYNTAX_PATTERN = re.compile(
    r"""(?<![\w\])])\[\s*['"](?P<name>[^'"`\n]+)['"]\s*\]|(?:\b[hH])?@?(?P<text>'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
    r"|//[^\n]*|(?P<hyphenated>\b(?:project|mv|set|make|top|parse|create)(?:-[a-z]+)+)"
)
_WRITE_COMMANDS = ("SET", "APPEND", "SET_OR_APPEND", "SET_OR_REPLACE")
_METADATA_COMMANDS = ("SHOW", "CREATE", "CREATE_OR_ALTER", "CREATE_MERGE", "ALTER", "DROP", "ADD")
_COLUMN_PRESERVING_OPERATORS = ("TAKE", "LIMIT", "SAMPLE", "RENDER", "AS", "SERIALIZE", "PROJECT_REORDER", "MV_EXPAND")
_ROW_GENERATORS = ("PRINT", "RANGE", "DATATABLE")
_KEYWORDS = frozenset(
    """
    AND OR NOT IN BETWEEN HAS HAS_ANY HAS_ALL HAS_CS CONTAINS CONTAINS_CS STARTSWITH ENDSWITH HASPREFIX HASSUFFIX
    MATCHES REGEX TRUE FALSE NULL ASC DESC NULLS FIRST LAST BY
    """.split()  # noqa: SIM905
)
_LITERAL_CONSTRUCTORS = ("DATETIME", "TIMESPAN", "DYNAMIC", "GUID", "TYPEOF")


def trace_query(text: str, database: Database, dataset_table: Location | None, effects: Effects) -> Relation | None:
    tokens = tokenize_sql(_KQL_SYNTAX_PATTERN.sub(_rewrite_for_sql_lexer, text), "mysql")
    interpreter = _KqlInterpreter(database, effects)
    try:
        if get_token(tokens, 0).word == ".":
            interpreter.trace_command(tokens[1:])
            return None
        rows = interpreter.trace_statements(tokens)
    except RecursionError:
        effects.diagnostics.append(Diagnostic("limit-reached", "The KQL could not be read: it is nested too deeply."))
        return None
    if rows is None:
        return None
    effects.reads += rows.get_sorted_tables()
    return drop_unknown_columns(rows)


def _rewrite_for_sql_lexer(match: re.Match[str]) -> str:
    if match["name"]:
        return f"`{match['name']}`"
    if match["hyphenated"]:
        return match["hyphenated"].replace("-", "_")
    return match["text"] or ""  # A comment is removed.


class _KqlInterpreter:
    def __init__(self, database: Database, effects: Effects) -> None:
        self.database = database
        self.effects = effects
        # `let` does not declare whether a name is a table or a scalar, so its body is traced when used as a table.
        self.let_bodies: dict[str, Tokens] = {}
        self.let_tables: dict[str, Relation] = {}

    def trace_command(self, tokens: Tokens) -> None:
        """Record the effects of the management command in `tokens`, which exclude its leading dot."""
        command = tokens[0].text.upper() if tokens else ""
        arrow_index = _find_input_arrow(tokens)
        has_query = arrow_index > 0 and command in (*_WRITE_COMMANDS, "EXPORT")
        rows = self.trace_statements(tokens[arrow_index + 2 :]) if has_query else None
        table_name = get_token(tokens, skip_keywords(tokens, 1, ("ASYNC", "INLINE", "INTO", "TABLE"))).value
        header = tokens[:arrow_index] if arrow_index else tokens
        urls = [token.value.partition(";")[0] for token in flatten_tokens(header) if token.kind is TokenKind.STRING]
        files = [file for url in urls if (file := self.database.resolve_url(url))]
        if rows and command in _WRITE_COMMANDS:
            self.effects.add_write(self.database.resolve_table([table_name]), drop_unknown_columns(rows))
        elif rows:
            export_table = get_token(tokens, find_keyword(header, ("TABLE",)) + 1)
            for target in files or [self.database.resolve_table([export_table.value if export_table.is_name else ""])]:
                self.effects.add_write(target, drop_unknown_columns(rows))
        elif command == "INGEST":
            for source in [Relation.scan_table(file) for file in files] or [Relation()]:
                self.effects.add_write(self.database.resolve_table([table_name]), source)
        elif command in ("CLEAR", "DELETE", "PURGE"):
            self.effects.clears.append(self.database.resolve_table([table_name]))
        elif command == "DROP" and get_token(tokens, 1).word == "EXTENTS":
            from_index = find_keyword(tokens, ("FROM",))
            if from_index < len(tokens):
                self.effects.clears.append(self.database.resolve_table([get_token(tokens, from_index + 1).value]))
        elif command not in _METADATA_COMMANDS:
            message = f"The command `.{command.lower()}` is not supported, so its reads and writes are not traced."
            self.effects.diagnostics.append(Diagnostic("unparsed-code", message))

    def trace_statements(self, tokens: Tokens) -> Relation | None:
        """Record the leading `let` statements in `tokens`, and return the rows of the first query, if any."""
        for statement in split_tokens(tokens, ";"):
            if statement[0].word == "LET":
                self.let_bodies[get_token(statement, 1).value] = statement[3:]
            elif statement[0].word not in ("SET", "DECLARE"):
                return self.trace_pipeline(statement)
        return None

    def trace_pipeline(self, tokens: Tokens) -> Relation:
        """Return the rows of `source | operator | ...`."""
        source, *stages = split_tokens(tokens, "|") or [()]
        rows = (
            self._trace_union(None, source[1:]) if get_token(source, 0).word == "UNION" else self._trace_source(source)
        )
        for stage in stages:
            trace_operator = _TABULAR_OPERATORS.get(stage[0].word)
            if trace_operator:
                rows = trace_operator(self, rows, stage[1:])
            elif stage[0].word not in _COLUMN_PRESERVING_OPERATORS:
                message = f"Columns are not traced through `{stage[0].text}`."
                self.effects.diagnostics.append(Diagnostic("unknown-mapping", message))
                rows = rows.select_columns(())
        return rows

    def _trace_source(self, tokens: Tokens) -> Relation:
        first, last = get_token(tokens, 0), get_token(tokens, len(tokens) - 1)
        if first.kind is TokenKind.GROUP or first.word == "MATERIALIZE":
            return self.trace_pipeline(last.children)
        if first.word in _ROW_GENERATORS or not first.is_name:
            return Relation()
        if first.value in self.let_bodies:
            body = self.let_bodies.pop(first.value)
            function_body = body[find_keyword(body, ("{",)) + 1 : -1]
            self.let_tables[first.value] = self.trace_pipeline(function_body or body)
        if first.value in self.let_tables:
            return self.let_tables[first.value]
        # The first argument of each function in `cluster('c').database('d').table('t')`.
        arguments = {
            token.text.lower(): get_token(get_token(tokens, index + 1).children, 0).value
            for index, token in enumerate(tokens)
            if token.is_name
        }
        name = arguments.get("table") or arguments.get("external_table") or arguments.get("materialized_view")
        if not name:
            name = (get_token(tokens, len(tokens) - 2) if last.kind is TokenKind.GROUP else last).value
        table = self.database.resolve_table([arguments.get("cluster", ""), "", arguments.get("database", ""), name])
        return Relation.scan_table(table)

    def _find_input_columns(self, rows: Relation, tokens: Tokens) -> list[Column]:
        """Return the columns of `rows` that the expression in `tokens` refers to."""
        columns: list[Column] = []
        for index, token in enumerate(tokens):
            previous_token, next_token = get_token(tokens, index - 1), get_token(tokens, index + 1)
            if token.kind is TokenKind.GROUP:
                if previous_token.word not in _LITERAL_CONSTRUCTORS:
                    columns += self._find_input_columns(rows, token.children)
            elif token.is_name and previous_token.word != "." and token.word not in _KEYWORDS:
                is_call = next_token.kind is TokenKind.GROUP and not next_token.has_leading_space
                is_literal = token.text[0].isdigit() or has_placeholders(token.text)
                is_variable = token.value in self.let_bodies or token.value in self.let_tables
                if not (is_call or is_literal or is_variable) and (column := rows.find_column(token.value)):
                    columns.append(column)
        return columns

    def _trace_columns(self, rows: Relation, tokens: Tokens) -> list[Column]:
        """Return the columns that the list of `[name =] expression` in `tokens` computes from `rows`."""
        columns = []
        for item in split_tokens(tokens):
            name, expression = (item[0].value, item[2:]) if get_token(item, 1).word == "=" else ("", item)
            inputs = self._find_input_columns(rows, expression)
            if len(expression) == 1 and inputs:
                columns.append(inputs[0].copy_with_name(name or inputs[0].name))
            else:
                input_name = inputs[0].name if inputs else ""
                default_name = input_name if item[0].word in ("BIN", "TOSTRING") else f"{item[0].text}_{input_name}"
                columns.append(create_computed_column(name or default_name, render_tokens(expression), inputs))
        return columns

    def _trace_filter(self, rows: Relation, tokens: Tokens) -> Relation:
        subqueries = [
            token
            for index, token in enumerate(tokens)
            if get_token(tokens, index - 1).word == "IN" and self._is_tabular_expression(token.children)
        ]
        subquery_rows = [self.trace_pipeline(subquery.children) for subquery in subqueries]
        keys = self._find_input_columns(rows, [token for token in tokens if token not in subqueries])
        return rows.add_influences(keys, subquery_rows)

    def _is_tabular_expression(self, tokens: Tokens) -> bool:
        name = get_token(tokens, 0).value
        body = self.let_bodies.get(name, tokens)
        return find_keyword(body, ("|",)) < len(body) or name in self.let_tables

    def _trace_summarize(self, rows: Relation, tokens: Tokens) -> Relation:
        by_index = find_keyword(tokens, ("BY",))
        aggregates, keys = tokens[:by_index], self._trace_columns(rows, tokens[by_index + 1 :])
        if any(token.word == "*" for token in flatten_tokens(aggregates)):  # `arg_max(time, *)` keeps every column.
            return rows.add_influences([*keys, *self._find_input_columns(rows, aggregates)])
        return rows.add_influences(keys).select_columns([*keys, *self._trace_columns(rows, aggregates)])

    def _trace_join(self, rows: Relation, tokens: Tokens) -> Relation:
        on_index = find_keyword(tokens, ("ON",))
        right_rows = self.trace_pipeline(_skip_options(tokens[:on_index]))
        inputs_by_qualifier = {"$left": [rows], "$right": [right_rows]}
        keys: list[Column] = []
        for index, token in enumerate(tokens[on_index + 1 :], on_index + 1):
            if token.is_name and token.word not in _KEYWORDS:
                inputs = inputs_by_qualifier.get(get_token(tokens, index - 2).text, [rows, right_rows])
                keys += filter(None, [input_rows.find_column(token.value) for input_rows in inputs])
        is_semi_or_anti_join = any("ANTI" in token.word or "SEMI" in token.word for token in tokens[:3])
        return (
            rows.add_influences(keys, [right_rows])
            if is_semi_or_anti_join
            else rows.join_relation(right_rows).add_influences(keys)
        )

    def _trace_union(self, rows: Relation | None, tokens: Tokens) -> Relation:
        for other_rows in map(self.trace_pipeline, split_tokens(_skip_options(tokens))):
            rows = rows.union_relation(other_rows, by_name=True) if rows else other_rows
        return rows or Relation()

    def _trace_rename(self, rows: Relation, tokens: Tokens) -> Relation:
        return rows.drop_columns(item[-1].value for item in split_tokens(tokens)).derive_columns(
            self._trace_columns(rows, tokens)
        )

    def _trace_project(self, rows: Relation, tokens: Tokens) -> Relation:
        return rows if get_token(tokens, 0).word == "*" else rows.select_columns(self._trace_columns(rows, tokens))


def _find_input_arrow(tokens: Tokens) -> int:
    """Return the index of the `<|` that precedes the query of a command, or 0 if there is none."""
    for index, token in enumerate(tokens):
        if token.word == "<" and get_token(tokens, index + 1).word == "|":
            return index
    return 0


def _skip_options(tokens: Tokens) -> Tokens:
    """Return the `tokens` after leading options such as `kind=inner hint.strategy=shuffle`."""
    equals_indexes = [index for index, token in enumerate(tokens) if token.word == "="]
    return tokens[equals_indexes[-1] + 2 :] if equals_indexes else tokens


_TABULAR_OPERATORS: Mapping[str, Callable[[_KqlInterpreter, Relation, Tokens], Relation]] = frozendict(
    {
        **dict.fromkeys(("WHERE", "FILTER", "SORT", "ORDER", "TOP"), _KqlInterpreter._trace_filter),
        **dict.fromkeys(("PROJECT", "PROJECT_KEEP", "DISTINCT"), _KqlInterpreter._trace_project),
        **dict.fromkeys(("JOIN", "LOOKUP"), _KqlInterpreter._trace_join),
        "EXTEND": lambda interpreter, rows, tokens: rows.derive_columns(interpreter._trace_columns(rows, tokens)),
        "PROJECT_AWAY": lambda _, rows, tokens: rows.drop_columns(token.value for token in tokens if token.is_name),
        "PROJECT_RENAME": _KqlInterpreter._trace_rename,
        "SUMMARIZE": _KqlInterpreter._trace_summarize,
        "COUNT": lambda _, rows, __: rows.select_columns([Column("Count", expression="count")]),
        "UNION": _KqlInterpreter._trace_union,
    }
)
