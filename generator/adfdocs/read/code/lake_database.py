"""Conversion of a Synapse lake database and its tables to Spark SQL `CREATE` statements."""

from collections.abc import Iterator

from adfdocs.model.json import Json, get_objects, get_text, get_value
from adfdocs.read.resources import Resource


def iter_lake_statements(resource: Resource) -> Iterator[tuple[str, str, str]]:
    """Yield the database name, table name and DDL statement of each table in `resource`.

    The statement of the database itself has an empty table name. In a template, `resource` is an entire database; in
    git mode it is a single table, or the database without its tables.
    """
    entities = [get_value(ddl, "NewEntity") for ddl in get_objects(resource.properties, "Ddls")]
    for table in entities or [resource.properties | resource.body]:
        name = get_text(table, "Name") or resource.name
        if not (storage := get_value(table, "StorageDescriptor")):
            if location_clause := _format_location(table):
                yield name, "", f"CREATE DATABASE {_quote_identifier(name)}{location_clause};"
            continue
        database = get_text(table, "Namespace", "DatabaseName")
        if not database:
            database = resource.name if entities else resource.file.directory.split("/")[-2]
        statement = f"CREATE TABLE {_quote_identifier(database)}.{_quote_identifier(name)}"
        if columns := ", ".join(_format_column(column) for column in get_objects(storage, "Columns")):
            statement += f" ({columns})"
        yield database, name, f"{statement}{_format_location(storage)};"


def _format_location(entity: Json) -> str:
    """Return the LOCATION clause for the `Source` of `entity`; empty if it has no location."""
    location = get_text(entity, "Source", "Location").replace("\\", "\\\\").replace("'", "\\'")
    return location and f" LOCATION '{location}'"


def _format_column(column: Json) -> str:
    """Return the DDL definition of `column`. Complex and invalid types become `string`."""
    declared_type = get_value(column, "OriginDataTypeName")
    type_name = get_text(declared_type, "TypeName").lower()
    precision, scale = get_text(declared_type, "Precision"), get_text(declared_type, "Scale")
    if type_name == "decimal" and precision.isdecimal() and scale.isdecimal():
        type_name = f"decimal({precision}, {scale})"
    elif not type_name.isalpha() or type_name in ("array", "map", "struct"):
        type_name = "string"
    return f"{_quote_identifier(get_text(column, 'Name'))} {type_name}"


def _quote_identifier(name: str) -> str:
    return "`{}`".format(name.replace("`", "``"))
