"""The JSON Schema of `catalog.json`, generated from the structs that are serialized to it."""

import msgspec

from adfdocs.model.serialization import CATALOG_FORMAT_VERSION, StoredCatalog


def generate_catalog_schema() -> bytes:
    header = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"adfdocs catalog, format {CATALOG_FORMAT_VERSION}",
    }
    schema = header | msgspec.json.schema(StoredCatalog)
    return msgspec.json.format(msgspec.json.encode(schema), indent=2) + b"\n"
