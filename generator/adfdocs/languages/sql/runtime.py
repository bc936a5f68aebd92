"""The context in which statements execute: the current frame, name resolution, and the recording of effects."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from adfdocs.languages.effects import Diagnostic, Effects, Write
from adfdocs.languages.relation import Column, Relation
from adfdocs.languages.sql.column_positions import (
    IDENTITY_EXPRESSION,
    OPAQUE_RELATION,
    create_empty_copy,
    drop_unknown_columns,
    get_positional_columns,
    has_wildcard,
    union_by_name,
)
from adfdocs.languages.sql.definitions import FieldDefinition, SqlDefinition
from adfdocs.languages.sql.library import DefinitionMatch, SqlLibrary
from adfdocs.languages.sql.name_scopes import CASE_FOLDS, get_stored_name
from adfdocs.languages.sql.state import Environment, ExecutionState, LiteralRow
from adfdocs.languages.sql.syntax.lexer import Tokens
from adfdocs.languages.sql.syntax.names import QualifiedName, get_variable_key, read_name
from adfdocs.languages.sql.syntax.nodes import Nodes, SqlError
from adfdocs.model.locations import Location
from adfdocs.model.placeholders import has_placeholders

_EMPTY_RELATION = Relation()
_FILE_FORMATS = frozenset(["delta", "parquet", "csv", "json", "orc", "avro", "text", "binaryfile"])
_TEMPORARY_SCHEMAS = frozenset(["global_temp", "pg_temp", "_session", "session"])


class Database(Protocol):
    """Resolves the names and URLs in the code of one connection to locations."""

    @property
    def dialect(self) -> str: ...
    def resolve_table(self, parts: Sequence[str]) -> Location: ...
    def resolve_procedure(self, parts: Sequence[str]) -> Location: ...
    def resolve_url(self, url: str) -> Location | None: ...
    def use_database(self, database: str) -> Database: ...


@dataclass(slots=True)
class RoutineFrame:
    """The call frame of one script, procedure, function or dynamic SQL batch."""

    database: Database
    schema: str = ""  # Empty for the database's default schema.
    server: str = ""  # The linked server that executes the code, if any.
    procedure: Location | None = None
    definition: SqlDefinition | None = None
    is_inferred: bool = False
    file: str | None = None
    line: int | None = None
    has_line_numbers: bool = True  # False for dynamic SQL, whose errors are reported at the line that executes it.
    current_statement: Tokens = ()
    return_environments: list[Environment] = field(default_factory=list)  # Of the paths that have reached a RETURN.
    defaulted_parameters: set[str] = field(default_factory=set)  # The keys of the parameters that the call omitted.
    created_temporary_tables: set[str] = field(default_factory=set)
    return_value: Relation | None = None
    search_path: tuple[str, ...] = ()  # The schemas that the code selected for unqualified names; overrides `schema`.
    has_goto: bool = False  # If so, the code after a RETURN may still be reachable.

    def create_dynamic_frame(self, database: Database, schema: str, server: str) -> RoutineFrame:
        """Return the frame for dynamic SQL that this frame executes in `database` and `schema`, on `server`."""
        return RoutineFrame(
            database,
            schema,
            server,
            self.procedure,
            is_inferred=self.is_inferred,
            file=self.file,
            line=self.line,
            has_line_numbers=False,
            search_path=self.search_path,
        )


class TemporarySlot(NamedTuple):
    """The dictionary entry for a temporary table or table variable. `key` may not be in `relations` yet."""

    relations: dict[str, Relation]
    key: str


class Runtime(ABC):
    """The interface of `SqlInterpreter` that statement handlers use."""

    def __init__(self, database: Database, library: SqlLibrary | None = None, dialect: str | None = None) -> None:
        self.dialect = database.dialect if dialect is None else dialect
        self.library = library or SqlLibrary()
        self.effects = Effects()
        self.can_prune_branches = True  # False if known values may differ between deployments.
        self.frame, self.state = RoutineFrame(database), ExecutionState()
        # The objects that the executed code defined, by kind and location.
        # The kind is empty for tables, views, synonyms and procedures.
        self.created_objects: dict[tuple[str, Location], SqlDefinition] = {}
        self.rebuilt_tables: set[Location] = set()  # Created or cleared by the code, so it wrote all of their rows.
        self.removed_tables: dict[Location, Location | None] = {}  # To the new name if renamed, or None if dropped.
        self.swap_backups: set[Location] = set()  # Tables that contain the previous rows after a swap.
        self.literal_tables: dict[str, list[LiteralRow]] = {}  # Temporary tables that contain only literals.
        self.literal_cursors: dict[str, list[LiteralRow] | None] = {}  # None if a cursor's rows are not literals.
        self.literal_row_variables: set[str] = set()  # The variables that the current loop sets from literal rows.
        self.loop_counters: set[str] = set()  # The variables that the enclosing loops increment.
        self.loop_depth = 0
        self.record_fields: dict[str, list[str]] = {}  # The field names of PL/SQL record types and their variables.

    @abstractmethod
    def execute_nodes(self, nodes: Nodes) -> None: ...

    @abstractmethod
    def execute_statement(self, tokens: Tokens) -> Relation | None:
        """Execute the statement `tokens` and return its result set, if it has one."""

    @abstractmethod
    def trace_query(self, tokens: Tokens, source_only_index: int | None = None) -> Relation:
        """Return the relation of the SELECT `tokens`.

        Select items from `source_only_index` on cannot refer to the first table, as in the INSERT of a MERGE.
        """

    @abstractmethod
    def execute_frame(
        self, frame: RoutineFrame, nodes: Nodes, environments: list[Environment], variables: dict[str, Relation]
    ) -> ExecutionState:
        """Execute `nodes` in `frame`, with separate `environments` and `variables`, and return the final state."""

    @abstractmethod
    def call_function(self, name: QualifiedName, arguments: Sequence[Relation]) -> Relation | None:
        """Return the result of the function `name` for `arguments`, or None if its definition is unknown."""

    @abstractmethod
    def resolve_write(self, target: Location, relation: Relation) -> tuple[Location, Relation]:
        """Return `target` and `relation`, or their counterparts in the base table if `target` is an updatable view."""

    def add_diagnostic(self, code: str, message: str) -> None:
        """Record a diagnostic with `code` and `message` at the current procedure, file and line."""
        frame = self.frame
        line = frame.line if frame.file else None
        self.effects.diagnostics.append(Diagnostic(code, message, frame.procedure, frame.file, line))

    def resolve_location(self, name: QualifiedName, is_procedure: bool = False) -> Location:
        """Return the location of `name` in the current frame, without following synonyms."""
        location = self._resolve_name(name, is_procedure)
        if self.dialect not in CASE_FOLDS or location.subtype != "table" or location.is_dynamic:
            return location
        stored_name = get_stored_name(name, self.dialect)
        if stored_name.lower() == location.name.lower():
            self.library.name_log.spellings[location.key].add(stored_name)
        return self.library.name_scopes.distinguish_spelling(location, stored_name, self.dialect)

    def _resolve_name(self, name: QualifiedName, is_procedure: bool) -> Location:
        if not name:
            raise SqlError("a name was expected")
        frame = self.frame
        if len(name) == 2 and name[0].lower() in _FILE_FORMATS and "/" in name[1]:  # Spark's delta.`/a/path`.
            return self.resolve_file(name[1])
        resolve_name = frame.database.resolve_procedure if is_procedure else frame.database.resolve_table
        if frame.server and len(name) < 4:
            return resolve_name((frame.server, *("", "", *name)[-3:]))
        if len(name) == 1 and frame.search_path:
            locations = [resolve_name((schema, *name)) for schema in frame.search_path]
            return next(filter(self.find_definition, locations), locations[0]) if locations[1:] else locations[0]
        if len(name) > 1 or not frame.schema:
            return resolve_name(name)
        schema_location = resolve_name((frame.schema, *name))
        # In most dialects, an unqualified name in a view or routine refers to its schema only if the object is there.
        is_certain = frame.definition is None or self.dialect in ("snowflake", "oracle")
        return schema_location if is_certain or self.find_definition(schema_location) else resolve_name(name)

    def resolve_file(self, path: str) -> Location:
        """Return the file or directory for `path`: a URL, a UNC path, or a path on the database server."""
        if location := self.frame.database.resolve_url(path):
            return location
        if has_placeholders(path[:1]):
            return create_path_location("azure_storage", path[0], path[1:] or path)
        if path.startswith("\\\\"):
            host, _, path = path[2:].partition("\\")
            return create_path_location("file", host, path)
        server_address = self.resolve_location(("file",)).address
        return create_path_location("file", server_address, path.rpartition("://")[2].removeprefix("dbfs:"))

    def resolve_base_object(self, name: QualifiedName, is_procedure: bool = False) -> Location:
        """Return the location of `name`, or of its base object if it is a synonym."""
        location = self.resolve_location(name, is_procedure)
        match = self.find_definition(location)
        if match and match.definition.kind == "synonym" and (base_name := read_name(match.definition.options, 1)[0]):
            return self.resolve_location(base_name, is_procedure)
        return location

    def find_definition(self, location: Location, kind: str = "") -> DefinitionMatch | None:
        """Return the definition of `location` from the executed code, else the SQL files, else activities' scripts."""
        definition = self.created_objects.get((kind, location)) if self.created_objects else None
        if definition:
            return DefinitionMatch(definition)
        return self.library.find_definition(
            location, self.dialect, (kind,) if kind else ()
        ) or self.library.find_script_object(location, kind)

    def find_temporary_slot(self, name: QualifiedName) -> TemporarySlot | None:
        """Return the slot of the temporary table or table variable `name`, or None for a permanent table."""
        key = name[-1].lower() if name else ""
        if key.startswith(("@", ":")):
            return TemporarySlot(self.state.variables, get_variable_key(key))
        temporary_tables = self.state.temporary_tables
        is_known = key in temporary_tables and (len(name) == 1 or name[-2].lower() in _TEMPORARY_SCHEMAS)
        is_local = key.startswith("#") and (key in temporary_tables or not key.startswith("##"))
        return TemporarySlot(temporary_tables, key) if is_known or is_local else None

    def read_relation(self, name: QualifiedName) -> Relation:
        """Return the rows of the table, temporary table or table variable `name`."""
        slot = self.find_temporary_slot(name)
        if not slot:
            return self.scan_table(self.resolve_base_object(name))
        if slot.key not in slot.relations:
            self.add_diagnostic("opaque-code", f"The code that populates `{name[-1]}` is not among the inputs.")
        return slot.relations.get(slot.key, OPAQUE_RELATION)

    def scan_table(self, location: Location) -> Relation:
        """Return all rows of `location`, with the columns of its definition if there is one."""
        columns = [(column.name, column.type) for column in self.get_columns(location)]
        return Relation.scan_table(location, columns, is_complete=bool(columns))

    def get_columns(self, location: Location) -> tuple[FieldDefinition, ...]:
        """Return the columns of `location`, or an empty tuple unless all are known."""
        match = self.find_definition(location)
        return match.definition.columns if match else ()

    def list_insertable_columns(self, name: QualifiedName) -> list[str]:
        """Return the columns of `name` that an INSERT without a column list fills; empty if they are unknown."""
        if slot := self.find_temporary_slot(name):
            relation = slot.relations.get(slot.key, OPAQUE_RELATION)
            if has_wildcard(get_positional_columns(relation)):
                return []
            return [column.name for column in relation.columns if column.expression != IDENTITY_EXPRESSION]
        can_insert_identity = self.dialect != "tsql"
        return [
            column.name
            for column in self.get_columns(self.resolve_base_object(name))
            if not column.is_generated and (can_insert_identity or not column.is_identity)
        ]

    def create_temporary_table(self, name: str, relation: Relation) -> None:
        """Create the temporary table `name` from `relation`. It shadows a caller's table of the same name."""
        key = name.lower()
        self.state.temporary_tables[key] = relation
        self.frame.created_temporary_tables.add(key)
        self.literal_tables.pop(key, None)

    def write_relation(self, name: QualifiedName, relation: Relation) -> None:
        """Append `relation` to the table, temporary table or table variable `name`, matching columns by name."""
        if slot := self.find_temporary_slot(name):
            slot.relations[slot.key] = union_by_name(slot.relations.get(slot.key, _EMPTY_RELATION), relation)
            self.literal_tables.pop(slot.key, None)
        else:
            self.record_write(*self.resolve_write(self.resolve_base_object(name), relation))

    def record_write(self, target: Location, relation: Relation) -> None:
        self.effects.writes.append(
            Write(target, drop_unknown_columns(relation), self.frame.procedure, self.frame.is_inferred)
        )

    def clear_table(self, name: QualifiedName) -> None:
        if slot := self.find_temporary_slot(name):
            slot.relations[slot.key] = create_empty_copy(slot.relations.get(slot.key, _EMPTY_RELATION))
            if slot.key in self.literal_tables:
                self.literal_tables[slot.key] = []
        else:
            location = self.resolve_cleared_table(name)
            self.effects.clears.append(location)
            self.rebuilt_tables.add(location)

    def resolve_cleared_table(self, name: QualifiedName) -> Location:
        """Return the table that loses rows when rows are deleted from the table, synonym or view `name`."""
        return self.resolve_write(self.resolve_base_object(name), _EMPTY_RELATION)[0]

    def record_reads(self, relation: Relation) -> None:
        """Record the source tables of `relation` as read, whether or not its rows are written anywhere."""
        self.effects.reads += relation.get_sorted_tables()


def create_path_location(technology: str, address: str, path: str) -> Location:
    """Return the location of `path`. Its last segment is treated as a file name if it contains a dot."""
    directory, _, last_segment = path.replace("\\", "/").rpartition("/")
    if "." in last_segment:
        return Location.from_path(technology, address, directory, last_segment)
    return Location.from_path(technology, address, path)


def create_empty_relation(fields: Sequence[FieldDefinition]) -> Relation:
    """Return the relation of a temporary table that has the columns `fields` and no rows."""
    columns = (
        Column(column.name, expression=IDENTITY_EXPRESSION if column.is_identity or column.is_generated else None)
        for column in fields
    )
    return Relation(tuple(columns))
