"""Deployment files, which map the IDs in the definitions of Fabric items to the names of the items."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from adfdocs.model.fabric import GUID_PATTERN, TECHNOLOGIES_BY_ITEM_TYPE
from adfdocs.model.json import Json, JsonObject, get_text, get_value
from adfdocs.read.decoding import UnreadableContentError
from adfdocs.read.files import InputFile

ITEM_TYPES = frozenset(("notebook", "datapipeline", "copyjob", "dataflow", "semanticmodel", *TECHNOLOGIES_BY_ITEM_TYPE))
# Searched in the raw bytes, so that unrelated files are not parsed.
_ITEM_TYPE_MARKER = re.compile(rf"""[."' ](?:{"|".join(sorted(ITEM_TYPES))})[."'\s:]""".encode())
_ITEM_VARIABLE = re.compile(r"\$items\.(?P<type>\w+)\.(?P<name>.+)\.\$?id", re.I)  # The notation of fabric-cicd.
_OWN_ID_KEYS = ("id", "itemid", "objectid", "logicalid")
_FOREIGN_ID_KEY = re.compile("workspace|folder|capacity|tenant|connection|parent|environment|lakehouse")


class DeployedItem(NamedTuple):
    item_id: str  # In lower case.
    type: str  # In lower case.
    name: str
    file: InputFile


def read_deployed_items(file: InputFile) -> list[DeployedItem]:
    """Return the items that `file`, any JSON or YAML file, declares with an ID, a name and a type."""
    with suppress(UnreadableContentError):  # The file is not known to be a deployment file.
        if _ITEM_TYPE_MARKER.search(file.read_bytes().replace(b"\0", b"").lower()):
            return [
                DeployedItem(item_id.lower(), item_type.lower(), name, file)
                for entry in _iter_objects(file.read_document())
                for item_id, name, item_type in _iter_candidates(entry)
                if name and item_type.lower() in ITEM_TYPES and GUID_PATTERN.fullmatch(item_id) and item_id.strip("0-")
            ]
    return []


def _iter_objects(value: Json) -> Iterator[JsonObject]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _iter_objects(child)


def _iter_candidates(entry: JsonObject) -> Iterator[tuple[str, str, str]]:
    """Yield each ID, name and type that `entry` may declare, without validating them."""
    if name := get_text(entry, "name") or get_text(entry, "displayName"):
        item_type = get_text(entry, "type") or get_text(entry, "itemType")
        if name.rpartition(".")[2].lower() in ITEM_TYPES:
            name, _, item_type = name.rpartition(".")
        yield _get_own_id(entry), name, item_type
    if item_id := get_text(entry, "find_value"):
        replacements = get_value(entry, "replace_value")
        for replacement in replacements.values() if isinstance(replacements, dict) else [replacements]:
            if isinstance(replacement, str) and (match := _ITEM_VARIABLE.fullmatch(replacement)):
                yield item_id, match["name"], match["type"]
    for key, value in entry.items():
        if isinstance(value, str):
            item_id, full_name = (key, value) if GUID_PATTERN.fullmatch(key) else (value, key)
            name, _, item_type = full_name.rpartition(".")
            yield item_id, name, item_type


def _get_own_id(entry: JsonObject) -> str:
    """Return the ID of the item `entry`: under a standard key, or else under its only key such as `source_id`."""
    if item_id := next(filter(None, (get_text(entry, key) for key in _OWN_ID_KEYS)), ""):
        return item_id
    keys = [key for key in map(str.lower, entry) if key.endswith("id") and not _FOREIGN_ID_KEY.search(key)]
    return get_text(entry, keys[0]) if len(keys) == 1 else ""
