"""The objects that activities' scripts create. A script is interpreted only when one of its names is requested."""

import copy
import re
from collections import defaultdict
from collections.abc import Iterable

from adfdocs.languages.sql.definitions import SqlDefinition
from adfdocs.languages.sql.interpreter import SqlInterpreter
from adfdocs.languages.sql.library import DefinitionMatch, SqlLibrary, find_object_names
from adfdocs.languages.sql.runtime import Database
from adfdocs.model.locations import Location

_Script = tuple[Database, str]  # A database and the SQL text that is executed on it.
_CreatedObjects = dict[tuple[str, Location], SqlDefinition]


class ScriptObjects:
    def __init__(self, scripts: Iterable[_Script], library: SqlLibrary) -> None:
        self._library = copy.copy(library)  # The copy has only the files, so no script depends on another.
        self._library.view_columns = {}
        self._objects_by_script: dict[_Script, _CreatedObjects] = {}
        self.scripts_by_name: dict[str, list[_Script]] = defaultdict(list)  # By each name they appear to define.
        for database, text in scripts:
            for name in find_object_names(text):
                self.scripts_by_name[name].append((database, text))

    def find_definition(self, location: Location, kind: str) -> DefinitionMatch | None:
        """Return the definition of `location`, or None if scripts disagree or one alters what another created."""
        name = location.name.lower()
        definitions = []
        for database, text in self.scripts_by_name.get(name, ()):
            if definition := self._get_created_objects(database, text).get((kind, location)):
                definitions.append(definition)
            elif re.search(rf"(?i)\bALTER\s+TABLE\s+\S*\b{re.escape(name)}\W*\s(ADD|DROP|RENAME)\b", text):
                return None
        signatures = {
            (tuple(column.name.lower() for column in definition.columns), " ".join(definition.text.split()))
            for definition in definitions
        }
        return DefinitionMatch(definitions[0], location.has_hidden_address) if len(signatures) == 1 else None

    def _get_created_objects(self, database: Database, text: str) -> _CreatedObjects:
        if (database, text) not in self._objects_by_script:
            interpreter = SqlInterpreter(database, self._library)
            interpreter.can_prune_branches = False
            interpreter.run_script(text)
            self._objects_by_script[database, text] = interpreter.created_objects
        return self._objects_by_script[database, text]
