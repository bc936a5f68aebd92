"""Interprets the SQL of one connection: traces its control flow and calls, and collects its `effects`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from typing import Concatenate, override

from adfdocs.languages.budget import ITEM_COST, STEP_COST, WorkBudget, WorkLimitError, spend_on_value, spend_work
from adfdocs.languages.effects import Effects, Write
from adfdocs.languages.environments import split_environments, update_environment
from adfdocs.languages.relation import Relation
from adfdocs.languages.sql import calls, ddl, statements, variables
from adfdocs.languages.sql.accesses import find_loop_counters
from adfdocs.languages.sql.column_positions import (
    OPAQUE_RELATION,
    drop_unknown_columns,
    get_positional_columns,
    has_wildcard,
)
from adfdocs.languages.sql.constants import SqlValue, evaluate_condition
from adfdocs.languages.sql.definitions import FieldDefinition, SqlDefinition
from adfdocs.languages.sql.external_sources import resolve_table_files, scan_external_table
from adfdocs.languages.sql.library import DefinitionMatch, SqlLibrary
from adfdocs.languages.sql.queries import format_excerpt, iter_function_calls, trace_query
from adfdocs.languages.sql.references import has_subquery, read_referenced_tables
from adfdocs.languages.sql.runtime import Database, RoutineFrame, Runtime
from adfdocs.languages.sql.state import (
    ROW_IDENTITY_KEY,
    Environment,
    ExecutionState,
    LiteralRow,
    create_variable_placeholder,
    deduplicate_environments,
    merge_states,
)
from adfdocs.languages.sql.syntax.lexer import (
    SPARK_DIALECTS,
    TokenKind,
    Tokens,
    find_keyword,
    flatten_tokens,
    get_token,
)
from adfdocs.languages.sql.syntax.names import QualifiedName, get_variable_key, read_name, split_name
from adfdocs.languages.sql.syntax.nodes import (
    TOO_DEEP_MESSAGE,
    TOO_LONG_MESSAGE,
    Branch,
    Loop,
    Node,
    Nodes,
    Routine,
    SqlError,
    SqlLimitError,
    Statement,
    TryBlock,
)
from adfdocs.languages.sql.syntax.script import collect_hive_settings, parse_script, substitute_hive_variables
from adfdocs.languages.sql.views import map_to_base_table
from adfdocs.model import limits
from adfdocs.model.locations import Location

_STATEMENT_COST = 10 * STEP_COST


def _run_within_budget[**Parameters, Result](
    method: Callable[Concatenate[SqlInterpreter, Parameters], Result],
) -> Callable[Concatenate[SqlInterpreter, Parameters], Result | None]:
    """Decorate `method` to spend the interpreter's budget; when that is exhausted, it reports so and returns None."""

    @wraps(method)
    def run_method(self: SqlInterpreter, /, *arguments: Parameters.args, **options: Parameters.kwargs) -> Result | None:
        initial_units = self.budget.remaining_units
        result = None
        if initial_units >= 0:
            try:
                with self.budget:
                    result = method(self, *arguments, **options)
            except WorkLimitError:
                self.add_diagnostic("limit-reached", "The SQL exceeds the limit on work; the rest was not traced.")
            spend_work(initial_units - self.budget.remaining_units)  # A notebook pays for the SQL that it runs.
        return result

    return run_method


class SqlInterpreter(Runtime):
    def __init__(self, database: Database, library: SqlLibrary | None = None, dialect: str | None = None) -> None:
        super().__init__(database, library, dialect)
        self.budget = WorkBudget()
        self._view_rows: dict[Location, Relation] = {}
        self._call_stack: list[RoutineFrame] = []  # The callers of `frame`.
        self._call_cache: dict[object, tuple[ExecutionState, Relation | None]] = {}  # Final state and return value.
        self._hive_settings: dict[str, SqlValue] = {}

    @_run_within_budget
    def run_script(self, text: str, parameters: Mapping[str, SqlValue] | None = None) -> Relation | None:
        """Interpret the script `text` with `parameters` as variables, and return its first result set.

        Temporary tables, variables and the database selected by USE persist between calls.
        """
        if len(text) > limits.MAX_CODE_LENGTH:
            self.add_diagnostic("limit-reached", f"The SQL was not parsed: {TOO_LONG_MESSAGE}.")
            return None
        self.state.result, self.state.is_result_final = None, False
        self.state.environments = self.state.environments or self.frame.return_environments or [{}]
        for name, value in (parameters or {}).items():
            key = "@" + name.lower().lstrip("@") if self.dialect in ("tsql", "mysql") else get_variable_key(name)
            self._hive_settings[key] = value
            self.state.environments = [
                update_environment(environment, {key: value}) for environment in self.state.environments
            ]
        if self.dialect in SPARK_DIALECTS:
            self._hive_settings = collect_hive_settings(text, self._hive_settings)
            text = self.substitute_variables(text)
        self.frame.has_goto = "GOTO" in text.upper()
        self.execute_nodes(parse_script(text, self.dialect))
        return self.state.result and drop_unknown_columns(self.state.result)

    @_run_within_budget
    def call_procedure(
        self, name: str, arguments: Mapping[str, SqlValue], table_arguments: Mapping[str, Relation] | None = None
    ) -> Relation | None:
        """Call the procedure `name` with `arguments` and return its first result set.

        In `table_arguments`, the key "" refers to the first table-valued parameter.
        """
        call_arguments = [calls.Argument(key, calls.create_literal_tokens(value)) for key, value in arguments.items()]
        procedure_name = split_name(name, self.dialect)
        for key, relation in (table_arguments or {}).items():
            call_arguments.append(calls.create_table_argument(self, procedure_name, key, relation))
        result = calls.call_procedure(self, procedure_name, call_arguments)
        return result and drop_unknown_columns(result)

    def substitute_variables(self, text: str) -> str:
        """Return `text` with each `${name}` replaced from the parameters and settings of the scripts run so far."""
        return substitute_hive_variables(text, self._hive_settings)

    def register_temporary_view(self, name: str, relation: Relation) -> None:
        """Register `relation` as the temporary view `name`."""
        self.state.temporary_tables[name.lower()] = relation

    def read_table(self, name: str) -> Relation:
        """Return the rows of the temporary view or permanent table `name`."""
        return drop_unknown_columns(self.read_relation(split_name(name, self.dialect)))

    def write_table(self, name: str, relation: Relation) -> None:
        """Write `relation` to the table `name`, matching columns by name."""
        self.write_relation(split_name(name, self.dialect), relation)

    def list_global_temporary_tables(self) -> list[Write]:
        """Return a write for each global temporary table that still exists, since other connections can read it."""
        return [
            Write(self.resolve_location((name,)), drop_unknown_columns(relation))
            for name, relation in self.state.temporary_tables.items()
            if name.startswith("##")
        ]

    @_run_within_budget
    def trace_definition(self, location: Location, match: DefinitionMatch, is_written: bool) -> None:
        """Record the lineage of `match`, the definition of the view, synonym, stream or external table `location`.

        If `is_written`, data flows from a synonym or external table to its base object or files, not the reverse.
        """
        definition = match.definition
        self.frame = RoutineFrame(
            self.frame.database, is_inferred=match.is_inferred, file=definition.file, line=definition.line
        )
        try:
            files = resolve_table_files(self, definition)
            if definition.kind == "view" or (definition.query_tokens and not is_written):
                self.record_write(location, self._trace_view(location, definition))
            elif files and is_written:
                self.record_write(files, self.scan_table(location))
            elif files:
                self.record_write(location, scan_external_table(files, definition))
            elif definition.kind == "stream":
                base_name = read_name(definition.options, find_keyword(definition.options, ("TABLE", "VIEW")) + 1)[0]
                if len(base_name) == 1:
                    base_name = (location.schema, *base_name)
                self.record_write(location, self.scan_table(self.resolve_location(base_name)))
            elif definition.kind == "synonym":
                base_table = self.resolve_location(read_name(definition.options, 1)[0])
                source, target = (location, base_table) if is_written else (base_table, location)
                self.record_write(target, self.scan_table(source))
        except SqlError as error:
            name = ".".join(definition.name)
            self.add_diagnostic("unparsed-code", f"The definition of `{name}` could not be parsed: {error}.")

    def _trace_view(self, location: Location, view: SqlDefinition) -> Relation:
        """Return the relation of `view`, resolving its names in the database and schema of `location`."""
        caller_frame, caller_state = self.frame, self.state
        database = caller_frame.database.use_database(location.database) if location.database else caller_frame.database
        self.frame = RoutineFrame(database, location.schema, definition=view, file=view.file, line=view.line)
        self.state = ExecutionState()
        try:
            return ddl.trace_definition_query(self, view) or OPAQUE_RELATION
        except SqlError, RecursionError:
            self.add_diagnostic("unparsed-code", f"The view `{'.'.join(view.name)}` could not be parsed.")
            return OPAQUE_RELATION
        finally:
            self.frame, self.state = caller_frame, caller_state

    def _get_view_rows(self, location: Location, view: SqlDefinition) -> Relation:
        """Return the relation of `view` without recording effects, which only `trace_definition` does."""
        if location not in self._view_rows:
            effects, self.effects = self.effects, Effects()
            try:
                self._view_rows[location] = self._trace_view(location, view)
            finally:
                self.effects = effects
        return self._view_rows[location]

    @override
    def resolve_write(self, target: Location, relation: Relation) -> tuple[Location, Relation]:
        for _ in range(limits.MAX_PROCEDURE_DEPTH):  # A view may select from another view, or from itself.
            match = self.find_definition(target)
            if not match or match.definition.kind != "view" or not match.definition.query_tokens:
                break
            if any(self.library.iter_triggers(target, self.dialect)):  # INSTEAD OF decides where the rows go.
                break
            base_write = map_to_base_table(self._get_view_rows(target, match.definition), relation)
            if base_write is None or base_write[0].subtype != "table":
                break
            target, relation = base_write
        return target, relation

    @override
    def get_columns(self, location: Location) -> tuple[FieldDefinition, ...]:
        match = self.find_definition(location)
        if not match:
            return ()
        if match.definition.columns or not match.definition.query_tokens:
            return match.definition.columns
        view_columns = self.library.view_columns
        if location not in view_columns:
            view_columns[location] = ()  # Ends the recursion if the view selects from itself.
            relation = self._get_view_rows(location, match.definition)
            if not has_wildcard(get_positional_columns(relation)):
                columns = drop_unknown_columns(relation).columns
                view_columns[location] = tuple(FieldDefinition(column.name, column.data_type) for column in columns)
        return view_columns[location]

    @override
    def trace_query(self, tokens: Tokens, source_only_index: int | None = None) -> Relation:
        return trace_query(self, tokens, source_only_index)

    @override
    def execute_statement(self, tokens: Tokens) -> Relation | None:
        return statements.execute_statement(self, tokens)

    @override
    def call_function(self, name: QualifiedName, arguments: Sequence[Relation]) -> Relation | None:
        return calls.call_function(self, name, arguments)

    @override
    def execute_frame(
        self, frame: RoutineFrame, nodes: Nodes, environments: list[Environment], variables: dict[str, Relation]
    ) -> ExecutionState:
        caller_frame, caller_state = self.frame, self.state
        state = ExecutionState(dict(caller_state.temporary_tables), variables, environments)
        active_definitions = [active_frame.definition for active_frame in (*self._call_stack, caller_frame)]
        if frame.definition and active_definitions.count(frame.definition) >= limits.MAX_PROCEDURE_RECURSION_DEPTH:
            return state
        if len(self._call_stack) >= limits.MAX_PROCEDURE_DEPTH:
            self.add_diagnostic("limit-reached", f"The call depth exceeds the limit of {limits.MAX_PROCEDURE_DEPTH}.")
            return state
        caller_table_variables = self._pop_literal_table_variables()
        # A call adds no effects if an earlier call had the same inputs and modified no temporary table.
        cache_key = self._build_call_key(frame, state) if frame.definition else None
        if cache_key in self._call_cache:
            state, frame.return_value = self._call_cache[cache_key]
            self.literal_tables |= caller_table_variables
            return state
        self._call_stack.append(caller_frame)
        caller_cursors = self.literal_cursors
        self.frame, self.state, self.literal_cursors = frame, state, {}
        try:
            self.execute_nodes(nodes)
        finally:
            state = self.state
            self.frame, self.state, self.literal_cursors = self._call_stack.pop(), caller_state, caller_cursors
            self._pop_literal_table_variables()
            self.literal_tables |= caller_table_variables
        state.environments = deduplicate_environments([*state.environments, *frame.return_environments])
        # SQL Server drops a local temporary table when the procedure that created it returns. Synapse keeps it.
        dropped_names = set(filter(_is_local_temporary_table, frame.created_temporary_tables))
        if dropped_names and frame.database.resolve_table(["#"]).technology == "azure_synapse":
            dropped_names.clear()
        remaining_tables = {
            name: relation for name, relation in state.temporary_tables.items() if name not in dropped_names
        }
        if cache_key and remaining_tables == caller_state.temporary_tables:
            self._call_cache[cache_key] = state, frame.return_value
        caller_state.temporary_tables |= remaining_tables
        return state

    def _pop_literal_table_variables(self) -> dict[str, list[LiteralRow]]:
        """Remove and return the entries of `literal_tables` for table variables, which are local to a frame."""
        return {name: self.literal_tables.pop(name) for name in list(self.literal_tables) if name.startswith("@")}

    def _build_call_key(self, frame: RoutineFrame, initial_state: ExecutionState) -> object:
        """Return a hashable key for all inputs of the call that starts with `frame` and `initial_state`."""
        literal_tables = repr(self.literal_tables)
        spend_on_value(literal_tables)
        return (
            frame.schema,
            frame.search_path,
            frame.definition,
            frame.procedure,
            frozenset(frame.defaulted_parameters),
            tuple(initial_state.variables.items()),
            tuple(initial_state.temporary_tables.items()),
            tuple(tuple(environment.items()) for environment in initial_state.environments),
            literal_tables,
        )

    @override
    def execute_nodes(self, nodes: Nodes) -> None:
        for node in nodes:
            if not self.state.environments:
                return
            token_count = len(node.tokens) if isinstance(node, Statement) else 0
            spend_work(_STATEMENT_COST + token_count * len(self.state.environments) * ITEM_COST)
            if self.frame.has_line_numbers:
                self.frame.line = node.line
            try:
                self._execute_node(node)
            except (SqlError, RecursionError) as error:
                self._handle_error(node, error if isinstance(error, SqlError) else SqlLimitError(TOO_DEEP_MESSAGE))

    def _handle_error(self, node: Node, error: SqlError) -> None:
        """Report `error`, and invalidate every variable in `node`, since it may have assigned any of them."""
        tokens = node.tokens if isinstance(node, Statement) else ()
        subject = f"`{format_excerpt(tokens)}`" if tokens else "A block"
        self.add_diagnostic(error.code, f"{subject} could not be parsed: {error}.")
        for token in flatten_tokens(tokens):
            if token.kind is TokenKind.VARIABLE:
                self.state.invalidate_value(get_variable_key(token.text))

    def _execute_node(self, node: Node) -> None:
        match node:
            case Statement():
                self.frame.current_statement = node.tokens
                result = self.execute_statement(node.tokens)
                self.state.record_result(result)
            case Branch():
                self._execute_branch(node)
            case Loop():
                self._execute_loop(node)
            case TryBlock():
                initial_environments = self.state.environments
                self.execute_nodes(node.body)
                body_state = self.state
                handler_environments = deduplicate_environments([*body_state.environments, *initial_environments])
                self.state = body_state.create_fork(handler_environments)
                self.execute_nodes(node.handler)
                # The body's result set takes precedence, since a handler selects only error details.
                self.state.result = body_state.result or self.state.result
                self.state = merge_states([body_state, self.state])
            case Routine():
                ddl.register_routine(self, node)

    def _record_condition_reads(self, condition: Tokens) -> None:
        if has_subquery(condition):
            self.record_reads(read_referenced_tables(self, condition, include_system_tables=False))
        for name in iter_function_calls(self, condition):
            self.record_reads(self.call_function(name, ()) or Relation())

    def _execute_branch(self, node: Branch) -> None:
        """Execute the reachable clauses of `node`. As in an If activity, arguments prune clauses; defaults do not."""
        initial_state, can_prune = self.state, self.can_prune_branches
        final_states = []
        remaining_environments = initial_state.environments
        for condition, body in node.clauses:
            self.state = initial_state
            self._record_condition_reads(condition or ())
            condition_keys = (get_variable_key(token.text) for token in flatten_tokens(condition or ()))
            can_prune &= self.frame.defaulted_parameters.isdisjoint(condition_keys)
            outcomes = [
                (environment, True if condition is None else evaluate_condition(condition, environment))
                for environment in remaining_environments
            ]
            entering_environments = [environment for environment, outcome in outcomes if outcome is not False]
            remaining_environments = [environment for environment, outcome in outcomes if outcome is not True]
            if entering_environments or not can_prune:
                self.state = initial_state.create_fork(entering_environments or initial_state.environments)
                self.execute_nodes(body)
                # A clause that only other values would reach still has its effects, but changes no variable's value.
                final_states.append(self.state if entering_environments else replace(self.state, environments=[]))
        has_else = bool(node.clauses) and node.clauses[-1].condition is None
        if remaining_environments or not (can_prune or has_else):
            final_states.append(initial_state.create_fork(remaining_environments))
        self.state = merge_states(final_states or [initial_state], include_unreachable=not can_prune)
        if not can_prune:
            self.state.environments = self.state.environments or initial_state.environments

    def _execute_loop(self, node: Loop) -> None:
        """Execute the body of `node` once, and a second time if the first iteration changed the state."""
        if get_token(node.header, 0).word in ("FOR", "FOREACH"):
            variables.bind_loop_variable(self, node.header)
        else:
            self._record_condition_reads(node.header)
        outer_counters = self.loop_counters
        self.loop_counters = outer_counters | find_loop_counters(node.body)
        for _ in range(2 if self.loop_depth < limits.MAX_REPEATED_LOOP_DEPTH else 1):
            initial_state = self.state
            self.state = initial_state.create_fork(initial_state.environments)
            self.loop_depth += 1
            self.execute_nodes(node.body)
            self.loop_depth -= 1
            self.state = merge_states([initial_state, self.state])
            self._invalidate_loop_counters()
            if self.state == initial_state:
                break
        self.loop_counters = outer_counters
        if self.literal_row_variables and not self.loop_depth:
            self.literal_row_variables.clear()
            self.state.environments = deduplicate_environments(
                {key: value for key, value in environment.items() if key != ROW_IDENTITY_KEY}
                for environment in self.state.environments
            )

    def _invalidate_loop_counters(self) -> None:
        """Invalidate the integer variables that differ between environments, except those set from literal rows."""
        environments = self.state.environments
        _, overrides = split_environments(environments)
        counter_keys = {
            key
            for entries in overrides
            for key, value in entries.items()
            if value and value.lstrip("-").isdigit() and value != overrides[0].get(key)
        }
        counter_keys -= self.literal_row_variables
        placeholders = {key: create_variable_placeholder(key) for key in sorted(counter_keys)}
        self.state.environments = deduplicate_environments(
            update_environment(environment, placeholders) for environment in environments
        )


def _is_local_temporary_table(name: str) -> bool:
    return name.startswith("#") and not name.startswith("##")
