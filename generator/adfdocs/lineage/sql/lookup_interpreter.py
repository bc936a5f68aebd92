"""Interpretation of a Lookup's SQL script or stored procedure, to compute the rows that it returns."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import override

lazy from sqlglot import exp

from adfdocs.languages.sql.accesses import OUTPUT_KEYWORDS, find_assigned_variables
from adfdocs.languages.sql.definitions import SqlDefinition, parse_column_definitions, parse_definition
from adfdocs.languages.sql.rows.stored_table import StoredTable
from adfdocs.languages.sql.rows.table import Cell, Table, UnknownRowsError, coerce_to_sql_type
from adfdocs.languages.sql.syntax.lexer import (
    TokenKind,
    Tokens,
    find_keyword,
    get_token,
    render_tokens,
    skip_keywords,
    split_tokens,
)
from adfdocs.languages.sql.syntax.names import QualifiedName, read_name
from adfdocs.languages.sql.syntax.nodes import Branch, Loop, Nodes, Statement, TryBlock, iter_statements
from adfdocs.languages.sql.syntax.script import parse_script
from adfdocs.lineage.sql.lookup_workspace import Workspace
from adfdocs.lineage.sql.table_writes import apply_write_statement, invalidate_modified_tables
from adfdocs.lineage.sql.write_statements import WRITE_KEYWORDS, get_statement_keyword
from adfdocs.model.json import JsonObject
from adfdocs.model.placeholders import find_placeholders, has_placeholders
lazy from adfdocs.languages.sql.rows.nodes import Node
lazy from adfdocs.languages.sql.rows.query import get_table_name_parts, parse_query


class _ReturnSignal(Exception):
    """A RETURN or THROW statement ends the current script or routine."""

    def __init__(self, value: Tokens) -> None:
        self.value = value  # The expression after RETURN.


class LookupInterpreter(Workspace):
    """Executes SQL statements over known rows. The methods that execute statements yield their result sets."""

    _function_depth = 0  # The number of active calls of scalar functions.

    def execute_script(self, text: str, variables: dict[str, Cell] | None = None) -> Iterator[Table]:
        """Yield each result set of the script `text`. Raise `UnknownRowsError` at the first that is unknown."""
        return self._execute_body(parse_script(text, self.dialect), variables or {})

    def execute_procedure(
        self, name: QualifiedName, named_arguments: JsonObject, positional_arguments: Sequence[Cell] = ()
    ) -> Iterator[Table]:
        """Yield each result set of the procedure `name`. Raise `UnknownRowsError` at the first that is unknown."""
        return self._execute_body(*self._prepare_call(name, named_arguments, positional_arguments))

    @override
    def call_function(self, name_parts: Sequence[str], arguments: Sequence[Cell]) -> Cell:
        body, variables = self._prepare_call(tuple(name_parts), {}, arguments)
        with self.enter_scope(variables):
            self._function_depth += 1
            try:
                list(self._execute_nodes(body))
            except _ReturnSignal as signal:
                return self.evaluate_scalar(signal.value, name_parts[-1])
            finally:
                self._function_depth -= 1
        raise UnknownRowsError(f"the function `{name_parts[-1]}` returns no value")

    def _prepare_call(
        self, name: QualifiedName, named_arguments: JsonObject, positional_arguments: Sequence[Cell]
    ) -> tuple[Nodes, dict[str, Cell]]:
        """Return the body of the routine `name`, and the values of its parameters."""
        match = self.library.find_definition(self.store.resolve_procedure(name), self.dialect)
        if match and match.definition.kind == "synonym" and (base_name := read_name(match.definition.options, 1)[0]):
            match = self.library.find_definition(self.store.resolve_procedure(base_name), self.dialect)
        if not match or not match.definition.body:
            raise UnknownRowsError(f"the routine `{'.'.join(name)}` is not among the inputs")
        parameters = {parameter.name.lower(): parameter for parameter in match.definition.parameters}
        arguments = {f"@{key.lower().lstrip('@')}": value for key, value in named_arguments.items()}
        arguments |= zip(parameters, positional_arguments, strict=False)
        variables = {}
        for key, parameter in parameters.items():
            value = arguments[key] if key in arguments else self.evaluate_scalar(parameter.default or key, key)
            variables[key] = coerce_to_sql_type(value, parameter.type or "")
        return match.definition.body, variables

    def _execute_body(self, nodes: Nodes, variables: dict[str, Cell]) -> Iterator[Table]:
        with self.enter_scope(variables), suppress(_ReturnSignal):
            yield from self._execute_nodes(nodes)

    def _execute_nodes(self, nodes: Nodes) -> Iterator[Table]:
        for node in nodes:
            if isinstance(node, Statement):
                yield from self._execute_statement(node)
            elif isinstance(node, TryBlock):
                yield from self._execute_nodes(node.body)
            elif isinstance(node, Branch):
                yield from self._execute_branch(node)
            elif isinstance(node, Loop):
                self._skip_conditional_nodes(node.body, UnknownRowsError("its rows are produced in a loop"))

    def _execute_branch(self, branch: Branch) -> Iterator[Table]:
        for index, (condition, body) in enumerate(branch.clauses):
            try:
                is_taken = not condition or self._evaluate_condition(condition)
            except UnknownRowsError as error:
                yield from self._execute_undecided_clauses(branch, index, error)
                return
            if is_taken:
                yield from self._execute_nodes(body)
                return

    def _execute_undecided_clauses(self, branch: Branch, start: int, error: UnknownRowsError) -> Iterator[Table]:
        """Handle the clauses of `branch` from `start` on, of which an unknown one runs because of `error`."""
        self._skip_conditional_nodes([*clause.body for clause in branch.clauses[start:]], error)
        return iter(())

    def _evaluate_condition(self, condition: Tokens) -> bool:
        return bool(self.evaluate_query(f"SELECT 1 WHERE {render_tokens(condition)}", is_exact=True).rows)

    def _skip_conditional_nodes(self, nodes: Nodes, error: UnknownRowsError) -> None:
        """Invalidate the variables and tables that `nodes`, which may or may not run, would modify.

        Raise `error` if they would return a result set.
        """
        for statement in iter_statements(nodes):
            tokens = statement.tokens
            keyword, into_index = get_statement_keyword(tokens), find_keyword(tokens, ("INTO",))
            assigned_variables = find_assigned_variables(tokens)
            self.invalidate_variables(assigned_variables)
            if keyword in WRITE_KEYWORDS:
                invalidate_modified_tables(self, tokens)
            elif keyword == "SELECT" and into_index < len(tokens):
                self.set_local_table(read_name(tokens, into_index + 1)[0], error)
            elif (keyword == "SELECT" and not assigned_variables) or (keyword == "RETURN" and self._function_depth):
                raise error

    def _execute_statement(self, statement: Statement) -> Iterator[Table]:
        tokens, keyword = statement.tokens, get_statement_keyword(statement.tokens)
        if keyword == "SELECT":
            yield from self._execute_select(parse_query(statement.text, self.dialect))
        elif keyword in ("EXEC", "EXECUTE", "CALL"):
            yield from self._execute_call(tokens[1:])
        elif keyword in ("DECLARE", "SET") and get_token(tokens, 1).kind is TokenKind.VARIABLE:
            for assignment in split_tokens(tokens[1:]):
                self._assign_variable(assignment)
        elif keyword == "CREATE" and (definition := parse_definition(statement)) and definition.kind == "table":
            self._create_table(definition)
        elif keyword in WRITE_KEYWORDS:
            apply_write_statement(self, tokens, lambda call_tokens: list(self._execute_call(call_tokens)))
        elif keyword == "USE":
            self.store = self.store.use_database(get_token(tokens, 1).value)
        elif keyword in ("RETURN", "THROW"):
            raise _ReturnSignal(tokens[1:])
        elif has_placeholders(tokens[0].text):
            raise UnknownRowsError("part of it is known only at run time", find_placeholders(tokens[0].text))
        elif self._is_known_procedure(read_name(tokens)[0]):  # The first statement of a batch may omit EXEC.
            yield from self._execute_call(tokens)

    def _create_table(self, definition: SqlDefinition) -> None:
        if definition.query_tokens:
            self.set_local_table(definition.name, self._try_evaluate_query(definition.query_text))
        else:
            self.set_local_table(definition.name, StoredTable(definition.columns, render_tokens(definition.options)))

    def _execute_select(self, tree: Node) -> Iterator[Table]:
        if not isinstance(tree, exp.Query):
            raise UnknownRowsError("its SQL could not be parsed")
        assignments = [
            node for node in tree.selects if isinstance(node, exp.EQ) and isinstance(node.this, exp.Parameter)
        ]
        if into_clause := tree.find(exp.Into):
            self.set_local_table(get_table_name_parts(into_clause.pop().this), self._try_evaluate_query(tree))
        elif assignments:
            self._select_into_variables(tree, assignments)
        else:
            yield self.evaluate_query(tree)

    def _select_into_variables(self, tree: Node, assignments: list[Node]) -> None:
        """Execute `SELECT @a = ...`, which assigns the last row's value. A value accumulated over rows is unknown."""
        target_names = [f"@{assignment.this.name.lower()}" for assignment in assignments]
        values = [assignment.replace(assignment.expression) for assignment in assignments]
        read_names = {f"@{variable.name.lower()}" for value in values for variable in value.find_all(exp.Parameter)}
        result = self._try_evaluate_query(tree)
        if isinstance(result, UnknownRowsError) or (len(result.rows) > 1 and not read_names.isdisjoint(target_names)):
            self.invalidate_variables(target_names)
        elif result.rows:
            self.variables.update(zip(target_names, result.rows[-1], strict=False))

    def _try_evaluate_query(self, tree: str | Node) -> Table | UnknownRowsError:
        """Return the result of `tree`, or the error that explains why it is unknown."""
        try:
            return self.evaluate_query(tree)
        except UnknownRowsError as error:
            return error

    def _assign_variable(self, tokens: Tokens) -> None:
        """Execute `tokens`, one item of a DECLARE or SET statement."""
        name = tokens[0].text.lower()
        operator_index, type_index = (
            find_keyword(tokens, ("=", "+=", "-=", "*=", "/=")),
            skip_keywords(tokens, 1, ("AS",)),
        )
        if get_token(tokens, type_index).word == "TABLE":
            column_list = get_token(tokens, type_index + 1)
            self.set_local_table([name], StoredTable(parse_column_definitions(column_list), column_list.text))
        elif operator_index == len(tokens):
            self.variables[name] = None
        else:
            operator, expression = tokens[operator_index], f"({render_tokens(tokens[operator_index + 1 :])})"
            if operator.word != "=":
                expression = f"{name} {operator.text[0]} {expression}"
            value = self.evaluate_scalar(expression, name)
            self.variables[name] = coerce_to_sql_type(value, render_tokens(tokens[type_index:operator_index]))

    def _execute_call(self, tokens: Tokens) -> Iterator[Table]:
        """Execute the procedure call or dynamic SQL in `tokens`, which follow EXEC.

        A procedure that is not among the inputs is assumed to return no rows, like a logging procedure.
        """
        if get_token(tokens, 0).kind is TokenKind.GROUP:
            yield from self.execute_script(str(self.evaluate_scalar(render_tokens(tokens[:1]))))
            return
        has_return_variable = get_token(tokens, 1).word == "="
        name, name_end = read_name(tokens, 2 if has_return_variable else 0)
        argument_tokens = (
            tokens[name_end].children if get_token(tokens, name_end).kind is TokenKind.GROUP else tokens[name_end:]
        )
        named_arguments, positional_arguments = self._evaluate_arguments(argument_tokens)
        self.invalidate_variables(find_assigned_variables(tokens))
        if name and name[-1].lower() == "sp_executesql" and positional_arguments:
            parameter_names = re.findall(r"@\w+", str(positional_arguments[1:2]).lower())
            variables = dict(zip(parameter_names, positional_arguments[2:], strict=False)) | named_arguments
            yield from self.execute_script(str(positional_arguments[0]), variables)
        elif self._is_known_procedure(name):
            yield from self.execute_procedure(name, named_arguments, positional_arguments)

    def _is_known_procedure(self, name: QualifiedName) -> bool:
        return bool(name) and self.library.find_definition(self.store.resolve_procedure(name), self.dialect) is not None

    def _evaluate_arguments(self, tokens: Tokens) -> tuple[dict[str, Cell], list[Cell]]:
        """Return the named and the positional arguments in `tokens`. An unquoted identifier is a string."""
        named_arguments, positional_arguments = {}, []
        for argument in split_tokens(tokens):
            is_named = get_token(argument, 1).word in ("=", "=>")
            start = 2 if is_named else 0
            end = -1 if argument[-1].word in OUTPUT_KEYWORDS else None
            value_tokens = argument[start:end]
            is_identifier = len(value_tokens) == 1 and value_tokens[0].is_name and value_tokens[0].word != "NULL"
            value = value_tokens[0].value if is_identifier else self.evaluate_scalar(value_tokens)
            if is_named:
                named_arguments[argument[0].text.lower()] = value
            else:
                positional_arguments.append(value)
        return named_arguments, positional_arguments
