"""Tables that statements modify, with the defaults and the identity column of their definitions."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from adfdocs.languages.sql.definitions import FieldDefinition
from adfdocs.languages.sql.rows.table import Cell, Table, UnknownRowsError, coerce_to_sql_type
from adfdocs.model import limits
from adfdocs.model.placeholders import Cause, create_unknown

_IDENTITY_PATTERN = re.compile(r"\bIDENTITY\s*\(\s*(-?\d{1,18})\s*,\s*(-?\d{1,18})", re.I)

Record = dict[str, Cell]  # By lowercase column name.


class StoredTable(Table):
    """A table with the columns `fields`. `definition_text` may contain `IDENTITY(seed, increment)`.

    If `is_distinct` is true, an insert skips the rows that the table already has.
    """

    def __init__(self, fields: Sequence[FieldDefinition], definition_text: str = "", is_distinct: bool = False) -> None:
        super().__init__([], [])
        self.is_distinct = is_distinct
        identity = _IDENTITY_PATTERN.search(definition_text)
        self.first_identity, self._identity_increment = map(int, identity.groups()) if identity else (1, 1)
        self.next_identity = self.first_identity
        self._set_contents(fields, [])

    @staticmethod
    def copy_table(table: Table) -> StoredTable:
        copy = StoredTable([FieldDefinition(name, table.declared_types.get(name.lower())) for name in table.columns])
        copy.append_rows(table.rows)
        return copy

    def _set_contents(self, fields: Sequence[FieldDefinition], rows: list[tuple[Cell, ...]]) -> None:
        self.fields = list(fields)
        self.columns = [field.name for field in fields]
        self.declared_types = {field.name.lower(): field.type or "" for field in fields}
        self._identity_index = next((index for index, field in enumerate(fields) if _is_identity(field)), None)
        self._identities_by_key: dict[tuple[Cell, ...], Cell] | None = None  # Built by the next distinct insert.
        self.replace_rows(rows)

    def list_insertable_columns(self, value_count: int) -> list[str]:
        """Return the columns that an INSERT of `value_count` values fills if it names none."""
        fields = [field for field in self.fields if not field.is_generated]
        return [field.name for field in fields if len(fields) == value_count or not _is_identity(field)]

    def add_column(self, field: FieldDefinition, value: Cell = None) -> None:
        """Add the column `field`, with `value` in the existing rows, unless the table has it."""
        if field.name.lower() not in self.column_indexes:
            cell = coerce_to_sql_type(value, field.type or "")
            self._set_contents([*self.fields, field], [(*row, cell) for row in self.rows])

    def set_default(self, name: str, default: str) -> None:
        """Set the default of the column `name` to the SQL expression `default`."""
        if (index := self.column_indexes.get(name.lower())) is not None:
            self.fields[index] = self.fields[index]._replace(default=default)

    def drop_column(self, name: str) -> None:
        if (index := self.column_indexes.get(name.lower())) is not None:
            rows = [row[:index] + row[index + 1 :] for row in self.rows]
            self._set_contents(self.fields[:index] + self.fields[index + 1 :], rows)

    def rename_column(self, old_name: str, new_name: str) -> None:
        if old_name.lower() in self.column_indexes and old_name.lower() != new_name.lower():
            self.drop_column(new_name)  # A definition from a later script may already have it.
            index = self.column_indexes[old_name.lower()]
            self.fields[index] = self.fields[index]._replace(name=new_name)
            self._set_contents(self.fields, self.rows)

    def insert_rows(
        self, columns: Sequence[str], rows: Sequence[Sequence[Cell]], evaluate_default: Callable[[str], Cell]
    ) -> Cell:
        """Insert `rows`, whose cells belong to `columns`, and return the identity value of the last."""
        if any(len(row) != len(columns) for row in rows) or not all(columns):
            raise UnknownRowsError("the columns of an INSERT could not be determined")
        if len(self.rows) + len(rows) > limits.MAX_LOOP_ITEM_COUNT:
            raise UnknownRowsError(f"the row count exceeds the limit of {limits.MAX_LOOP_ITEM_COUNT:,}")
        for name in columns:
            self.add_column(FieldDefinition(name))
        indexes = [self.column_indexes[name.lower()] for name in columns]
        sql_types = [self.declared_types[name.lower()] for name in columns]
        default_row = [
            None if index in indexes else _get_default(field, evaluate_default)
            for index, field in enumerate(self.fields)
        ]
        new_rows = []
        for row in rows:
            cells = list(default_row)
            for index, sql_type, cell in zip(indexes, sql_types, row, strict=True):
                cells[index] = coerce_to_sql_type(cell, sql_type)
            new_rows.append(cells)
        return self._append_new_rows(new_rows)

    def _append_new_rows(self, rows: list[list[Cell]]) -> Cell:
        """Append `rows`, generating identity values, and return the identity value of the last."""
        if self._identities_by_key is None:
            self._identities_by_key = dict(map(self._split_identity, self.rows if self.is_distinct else ()))
        identity: Cell = None
        new_rows = []
        for cells in rows:
            key, identity = self._split_identity(cells)
            if key in self._identities_by_key and identity in (None, self._identities_by_key[key]):
                identity = self._identities_by_key[key]
                continue
            if self._identity_index is not None:
                identity = cells[self._identity_index] = self.next_identity if identity is None else identity
                if isinstance(identity, int) and (identity - self.next_identity) * self._identity_increment >= 0:
                    self.next_identity = identity + self._identity_increment
            new_rows.append(tuple(cells))
        if self.is_distinct:
            self._identities_by_key.update(map(self._split_identity, new_rows))
        self.append_rows(new_rows)
        return identity

    def _split_identity(self, row: Sequence[Cell]) -> tuple[tuple[Cell, ...], Cell]:
        """Return the cells of `row` without its identity value, and that value."""
        index = self._identity_index
        return (tuple(row), None) if index is None else ((*row[:index], *row[index + 1 :]), row[index])

    def update_rows(self, updates: Mapping[int, Record], deleted_row_numbers: Iterable[int] = ()) -> None:
        """Apply `updates`, then delete the rows `deleted_row_numbers`. Both refer to rows by 1-based number."""
        for name in dict.fromkeys([*record for record in updates.values()]):
            self.add_column(FieldDefinition(name))
        rows = dict(enumerate(self.rows, 1))
        for row_number, record in updates.items():
            cells = list(rows[row_number])
            for name, cell in record.items():
                cells[self.column_indexes[name]] = coerce_to_sql_type(cell, self.declared_types[name])
            rows[row_number] = tuple(cells)
        for row_number in deleted_row_numbers:
            rows.pop(row_number, None)
        self._set_contents(self.fields, list(rows.values()))


def _is_identity(field: FieldDefinition) -> bool:
    return field.is_identity or (field.type or "").lower().endswith("serial")


def _get_default(field: FieldDefinition, evaluate_default: Callable[[str], Cell]) -> Cell:
    if _is_identity(field):
        return None
    if field.is_generated:
        return create_unknown(field.name, Cause.CODE)
    return coerce_to_sql_type(evaluate_default(field.default), field.type or "") if field.default else None
