"""The part of `dataframe.columns` that no definition lists, as loops and comprehensions pass it back to Spark."""

from dataclasses import dataclass, replace
from typing import override

from msgspec.structs import replace as replace_struct

from adfdocs.languages.budget import ITEM_COST, spend_work
from adfdocs.languages.notebook.values import OpaqueObject, PythonCall, TableData, Value, evaluate_truth, is_plain_data
from adfdocs.languages.relation import Relation, UnlistedColumns

UNTRACED_COLUMNS = UnlistedColumns(frozenset())  # Further columns exist, but their names and origins are unknown.
# Column names match without case, and the other methods leave a well-formed name as it is.
_NORMALISING_METHODS = ("lower", "upper", "casefold", "title", "capitalize", "strip", "lstrip", "rstrip", "replace")


@dataclass(eq=False)
class _NameExclusion(OpaqueObject):
    """The result of `name not in names` or `name != names[0]`."""

    names: list[str]


@dataclass(eq=False)
class UnlistedName(OpaqueObject):
    """The name of each unlisted column of `rows` in turn, except for `excluded_names`."""

    rows: Relation
    excluded_names: frozenset[str] = frozenset()
    is_tabular = True

    def __post_init__(self) -> None:
        self.tables = self.rows.tables

    @override
    def call_method(self, name: str, call: PythonCall) -> Value:
        return self if name in _NORMALISING_METHODS else super().call_method(name, call)

    @override
    def apply_operator(self, symbol: str, operands: list[Value]) -> Value:
        other = operands[-1] if operands[0] is self else operands[0]
        names = other if symbol == "not in" and isinstance(other, list) else [other]
        is_exclusion = symbol == "!=" or (symbol == "not in" and names is other)
        if is_exclusion and all(isinstance(name, str) for name in names) and is_plain_data(names):
            return _NameExclusion(names)
        return super().apply_operator(symbol, operands)

    @override
    def get_description(self) -> str:
        return "a column's name"

    def apply_filters(self, conditions: list[Value]) -> Value:
        """Return the names that meet all `conditions`, which were evaluated for this object."""
        excluded_names = set(self.excluded_names)
        for condition in conditions:
            if isinstance(condition, _NameExclusion):
                excluded_names.update(name.lower() for name in condition.names)
            elif not evaluate_truth(condition):
                return TableData(self.tables, self.get_description())
        return replace(self, excluded_names=frozenset(excluded_names))

    def select_groups(self, rows: Relation) -> list[UnlistedColumns]:
        """Return the unlisted columns that selecting these names from `rows` keeps."""
        own_groups = self.rows.unlisted_columns
        if [group.tables for group in own_groups] != [group.tables for group in rows.unlisted_columns]:
            return [UNTRACED_COLUMNS]
        names = self.excluded_names.union(column.name.lower() for column in (*self.rows.columns, *rows.columns))
        spend_work(len(names) * len(own_groups) * ITEM_COST)
        return [
            replace_struct(group, excluded_names=group.excluded_names | own_group.excluded_names | names)
            for group, own_group in zip(rows.unlisted_columns, own_groups, strict=True)
        ]
