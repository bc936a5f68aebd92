"""Databricks archives (`.dbc`): zip files with one JSON document for each notebook."""

from adfdocs.model.json import Json, JsonObject, get_objects, get_text, get_value
from adfdocs.read.decoding import UnreadableContentError

DATABRICKS_METADATA_KEY = "application/vnd.databricks.v1+notebook"


def is_archived_notebook_name(name: str) -> bool:
    return name.lower().endswith((".python", ".sql", ".scala", ".r")) and not name.startswith("._")


def convert_archived_notebook(document: Json) -> JsonObject:
    """Return `document`, an entry of an archive, as a Jupyter notebook without the results of its commands."""
    if not isinstance(get_value(document, "commands"), list):
        raise UnreadableContentError("the entry is not a Databricks notebook: it has no array of commands")
    commands = sorted(get_objects(document, "commands"), key=_get_position)
    return {
        "metadata": {DATABRICKS_METADATA_KEY: {"language": get_text(document, "language") or "python"}},
        "cells": [{"cell_type": "code", "source": get_text(command, "command")} for command in commands],
    }


def _get_position(command: JsonObject) -> float:
    """Return the sort key of `command`. An archive may list commands in their order of creation."""
    position = get_value(command, "position")
    return position if isinstance(position, int | float) else 0
