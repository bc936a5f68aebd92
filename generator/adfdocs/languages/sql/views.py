"""Writes through updatable views, which store their rows in a base table."""

from msgspec.structs import replace

from adfdocs.languages.relation import Column, Origin, Relation
from adfdocs.languages.sql.column_positions import drop_unknown_columns
from adfdocs.model.locations import Location


def map_to_base_table(view_rows: Relation, written_rows: Relation) -> tuple[Location, Relation] | None:
    """Return the table that stores `written_rows`, and those rows under its column names.

    `view_rows` is the result of the view's query. The result is None unless every written column is an unchanged column
    of one table.
    """
    view_rows = drop_unknown_columns(view_rows)
    origins: list[Origin] = []
    columns: list[Column] = []
    for column in drop_unknown_columns(written_rows).columns:
        view_column = view_rows.find_column(column.name)
        if view_column is None:
            continue
        if not (origin := _get_base_column(view_column)):
            return None
        origins.append(origin)
        columns.append(column.copy_with_name(origin.column))
    tables = {origin.table for origin in origins} or view_rows.tables
    if len(tables) != 1:
        return None
    renamed = {column.name.lower() for column in written_rows.columns}
    for column in view_rows.columns:
        names = {column.name.lower(), *(origin.column.lower() for origin in column.origins)}
        if len(names) > 1 or column.expression:
            renamed |= names
    unlisted = (
        replace(group, excluded_names=group.excluded_names | renamed) for group in written_rows.unlisted_columns
    )
    return next(iter(tables)), replace(written_rows, columns=tuple(columns), unlisted_columns=tuple(unlisted))


def _get_base_column(view_column: Column) -> Origin | None:
    return next(iter(view_column.origins)) if len(view_column.origins) == 1 and not view_column.expression else None
