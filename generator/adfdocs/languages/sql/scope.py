"""Resolution of column names within one SELECT."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from adfdocs.languages.relation import Column, Origin, Relation, merge_columns
from adfdocs.languages.sql.column_positions import WILDCARD_COLUMN, has_wildcard
from adfdocs.model.placeholders import has_placeholders

PSEUDO_COLUMNS = frozendict(
    tsql={"current_user", "system_user", "session_user", "user", "$identity", "$rowguid", "$action", "default"},
    oracle={"rownum", "rowid", "level", "user", "sysdate", "systimestamp", "ora_rowscn", "sqlerrm", "sqlcode"},
    snowflake={"metadata$filename", "metadata$file_row_number", "metadata$action", "sqlerrm", "sqlcode"},
    bigquery={"_table_suffix", "_partitiontime", "_partitiondate"},
)


class TableSource:
    """One item of a FROM clause, which any of `names` can qualify."""

    def __init__(
        self,
        names: Iterable[str],
        relation: Relation,
        fallback_column: Column | None = None,
        is_permanent: bool = False,
    ) -> None:
        self.names = [name.lower() for name in names if name]
        self.relation = relation
        self.fallback_column = fallback_column  # The lineage of every unlisted column, as for a table function.
        self.is_permanent = is_permanent  # If so, the definition comes from a file and may be out of date.
        self.columns_by_name = relation.index_columns()

    @property
    def star_columns(self) -> tuple[Column, ...]:
        """The columns that `*` expands to."""
        columns = self.relation.columns
        return (WILDCARD_COLUMN, *columns) if self.relation.unlisted_columns and not has_wildcard(columns) else columns

    def can_have_unlisted_column(self, key: str) -> bool:
        if self.fallback_column is not None or "*" in self.columns_by_name:
            return True
        return any(key not in unlisted.excluded_names for unlisted in self.relation.unlisted_columns)

    def resolve_column(self, name: str) -> Column | None:
        """Return the column `name`, or None if it could come from more than one table."""
        key = name.lower()
        if key in self.columns_by_name:
            return self.columns_by_name[key]
        if self.fallback_column is not None:
            return self.fallback_column.copy_with_name(name)
        candidates = {
            unlisted.tables for unlisted in self.relation.unlisted_columns if key not in unlisted.excluded_names
        }
        if len(candidates) > 1:
            return None
        fallback_tables = self.relation.tables if self.is_permanent else ()
        tables = candidates.pop() if candidates else fallback_tables
        return Column(name, frozenset(Origin(table, name) for table in tables if not has_placeholders(name)))


@dataclass(slots=True)
class SelectScope:
    parent: SelectScope | None = None
    ctes: dict[str, Relation] = field(default_factory=dict)
    sources: list[TableSource] = field(default_factory=list)
    aliases: dict[str, Column] = field(default_factory=dict)  # Select list aliases, added when they become visible.
    using_columns: set[str] = field(default_factory=set)  # The columns of `JOIN ... USING`.
    qualified_columns: set[tuple[str, str]] = field(default_factory=set)  # Each `t.c` in the query proves `t` has `c`.
    windows: dict[str, object] = field(default_factory=dict)

    def create_child(self) -> SelectScope:
        return SelectScope(self, self.ctes)

    def find_source(self, name: str) -> TableSource | None:
        """Return the source that `name` qualifies, in this scope or an enclosing one."""
        key = name.lower()
        for source in self.sources:
            if key in source.names:
                return source
        return self.parent.find_source(name) if self.parent else None

    def has_listed_column(self, name: str) -> bool:
        return any(name.lower() in source.columns_by_name for source in self.sources)

    def resolve_unqualified_column(self, name: str) -> Column | None:
        """Return the column `name`, or None if it could come from more than one table."""
        key = name.lower()
        candidates = self._find_candidate_sources(key)
        if key in self.aliases and not any(key in source.columns_by_name for source in candidates):
            return self.aliases[key]
        if not candidates:
            if self.parent and (self.parent.sources or self.parent.parent):
                return self.parent.resolve_unqualified_column(name)
            candidates = self.sources if len(self.sources) == 1 else []
        columns = [source.resolve_column(name) for source in candidates]
        if len(columns) == 1:
            return columns[0]
        if key in self.using_columns or len({column and column.origins for column in columns}) < 2:
            return merge_columns(name, columns) if None not in columns else None
        return None

    def _find_candidate_sources(self, key: str) -> Sequence[TableSource]:
        """Return the sources that may provide the column `key`, preferring those that are known to have it."""
        certain = [source for source in self.sources if key in source.columns_by_name]
        possible = [
            source
            for source in self.sources
            if key not in source.columns_by_name and source.can_have_unlisted_column(key)
        ]
        if key in self.using_columns and len(self.sources) == 2:
            return certain + possible
        if certain or len(possible) < 2:
            return certain or possible
        proven = [source for source in possible if any((name, key) in self.qualified_columns for name in source.names)]
        return proven or possible
