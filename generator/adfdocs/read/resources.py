"""Classification of JSON documents as factory resources."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from adfdocs.model.catalog import Finding
from adfdocs.model.definitions import DefinitionKind
from adfdocs.model.findings import create_finding
from adfdocs.model.json import Json, JsonObject, get_object, get_objects, get_text, get_value
from adfdocs.read.decoding import UnreadableContentError
from adfdocs.read.files import InputFile

# The resource kinds that are not a `DefinitionKind`.
FACTORY = "factory"
GLOBALS = "globals"
NOTEBOOK = "notebook"
SCRIPT = "script"
DATABASE = "database"
OTHER = "other"
# The kinds that may move data but whose lineage is not analysed, each with its description.
UNSUPPORTED_KINDS: Mapping[str, str] = frozendict(
    adfcdc="change data capture resource",
    linkconnection="Synapse Link connection",
    sparkjobdefinition="Spark job definition",
    kqlscript="KQL script",
)

# By the singular, lower-case name of a git directory or an ARM type.
_KINDS_BY_NAME: Mapping[str, str] = frozendict(
    {
        "pipeline": DefinitionKind.PIPELINE,
        "dataset": DefinitionKind.DATASET,
        "table": DefinitionKind.DATASET,  # The original name for datasets in version 1.
        "dataflow": DefinitionKind.DATAFLOW,
        "powerquery": DefinitionKind.DATAFLOW,
        "linkedservice": DefinitionKind.LINKED_SERVICE,
        "trigger": DefinitionKind.TRIGGER,
        "integrationruntime": DefinitionKind.INTEGRATION_RUNTIME,
        "datapipeline": DefinitionKind.PIPELINE,
        "factory": FACTORY,
        "globalparameter": GLOBALS,
        "notebook": NOTEBOOK,
        "sqlscript": SCRIPT,
        "database": DATABASE,
        **dict.fromkeys(("credential", "managedvirtualnetwork", "managedprivateendpoint", "sparkconfiguration"), OTHER),
        **{kind: kind for kind in UNSUPPORTED_KINDS},
    }
)
# By the lower-case value of `properties.type`.
_KINDS_BY_SUBTYPE: Mapping[str, str] = frozendict(
    {
        **dict.fromkeys(("mappingdataflow", "flowlet", "wranglingdataflow", "udflibrary"), DefinitionKind.DATAFLOW),
        **dict.fromkeys(("managed", "selfhosted"), DefinitionKind.INTEGRATION_RUNTIME),
        **dict.fromkeys(("managedidentity", "serviceprincipal"), OTHER),
    }
)
_ARM_TYPE = re.compile(r"microsoft\.(?:datafactory/(?:data)?factories|synapse/workspaces)(?:/(.+))?", re.I)
_ENVELOPE_KEYS = frozenset(
    ("name", "type", "id", "etag", "properties", "location", "identity", "tags", "$schema", "apiversion")
)


class Resource(NamedTuple):
    kind: str  # A `DefinitionKind`, or one of the kind constants of this module.
    name: str
    body: JsonObject  # The envelope object, which contains `properties`.
    file: InputFile
    is_certain: bool = True  # False if the kind is inferred only from the directory, or the ARM `condition` is false.

    @property
    def properties(self) -> JsonObject:
        return get_object(self.body, "properties")


def create_unsupported_finding(kind: str, name: str, *, uri: str | None = None, file: str | None = None) -> Finding:
    """Return the finding for the resource `name`, whose `kind` is in `UNSUPPORTED_KINDS`."""
    message = f"The {UNSUPPORTED_KINDS[kind]} {name} is not supported, so its lineage is not shown."
    return create_finding("unresolved-activity", message, uri=uri, file=file)


def get_kind_by_name(name: str) -> str | None:
    """Return the resource kind for `name`, a directory name or the last part of an ARM type."""
    return _KINDS_BY_NAME.get(re.sub(r"[ _-]", "", name.lower()).removesuffix("s"))


def get_kind_by_arm_type(arm_type: str) -> str | None:
    """Return the resource kind for `arm_type`, or None if it is neither a Data Factory nor a Synapse type."""
    if not (match := _ARM_TYPE.fullmatch(arm_type)):
        return None
    if not (child_type := match[1]):
        return FACTORY
    return get_kind_by_name(child_type) or OTHER


def extract_resources(document: Json, file: InputFile, directory_kind: str | None) -> list[Resource]:
    """Return the resources in `document`, which is one resource or a list in the format of the Azure API.

    `directory_kind` is the kind that the name of the file's directory indicates, if any.
    """
    items = document if isinstance(document, list) else get_value(document, "value")
    if isinstance(items, list):
        resources = (_parse_resource(item, file, None) for item in items if get_text(item, "name"))
        return [resource for resource in resources if resource]
    resource = _parse_resource(document, file, directory_kind)
    return [resource] if resource else []


def _parse_resource(body: Json, file: InputFile, directory_kind: str | None) -> Resource | None:
    if not isinstance(body, dict):
        return None
    name = get_text(body, "name")
    if name and directory_kind and not isinstance(get_value(body, "properties"), dict | None):
        raise UnreadableContentError("`properties` must be an object")
    if "properties" not in body and _is_bare_pipeline(body):
        body = {"properties": {key: value for key, value in body.items() if key not in _ENVELOPE_KEYS}}
    if "/database/" in file.directory and (
        get_value(body, "properties", "StorageDescriptor") or get_text(body, "properties", "EntityType") == "DATABASE"
    ):
        return Resource(DATABASE, name or file.stem, body, file)
    kind = get_kind_by_arm_type(get_text(body, "type")) or _infer_kind(body, directory_kind)
    if kind:
        return Resource(kind, name or file.stem, body, file)
    if directory_kind and (name or get_object(body, "properties")) and _ENVELOPE_KEYS.issuperset(map(str.lower, body)):
        is_certain = directory_kind == FACTORY and "location" in body
        return Resource(directory_kind, name or file.stem, body, file, is_certain)
    return None


def _is_bare_pipeline(body: JsonObject) -> bool:
    """Return whether `body` is a pipeline without the `properties` envelope, as the Azure CLI accepts it."""
    return any("typeProperties" in activity for activity in get_objects(body, "activities"))


def _infer_kind(body: JsonObject, directory_kind: str | None) -> str | None:
    """Return the kind that the content of `body` indicates; `directory_kind` decides ambiguous cases."""
    properties = get_object(body, "properties")
    keys = {key.lower() for key, value in properties.items() if value is not None}
    subtype = get_text(properties, "type").lower()
    if "storagedescriptor" in keys or get_value(body, "StorageDescriptor") or "ddls" in keys:
        return DATABASE
    if isinstance(activities := get_value(properties, "activities"), list):
        has_valid_activities = not activities or any(get_text(activity, "type") for activity in activities)
        return DefinitionKind.PIPELINE if has_valid_activities or directory_kind == DefinitionKind.PIPELINE else None
    if subtype in _KINDS_BY_SUBTYPE:
        return _KINDS_BY_SUBTYPE[subtype]
    if subtype.endswith("trigger"):
        return DefinitionKind.TRIGGER
    if "cells" in keys and "nbformat" in keys:
        return NOTEBOOK
    if isinstance(get_value(properties, "content", "query"), str):
        language = get_text(properties, "content", "metadata", "language").lower()
        return "kqlscript" if "kql" in subtype + language or directory_kind == "kqlscript" else SCRIPT
    if "sourceconnectionsinfo" in keys:
        return "adfcdc"
    if directory_kind in UNSUPPORTED_KINDS and properties:
        return directory_kind
    if "globalparameters" in keys or "globalconfigurations" in keys:
        return FACTORY if get_text(body, "name") else None
    if directory_kind == OTHER:
        return None
    if "availability" in keys and keys & {"location", "typeproperties", "linkedservicename"}:
        return DefinitionKind.DATASET
    if not subtype:
        return None
    if directory_kind in (DefinitionKind.DATASET, DefinitionKind.LINKED_SERVICE) and "typeproperties" in keys:
        return DefinitionKind.DATASET if "linkedservicename" in keys else directory_kind
    if subtype.endswith("linkedservice"):  # The earliest format of version 1, which has no `typeProperties`.
        return DefinitionKind.LINKED_SERVICE
    if keys & {"linkedservicename", "sqlpool"}:
        return DefinitionKind.DATASET
    return DefinitionKind.LINKED_SERVICE if "typeproperties" in keys else None
