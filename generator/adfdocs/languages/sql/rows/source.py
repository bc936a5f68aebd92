"""The interface through which procedures read the known rows of permanent tables."""

from functools import cached_property

from adfdocs.languages.sql.rows.table import Cell, Table, UnknownRowsError
from adfdocs.model.locations import Location
lazy from adfdocs.languages.sql.rows.engine import QueryEngine


class RowSource:
    """A source without tables. Its `engine` runs all queries over known rows."""

    @cached_property
    def engine(self) -> QueryEngine:
        return QueryEngine()

    def find_table(self, location: Location) -> Table | None:
        """Return the rows of the table or view `location`, or None if they are unknown."""
        return None

    def call_function(self, location: Location, arguments: tuple[Cell, ...]) -> Cell:
        """Return the value of the scalar function `location` for `arguments`, or raise `UnknownRowsError`."""
        raise UnknownRowsError(f"it calls the unsupported function {location.name.upper()}")

    def export_rows(self, rows: list[tuple[Cell, ...]]) -> list[tuple[Cell, ...]]:
        """Return `rows`, the result of a query, as a pipeline would receive them from a Lookup."""
        return rows
