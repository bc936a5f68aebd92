"""FetchXML, the query language of Dataverse: an entity, its attributes and its linked entities."""

import re
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from adfdocs.languages.effects import Diagnostic, Effects
from adfdocs.languages.queries.fields import create_field_column, report_unparsed_query, select_fields
from adfdocs.languages.relation import Column, Relation, create_computed_column
from adfdocs.languages.sql.runtime import Database
from adfdocs.model.locations import Location

_ENTITY_NAME_PATTERN = re.compile(r"""entity\s[^<>]{0,500}?\bname\s*=\s*["']([^"'<>]+)""")


def trace_query(text: str, database: Database, dataset_table: Location | None, effects: Effects) -> Relation | None:
    try:
        entity = next(ElementTree.fromstring(text.strip()).iter("entity"), None)
        if entity is not None and entity.get("name"):
            return _trace_entity(entity, database, {})
    except ParseError, DefusedXmlException, RecursionError, LookupError, ValueError:
        if entity_names := _ENTITY_NAME_PATTERN.findall(text):
            message = "The FetchXML query is not well-formed XML, so only its entity names could be read."
            effects.diagnostics.append(Diagnostic("unparsed-code", message))
            return Relation(tables=frozenset(database.resolve_table([name]) for name in entity_names))
    return report_unparsed_query("FetchXML", dataset_table, effects)


def _trace_entity(entity: Element, database: Database, tables_by_alias: dict[str, Location]) -> Relation:
    """Return the rows of `entity` joined with its linked entities, and add their aliases to `tables_by_alias`."""
    name, is_linked = entity.get("name", ""), entity.tag == "link-entity"
    table = database.resolve_table([name])
    alias = entity.get("alias") or f"{name}{len(tables_by_alias)}"  # Dataverse numbers the links that have no alias.
    tables_by_alias[alias] = table
    attributes = entity.findall("attribute")
    name_prefix = f"{alias}." if is_linked else ""
    columns = [_trace_attribute(attribute, table, name_prefix) for attribute in attributes]
    selects_all = not is_linked and (not attributes or entity.find("all-attributes") is not None)
    rows = select_fields(table, columns, selects_all)
    keys = [
        create_field_column(table, attribute.get("name", ""))
        for attribute in attributes
        if attribute.get("groupby") == "true"
    ]
    conditions = [*_flatten_filter(filter_element) for filter_element in entity.findall("filter")]
    filter_links = [condition for condition in conditions if condition.tag == "link-entity"]
    for link in (*entity.findall("link-entity"), *filter_links):
        rows = rows.join_relation(_trace_entity(link, database, tables_by_alias))
        keys.append(create_field_column(table, link.get("to", "")))
        keys.append(create_field_column(database.resolve_table([link.get("name", "")]), link.get("from", "")))
    for element in (*conditions, *entity.findall("order")):
        key_table = tables_by_alias.get(element.get("entityname", ""), table)
        keys.append(create_field_column(key_table, element.get("attribute", "")))
    return rows.add_influences(key for key in keys if key.name)


def _flatten_filter(filter_element: Element) -> list[Element]:
    """Return the conditions and links in `filter_element` and in its nested filters."""
    return [*(_flatten_filter(child) if child.tag == "filter" else [child]) for child in filter_element]


def _trace_attribute(attribute: Element, table: Location, name_prefix: str) -> Column:
    name, aggregate = attribute.get("name", ""), attribute.get("aggregate")
    column = create_field_column(table, name, attribute.get("alias") or name_prefix + name)
    return create_computed_column(column.name, f"{aggregate}({name})", [column]) if aggregate else column
