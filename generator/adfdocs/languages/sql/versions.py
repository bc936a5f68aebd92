"""Selects the current definition of an object that several files define, by the paths of those files."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from adfdocs.languages.sql.definitions import SqlDefinition
from adfdocs.support.algorithms import get_common_prefix_length

_OBSOLETE_WORDS = frozenset(
    ["old", "bak", "bkp", "backup", "copy", "orig", "archive", "archived", "deprecated", "obsolete", "unused"]
) | {"rollback", "undo", "revert", "down"}
_WORD_PATTERN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_UNDO_MIGRATION_PATTERN = re.compile(r"U[\d._]+__")  # Flyway's name for the reverse of a migration.
_MIGRATION_PATTERN = re.compile(r"V[\d._]+__")
_VERSIONED_NAME_PATTERN = re.compile(r"(\D*)\d")


def get_path_parts(definition: SqlDefinition) -> tuple[str, ...]:
    return PurePosixPath(definition.file or "").parts


def is_obsolete(definition: SqlDefinition, others: Sequence[SqlDefinition]) -> bool:
    """Return whether the path of `definition` marks it as a backup or rollback, unlike one of `others`."""
    markers = _find_obsolete_markers(definition)
    return any(_find_obsolete_markers(other) < markers for other in others)


def _find_obsolete_markers(definition: SqlDefinition) -> set[str]:
    path = PurePosixPath(definition.file or "")
    words = {word.lower() for word in _WORD_PATTERN.findall(str(path))}
    if _UNDO_MIGRATION_PATTERN.match(path.name):
        words.add("undo")
    return (words & _OBSOLETE_WORDS) - {word.lower() for word in _WORD_PATTERN.findall(" ".join(definition.name))}


def is_migration_sequence(definitions: Sequence[SqlDefinition]) -> bool:
    """Return whether the paths of `definitions` first differ in a number, as `V2__a.sql` and `V10__b.sql` do."""
    paths = sorted(map(get_path_parts, definitions))
    depth = get_common_prefix_length(paths[0], paths[-1])
    matches = [_VERSIONED_NAME_PATTERN.match("".join(path[depth : depth + 1])) for path in paths]
    return all(matches) and len({match[1].lower() for match in matches if match}) == 1


def get_signature(definition: SqlDefinition) -> object:
    """Return a value that is equal for two definitions that give the same lineage."""
    if definition.kind == "table" and definition.columns and not definition.query_tokens:
        columns = tuple((column.name.lower(), column.is_identity, column.is_generated) for column in definition.columns)
        return columns, definition.external_path
    return " ".join(definition.text.lower().split())


def select_current_definition(definitions: Sequence[SqlDefinition]) -> SqlDefinition | None:
    """Return the one of the differing `definitions` that is in use, or None if their paths do not tell.

    `definitions` must be in the natural order of their paths.
    """
    current = [definition for definition in definitions if not is_obsolete(definition, definitions)]
    repeatable = [definition for definition in current if PurePosixPath(definition.file or "").name.startswith("R__")]
    current = repeatable or current  # Flyway runs repeatable migrations last.
    if len(set(map(get_signature, current))) == 1:
        return current[-1]
    if len({definition.database.lower() for definition in current}) > 1:
        return None
    if len({get_path_parts(definition)[:-1] for definition in current}) == 1:  # Migrations, and a script of them all.
        current = [entry for entry in current if _MIGRATION_PATTERN.match(get_path_parts(entry)[-1])] or current
    return current[-1] if len(current) == 1 or is_migration_sequence(current) else None


def is_later_alteration(alteration: SqlDefinition, table: SqlDefinition, namesakes: Sequence[SqlDefinition]) -> bool:
    """Return whether `alteration`, in another file, runs after `table` and is nearer to none of `namesakes`."""
    if is_obsolete(alteration, [table]):
        return False
    if is_migration_sequence([table, alteration]):
        return get_natural_sort_key(alteration.file or "") > get_natural_sort_key(table.file or "")

    def count_shared_directories(definition: SqlDefinition) -> int:
        return get_common_prefix_length(get_path_parts(definition)[:-1], get_path_parts(alteration)[:-1])

    return count_shared_directories(table) >= max(map(count_shared_directories, namesakes), default=0)


def get_natural_sort_key(path: str) -> list[str]:
    """Return a sort key for `path` that orders `V2__a.sql` before `V10__a.sql`."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path)]
