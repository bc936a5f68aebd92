"""Helpers that the query languages share. No schema lists the fields of their objects, so any name is a field."""

from collections.abc import Iterable

from adfdocs.languages.effects import Diagnostic, Effects
from adfdocs.languages.relation import Column, Origin, Relation
from adfdocs.model.locations import Location
from adfdocs.model.placeholders import has_placeholders


def create_field_column(table: Location, path: str, alias: str = "") -> Column:
    """Return a column that copies the field `path` of `table`. It has no origin if `path` contains a placeholder."""
    return Column(alias or path, frozenset([] if has_placeholders(path) else [Origin(table, path)]))


def select_fields(table: Location, columns: Iterable[Column], selects_all: bool = False) -> Relation:
    """Return the rows of `table` with those `columns` whose name is known, plus unlisted ones if `selects_all`."""
    named_columns = [column for column in columns if column.name and not has_placeholders(column.name)]
    return Relation.scan_table(table, is_complete=not selects_all).derive_columns(named_columns)


def report_unparsed_query(language: str, dataset_table: Location | None, effects: Effects) -> Relation | None:
    """Report a query that names no object, and assume that it reads `dataset_table`, if there is one."""
    effects.diagnostics.append(
        Diagnostic("unparsed-code", f"The {language} query could not be read: it names no object.")
    )
    return select_fields(dataset_table, ()) if dataset_table else None
