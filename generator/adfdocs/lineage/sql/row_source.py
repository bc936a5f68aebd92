"""The rows of control tables and seeds, for the cursors and assignments of procedures."""

from contextlib import closing
from typing import override

from adfdocs.languages.sql.rows.source import RowSource
from adfdocs.languages.sql.rows.table import Cell, Table, UnknownRowsError
from adfdocs.lineage.context.resolution import ResolutionContext
from adfdocs.lineage.stores.store import Store
from adfdocs.model.locations import Location
lazy from adfdocs.lineage.sql.control_tables import RowProvider
lazy from adfdocs.lineage.sql.lookup_interpreter import LookupInterpreter


class ControlTableSource(RowSource):
    def __init__(self, resolution: ResolutionContext) -> None:
        self._resolution = resolution
        self._tables: dict[Location, Table | None] = {}

    @override
    def find_table(self, location: Location) -> Table | None:
        if location not in self._tables:
            self._tables[location] = self._read_table(location)
        return self._tables[location]

    def _read_table(self, location: Location) -> Table | None:
        if not self._resolution.get_service(RowProvider).has_known_name(location.name):
            return None
        with self._open_interpreter(location) as interpreter:
            try:
                return interpreter.read_table(location)
            except UnknownRowsError:
                return None

    @override
    def call_function(self, location: Location, arguments: tuple[Cell, ...]) -> Cell:
        with self._open_interpreter(location) as interpreter:
            return interpreter.call_function((location.schema, location.name), arguments)

    def _open_interpreter(self, location: Location) -> closing[LookupInterpreter]:
        store = Store.from_address(location.technology, location.address, location.database)
        return closing(LookupInterpreter(self._resolution, store))

    @override
    def export_rows(self, rows: list[tuple[Cell, ...]]) -> list[tuple[Cell, ...]]:
        exported_rows = self._resolution.get_service(RowProvider).register_output(list(map(list, rows)))
        return list(map(tuple, exported_rows))
