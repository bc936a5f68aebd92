"""Synapse lake databases: the columns of their tables, and the directories that store their rows."""

from adfdocs.languages.effects import Effects
from adfdocs.languages.relation import Relation
from adfdocs.lineage.activities.database_directories import DatabaseDirectories, iter_database_paths
from adfdocs.lineage.context.catalog_builder import Actor
from adfdocs.lineage.context.resolution import ResolutionContext
from adfdocs.lineage.stores.store import Store, resolve_url_location
from adfdocs.model.definitions import CodeFile, Factory
from adfdocs.model.locations import Location
lazy from adfdocs.languages.sql.interpreter import SqlInterpreter


def create_lake_store(factory: Factory) -> Store:
    """Return the store of the lake databases in the Synapse workspace `factory`."""
    return Store.from_address("spark", f"~{factory.name}")


def record_lake_tables(resolution: ResolutionContext) -> None:
    """Add the workspace's definition of each lake database, and of each table that an activity accesses."""
    for factory in resolution.sources.factories:
        for code_file in factory.code:
            if code_file.language != "hive":
                continue
            store = create_lake_store(factory)
            if not code_file.name:
                for database, path in iter_database_paths(code_file.text):
                    directory = resolve_url_location(path)
                    resolution.get_service(DatabaseDirectories).add_directory(store, database, directory)
                continue
            table = store.resolve_table([code_file.database, code_file.name])
            if table.key in resolution.catalog_builder.tables:
                _record_table_definition(resolution, store, table, code_file)


def _record_table_definition(resolution: ResolutionContext, store: Store, table: Location, code_file: CodeFile) -> None:
    """Record the columns and the directory that the CREATE TABLE statement in `code_file` defines for `table`."""
    interpreter = SqlInterpreter(store)
    entry = resolution.catalog_builder.get_or_add_table(table)
    interpreter.run_script(code_file.text)
    entry.file = code_file.file
    resolution.catalog_builder.declare_columns(
        table, ((column.name, column.type) for column in interpreter.get_columns(table))
    )
    effects = interpreter.effects
    if entry.is_written:  # A table that is written is upstream of its directory, not downstream.
        directories = [*write.rows.tables for write in effects.writes]
        effects = Effects()
        for directory in directories:
            effects.add_write(directory, Relation.scan_table(table))
    resolution.catalog_builder.record_effects(effects, Actor(None))
