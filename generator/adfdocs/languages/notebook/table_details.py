"""The results of DESCRIBE DETAIL, DESCRIBE EXTENDED and `DeltaTable.detail`, from which code reads a table's path."""

import re
from dataclasses import dataclass, replace
from typing import override

from adfdocs.languages.notebook.columns import ColumnExpression
from adfdocs.languages.notebook.context import NotebookContext
from adfdocs.languages.notebook.values import OpaqueObject, PythonCall, Value, derive_unknown, to_text

_DESCRIBE_STATEMENT = re.compile(r"(?i)\s*DESC(?:RIBE)?\s+(?:TABLE\s+)?(DETAIL|EXTENDED|FORMATTED)\s+([^\s;]+)[\s;]*")
_LOCATION_FILTER = re.compile(r"""(?i)[^'"<>!~]*\bcol_name\b[^'"<>!~]*==?\s*['"]location['"]\W*""")
_ROW_LIST_METHODS = ("collect", "take", "tail")


@dataclass(eq=False)
class _TablePath(OpaqueObject):
    """The directory of a table whose LOCATION is not known. Access to that directory is access to the table."""

    table_name: str
    truth_value = True

    @override
    def call_method(self, name: str, call: PythonCall) -> Value:
        return self if name in ("strip", "rstrip") else derive_unknown(f"{name}()")

    @override
    def merge_value(self, other: Value) -> Value:
        is_same_table = isinstance(other, _TablePath) and other.table_name == self.table_name
        return self if is_same_table else super().merge_value(other)

    @override
    def get_description(self) -> str:
        return f"the location of {self.table_name}"


@dataclass(eq=False)
class _TableDetails(OpaqueObject):
    """A DataFrame of table properties, or its single row."""

    path: Value
    column_names: tuple[str, ...]
    path_column: str | None  # The column that contains `path`; None until the rows are filtered to that property.

    @override
    def get_attribute(self, name: str) -> Value:
        if name == self.path_column:
            return self.path
        return ColumnExpression(name) if name == "col_name" else super().get_attribute(name)

    @override
    def get_item(self, key: Value) -> Value:
        name = self.column_names[key] if isinstance(key, int) and 0 <= key < len(self.column_names) else key
        if isinstance(name, ColumnExpression):
            return self._filter_rows(name)
        return self.get_attribute(name.lower()) if isinstance(name, str) else super().get_item(key)

    @override
    def call_method(self, name: str, call: PythonCall) -> Value:
        if name in ("filter", "where"):
            return self._filter_rows(call.get_argument(0, "condition"))
        if name == "select":
            names = [
                value.text if isinstance(value, ColumnExpression) else to_text(value) for value in call.flat_arguments
            ]
            return replace(self, column_names=tuple(name.lower() for name in names))
        if name in _ROW_LIST_METHODS or (name == "head" and call.all_arguments):
            return [self] if self.path_column else derive_unknown(f"{name}()")
        if name == "toPandas" and self.path_column:
            return _TableDetails([self.path], (), self.path_column)
        return self if name in ("first", "head", "asDict", "limit", "cache") else derive_unknown(f"{name}()")

    def _filter_rows(self, condition: Value) -> Value:
        text = condition.text if isinstance(condition, ColumnExpression) else to_text(condition)
        if "data_type" in self.column_names and _LOCATION_FILTER.fullmatch(text):
            return replace(self, path_column="data_type")
        return derive_unknown("a table property")


def describe_path(path: Value) -> Value:
    """Return the result of DESCRIBE DETAIL for a Delta table at `path`."""
    return _TableDetails(path, ("format", "id", "name", "description", "location"), "location")


def get_table_path(context: NotebookContext, table_name: str) -> Value:
    """Return the LOCATION of the table `table_name`, or a value that `context` resolves to the table itself."""
    if location := context.platform.find_table_location(table_name):
        return location
    path = _TablePath(table_name)
    context.tables_by_path[to_text(path)] = table_name
    return path


def try_describe_table(context: NotebookContext, statement: str) -> Value:
    """Return the result of `statement` if it describes a table together with its location, and otherwise None."""
    match = _DESCRIBE_STATEMENT.fullmatch(statement)
    if match is None:
        return None
    target = match[2]
    is_path = target.startswith(("'", '"')) or target.lower().startswith("delta.`")
    path = target.removeprefix("delta.").strip("'\"`") if is_path else get_table_path(context, target)
    if match[1].upper() == "DETAIL":
        return describe_path(path)
    return _TableDetails(path, ("col_name", "data_type", "comment"), None)
