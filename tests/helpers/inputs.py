"""Builders for input files, and accessors for the `Sources` that the readers return."""

import json
import zipfile

from adfdocs.config import parse_settings
from adfdocs.model.placeholders import render_json_placeholders
from adfdocs.read.inputs import read_sources

WAIT_ACTIVITY = {"name": "Pause", "type": "Wait", "typeProperties": {"waitTimeInSeconds": 1}}
PIPELINE = {"activities": [WAIT_ACTIVITY]}
DATASET = {"type": "AzureSqlTable", "linkedServiceName": {"referenceName": "dw"}, "typeProperties": {"table": "t"}}
LINKED_SERVICE = {
    "type": "AzureSqlDatabase",
    "typeProperties": {"server": "shop.database.windows.net", "database": "dw"},
}


def build_resource(name, properties=PIPELINE, **envelope):
    return {"name": name, "properties": properties, **envelope}


def build_factory_resource(name, **envelope):
    """Return the resource that describes the factory itself."""
    return {"name": name, "location": "westeurope", **envelope}


def build_arm_resource(kind, name, properties=PIPELINE, **envelope):
    """Return a resource declaration in the format of an ARM export."""
    name_expression = f"[concat(parameters('factoryName'), '/{name}')]"
    return {
        "name": name_expression,
        "type": f"Microsoft.DataFactory/factories/{kind}",
        "properties": properties,
        **envelope,
    }


def build_arm_export(factory_name, *resources, **parameters):
    name_parameter = {"type": "string"} | ({"defaultValue": factory_name} if factory_name else {})
    return {
        "parameters": {"factoryName": name_parameter, **parameters},
        "variables": {"factoryId": "[concat('Microsoft.DataFactory/factories/', parameters('factoryName'))]"},
        "resources": list(resources),
    }


def build_parameter_file(**values):
    return {"contentVersion": "1.0.0.0", "parameters": {name: {"value": value} for name, value in values.items()}}


def encode_content(content):
    if isinstance(content, bytes):
        return content
    return (content if isinstance(content, str) else json.dumps(content, indent=1)).encode()


def write_input_files(root, files):
    """Write `files` under `root`. For the name of a zip archive, a dict value lists its entries."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith((".zip", ".ispac", ".dbc", ".dacpac")) and isinstance(content, dict):
            with zipfile.ZipFile(root / name, "w", zipfile.ZIP_DEFLATED) as archive:
                for entry, entry_content in content.items():
                    archive.writestr(entry, encode_content(entry_content))
        else:
            (root / name).write_bytes(encode_content(content))


def read_inputs(root, files, **options):
    write_input_files(root, files)
    return read_sources(parse_settings({"inputs": ["."], **options}, root / "mkdocs.yml"))


def get_definition_names(sources):
    """Return the sorted definition names of each factory in `sources`, by factory URI without `adf.`."""
    return {
        factory.uri[4:]: sorted(definition.name for definition in factory.definitions.values())
        for factory in sources.factories
    }


def get_definition_properties(sources, name):
    """Return the properties of the only definition called `name`, with placeholders rendered."""
    (definition,) = (
        definition
        for factory in sources.factories
        for definition in factory.definitions.values()
        if definition.name == name
    )
    return render_json_placeholders(definition.properties)


def list_finding_locations(sources):
    """Return the sorted (code, file) pairs of the findings in `sources`."""
    return sorted((finding.code, finding.file) for finding in sources.findings)
