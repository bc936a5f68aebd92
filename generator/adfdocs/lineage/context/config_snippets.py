"""Snippets of mkdocs.yml that findings suggest as their fix."""

import re

from adfdocs.lineage.stores.connectors import Connector
from adfdocs.model.placeholders import replace_placeholders_with_wildcards
from adfdocs.support.yaml_text import format_yaml_value

SQL_DIRECTORY_SNIPPET = "sql: [database/]"


def _format_key(text: str) -> str:
    """Return `text` as a YAML mapping key, quoted unless YAML reads it as a plain string."""
    return format_yaml_value(replace_placeholders_with_wildcards(text))


def _build_file_stem(text: str) -> str:
    return re.sub(r"\W+", "_", text).strip("_").lower() or "rows"


def format_no_data_entry(procedure_name: str) -> str:
    """Return the entry of `lineage` that declares that `procedure_name` moves no data."""
    return f"{_format_key(procedure_name)}: {{reads: [], writes: []}}"


def format_lineage_snippet(*key_segments: str) -> str:
    """Return a `lineage` entry for a pipeline name and an activity name, or for one procedure name."""
    key = _format_key("/".join(key_segments))
    return f"lineage:\n  {key}:\n    reads: [<URI or dataset>]\n    writes: [<URI or dataset>]"


def format_connection_snippet(factory_name: str, service_name: str, connector: Connector) -> str:
    """Return a `connections` entry with the fields that identify a store of `connector`."""
    field_names = []
    if "accountname" in connector.address_keys or "account" in connector.address_keys:
        field_names.append("account")
    elif connector.address_keys:
        field_names.append("host")
    if connector.database_keys:
        field_names.append("database")
    key = _format_key(f"{factory_name}/{service_name}")
    fields = ", ".join(f"{name}: <{name}>" for name in field_names)
    return f"connections:\n  {key}: {{{fields}}}"


def format_control_tables_snippet(table_names: list[str]) -> str:
    entries = (f"\n  {_format_key(name)}: control/{_build_file_stem(name)}.csv" for name in table_names)
    return "control_tables:" + "".join(entries)


def format_lookups_snippet(pipeline_name: str, activity_name: str) -> str:
    key = _format_key(f"{pipeline_name}/{activity_name}")
    return f"lookups:\n  {key}: control/{_build_file_stem(f'{pipeline_name} {activity_name}')}.json"


def format_parameter_snippet(pipeline_name: str, parameter_name: str) -> str:
    return f"parameters:\n  {_format_key(pipeline_name)}: {{{_format_key(parameter_name)}: <value>}}"


def format_global_parameter_snippet(parameter_name: str) -> str:
    return f"global_parameters:\n  {_format_key(parameter_name)}: <value>"


def format_arm_parameters_snippet(parameter_name: str) -> str:
    return f"arm_parameters: [prod.parameters.json]  # with a value for {_format_key(parameter_name)}"
