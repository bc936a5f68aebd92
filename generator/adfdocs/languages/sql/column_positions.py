"""Operations on a `Relation` that depend on column positions, as SQL's do.

An unknown number of columns (a `*`, or a placeholder) is represented at its position by one wildcard column named `*`,
until `drop_unknown_columns` removes it.
"""

from collections.abc import Iterable, Sequence
from operator import is_

from msgspec.structs import replace

from adfdocs.languages.budget import REFERENCE_COST, spend_work
from adfdocs.languages.relation import Column, Origin, Relation, UnlistedColumns, merge_columns
from adfdocs.model.locations import Location
from adfdocs.model.placeholders import has_placeholders

IDENTITY_EXPRESSION = "IDENTITY"  # The expression of an identity or generated column of a temporary table.
WILDCARD_COLUMN = Column("*")
OPAQUE_RELATION = Relation(
    unlisted_columns=(UnlistedColumns(frozenset()),)
)  # Its columns and source tables are unknown.


def get_positional_columns(relation: Relation) -> tuple[Column, ...]:
    """Return the columns of `relation` in order.

    If it has unlisted columns and no wildcard marks their position, no position is known: the result is one wildcard.
    """
    return (WILDCARD_COLUMN,) if relation.unlisted_columns and not has_wildcard(relation.columns) else relation.columns


def has_wildcard(columns: Iterable[Column]) -> bool:
    return any(column.name == "*" for column in columns)


def align_columns(relation: Relation, column_count: int) -> list[Column | None]:
    """Return the column of `relation` at each of `column_count` positions, or None where it is unknown.

    Columns before the first wildcard are aligned to the left, and columns after the last one to the right.
    """
    columns = get_positional_columns(relation)
    wildcard_indexes = [index for index, column in enumerate(columns) if column.name == "*"]
    if not wildcard_indexes or (len(columns) == column_count and not relation.unlisted_columns):
        known_columns = [None if column.name == "*" else column for column in columns]
        return [*known_columns, *[None] * column_count][:column_count]
    leading, trailing = columns[: wildcard_indexes[0]], columns[wildcard_indexes[-1] + 1 :]
    padding = [None] * (column_count - len(leading) - len(trailing))
    return [*leading, *padding, *trailing][:column_count]


def rename_by_position(relation: Relation, names: Sequence[str]) -> Relation:
    """Return `relation` with one column for each of `names`, matched by position."""
    pairs = zip(names, align_columns(relation, len(names)), strict=True)
    return relation.select_columns(column.copy_with_name(name) if column else Column(name) for name, column in pairs)


def union_by_position(left: Relation, right: Relation) -> Relation:
    """Return the UNION of `left` and `right`, matching columns by position."""
    union = left.add_influences(other_relations=[right])
    left_columns, right_columns = get_positional_columns(left), get_positional_columns(right)
    if [column.name == "*" for column in left_columns] == [column.name == "*" for column in right_columns]:
        columns = _merge_column_pairs(left_columns, right_columns)
        return replace(union, columns=columns, unlisted_columns=_merge_unlisted_columns(left, right))
    if has_wildcard(left_columns):
        return union
    return union.select_columns(_merge_column_pairs(left_columns, align_columns(right, len(left_columns))))


def _merge_column_pairs(left_columns: Sequence[Column], right_columns: Sequence[Column | None]) -> tuple[Column, ...]:
    return tuple(
        merge_columns(left.name, [left, right]) for left, right in zip(left_columns, right_columns, strict=True)
    )


def union_by_name(left: Relation, right: Relation) -> Relation:
    """Return a relation with the rows of `left`, of `right` or of both, matching columns by name."""
    if left is right or left == right:
        return left
    if len(left.columns) == len(right.columns) and any(map(is_, left.columns, right.columns, strict=True)):
        return left.merge_branch(right)  # Two versions of one table, of which only the changed columns need merging.
    spend_work((len(left.columns) + len(right.columns)) * REFERENCE_COST)
    columns = {column.name.lower(): column for column in left.columns}
    for column in right.columns:
        key = column.name.lower()
        columns[key] = merge_columns(columns[key].name, [columns[key], column]) if key in columns else column
    union = left.add_influences(other_relations=[right])
    return replace(union, columns=tuple(columns.values()), unlisted_columns=_merge_unlisted_columns(left, right))


def _merge_unlisted_columns(left: Relation, right: Relation) -> tuple[UnlistedColumns, ...]:
    return (
        Relation(unlisted_columns=left.unlisted_columns)
        .union_relation(Relation(unlisted_columns=right.unlisted_columns), by_name=False)
        .unlisted_columns
    )


def create_empty_copy(relation: Relation) -> Relation:
    """Return a relation with the column names of `relation`, if all are known, and no lineage."""
    if has_wildcard(get_positional_columns(relation)):
        return Relation()
    columns = (
        Column(column.name, expression=IDENTITY_EXPRESSION if column.expression == IDENTITY_EXPRESSION else None)
        for column in relation.columns
    )
    return Relation(tuple(columns))


def drop_unknown_columns(relation: Relation) -> Relation:
    """Return `relation` without wildcards and without columns whose names contain placeholders.

    An unnamed column is named by its ordinal, such as `#3`, or dropped if a wildcard precedes it.
    """
    if all(column.name not in ("", "*") and not has_placeholders(column.name) for column in relation.columns):
        return relation
    columns, is_ordinal_known = [], True
    for ordinal, column in enumerate(relation.columns, 1):
        if column.name == "*":
            is_ordinal_known = False
        elif column.name and not has_placeholders(column.name):
            columns.append(column)
        elif not column.name and is_ordinal_known:
            columns.append(column.copy_with_name(f"#{ordinal}"))
    return replace(relation, columns=tuple(columns))


def replace_source_table(relation: Relation, old_table: Location, new_table: Location) -> Relation:
    """Return `relation` with every reference to `old_table` replaced by `new_table`."""
    if old_table not in relation.tables:
        return relation

    def replace_tables(tables: frozenset[Location]) -> frozenset[Location]:
        return (tables - {old_table}) | {new_table} if old_table in tables else tables

    def replace_origins(origins: frozenset[Origin]) -> frozenset[Origin]:
        return frozenset(
            origin._replace(table=new_table) if origin.table == old_table else origin for origin in origins
        )

    columns = tuple(
        replace(column, origins=replace_origins(column.origins), influences=replace_origins(column.influences))
        for column in relation.columns
    )
    unlisted = tuple(replace(entry, tables=replace_tables(entry.tables)) for entry in relation.unlisted_columns)
    return Relation(columns, replace_tables(relation.tables), replace_origins(relation.influences), unlisted)
