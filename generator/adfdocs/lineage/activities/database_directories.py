"""Links between a Spark table and its directory below the `LOCATION` of its database."""

import re
from collections import defaultdict
from collections.abc import Iterator

from adfdocs.languages.effects import Effects, Write
from adfdocs.languages.relation import Relation
from adfdocs.lineage.context.catalog_builder import Actor
from adfdocs.lineage.context.resolution import ResolutionContext
from adfdocs.lineage.stores.store import Store
from adfdocs.model.locations import Location
from adfdocs.model.placeholders import has_placeholders

# Unity Catalog's `MANAGED LOCATION` does not match, because the directories below it are named by IDs.
_CREATE_DATABASE = re.compile(
    r"""\bCREATE\s++(?:DATABASE|SCHEMA)\s++(?:IF\s++NOT\s++EXISTS\s++)?(?P<name>[^\s;]++)\s++"""
    r"""(?:COMMENT\s++(?:'[^']*+'|"[^"]*+")\s++)?LOCATION\s++(?:'(?P<single>[^']++)'|"(?P<double>[^"]++)")""",
    re.I,
)
_CREATE_DATABASE_HINT = re.compile(r"create (?:database|schema) ")
_SQL_COMMENT_LINE = re.compile(r"^[ \t]*+--.*", re.M)


def can_create_database(notebook_text: str) -> bool:
    """Return whether `notebook_text` may create a database with a location."""
    text = notebook_text.lower()
    return "location" in text and _CREATE_DATABASE_HINT.search(text) is not None


def iter_database_paths(sql_text: str) -> Iterator[tuple[str, str]]:
    """Yield the lower-case name and the path of each database that `sql_text` creates with a location."""
    for match in _CREATE_DATABASE.finditer(_SQL_COMMENT_LINE.sub("", sql_text)):
        name, path = match["name"].replace("`", "").lower(), match["single"] or match["double"]
        if not has_placeholders(name) and "$" not in name + path:
            yield name, path.rstrip("/")


class DatabaseDirectories:
    """The directory of each database that the inputs define, by the technology and address of its metastore."""

    def __init__(self, resolution: ResolutionContext) -> None:
        self.searched_metastores: set[Store] = set()  # Those for which the setup notebooks have been interpreted.
        self._directories: defaultdict[tuple[str, str, str], set[Location]] = defaultdict(set)

    @property
    def is_empty(self) -> bool:
        return not self._directories

    def add_directory(self, metastore: Store, database: str, directory: Location | None) -> None:
        """Record `directory` for `database`, unless it is unknown."""
        if directory and not directory.is_dynamic:
            self._directories[metastore.technology, metastore.address, database].add(directory)

    def get_table_directory(self, table: Location) -> Location | None:
        """Return the default directory of `table`; None unless its database has exactly one known directory."""
        database = ".".join(filter(None, (table.database, table.schema))).lower()
        directories = self._directories.get((table.technology, table.address, database), ())
        if len(directories) != 1 or table.is_dynamic or table.subtype != "table":
            return None
        (parent,) = directories
        return Location.from_path(parent.technology, parent.address, f"{parent.path}/{table.name.lower()}")


def link_database_directories(resolution: ResolutionContext) -> None:
    """Link each table to its default directory, if an activity accesses that directory by its path."""
    builder, directories = resolution.catalog_builder, resolution.get_service(DatabaseDirectories)
    if directories.is_empty:
        return
    effects = Effects()
    for entry in builder.tables.values():
        directory = directories.get_table_directory(entry.location)
        # A lake table with a definition has the directory that the definition gives it.
        if directory and directory.key in builder.tables and not entry.file:
            source, target = (entry.location, directory) if entry.is_written else (directory, entry.location)
            effects.writes.append(Write(target, Relation.scan_table(source), is_inferred=True))
    builder.record_effects(effects, Actor(None))
