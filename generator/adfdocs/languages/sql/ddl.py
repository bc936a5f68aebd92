"""CREATE, ALTER, DROP, TRUNCATE and renames.

If a table is built only to be renamed over another, its lineage is attributed to the final name.
"""

import re
from dataclasses import replace

from adfdocs.languages.relation import Relation
from adfdocs.languages.sql.alterations import ColumnChange, apply_column_changes, parse_alteration
from adfdocs.languages.sql.column_positions import (
    create_empty_copy,
    drop_unknown_columns,
    get_positional_columns,
    has_wildcard,
    rename_by_position,
    replace_source_table,
)
from adfdocs.languages.sql.definitions import FieldDefinition, SqlDefinition, parse_definition
from adfdocs.languages.sql.external_sources import resolve_table_files, scan_external_table
from adfdocs.languages.sql.inserts import insert_by_name
from adfdocs.languages.sql.queries import is_empty_query
from adfdocs.languages.sql.runtime import Runtime, create_empty_relation
from adfdocs.languages.sql.syntax.lexer import (
    TokenKind,
    Tokens,
    find_keyword,
    get_token,
    has_keyword,
    skip_keywords,
    split_tokens,
)
from adfdocs.languages.sql.syntax.names import QualifiedName, read_name
from adfdocs.languages.sql.syntax.nodes import Routine, SqlError, Statement
from adfdocs.model.locations import Location
from adfdocs.model.placeholders import has_placeholders

# After `CREATE TABLE ... AS`, these keywords start something other than a query.
_NON_QUERY_KEYWORDS = ("CLONE", "COPY", "FILETABLE", "NODE", "EDGE", "INPUTFORMAT")

_STAGING_NAME_PATTERN = re.compile(
    r"(?i)(?<![a-z])(new|next|te?mp|stg|stag(e|ed|ing)|swap|shadow|load|wo?rk|build)(?![a-z])"
)


def execute_create(runtime: Runtime, tokens: Tokens) -> None:
    definition = parse_definition(Statement(tokens, 1))
    if definition is None:
        type_index = skip_keywords(tokens, 1, ("OR", "REPLACE", "ALTER"))
        object_type = get_token(tokens, type_index).word
        if object_type in ("TASK", "PIPE"):
            name = ".".join(read_name(tokens, skip_keywords(tokens, type_index + 1, ("IF", "NOT", "EXISTS")))[0])
            runtime.add_diagnostic("opaque-code", f"The lineage of the {object_type.lower()} `{name}` is not traced.")
        return
    if definition.kind == "stream":
        base_name = read_name(definition.options, find_keyword(definition.options, ("TABLE", "VIEW")) + 1)[0]
        runtime.record_write(runtime.resolve_location(definition.name), runtime.read_relation(base_name))
        return
    if definition.kind not in ("table", "view"):
        kind = "" if definition.kind == "synonym" else definition.kind
        runtime.created_objects[kind, runtime.resolve_location(definition.name)] = definition
        return
    relation = trace_definition_query(runtime, definition)
    if definition.is_temporary:
        _create_temporary_table(runtime, definition, relation)
    elif relation is not None:
        create_from_query(runtime, definition, relation)
    else:
        location = runtime.resolve_location(definition.name)
        columns = definition.columns or tuple(
            FieldDefinition(column.name) for column in _build_empty_table(runtime, definition).columns
        )
        # After IF NOT EXISTS, the table may already contain rows.
        _register_table(
            runtime, location, replace(definition, columns=columns), is_new=find_keyword(tokens, ("IF",)) > 5
        )
        if files := resolve_table_files(runtime, definition):
            runtime.record_write(location, scan_external_table(files, definition))


def _create_temporary_table(runtime: Runtime, definition: SqlDefinition, query_relation: Relation | None) -> None:
    """Create the temporary table `definition` from its files, else from `query_relation`, else without rows."""
    files = resolve_table_files(runtime, definition)
    if files:
        relation = scan_external_table(files, definition)
    else:
        relation = query_relation or _build_empty_table(runtime, definition)
    if is_empty_query(definition.query_tokens):
        relation = create_empty_copy(relation)
    runtime.create_temporary_table(definition.name[-1], relation)
    if not files and query_relation is None:
        runtime.literal_tables[definition.name[-1].lower()] = []


def register_routine(runtime: Runtime, node: Routine) -> None:
    """Register the routine `node` without executing it, so that the same script can call it."""
    if definition := parse_definition(node):
        is_procedure = definition.kind == "procedure"
        kind = "" if is_procedure else definition.kind
        runtime.created_objects[kind, runtime.resolve_location(definition.name, is_procedure)] = definition


def trace_definition_query(runtime: Runtime, definition: SqlDefinition) -> Relation | None:
    """Return the rows that `definition` selects or clones, or None for a table that starts empty."""
    if definition.query_tokens:
        relation = runtime.trace_query(definition.query_tokens)
        names = [column.name for column in definition.columns]
        return rename_by_position(relation, names) if names else relation
    options = definition.options
    as_index = find_keyword(options, ("AS",))
    word_after_as = get_token(options, as_index + 1).word
    is_table_option = get_token(options, as_index - 1).word == "STORED" or word_after_as in _NON_QUERY_KEYWORDS
    if definition.kind == "view" or (word_after_as and not is_table_option and not definition.columns):
        raise SqlError("a query was expected")
    clone_index = find_keyword(options, ("CLONE", "COPY"))
    if clone_index < len(options) and get_token(options, clone_index + 1).word != "GRANTS":
        return runtime.read_relation(read_name(options, skip_keywords(options, clone_index + 1, ("OF",)))[0])
    return None


def _build_empty_table(runtime: Runtime, definition: SqlDefinition) -> Relation:
    """Return an empty relation with the columns that `definition` lists or copies with LIKE."""
    options = definition.options
    tokens = options[0].children if get_token(options, 0).kind is TokenKind.GROUP else options
    if get_token(tokens, 0).word == "LIKE":
        names = runtime.list_insertable_columns(read_name(tokens, 1)[0])
        return create_empty_relation([FieldDefinition(name) for name in names])
    return create_empty_relation(definition.columns)


def create_from_query(runtime: Runtime, definition: SqlDefinition, relation: Relation) -> None:
    """Create the permanent object `definition` from `relation`, for CREATE TABLE AS, CREATE VIEW and SELECT INTO."""
    columns: tuple[FieldDefinition, ...] = ()
    if not has_wildcard(get_positional_columns(relation)):
        columns = tuple(
            FieldDefinition(column.name, column.data_type) for column in drop_unknown_columns(relation).columns
        )
    location = runtime.resolve_location(definition.name)
    _register_table(runtime, location, replace(definition, columns=columns, query_tokens=()), is_new=True)
    if is_empty_query(definition.query_tokens):
        runtime.record_reads(relation)
    else:
        insert_by_name(runtime, definition.name, relation)


def _register_table(runtime: Runtime, location: Location, definition: SqlDefinition, is_new: bool) -> None:
    if any(has_placeholders(column.name) for column in definition.columns) or location.is_dynamic:
        definition = replace(definition, columns=())
    runtime.created_objects["", location] = definition
    if is_new:
        runtime.rebuilt_tables.add(location)


def execute_drop(runtime: Runtime, tokens: Tokens) -> None:
    type_index = skip_keywords(tokens, 1, ("EXTERNAL", "TEMPORARY", "MATERIALIZED"))
    if get_token(tokens, type_index).word not in ("TABLE", "VIEW"):
        return
    for item in split_tokens(tokens[skip_keywords(tokens, type_index + 1, ("IF", "EXISTS")) :]):
        name = read_name(item)[0]
        if slot := runtime.find_temporary_slot(name):
            slot.relations.pop(slot.key, None)
        elif (location := runtime.resolve_location(name)) in runtime.swap_backups:
            _discard_swap_backup(runtime, location)
        else:
            runtime.removed_tables[location] = None


def execute_truncate(runtime: Runtime, tokens: Tokens) -> None:
    for item in split_tokens(tokens[skip_keywords(tokens, 1, ("TABLE", "IF", "EXISTS", "ONLY")) :]):
        runtime.clear_table(read_name(item)[0])


def execute_alter(runtime: Runtime, tokens: Tokens) -> None:
    object_type = get_token(tokens, 1).word
    name, index = read_name(tokens, skip_keywords(tokens, 2, ("IF", "EXISTS", "ONLY")))
    action = get_token(tokens, index).word
    if object_type == "SCHEMA" and action == "TRANSFER":
        name_index = index + 3 if get_token(tokens, index + 2).word == "::" else index + 1  # Skip `OBJECT::`.
        old_name = read_name(tokens, name_index)[0]
        _move_rows(runtime, old_name, (*name, *old_name[-1:]))
    elif object_type not in ("TABLE", "VIEW"):
        return
    elif action == "RENAME" and get_token(tokens, index + 1).word == "TO":
        rename_table(runtime, name, read_name(tokens, index + 2)[0])
    elif action == "SWITCH":
        target_name = read_name(tokens, find_keyword(tokens, ("TO",), index) + 1)[0]
        _move_rows(runtime, name, target_name, is_source_kept=True)
    elif action == "EXCHANGE":
        _exchange_partition(runtime, name, read_name(tokens, find_keyword(tokens, ("TABLE",), index) + 1)[0])
    elif action == "ATTACH" and get_token(tokens, index + 1).word == "PARTITION":
        _move_rows(runtime, read_name(tokens, index + 2)[0], name, is_source_kept=True)
    elif action == "SWAP":
        _swap_tables(runtime, name, read_name(tokens, index + 2)[0])
    elif object_type == "VIEW":
        execute_create(runtime, tokens)
    elif (alteration := parse_alteration(tokens)) and alteration.changes:
        _alter_columns(runtime, name, alteration.changes)


def _exchange_partition(runtime: Runtime, partitioned_table: QualifiedName, other_table: QualifiedName) -> None:
    """Move the rows of `other_table` into `partitioned_table`, or the reverse if the code left `other_table` empty."""
    location = runtime.resolve_location(other_table)
    if location in runtime.rebuilt_tables and all(write.target != location for write in runtime.effects.writes):
        _move_rows(runtime, partitioned_table, other_table, is_source_kept=True)
    else:
        _move_rows(runtime, other_table, partitioned_table, is_source_kept=True)


def _swap_tables(runtime: Runtime, left: QualifiedName, right: QualifiedName) -> None:
    """Move the rows of whichever of `left` and `right` is the staging table to the other.

    SWAP is symmetric, so the staging table is the one that was just rebuilt, or else the one with a staging name.
    """

    def rank_as_staging_table(name: QualifiedName) -> tuple[bool, bool]:
        is_rebuilt = runtime.resolve_location(name) in runtime.rebuilt_tables
        return is_rebuilt, _STAGING_NAME_PATTERN.search(".".join(name)) is not None

    left_rank, right_rank = rank_as_staging_table(left), rank_as_staging_table(right)
    if left_rank > right_rank:
        _move_rows(runtime, left, right)
    elif right_rank > left_rank:
        _move_rows(runtime, right, left)
    else:
        runtime.effects.reads += runtime.resolve_location(left), runtime.resolve_location(right)
        message = f"Cannot determine whether {left[-1]} or {right[-1]} is the staging table of the SWAP."
        runtime.add_diagnostic("unparsed-code", message)


def _alter_columns(runtime: Runtime, name: QualifiedName, changes: tuple[ColumnChange, ...]) -> None:
    if slot := runtime.find_temporary_slot(name):
        rows = runtime.read_relation(name)
        for old_name, column in changes:
            if column is None:
                rows = rows.drop_columns([old_name])
            elif not old_name:
                rows = rows.derive_columns(create_empty_relation([column]).columns)
            elif old_name.lower() != column.name.lower():
                rows = rows.rename_column(old_name, column.name)
        slot.relations[slot.key] = rows
    elif table := runtime.created_objects.get(("", runtime.resolve_location(name))):
        table.columns = apply_column_changes(table.columns, changes)


def execute_rename(runtime: Runtime, tokens: Tokens) -> None:
    """Execute `RENAME OBJECT a TO b` or `RENAME TABLE a TO b, c TO d`."""
    if get_token(tokens, 1).word != "DATABASE" and not has_keyword(tokens, ("COLUMN",)):
        for item in split_tokens(tokens[skip_keywords(tokens, 1, ("OBJECT", "TABLE", "::")) :]):
            rename_table(runtime, read_name(item)[0], read_name(item, find_keyword(item, ("TO",)) + 1)[0])


def rename_table(runtime: Runtime, old_name: QualifiedName, new_name: QualifiedName) -> None:
    """Rename `old_name` to `new_name`. An unqualified `new_name` keeps the old schema, except in Snowflake."""
    if len(new_name) == 1 and runtime.dialect != "snowflake":
        new_name = (*old_name[:-1], *new_name)
    _move_rows(runtime, old_name, new_name)


def _move_rows(
    runtime: Runtime, source_name: QualifiedName, target_name: QualifiedName, is_source_kept: bool = False
) -> None:
    """Record that all rows of `source_name` become the rows of `target_name`.

    If `is_source_kept`, as after SWITCH, the source table still exists and other code may read it.
    """
    if slot := runtime.find_temporary_slot(source_name):
        target_key = target_name[-1].lower() if target_name else ""
        runtime.state.temporary_tables[target_key] = slot.relations.pop(slot.key, Relation())
        return
    source, target = runtime.resolve_location(source_name), runtime.resolve_location(target_name)
    removed_tables = runtime.removed_tables
    if is_source_kept:
        is_staging_table = ("", source) in runtime.created_objects
    else:
        is_staging_table = source in runtime.rebuilt_tables or target in removed_tables
    if source in runtime.swap_backups:  # The previous rows of a swap are renamed for reuse by the next swap.
        _discard_swap_backup(runtime, source)
    elif is_staging_table and any(write.target == source for write in runtime.effects.writes):
        _retarget_effects(runtime, source, target)
    elif removed_tables.get(source) != target:  # If equal, another clause of an IF has recorded the same move.
        runtime.record_write(target, runtime.scan_table(source))
        if target not in removed_tables:
            runtime.swap_backups.add(target)
    removed_tables[source] = target


def _discard_swap_backup(runtime: Runtime, backup: Location) -> None:
    runtime.swap_backups.remove(backup)
    runtime.effects.writes[:] = [write for write in runtime.effects.writes if write.target != backup]


def _retarget_effects(runtime: Runtime, source: Location, target: Location) -> None:
    """Rewrite the recorded effects as if the code had built `target` instead of `source`."""
    effects = runtime.effects
    for index, write in enumerate(effects.writes):
        new_target = target if write.target == source else write.target
        effects.writes[index] = write._replace(target=new_target, rows=replace_source_table(write.rows, source, target))
    effects.reads[:] = [table for table in effects.reads if table != source]
    effects.clears[:] = [table for table in effects.clears if table != source]
    runtime.rebuilt_tables.discard(source)
    if definition := runtime.created_objects.pop(("", source), None):
        runtime.created_objects["", target] = definition
