"""Lookup of the `lineage` setting by activity or procedure, and removal of the unresolved effects that it replaces."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from adfdocs.config import DeclaredLineage
from adfdocs.languages.effects import Effects, Write
from adfdocs.languages.relation import Relation
from adfdocs.lineage.context.resolution import ResolutionContext
from adfdocs.model.findings import FINDING_RULES
from adfdocs.model.locations import Location
from adfdocs.support.wildcards import compile_wildcard_pattern

_Name = tuple[str, ...]  # The lower-case segments of a key: factory, pipeline and activity, or one procedure name.
_IDENTIFIER_QUOTES = re.compile(r'[\[\]"`]')


class _KeyPattern(NamedTuple):
    name: _Name
    segment_patterns: tuple[re.Pattern[str], ...]

    def is_match(self, name: _Name) -> bool:
        return len(name) == len(self.name) and all(map(re.Pattern.match, self.segment_patterns, name, strict=True))


class DeclarationIndex:
    """The entries of `lineage`. A key with `/` selects activities, and any other key selects procedures.

    `*` matches any text within one segment of a key. An exact key takes precedence over a pattern, and a pattern
    with more literal characters over one with fewer.
    """

    def __init__(self, resolution: ResolutionContext) -> None:
        entries = resolution.settings.lineage
        self._declarations = {
            parse_key(key): entry if isinstance(entry, list) else [entry] for key, entry in entries.items()
        }
        pattern_names = (name for name in self._declarations if any("*" in segment for segment in name))
        self._patterns = [
            _KeyPattern(name, tuple(map(compile_wildcard_pattern, name)))
            for name in sorted(pattern_names, key=lambda name: -len("".join(name).replace("*", "")))
        ]
        self._procedure_declarations: dict[Location, list[DeclaredLineage] | None] = {}
        self.declared_activity_uris: set[str] = set()

    def find_activity_declarations(self, factory: str, pipeline: str, activity: str) -> list[DeclaredLineage] | None:
        """Return the declarations that apply to `activity`, or None if no key selects it."""
        return self._find_declarations(list_activity_names(factory, pipeline, activity))

    def find_procedure_declarations(self, procedure: Location | None) -> list[DeclaredLineage] | None:
        """Return the declarations that apply to `procedure`, or None if no key selects it."""
        if procedure is None:
            return None
        if procedure not in self._procedure_declarations:
            self._procedure_declarations[procedure] = self._find_declarations(list_procedure_names(procedure))
        return self._procedure_declarations[procedure]

    def is_key_used(self, key: str, names: set[_Name]) -> bool:
        """Return whether the `lineage` key `key` selects any of `names`."""
        name = parse_key(key)
        patterns = [pattern for pattern in self._patterns if pattern.name == name]
        return name in names or any(pattern.is_match(other) for pattern in patterns for other in names)

    def _find_declarations(self, names: list[_Name]) -> list[DeclaredLineage] | None:
        for name in names:
            if name in self._declarations:
                return self._declarations[name]
        for pattern in self._patterns:
            if any(map(pattern.is_match, names)):
                return self._declarations[pattern.name]
        return None


def parse_key(key: str) -> _Name:
    """Return the normalized segments of a `lineage` key. A procedure name loses its identifier quotes."""
    if "/" not in key:
        key = _IDENTIFIER_QUOTES.sub("", key)
    return tuple(segment.strip() for segment in key.lower().split("/"))


def list_activity_names(factory: str, pipeline: str, activity: str) -> list[_Name]:
    """Return the names by which a key can select `activity`, most specific first."""
    return [parse_key(f"{factory}/{pipeline}/{activity}"), parse_key(f"{pipeline}/{activity}")]


def list_procedure_names(procedure: Location) -> list[_Name]:
    """Return the names by which a key can select `procedure`, most specific first."""
    parts = [part.lower() for part in (procedure.database, procedure.schema, procedure.name) if part]
    return [(procedure.key,), *((".".join(parts[start:]),) for start in range(len(parts)))]


def remove_unresolved_effects(effects: Effects, is_declared: Callable[[Location | None], bool]) -> Effects:
    """Return `effects` without the dynamic tables and the diagnostics of code whose lineage is declared.

    `is_declared` takes the procedure that contains the code, or None for the activity as a whole.
    """
    remaining = Effects(reads=list(effects.reads), clears=effects.clears, calls=effects.calls)
    if is_declared(None):
        remaining.reads, remaining.clears = _keep_static(effects.reads), _keep_static(effects.clears)
        remaining.calls = [call for call in effects.calls if not call.procedure.is_dynamic]
    for write in effects.writes:
        static_sources = _keep_static(write.rows.get_sorted_tables())
        is_resolved = not write.target.is_dynamic and len(static_sources) == len(write.rows.tables)
        if is_resolved or not is_declared(write.procedure):
            remaining.writes.append(write)
        elif write.target.is_dynamic:
            remaining.reads += static_sources
        else:
            rows = Relation(tables=frozenset(static_sources))
            remaining.writes.append(Write(write.target, rows, write.procedure, write.is_inferred))
    remaining.diagnostics = [
        diagnostic
        for diagnostic in effects.diagnostics
        if not (FINDING_RULES[diagnostic.code].is_declarable and is_declared(diagnostic.procedure))
    ]
    return remaining


def _keep_static(locations: Iterable[Location]) -> list[Location]:
    return [location for location in locations if not location.is_dynamic]
