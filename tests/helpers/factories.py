"""Builders for small test factories, which are written in ADF's git format and resolved by the production code."""

import json
from pathlib import Path

from adfdocs.config import parse_settings
from adfdocs.loading.catalog import load_catalog

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
EXAMPLES_DIRECTORY = REPOSITORY_ROOT / "examples"
WAREHOUSE_URI = "mssql.shop.database.windows.net.dw"
LAKE_URI = "azure_storage.shoplake"


def make_expression(text):
    return {"value": text, "type": "Expression"}


def make_reference(resource_type, name, /, **parameters):
    """Return a reference to the resource `name`. `resource_type` is, for example, "Dataset"."""
    result = {"referenceName": name, "type": f"{resource_type}Reference"}
    if parameters:
        result["parameters"] = parameters
    return result


def make_table_reference(schema, name):
    """Return a dataset reference to a table in the standard warehouse."""
    return make_reference("Dataset", "any_table", schema=schema, table=name)


def make_file_reference(container, directory="", name=""):
    """Return a dataset reference to a file in the standard lake."""
    return make_reference("Dataset", "any_file", container=container, folder=directory, name=name)


def make_activity(name, activity_type, /, depends_on=(), extra_properties=None, **type_properties):
    """Return an activity that runs after those named in `depends_on`. `extra_properties` are added at its top level."""
    dependencies = [{"activity": predecessor, "dependencyConditions": ["Succeeded"]} for predecessor in depends_on]
    result = {"name": name, "type": activity_type, "dependsOn": dependencies, "typeProperties": type_properties}
    return result | (extra_properties or {})


def make_copy_activity(name, source_dataset, sink_dataset, /, depends_on=(), mapping=None, **type_properties):
    """Return a Copy activity. `mapping` maps source column names to sink column names."""
    if mapping:
        mappings = [{"source": {"name": source}, "sink": {"name": sink}} for source, sink in mapping.items()]
        type_properties["translator"] = {"type": "TabularTranslator", "mappings": mappings}
    datasets = {"inputs": [source_dataset], "outputs": [sink_dataset]}
    return make_activity(name, "Copy", depends_on, datasets, **{"source": {}, "sink": {}, **type_properties})


def make_pipeline(*activities, **properties):
    return {"activities": list(activities), **properties}


def _make_parameterised_dataset(dataset_type, service_name, parameter_names, type_properties):
    return {
        "type": dataset_type,
        "linkedServiceName": make_reference("LinkedService", service_name),
        "parameters": {name: {"type": "string"} for name in parameter_names},
        "typeProperties": type_properties,
    }


def make_standard_resources():
    """Return the linked services `dw` and `lake`, and the datasets `any_table` and `any_file` that use them."""
    location = {"fileSystem": "@dataset().container", "folderPath": "@dataset().folder", "fileName": "@dataset().name"}
    table_properties = {"schema": "@dataset().schema", "table": "@dataset().table"}
    return {
        "linkedService/dw": {
            "type": "AzureSqlDatabase",
            "typeProperties": {"server": "shop.database.windows.net", "database": "dw"},
        },
        "linkedService/lake": {
            "type": "AzureBlobFS",
            "typeProperties": {"url": "https://shoplake.dfs.core.windows.net"},
        },
        "dataset/any_table": _make_parameterised_dataset("AzureSqlTable", "dw", ["schema", "table"], table_properties),
        "dataset/any_file": _make_parameterised_dataset(
            "Parquet", "lake", ["container", "folder", "name"], {"location": location}
        ),
    }


def write_factory(root, resources, name="shop"):
    """Write the standard resources, overridden by `resources`, to the directory `root / name` in ADF's git format.

    `resources` has entries such as `{"pipeline/load": properties}`. A string value is written verbatim to its path
    relative to `root`: `{"db/load.sql": "CREATE ..."}`.
    """
    for key, content in {**make_standard_resources(), **resources}.items():
        is_text = isinstance(content, str)
        path = root / key if is_text else root / name / f"{key}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if is_text else json.dumps({"name": path.stem, "properties": content}))


def build_test_catalog(root, resources, **options):
    """Write `resources` below `root` and return their catalog. `options` are the plugin's settings."""
    write_factory(root, resources)
    return load_catalog(parse_settings({"inputs": ["."], **options}, root / "mkdocs.yml"))


def shorten_uri(uri):
    """Return `uri` without the prefix of the standard warehouse, lake or factory, and with `:` before a column."""
    return (
        uri.replace(f"{WAREHOUSE_URI}.", "")
        .replace(f"{LAKE_URI}.", "")
        .replace("adf.shop.", "")
        .replace(".column.", ":")
    )


def get_edge_pairs(catalog, relationship):
    """Return the shortened (source, target) URIs of each edge of type `relationship`."""
    edges = (edge for edge in catalog.relationships if edge.relationship == relationship)
    return {(shorten_uri(edge.source), shorten_uri(edge.target)) for edge in edges}


def get_table_edges(catalog):
    """Return the (upstream, downstream) pairs of tables, such as `("stg.orders", "raw/orders.csv")`."""
    edges = (edge for edge in catalog.relationships if edge.relationship == "has upstream")
    return {
        (shorten_uri(edge.target), shorten_uri(edge.source))
        for edge in edges
        if catalog.resources[edge.source].type == "table"
    }


def get_column_edges(catalog):
    """Return the (upstream, downstream) pairs of columns, such as `("stg.orders:id", "dbo.orders:order_id")`."""
    return {(target, source) for source, target in get_edge_pairs(catalog, "has upstream_fields")}


def get_finding_codes(catalog):
    return {finding.code for finding in catalog.findings}
