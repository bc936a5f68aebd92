"""Discovery of the Script activities that create database objects, which other activities may then use."""

import re
from collections.abc import Iterator

from adfdocs.lineage.context.activity import ActivityContext
from adfdocs.lineage.context.resolution import ResolutionContext
from adfdocs.lineage.stores.store import Store
from adfdocs.model.definitions import DefinitionKind, Sources, iter_active_activities
from adfdocs.model.json import Json, get_objects, get_text, get_value

_DDL_PATTERN = re.compile(r"\b(?:CREATE|ALTER)\s", re.I)


def find_defining_scripts(resolution: ResolutionContext) -> list[tuple[Store, str]]:
    """Return the store and text of each distinct script that contains DDL; pipeline parameters are placeholders."""
    # Binding a linked service marks it as used, so this search has a separate context.
    isolated_resolution = ResolutionContext(Sources(), resolution.settings)
    return list(dict.fromkeys(_iter_ddl_scripts(isolated_resolution, resolution.sources)))


def _iter_ddl_scripts(resolution: ResolutionContext, sources: Sources) -> Iterator[tuple[Store, str]]:
    for factory in sources.factories:
        for pipeline in factory.list_definitions(DefinitionKind.PIPELINE):
            for activity in iter_active_activities(get_objects(pipeline.properties, "activities")):
                blocks = get_objects(activity, "typeProperties", "scripts")
                if not any(map(_has_ddl, blocks)):
                    continue
                context = ActivityContext.from_definition(resolution, factory, pipeline)
                store = context.resolve_connection(activity, "AzureSql")
                separator = "\nGO\n" if store.dialect == "tsql" else "\n;\n"
                yield store, separator.join(context.evaluate_text(get_value(block, "text")) for block in blocks)


def _has_ddl(block: Json) -> bool:
    return _DDL_PATTERN.search(get_text(block, "text") or get_text(block, "text", "value")) is not None
