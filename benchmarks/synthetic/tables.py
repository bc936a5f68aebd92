"""Synthetic names and tables, and the random selection of the tables that later jobs read."""

import random
from typing import NamedTuple

BUSINESS_AREAS = (  # noqa: SIM905
    "sales finance stock people claims billing fleet risk web retail supply quality energy travel care"
).split()
ENTITIES = (  # noqa: SIM905
    "order invoice customer product shipment payment account contract ticket visit meter route policy budget asset "
    "supplier campaign employee store ledger return quote batch booking device tariff region session incident price"
).split()
QUALIFIERS = "line history daily detail summary status type event snapshot balance plan link audit monthly".split()  # noqa: SIM905
ATTRIBUTES = {
    "int": ("id", "key", "count", "number", "rank", "year"),
    "nvarchar": ("name", "code", "status", "category", "note", "country", "owner", "source"),
    "decimal": ("amount", "cost", "rate", "weight", "tax", "share"),
    "datetime2": ("created_at", "changed_at", "date", "due_date"),
}
COLUMNS = [
    (f"{entity}_{attribute}", sql_type)
    for entity in ENTITIES
    for sql_type, attributes in ATTRIBUTES.items()
    for attribute in attributes
]

Columns = list[tuple[str, str]]  # Pairs of name and SQL type; the first column is the key.


class Table(NamedTuple):
    server: str  # The name of its linked service, which is the same in every factory.
    schema: str
    name: str
    columns: Columns

    @property
    def qualified_name(self) -> str:
        return f"[{self.schema}].[{self.name}]"


class TablePool:
    """Generates names and columns, and selects among the warehouse tables generated so far."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.name_count = 0
        self.all_tables: list[Table] = []
        self.tables_by_server: dict[str, list[Table]] = {}

    def generate_name(self) -> str:
        self.name_count += 1
        return f"{self.rng.choice(ENTITIES)}_{self.rng.choice(QUALIFIERS)}_{self.name_count}"

    def generate_columns(self) -> Columns:
        is_wide = self.rng.random() < 0.015
        column_count = self.rng.randint(120, 400) if is_wide else 3 + int(self.rng.lognormvariate(2.4, 0.7))
        return [("row_id", "int"), *self.rng.sample(COLUMNS, min(column_count, 400))]

    def add_table(self, table: Table) -> Table:
        self.all_tables.append(table)
        self.tables_by_server.setdefault(table.server, []).append(table)
        return table

    def choose_recent_table(self, server: str) -> Table:
        return self.rng.choice(self.tables_by_server[server][-12:])

    def choose_popular_table(self, server: str | None = None) -> Table:
        """Return a table of `server`, or of any server. The distribution is log-uniform, so a few become hubs."""
        tables = self.tables_by_server[server] if server else self.all_tables
        return tables[int(len(tables) ** self.rng.random()) - 1]
