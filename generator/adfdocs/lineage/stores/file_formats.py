"""File formats: the format that a dataset declares or a file name implies."""

from adfdocs.model.json import Json, get_text
from adfdocs.model.locations import Location

FORMAT_SELECTOR_PREFIX = "?format="  # Of the files of one format in a directory that is used with several.

# Keyed by the lower-case dataset type, legacy `format.type` without its suffix, or data flow `format` option.
_FORMATS_BY_TYPE = frozendict(
    {name: name for name in ("parquet", "json", "avro", "orc", "xml", "excel")},
    delimitedtext="text",
    delimited="text",
    text="text",
    delta="parquet",
    iceberg="parquet",
)
_FORMATS_BY_EXTENSION = frozendict(
    {name: name for name in ("parquet", "json", "avro", "orc", "xml")},
    **dict.fromkeys(("csv", "tsv", "psv"), "text"),
    **dict.fromkeys(("xls", "xlsx", "xlsm"), "excel"),
    jsonl="json",
)


def get_declared_format(dataset_type: str, type_properties: Json) -> str:
    """Return the format in which a dataset parses or writes its files; empty for a binary or an unknown one."""
    format_type = get_text(type_properties, "format", "type") or dataset_type
    return _FORMATS_BY_TYPE.get(format_type.lower().removesuffix("format"), "")


def infer_format(path: str) -> str:
    """Return the format that the extension of `path` implies; empty if it implies none."""
    _, dot, extension = path.lower().removesuffix(".gz").rpartition(".")
    return _FORMATS_BY_EXTENSION.get(extension, "") if dot else ""


def are_formats_compatible(first: str, second: str) -> bool:
    """Return whether two formats can be the same. An empty one is unknown."""
    return not first or not second or first == second


def get_selected_format(location: Location) -> str:
    """Return the format to which the selector of `location` restricts a directory; empty if there is none."""
    is_selected = location.subtype == "file" and location.selector.startswith(FORMAT_SELECTOR_PREFIX)
    return location.selector.removeprefix(FORMAT_SELECTOR_PREFIX) if is_selected else ""
