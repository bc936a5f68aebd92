"""Execution of seed scripts and migrations, to compute the rows that they leave in a table."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache, partial
from typing import override

from adfdocs.languages.sql.accesses import find_assigned_variables
from adfdocs.languages.sql.alterations import parse_alteration
from adfdocs.languages.sql.definitions import SqlDefinition
from adfdocs.languages.sql.library import can_refer_to
from adfdocs.languages.sql.rows.stored_table import StoredTable
from adfdocs.languages.sql.rows.table import Table, UnknownRowsError
from adfdocs.languages.sql.syntax.lexer import (
    find_keyword,
    get_token,
    has_keyword,
    render_tokens,
    skip_keywords,
    split_tokens,
)
from adfdocs.languages.sql.syntax.names import QualifiedName, apply_use_statement
from adfdocs.languages.sql.syntax.nodes import Branch, Nodes, Statement, iter_statements
from adfdocs.languages.sql.syntax.script import parse_script
from adfdocs.lineage.context.resolution import ResolutionContext
from adfdocs.lineage.sql.execution import get_sql_library
from adfdocs.lineage.sql.lookup_interpreter import LookupInterpreter
from adfdocs.lineage.sql.lookup_workspace import is_temporary_table
from adfdocs.lineage.sql.seed_scripts import (
    CALL_KEYWORDS,
    SeedPlan,
    SeedPlanner,
    find_modified_tables,
    get_called_name,
    is_dynamic_sql,
    parse_column_rename,
)
from adfdocs.lineage.sql.write_statements import WRITE_KEYWORDS, get_statement_keyword, parse_write_statement
from adfdocs.lineage.stores.store import Store
from adfdocs.model import limits
from adfdocs.model.locations import Location
from adfdocs.model.placeholders import has_placeholders

# Matches a condition that makes a migration repeatable, by testing the catalog or the history of migrations.
_GUARD_PATTERN = re.compile(
    r"\b(?:OBJECT_ID|COL_LENGTH|COLUMNPROPERTY|sys\W+\w+|sysobjects|INFORMATION_SCHEMA)\b|migration|schema_?version",
    re.I,
)


SeedResult = Table | UnknownRowsError | None  # The rows, the reason why they are unknown, or None if there are none.


class SeedRunner:
    """Runs the seed scripts of tables. Servers that have a database of the same name share the results."""

    def __init__(self, resolution: ResolutionContext) -> None:
        self._resolution = resolution
        self._get_planner = cache(partial(SeedPlanner, get_sql_library(resolution)))
        self._results: dict[object, SeedResult] = {}

    def compute_rows(self, store: Store, location: Location) -> SeedResult:
        """Return what the seed scripts leave in the table `location` of `store`."""
        if not (plan := self._get_planner(store.dialect).plan_table(location.name.lower())):
            return None

        def get_key(table: Location) -> object:
            return store.dialect, plan.tables, f"{table.database}.{table.schema}.{table.name}".lower()

        if get_key(location) not in self._results:
            with closing(_SeedInterpreter(self._resolution, store, location, plan)) as interpreter:
                results = interpreter.execute_plan()
            # Partly qualified names are matched to `location` only, so the other results are valid if there are none.
            if all(table.database == location.database and table.schema for table in results):
                self._results |= {get_key(table): result for table, result in results.items()}
            self._results[get_key(location)] = results.get(location)
        return self._results[get_key(location)]


class _SeedInterpreter(LookupInterpreter):
    """Executes the statements that affect the tables of `plan`, starting from an empty database."""

    is_exact, is_result_required = True, False

    def __init__(self, resolution: ResolutionContext, store: Store, location: Location, plan: SeedPlan) -> None:
        super().__init__(resolution, store)
        self.max_query_count = limits.MAX_SEED_QUERY_COUNT
        self._location, self._plan = location, plan
        self._database, self._schema = "", ""  # As selected by USE.
        self._is_maintenance_script = False

    def execute_plan(self) -> dict[Location, SeedResult]:
        for script in self._plan.scripts:
            self._database, self._schema = script.file.current_database, ""
            self._is_maintenance_script = script.is_maintenance
            for _ in self._execute_body(parse_script(script.file.text, self.dialect), {}):
                pass
        return {
            key: None if isinstance(table, Table) and not table.rows else table
            for key, table in self._local_tables.items()
            if isinstance(key, Location)
        }

    @override
    def _get_table_key(self, name_parts: Sequence[str]) -> str | Location:
        if is_temporary_table(name_parts):
            return super()._get_table_key(name_parts)
        name = (self._schema, *name_parts) if self._schema and len(name_parts) == 1 else tuple(name_parts)
        if can_refer_to(name, self._database, self._location, self.dialect):
            return self._location
        return (self.store.use_database(self._database) if self._database else self.store).resolve_table(name)

    @override
    def _find_permanent_table(self, location: Location, dataset_name: str) -> Table | None:
        if location.name.lower() in self._plan.tables:
            return self._create_seeded_table(location)
        return self.row_provider.find_configured_table(self.store, location)

    def _create_seeded_table(self, location: Location, definition: SqlDefinition | None = None) -> StoredTable:
        """Create the empty table `location`. It is distinct, as the same rows are often in several scripts."""
        if not definition and (match := self.library.find_definition(location, self.dialect)):
            definition = match.definition
        fields, text = (definition.columns, render_tokens(definition.options)) if definition else ((), "")
        table = StoredTable(fields, text, is_distinct=True)
        self._store_local_table(location, table)
        return table

    @override
    def get_writable_table(self, name_parts: Sequence[str]) -> StoredTable | None:
        if name_parts and name_parts[-1].lower() in self._plan.tables:
            key = self._get_table_key(name_parts)
            if isinstance(key, Location) and key not in self._local_tables:
                return self._create_seeded_table(key)
        return super().get_writable_table(name_parts)

    def _is_relevant_table(self, name: QualifiedName) -> bool:
        if is_temporary_table(name) or name[-1].lower() in self._plan.tables:
            return True
        return len(name) == 1 and self._get_table_key(name) in self._local_tables

    @override
    def _create_table(self, definition: SqlDefinition) -> None:
        key = self._get_table_key(definition.name)
        if definition.is_temporary or not isinstance(key, Location):
            super()._create_table(definition)
        elif definition.name[-1].lower() in self._plan.tables:
            # The file of a definition may sort after its seed, so it never discards rows.
            table = self._local_tables.get(key)
            if table is None or (isinstance(table, Table) and not table.rows):
                self._create_seeded_table(key, definition)
                if definition.query_tokens:
                    super()._create_table(definition)

    @override
    def _execute_statement(self, statement: Statement) -> Iterator[Table]:
        tokens, keyword = statement.tokens, get_statement_keyword(statement.tokens)
        if keyword == "USE":
            database, self._schema = apply_use_statement(tokens, self._database, self._schema)
            self._database = "" if has_placeholders(database) else database
        elif renamed := parse_column_rename(tokens):
            if table := self.get_writable_table(renamed[0][:-1]):
                table.rename_column(renamed[0][-1], renamed[1])
        elif keyword == "ALTER":
            self._alter_table(statement)
        elif self._is_relevant_statement(statement):
            try:
                yield from super()._execute_statement(statement)
            except UnknownRowsError as error:
                self._invalidate_statement(statement, error)

    def _is_relevant_statement(self, statement: Statement) -> bool:
        tokens, keyword = statement.tokens, get_statement_keyword(statement.tokens)
        if keyword in WRITE_KEYWORDS:
            if self._is_maintenance_script and not parse_write_statement(tokens).clauses:
                return False  # It empties the table for a reload.
            return any(map(self._is_relevant_table, find_modified_tables(statement)))
        if keyword in CALL_KEYWORDS:
            if get_called_name(tokens) in self._plan.procedures or is_dynamic_sql(tokens):
                return not self._is_maintenance_script
            self.invalidate_variables(find_assigned_variables(tokens))
            return False
        if keyword == "SELECT":
            return bool(find_assigned_variables(tokens)) or has_keyword(tokens, ("INTO",))
        if keyword in ("RETURN", "THROW"):
            return bool(self._function_depth) or not self.is_conditional
        return keyword in ("DECLARE", "SET", "CREATE")

    def _invalidate_statement(self, statement: Statement, error: UnknownRowsError) -> None:
        """Mark what `statement` would assign or modify as unknown, because of `error`."""
        self.invalidate_variables(find_assigned_variables(statement.tokens))
        for name in filter(self._is_relevant_table, find_modified_tables(statement)):
            self.set_local_table(name, error)
        if statement.verb in CALL_KEYWORDS:
            names = self._plan.procedures.get(get_called_name(statement.tokens), ())
            for key in [*self._local_tables, self._location]:
                if isinstance(key, Location) and key.name.lower() in names:
                    self._store_local_table(key, error)

    def _alter_table(self, statement: Statement) -> None:
        tokens, names = statement.tokens, find_modified_tables(statement)
        if not names or not (table := self.get_writable_table(names[0])):
            return
        action_index = find_keyword(tokens, ("ADD", "DROP", "RENAME"))
        action, operands = (
            get_token(tokens, action_index).word,
            tokens[skip_keywords(tokens, action_index + 1, ("COLUMN", "IF", "EXISTS")) :],
        )
        if action == "RENAME" and get_token(operands, 1).word == "TO":
            table.rename_column(operands[0].value, get_token(operands, 2).value)
        elif action == "DROP" and get_token(tokens, action_index + 1).word == "COLUMN":
            for item in split_tokens(operands):
                table.drop_column(item[-1].value)
        elif (
            action == "ADD"
            and (for_index := find_keyword(tokens, ("FOR",))) > (default_index := find_keyword(tokens, ("DEFAULT",)))
            and for_index < len(tokens)
        ):
            table.set_default(
                get_token(tokens, for_index + 1).value, render_tokens(tokens[default_index + 1 : for_index])
            )
        elif action == "ADD":
            # SQL Server gives existing rows the default only if the column is NOT NULL or has WITH VALUES.
            has_backfill = self.dialect != "tsql" or has_keyword(tokens, ("NOT", "VALUES"))
            end = find_keyword(tokens, ("WITH",), action_index)
            alteration = parse_alteration(tokens[:end])
            for column in filter(None, (change.column for change in alteration.changes) if alteration else ()):
                table.add_column(
                    column, self.evaluate_scalar(column.default) if column.default and has_backfill else None
                )

    @override
    def _execute_undecided_clauses(self, branch: Branch, start: int, error: UnknownRowsError) -> Iterator[Table]:
        """Execute every remaining clause: a row that some deployment inserts is included."""
        if self._function_depth:
            raise error
        was_conditional, clauses = self.is_conditional, branch.clauses[start:]
        is_guard = all(_GUARD_PATTERN.search(render_tokens(condition)) for condition, _ in clauses if condition)
        for _, body in clauses:
            has_exit = any(statement.verb in ("RETURN", "THROW") for statement in iter_statements(body))
            self.is_conditional = was_conditional or has_exit or not is_guard
            yield from self._execute_nodes(body)
        self.is_conditional = was_conditional
        if not is_guard:
            for statement in iter_statements([*body for _, body in clauses]):
                self.invalidate_variables(find_assigned_variables(statement.tokens))

    @override
    def _skip_conditional_nodes(self, nodes: Nodes, error: UnknownRowsError) -> None:
        for statement in iter_statements(nodes):
            self._invalidate_statement(statement, error)
