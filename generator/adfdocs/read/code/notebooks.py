"""Reduction of Jupyter notebooks to their code. Outputs and widget state contain customer data, and are dropped."""

import msgspec

from adfdocs.model.json import Json, JsonObject, get_objects, get_text, get_value
from adfdocs.read.code.databricks_archive import DATABRICKS_METADATA_KEY
from adfdocs.read.decoding import UnreadableContentError

_RETAINED_METADATA_KEYS = ("kernelspec", "language_info", "microsoft", "dependencies", "trident", "tags", "language")


def extract_notebook_code(notebook: Json) -> str:
    """Return `notebook` as JSON text that contains only its code cells and selected metadata."""
    if not isinstance(get_value(notebook, "cells"), list):
        raise UnreadableContentError("the file is not a Jupyter notebook: it has no array of cells")
    cells = [cell for cell in get_objects(notebook, "cells") if get_text(cell, "cell_type") in ("code", "")]
    stripped_notebook = {
        "nbformat": 4,
        "folder": {"name": get_text(notebook, "folder", "name")},
        "metadata": _filter_metadata(notebook),
        "cells": [
            {"cell_type": "code", "metadata": _filter_metadata(cell), "source": _get_cell_source(cell)}
            for cell in cells
        ],
    }
    return msgspec.json.encode(stripped_notebook).decode()


def _get_cell_source(cell: JsonObject) -> str:
    source = get_value(cell, "source")
    lines = source if isinstance(source, list) else [source]
    return "".join(line for line in lines if isinstance(line, str)).replace("\r\n", "\n")


def _filter_metadata(notebook_or_cell: Json) -> JsonObject:
    metadata = get_value(notebook_or_cell, "metadata")
    retained = {key: value for key in _RETAINED_METADATA_KEYS if (value := get_value(metadata, key)) is not None}
    if language := get_text(metadata, DATABRICKS_METADATA_KEY, "language"):
        retained[DATABRICKS_METADATA_KEY] = {"language": language}
    return retained
