"""Execution of INSERT, UPDATE, DELETE and MERGE. Each is rewritten as queries that select the affected rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from adfdocs.languages.sql.references import read_table_reference
from adfdocs.languages.sql.rows.literals import split_values_clause
from adfdocs.languages.sql.rows.stored_table import Record, StoredTable
from adfdocs.languages.sql.rows.table import ROW_NUMBER_COLUMN, Cell, Table, UnknownRowsError
from adfdocs.languages.sql.syntax.lexer import (
    TokenKind,
    Tokens,
    find_keyword,
    get_token,
    is_query,
    render_tokens,
    split_tokens,
)
from adfdocs.languages.sql.syntax.names import read_column_names, read_name
from adfdocs.lineage.sql.lookup_workspace import IDENTITY_VARIABLE, Workspace
from adfdocs.lineage.sql.write_statements import (
    WriteStatement,
    find_nested_merge,
    parse_assignments,
    parse_write_statement,
)
from adfdocs.model.placeholders import Cause, create_unknown

_MERGE_SOURCE, _MERGE_OUTPUT = "adfdocs_merge_source", "adfdocs_merge_output"  # Names of intermediate tables.

Rows = Sequence[Sequence[Cell]]
CallExecutor = Callable[[Tokens], list[Table]]  # Returns the result sets of the call in `INSERT ... EXEC`.


class _MergeClause(NamedTuple):
    kind: str  # MATCHED, TARGET for `NOT MATCHED [BY TARGET]`, or SOURCE for `NOT MATCHED BY SOURCE`.
    condition: str
    action: Tokens


class TableWriter:
    """Applies `statement` to `table`. The methods raise `UnknownRowsError` if the resulting rows are unknown."""

    def __init__(self, workspace: Workspace, statement: WriteStatement, table: StoredTable) -> None:
        self.workspace, self.statement, self.table = workspace, statement, table
        self._updates: dict[int, Record] = {}
        self._deleted_row_numbers: set[int] = set()
        self._merge_actions: list[tuple[str, int | None]] = []  # Each action, and the number of its source row.

    def apply_statement(self, execute_call: CallExecutor) -> None:
        keyword = self.statement.keyword
        if self.statement.has_row_limit:
            raise UnknownRowsError("it modifies an arbitrary subset of the rows")
        if keyword == "INSERT":
            self._execute_insert(execute_call)
        elif keyword == "MERGE":
            self._execute_merge()
        elif keyword in ("TRUNCATE", "DROP"):
            self._deleted_row_numbers.update(range(1, len(self.table.rows) + 1))
            self.table.next_identity = self.table.first_identity
        elif self.table.rows:
            self._execute_update_or_delete()
        self._commit_changes()

    def _commit_changes(self) -> None:
        updates, deleted_row_numbers = self._updates, self._deleted_row_numbers
        if not updates and not deleted_row_numbers:
            return
        if self.workspace.is_conditional:
            if deleted_row_numbers:
                raise UnknownRowsError("it deletes rows under a condition that is known only at run time")
            updates = {
                row_number: {name: create_unknown(name, Cause.CODE) for name in record}
                for row_number, record in updates.items()
            }
        self.workspace.charge_rows(len(self.table.rows))
        self.table.update_rows(updates, deleted_row_numbers)
        self._updates, self._deleted_row_numbers = {}, set()

    def _select_rows(self, values: Sequence[str], source: str, condition: str = "") -> Rows:
        projections = ", ".join(f"{value} AS adfdocs_{index}" for index, value in enumerate(values))
        query = f"{self.statement.ctes} SELECT {projections} FROM {source}"
        return self.workspace.evaluate_query(f"{query} WHERE {condition}" if condition else query, is_exact=True).rows

    def _insert_rows(self, columns: Sequence[str], rows: Rows) -> None:
        if rows:
            columns = columns or self.table.list_insertable_columns(len(rows[0]))
            identity = self.table.insert_rows(columns, rows, self.workspace.evaluate_scalar)
            self.workspace.variables[IDENTITY_VARIABLE] = identity

    def _execute_insert(self, execute_call: CallExecutor) -> None:
        source = self.statement.clauses
        has_column_list = get_token(source, 0).kind is TokenKind.GROUP and not is_query(source[0])
        columns, source = (read_column_names(source[0]), source[1:]) if has_column_list else ([], source)
        conflict_index = min(find_keyword(source, ("CONFLICT", "DUPLICATE")) - 1, len(source))
        if get_token(source, conflict_index).word != "ON":
            conflict_index = len(source)
        source, conflict_clause = source[:conflict_index], source[conflict_index:]
        if get_token(source, 0).word in ("EXEC", "EXECUTE"):
            if not (results := execute_call(source[1:])):
                raise UnknownRowsError("it inserts the result of a procedure that is not among the inputs")
            rows: Rows = [*result.rows for result in results]
        elif (values := split_values_clause(source)) is not None:
            rows = [self._evaluate_values_row(columns, row) for row in values]
        else:
            rows = self.workspace.evaluate_query(f"{self.statement.ctes} {self._render_insert_query(source)}").rows
        if conflict_clause and rows and self.table.rows:
            self._execute_upsert(columns or self.table.list_insertable_columns(len(rows[0])), rows, conflict_clause)
        else:
            self._insert_rows(columns, rows)

    def _evaluate_values_row(self, columns: Sequence[str], cells: list[Tokens]) -> list[Cell]:
        if all(cell[0].word != "DEFAULT" for cell in cells):
            return [self.workspace.evaluate_scalar(cell) for cell in cells]
        defaults = {field.name.lower(): field.default for field in self.table.fields}
        names = columns or self.table.list_insertable_columns(len(cells))
        return [
            self.workspace.evaluate_scalar(
                (defaults.get(name.lower()) or "NULL") if cell[0].word == "DEFAULT" else cell
            )
            for name, cell in zip(names, cells, strict=False)
        ]

    def _render_insert_query(self, query: Tokens) -> str:
        """Return the SQL of `query`. If it selects from a MERGE, execute that and refer to its output instead."""
        if (index := find_nested_merge(query)) is None:
            return render_tokens(query)
        merge = parse_write_statement(query[index].children)._replace(ctes=self.statement.ctes)
        table = self.workspace.get_writable_table(merge.target)
        if table is None or len(merge.output_clauses) != 1:
            raise UnknownRowsError("it selects from a MERGE whose output is unknown")
        writer = TableWriter(self.workspace, merge, table)
        source, alias = writer._execute_merge()
        output_rows = [
            (*(source.rows[row_number - 1] if row_number else [None] * len(source.columns)), action)
            for action, row_number in writer._merge_actions
        ]
        self.workspace.intermediate_tables[_MERGE_OUTPUT] = Table([*source.columns, "adfdocs_action"], output_rows)
        items = (
            "adfdocs_action" if token.word == "$ACTION" else render_tokens([token]) for token in merge.output_clauses[0]
        )
        output_query = f"(SELECT {' '.join(items)} FROM {_MERGE_OUTPUT} AS {alias})"
        return f"{render_tokens(query[:index])} {output_query} {render_tokens(query[index + 1 :])}"

    def _execute_upsert(self, columns: Sequence[str], rows: Rows, clause: Tokens) -> None:
        """Insert `rows` with `clause`, which is `ON CONFLICT (keys) DO ...` or `ON DUPLICATE KEY UPDATE ...`."""
        if any(len(row) != len(columns) for row in rows):
            raise UnknownRowsError("the columns of an INSERT could not be determined")
        update_index = find_keyword(clause, ("UPDATE",))
        keys = [render_tokens(item) for item in split_tokens(get_token(clause, 2).children)]
        if not keys:
            if update_index < len(clause):
                raise UnknownRowsError("it updates the rows that conflict on an unnamed key")
            self._insert_rows(columns, rows)
            return
        where_index = find_keyword(clause, ("WHERE",), update_index)
        update = _MergeClause("MATCHED", render_tokens(clause[where_index + 1 :]), clause[update_index:where_index])
        source = Table(list(columns), list(map(tuple, rows)))
        condition = " AND ".join(f"{self.statement.alias}.{key} = excluded.{key}" for key in keys)
        unmatched = self._merge_rows(source, "excluded", condition, [update] if update.action else [])
        self._insert_rows(columns, [rows[row_number - 1] for row_number in sorted(unmatched)])

    def _execute_update_or_delete(self) -> None:
        statement, clauses = self.statement, self.statement.clauses
        where_index = find_keyword(clauses, ("WHERE",))
        from_index = min(find_keyword(clauses, ("FROM", "USING")), where_index)
        if get_token(clauses, 0).word not in (
            ("SET",) if statement.keyword == "UPDATE" else ("FROM", "USING", "WHERE", "")
        ):
            raise UnknownRowsError("it has an unsupported clause")
        if statement.keyword == "DELETE" and not clauses:
            self._deleted_row_numbers.update(range(1, len(self.table.rows) + 1))
            return
        assignments = parse_assignments(clauses[1:from_index])
        source = ", ".join(
            filter(None, (statement.target_source, render_tokens(clauses[from_index + 1 : where_index])))
        )
        values = [f"{statement.alias}.{ROW_NUMBER_COLUMN}", *assignments.values()]
        for row_number, *cells in self._select_rows(values, source, render_tokens(clauses[where_index + 1 :])):
            if not isinstance(row_number, int):
                continue  # An outer join found no row of the target.
            if statement.keyword == "DELETE":
                self._deleted_row_numbers.add(row_number)
            else:
                self._updates[row_number] = dict(zip(assignments, cells, strict=True))

    def _execute_merge(self) -> tuple[Table, str]:
        """Execute the MERGE statement, and return the rows and the alias of its source."""
        clauses = self.statement.clauses
        on_index, when_index = find_keyword(clauses, ("ON",)), find_keyword(clauses, ("WHEN",))
        source, alias = self._evaluate_merge_source(clauses[find_keyword(clauses, ("USING",)) + 1 : on_index])
        merge_clauses = [_parse_merge_clause(tokens) for tokens in split_tokens(clauses[when_index:], "WHEN")]
        self._merge_rows(source, alias, render_tokens(clauses[on_index + 1 : when_index]), merge_clauses)
        return source, alias

    def _evaluate_merge_source(self, tokens: Tokens) -> tuple[Table, str]:
        reference, end = read_table_reference(tokens, 0)
        alias = render_tokens(tokens[end - 1 : end]) if reference.alias or reference.name else _MERGE_SOURCE
        values, columns = split_values_clause(reference.first_token.children), read_column_names(get_token(tokens, end))
        if values is None or any(len(row) != len(columns) for row in values):
            return self.workspace.evaluate_query(f"{self.statement.ctes} SELECT * FROM {render_tokens(tokens)}"), alias
        return Table(columns, [tuple(map(self.workspace.evaluate_scalar, row)) for row in values]), alias

    def _merge_rows(self, source: Table, alias: str, condition: str, clauses: list[_MergeClause]) -> set[int]:
        """Apply `clauses`, and return the numbers of the rows of `source` that match no row and were not inserted."""
        self.workspace.intermediate_tables[_MERGE_SOURCE] = source
        target_item, source_item = self.statement.target_source, f"{_MERGE_SOURCE} AS {alias}"
        target_number, source_number = (f"{name}.{ROW_NUMBER_COLUMN}" for name in (self.statement.alias, alias))
        selections = {  # For each kind of clause: the FROM items, and the numbers of the target row and the source row.
            "MATCHED": (f"{target_item} JOIN {source_item} ON {condition}", [target_number, source_number]),
            "TARGET": (source_item, ["NULL", source_number]),
            "SOURCE": (target_item, [target_number, "NULL"]),
        }
        join, row_numbers = selections["MATCHED"]
        matches = self._select_rows(row_numbers, join) if self.table.rows and source.rows else []
        pending_pairs: dict[str, set[tuple[Cell, ...]]] = {
            "MATCHED": set(map(tuple, matches)),
            "TARGET": {(None, index + 1) for index in range(len(source.rows))},
            "SOURCE": {(index + 1, None) for index in range(len(self.table.rows))},
        }
        pending_pairs["TARGET"].difference_update((None, pair[1]) for pair in matches)
        pending_pairs["SOURCE"].difference_update((pair[0], None) for pair in matches)
        inserts = []
        for clause in clauses:
            if not (pending := pending_pairs[clause.kind]):
                continue
            from_items, row_numbers = selections[clause.kind]
            columns, values = _parse_merge_action(clause.action)
            selected_rows = self._select_rows([*row_numbers, *values], from_items, clause.condition)
            rows = [row for row in selected_rows if tuple(row[:2]) in pending]
            pending -= {tuple(row[:2]) for row in rows}
            verb = get_token(clause.action, 0).word
            if verb == "INSERT":
                inserts.append((columns, [row[2:] for row in rows]))
            self._record_merge_actions(verb, columns, rows)
        self._commit_changes()
        for columns, new_rows in inserts:
            self._insert_rows(columns, new_rows)
        return {pair[1] for pair in pending_pairs["TARGET"] if isinstance(pair[1], int)}

    def _record_merge_actions(self, verb: str, columns: list[str], rows: Rows) -> None:
        for target_number, source_number, *cells in rows:
            self._merge_actions.append((verb, source_number if isinstance(source_number, int) else None))
            if verb == "DELETE" and isinstance(target_number, int):
                self._deleted_row_numbers.add(target_number)
            elif verb == "UPDATE" and isinstance(target_number, int):
                self._updates[target_number] = dict(zip(columns, cells, strict=True))


def _parse_merge_clause(tokens: Tokens) -> _MergeClause:
    """Parse `tokens`, which follow WHEN."""
    then_index = find_keyword(tokens, ("THEN",))
    and_index = min(find_keyword(tokens, ("AND",)), then_index)
    words = {token.word for token in tokens[:and_index]}
    kind = "MATCHED" if "NOT" not in words else "SOURCE" if "SOURCE" in words else "TARGET"
    return _MergeClause(kind, render_tokens(tokens[and_index + 1 : then_index]), tokens[then_index + 1 :])


def _parse_merge_action(action: Tokens) -> tuple[list[str], list[str]]:
    """Return the columns that `action` writes, which an INSERT may omit, and the SQL of their values."""
    verb = get_token(action, 0).word
    if find_keyword(action, ("WHERE",)) < len(action) or get_token(action, len(action) - 1).word == "*":
        raise UnknownRowsError("it has an unsupported MERGE clause")
    if verb == "UPDATE":
        assignments = parse_assignments(action[2:])
        return list(assignments), list(assignments.values())
    if verb == "INSERT":
        values = split_tokens(get_token(action, find_keyword(action, ("VALUES",)) + 1).children)
        return read_column_names(get_token(action, 1)), list(map(render_tokens, values))
    return [], []


def apply_write_statement(workspace: Workspace, tokens: Tokens, execute_call: CallExecutor) -> None:
    """Apply the statement `tokens` to `workspace`. What cannot be evaluated makes the affected rows unknown."""
    statement = parse_write_statement(tokens)
    table = None if statement.cte_tables else workspace.get_writable_table(statement.target)
    if table is None:
        invalidate_modified_tables(workspace, tokens)
        return
    _invalidate_output_tables(workspace, statement)
    try:
        TableWriter(workspace, statement, table).apply_statement(execute_call)
    except UnknownRowsError as error:
        _invalidate_target(workspace, statement, error)
    workspace.discard_derived_tables()


def invalidate_modified_tables(workspace: Workspace, tokens: Tokens) -> None:
    """Mark what the statement `tokens` may modify as unknown: the columns of an UPDATE, or else the whole table."""
    statement = parse_write_statement(tokens)
    _invalidate_output_tables(workspace, statement)
    _invalidate_target(workspace, statement, UnknownRowsError("it modifies the table before it reads it"))
    workspace.discard_derived_tables()


def _invalidate_output_tables(workspace: Workspace, statement: WriteStatement) -> None:
    for clause in statement.output_clauses:
        if name := read_name(clause, find_keyword(clause, ("INTO",)) + 1)[0]:
            workspace.set_local_table(name, UnknownRowsError("it is filled by an OUTPUT clause"))
        elif workspace.is_result_required:
            raise UnknownRowsError("it returns modified rows with OUTPUT or RETURNING")


def _invalidate_target(workspace: Workspace, statement: WriteStatement, error: UnknownRowsError) -> None:
    for name in filter(None, statement.cte_tables or [statement.target]):
        if statement.keyword != "UPDATE" or statement.cte_tables:
            workspace.set_local_table(name, error)
            continue
        try:
            table = workspace.get_writable_table(name) or StoredTable.copy_table(workspace.resolve_table(name))
        except UnknownRowsError:
            continue
        clauses = statement.clauses[find_keyword(statement.clauses, ("SET",)) + 1 :]
        columns = parse_assignments(clauses[: find_keyword(clauses, ("FROM", "WHERE"))])
        record: Record = {column: create_unknown(column, Cause.CODE) for column in columns}
        table.update_rows(dict.fromkeys(range(1, len(table.rows) + 1), record))
        workspace.set_local_table(name, table)
