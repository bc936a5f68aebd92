"""Conversion of the model of a data-tier application package (`.dacpac`) to T-SQL `CREATE` statements."""

import re
from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

MODEL_FILE_NAME = "model.xml"
METADATA_FILE_NAME = "dacmetadata.xml"
SCRIPT_FILE_NAMES = ("predeploy.sql", "postdeploy.sql")

_NAME_PART = re.compile(r"\[(?:[^\]]|\]\])*+\]")
_TABLE_TYPES = ("SqlTable", "SqlExternalTable")


def is_dacpac_entry_name(name: str) -> bool:
    return name.lower() in (MODEL_FILE_NAME, METADATA_FILE_NAME, *SCRIPT_FILE_NAMES)


def iter_model_statements(model: Element) -> Iterator[tuple[str, str]]:
    """Yield the qualified name and the `CREATE` statement of each object in `model` that lineage depends on.

    Logins, users, credentials and keys, whose properties contain passwords, are skipped.
    """
    elements = model.findall("{*}Model/{*}Element")
    defaults_by_column: dict[str, str] = {}
    keys_by_table: defaultdict[str, list[str]] = defaultdict(list)
    for element in elements:
        if element.get("Type") == "SqlDefaultConstraint":
            defaults_by_column[_get_reference(element, "ForColumn")] = _get_property(element, "DefaultExpressionScript")
        elif element.get("Type") == "SqlPrimaryKeyConstraint":
            keys_by_table[_get_reference(element, "DefiningTable")] += (
                _get_last_name_part(_get_reference(specification, "Column"))
                for specification in _get_children(element, "ColumnSpecifications")
            )
    for element in elements:
        name = element.get("Name", "")
        if element.get("Type") in _TABLE_TYPES:
            statement = _format_table(element, defaults_by_column, keys_by_table[name])
        else:
            statement = _format_object(element)
        if name and statement:
            yield name, statement


def _format_object(element: Element) -> str:
    """Return the statement that creates `element`, which is not a table; empty if its type is irrelevant."""
    name = element.get("Name", "")
    match element.get("Type"):
        case "SqlSynonym":
            return f"CREATE SYNONYM {name} FOR {_get_property(element, 'ForObjectScript')};"
        case "SqlExternalDataSource":
            return f"CREATE EXTERNAL DATA SOURCE {name} WITH (LOCATION = {_quote_property(element, 'Location')});"
        case "SqlTableType":
            columns = ",\n    ".join(_format_column(column, {}) for column in _get_children(element, "Columns"))
            return f"CREATE TYPE {name} AS TABLE (\n    {columns}\n);"
        case "SqlView":
            return _format_module(element, "QueryScript", f"CREATE VIEW {name} AS")
        case "SqlProcedure":
            parameters = ", ".join(map(_format_parameter, _get_children(element, "Parameters")))
            return _format_module(element, "BodyScript", f"CREATE PROCEDURE {name} {parameters} AS")
        case "SqlDmlTrigger":
            return _format_module(element, "BodyScript")
    return "".join(_format_module(body, "BodyScript") for body in _get_children(element, "FunctionBody"))


def _format_module(element: Element, body_property: str, default_header: str = "") -> str:
    """Return the header (`CREATE ... AS`) and the body of `element`; empty if it lacks one, as a CLR module does."""
    headers = (_get_property(annotation, "HeaderContents") for annotation in element.iterfind("{*}Annotation"))
    header, body = next(filter(None, headers), default_header), _get_property(element, body_property)
    return f"{header.strip()}\n{body.strip()}" if header and body else ""


def _format_table(table: Element, defaults_by_column: dict[str, str], key_columns: list[str]) -> str:
    definitions = [_format_column(column, defaults_by_column) for column in _get_children(table, "Columns")]
    if key_columns:
        definitions.append(f"PRIMARY KEY ({', '.join(key_columns)})")
    body = f"TABLE {table.get('Name')} (\n    {',\n    '.join(definitions)}\n)"
    if table.get("Type") == "SqlTable":
        return f"CREATE {body};"
    options = [f"DATA_SOURCE = {_get_reference(table, 'DataSourceName') or _get_reference(table, 'DataSource')}"]
    for option, property_name in (
        ("LOCATION", "Location"),
        ("SCHEMA_NAME", "ExternalSchemaName"),
        ("OBJECT_NAME", "ExternalObjectName"),
    ):
        if _get_property(table, property_name):
            options.append(f"{option} = {_quote_property(table, property_name)}")
    return f"CREATE EXTERNAL {body} WITH ({', '.join(options)});"


def _format_column(column: Element, defaults_by_column: dict[str, str]) -> str:
    qualified_name = column.get("Name", "")
    name = _get_last_name_part(qualified_name)
    if expression := _get_property(column, "ExpressionScript"):
        return f"{name} AS {expression}"
    words = [name, _format_type(column, "TypeSpecifier")]
    if _get_property(column, "IsIdentity") == "True":
        seed, increment = (_get_property(column, key) or "1" for key in ("IdentitySeed", "IdentityIncrement"))
        words.append(f"IDENTITY({seed}, {increment})")
    if _get_property(column, "IsNullable") == "False":
        words.append("NOT NULL")
    if default := defaults_by_column.get(qualified_name):
        words.append(f"DEFAULT {default}")
    return " ".join(words)


def _format_parameter(parameter: Element) -> str:
    words = [_get_last_name_part(parameter.get("Name", ""))[1:-1], _format_type(parameter, "Type")]
    if default := _get_property(parameter, "DefaultExpressionScript"):
        words.append(f"= {default}")
    if _get_property(parameter, "IsOutput") == "True":
        words.append("OUTPUT")
    return " ".join(words)


def _format_type(element: Element, relationship: str) -> str:
    """Return the data type of a column or parameter, whose type specifier is under `relationship`."""
    specifier = next(iter(_get_children(element, relationship)), Element("Element"))
    name = _get_reference(specifier, "Type") or "[sql_variant]"
    if len(_NAME_PART.findall(name)) == 1:  # A built-in type.
        name = name.strip("[]")
    if _get_property(specifier, "IsMax") == "True":
        return f"{name}(max)"
    sizes = ", ".join(filter(None, (_get_property(specifier, key) for key in ("Length", "Precision", "Scale"))))
    return f"{name}({sizes})" if sizes else name


def _get_property(element: Element, name: str) -> str:
    """Return the property `name` of `element`, which is an attribute or, for a script, a child element."""
    found = element.find(f"{{*}}Property[@Name='{name}']")
    return "" if found is None else found.get("Value") or found.findtext("{*}Value") or ""


def _quote_property(element: Element, name: str) -> str:
    return "'{}'".format(_get_property(element, name).replace("'", "''"))


def _get_children(element: Element, relationship: str) -> list[Element]:
    return element.findall(f"{{*}}Relationship[@Name='{relationship}']/{{*}}Entry/{{*}}Element")


def _get_reference(element: Element, relationship: str) -> str:
    """Return the name of the first object that `relationship` of `element` refers to; empty if there is none."""
    reference = element.find(f"{{*}}Relationship[@Name='{relationship}']/{{*}}Entry/{{*}}References")
    return "" if reference is None else reference.get("Name", "")


def _get_last_name_part(qualified_name: str) -> str:
    return "".join(_NAME_PART.findall(qualified_name)[-1:])
