"""Lineage that the user declares, in the `lineage` setting or in an activity's user properties."""

import re
from contextlib import suppress

import msgspec

from adfdocs.config import DeclaredLineage, suggest_correction
from adfdocs.languages.effects import Effects
from adfdocs.languages.relation import Column, Origin, Relation
from adfdocs.languages.sql.syntax.names import split_name
from adfdocs.lineage.context.activity import ActivityContext
from adfdocs.lineage.context.declarations import DeclarationIndex, list_activity_names, list_procedure_names, parse_key
from adfdocs.lineage.context.resolution import ResolutionContext
from adfdocs.lineage.stores.connectors import CONNECTORS, Connector, get_connector_by_technology
from adfdocs.lineage.stores.store import resolve_url_location
from adfdocs.model.catalog import Resource
from adfdocs.model.definitions import DefinitionKind, iter_activities
from adfdocs.model.findings import create_finding
from adfdocs.model.json import get_objects, get_text, get_value
from adfdocs.model.locations import Location, Subtype
from adfdocs.model.placeholders import find_placeholders, is_placeholder
from adfdocs.support.paths import split_data_path

_USER_PROPERTY_PREFIX = "adfdocs."
_TECHNOLOGIES = {connector.technology for connector in CONNECTORS.values()} | {"dbfs"}
_LIST_SEPARATOR_PATTERN = re.compile(r"[,;\n]")


def record_declared_lineage(context: ActivityContext) -> bool:
    """Record the lineage that is declared for the activity of `context`, and return whether there is any."""
    index = context.resolution.get_service(DeclarationIndex)
    declarations = index.find_activity_declarations(context.factory.name, context.owner.name, context.name)
    if property_declaration := _parse_user_properties(context):
        declarations = [property_declaration, *(declarations or ())]
    if declarations is None:
        return False
    for declaration in declarations:
        context.record_effects(_build_effects(context, declaration), is_declared=True)
    index.declared_activity_uris.add(context.uri or "")
    return True


def record_procedure_declarations(context: ActivityContext) -> None:
    """Record the lineage that is declared for the procedures that the activity of `context` has called."""
    for procedure, declarations in context.declared_procedures.items():
        for declaration in declarations:
            effects = _build_effects(context, declaration)
            effects.writes = [write._replace(procedure=procedure) for write in effects.writes]
            context.record_effects(effects, is_declared=True)


def finalize_declarations(resolution: ResolutionContext, resources: dict[str, Resource]) -> None:
    """Mark the activities of `resources` whose lineage is declared, and report each unused key of `lineage`."""
    index = resolution.get_service(DeclarationIndex)
    for uri in index.declared_activity_uris & resources.keys():
        resources[uri].declared = True
    if not resolution.settings.lineage:
        return
    locations = (entry.location for entry in resolution.catalog_builder.tables.values())
    names = {*list_procedure_names(location) for location in locations if location.subtype == "procedure"}
    for factory in resolution.sources.factories:
        for pipeline in factory.list_definitions(DefinitionKind.PIPELINE):
            for activity in iter_activities(get_objects(pipeline.properties, "activities")):
                names.update(list_activity_names(factory.name, pipeline.name, get_text(activity, "name")))
    for key in resolution.settings.lineage:
        if not index.is_key_used(key, names):
            hint = suggest_correction("/".join(parse_key(key)), tuple(sorted(map("/".join, names))))
            message = f"The `lineage` key {key!r} matches no {'activity' if '/' in key else 'procedure'}.{hint}"
            resolution.catalog_builder.add_finding(create_finding("unused-setting", message))


def _parse_user_properties(context: ActivityContext) -> DeclaredLineage | None:
    """Return the declaration in the activity's user properties, or None if there is none.

    `adfdocs.reads` and `adfdocs.writes` list locations; `adfdocs.columns` lists `target = source + source` items.
    """
    items_by_field: dict[str, list[str]] = {}
    for user_property in get_objects(context.activity, "userProperties"):
        name = get_text(user_property, "name").strip().lower()
        if not name.startswith(_USER_PROPERTY_PREFIX):
            continue
        if name not in ("adfdocs.reads", "adfdocs.writes", "adfdocs.columns"):
            message = f"The user property {name!r} must be adfdocs.reads, adfdocs.writes or adfdocs.columns."
            context.report_finding("unused-setting", message)
            continue
        value = context.evaluate_value(get_value(user_property, "value"))
        with suppress(msgspec.MsgspecError, TypeError):
            value = msgspec.json.decode(value, type=list[str])
        items = map(str, value) if isinstance(value, list) else _LIST_SEPARATOR_PATTERN.split(str(value or ""))
        field_name = name.removeprefix(_USER_PROPERTY_PREFIX)
        items_by_field.setdefault(field_name, []).extend(item.strip() for item in items if item.strip())
    if not items_by_field:
        return None
    assignments = (item.partition("=") for item in items_by_field.get("columns", []))
    columns: dict[str, str | list[str]] = {target.strip(): sources.split("+") for target, _, sources in assignments}
    return DeclaredLineage(items_by_field.get("reads", []), items_by_field.get("writes", []), columns)


def _build_effects(context: ActivityContext, declaration: DeclaredLineage) -> Effects:
    sources = _resolve_locations(context, declaration.reads)
    targets = _resolve_locations(context, declaration.writes)
    columns_by_target: dict[Location, list[Column]] = {target: [] for target in targets.values()}
    for target_name, source_names in declaration.columns.items():
        if isinstance(source_names, str):
            source_names = [source_names]
        origins = [_resolve_column(context, name, sources) for name in source_names]
        if target_column := _resolve_column(context, target_name, targets):
            column = Column(target_column.column, frozenset(filter(None, origins)))
            columns_by_target[target_column.table].append(column)
    effects = Effects(reads=list(sources.values()))
    for target, columns in columns_by_target.items():
        effects.add_write(target, Relation(tuple(columns), frozenset(sources.values())))
    return effects


def _resolve_column(context: ActivityContext, text: str, locations: dict[str, Location]) -> Origin | None:
    """Return the column that `text` refers to in one of `locations`. If `text` is ambiguous, report it.

    `text` is `<location>.<name>`, where `<location>` is any suffix that is unique among `locations`. If there is
    only one location, `<name>` is sufficient.
    """
    text = text.strip()
    if not text or not locations:
        return None
    qualifier, _, name = text.rpartition(".column." if ".column." in text else ".")
    suffixes = f".{qualifier.lower()}", f"/{qualifier.lower()}"
    matching_locations = {
        location
        for declared_text, location in locations.items()
        if any(f".{full_name.lower()}".endswith(suffixes) for full_name in (declared_text, location.key))
    }
    if qualifier and len(matching_locations) == 1:
        return Origin(matching_locations.pop(), name)
    distinct_locations = set(locations.values())
    if len(distinct_locations) == 1:
        return Origin(distinct_locations.pop(), text)
    message = f"The declared column {text!r} is ambiguous; qualify it with exactly one of the declared locations."
    context.report_finding("unused-setting", message)
    return None


def _resolve_locations(context: ActivityContext, texts: list[str]) -> dict[str, Location]:
    """Return the location of each of `texts` that can be resolved, by text."""
    return {text: location for text in texts if (location := _resolve_location(context, text))}


def _resolve_location(context: ActivityContext, raw_text: str) -> Location | None:
    """Return the location that `raw_text` evaluates to, or report a finding and return None."""
    text = context.evaluate_text(raw_text).strip()
    if is_placeholder(text):
        context.report_unknown_value("A declared location", find_placeholders(text))
        return None
    location = resolve_url_location(text) or _resolve_factory_location(context, text) or _parse_uri(text)
    if location is None:
        context.report_finding(
            "unused-setting",
            f"The declared location `{text}` is not a URI, storage URL, dataset or `<linked service>:<table or path>`.",
        )
    return location


def _resolve_factory_location(context: ActivityContext, text: str) -> Location | None:
    """Return the location of `text` if it is a dataset name or `<linked service>:<table or path>`."""
    if endpoint := context.resolution.datasets.bind_dataset(context.factory, text, {}):
        return endpoint.location
    service_name, colon, name = (part.strip() for part in text.partition(":"))
    if not colon or not context.factory.find_definition(DefinitionKind.LINKED_SERVICE, service_name):
        return None
    store = context.resolution.linked_services.resolve_by_name(context.factory, service_name, {})
    if store.connector.content_kind in ("files", "urls"):
        return store.resolve_file(*split_data_path(name))
    return store.resolve_table(split_name(name))


def _parse_uri(uri: str) -> Location | None:
    """Return the location of the catalog URI `uri`, or None if it does not start with a known technology."""
    technology, _, remainder = uri.partition(".")
    technology = technology.lower()
    if technology not in _TECHNOLOGIES or not remainder:
        return None
    connector = get_connector_by_technology(technology)
    if connector.content_kind in ("files", "urls") or "/" in remainder:
        return _parse_path_uri(connector, remainder)
    return _parse_table_uri(connector, remainder)


def _parse_path_uri(connector: Connector, text: str) -> Location:
    """Return the file or URL that `text`, a URI without its technology, identifies."""
    if connector.technology == "azure_storage":
        authority, slash, path = text.partition("/")
        address, _, container = authority.rpartition(".")
        path = container + slash + path
    elif connector.address_keys:
        address, _, path = text.partition("/")
    else:
        address, path = "", text
    subtype: Subtype = "object" if connector.content_kind == "urls" else "file"
    return Location.from_path(connector.technology, address, *split_data_path(path), subtype)


def _parse_table_uri(connector: Connector, text: str) -> Location:
    """Return the table or object that `text`, a URI without its technology, identifies.

    An address may contain dots, so the name parts that `connector` has are taken from the end of `text`.
    """
    parts = text.split(".")
    name = parts.pop()
    has_schema = connector.content_kind == "tables" and connector.qualifier == "schema"
    schema = parts.pop() if has_schema and parts else ""
    if text.startswith("~"):
        min_address_part_count = 2
    elif connector.address_keys:
        min_address_part_count = 1
    else:
        min_address_part_count = 0
    database = parts.pop() if connector.database_keys and len(parts) > min_address_part_count else ""
    database, schema, name = (part.replace("%2e", ".") for part in (database, schema, name))
    subtype: Subtype = "table" if connector.content_kind == "tables" else "object"
    return Location.from_name(connector.technology, ".".join(parts), database, schema, name, subtype)
