"""Detection of the platforms that a notebook was written for."""

import re

from adfdocs.model.definitions import NotebookPlatform
from adfdocs.model.json import Json, get_text, get_value
from adfdocs.read.code.databricks_archive import DATABRICKS_METADATA_KEY

_SOURCE_HEADER = re.compile(r"\s*(?:#|--|//) (Databricks|Fabric|Synapse Analytics) notebook source")


def has_source_header_bytes(data: bytes) -> bool:
    """Return whether `data`, in any encoding, may begin with the header of a notebook in source format."""
    return b" notebook source" in data[:1000].replace(b"\0", b"")


def get_source_platforms(text: str) -> frozenset[NotebookPlatform]:
    """Return the platform that the header of `text` names; empty if `text` is not a notebook in source format."""
    if match := _SOURCE_HEADER.match(text):
        # "Synapse Analytics" is the header of Fabric's earliest exports. Synapse itself has no source format.
        return frozenset(("databricks" if match[1] == "Databricks" else "fabric",))
    return frozenset()


def get_jupyter_platforms(notebook: Json) -> frozenset[NotebookPlatform]:
    """Return each platform that has left its metadata in `notebook`; a migrated notebook has several."""
    metadata = get_value(notebook, "metadata")
    platforms: set[NotebookPlatform] = set()
    if get_value(metadata, DATABRICKS_METADATA_KEY) is not None:
        platforms.add("databricks")
    if get_value(notebook, "bigDataPool") or get_value(notebook, "sessionProperties"):
        platforms.add("synapse")
    elif any(get_value(metadata, key) is not None for key in ("trident", "spark_compute")) or get_value(
        metadata, "dependencies", "lakehouse"
    ):
        platforms.add("fabric")
    elif get_text(metadata, "kernelspec", "name").startswith("synapse_") or get_value(metadata, "synapse_widget"):
        platforms |= {"synapse", "fabric"}  # Both use the same kernels.
    return frozenset(platforms)
