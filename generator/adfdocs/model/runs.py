"""Run history, as crawled from Azure and kept in a snapshot."""

import re
from collections.abc import Callable
from hashlib import blake2s

from msgspec import Struct
from msgspec.structs import replace

from adfdocs.model.activities import SQL_QUERY_KEYS
from adfdocs.model.json import Json, JsonObject, get_object, get_text, get_value

# Substitute values in a stored run: for customer data, and for values that differ between runs.
WITHHELD, TIME, FILE_NAME = "<withheld>", "<time>", "<file name>"

_TIMESTAMP = re.compile(
    r"(?<!\d)(?:19|20)\d\d([-/_]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12]\d|3[01])"
    r"(?:[T _/-]?[0-2]\d(?:[:_/-]?[0-5]\d){0,2}(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?)?(?!\d)"
    r"|(?<=/)(?:19|20)\d\d/(?:0[1-9]|1[0-2])(?![^/])"
    r"|\b\d\d?/\d\d?/(?:19|20)\d\d(?: \d\d?:\d\d:\d\d(?: [AP]M)?)?"
)


class ActivityRun(Struct, omit_defaults=True):
    name: str
    status: str
    start: str = ""
    seconds: float | None = None
    rows_copied: int | None = None
    output: Json = None  # Of a Lookup or a Script.
    question: str = ""  # Distinguishes the runs of one Lookup in a loop: see `compute_query_digest`.


class PipelineRun(Struct, omit_defaults=True):
    pipeline: str
    status: str
    start: str
    seconds: float | None = None
    parameters: JsonObject = {}
    activities: list[ActivityRun] = []


def aggregate_activity_runs(runs: list[ActivityRun]) -> ActivityRun:
    """Return the sum of `runs`, with the status of the first one that did not succeed."""
    durations = [run.seconds for run in runs if run.seconds is not None]
    row_counts = [run.rows_copied for run in runs if run.rows_copied is not None]
    return replace(
        runs[0],
        status=next((run.status for run in runs if run.status != "Succeeded"), runs[0].status),
        seconds=round(sum(durations), 3) if durations else None,
        rows_copied=sum(row_counts) if row_counts else None,
    )


def get_recorded_query(source: Json) -> str:
    return next(filter(None, (get_text(source, key) for key in SQL_QUERY_KEYS)), "")


def compute_query_digest(source: Json) -> str:
    """Return a digest of the query and arguments of `source`, equal for a recorded Lookup run and its replay."""
    arguments = sorted(
        (name.lower(), str(get_value(argument, "value")))
        for name, argument in get_object(source, "storedProcedureParameters").items()
    )
    request = get_recorded_query(source).split(), get_text(source, "sqlReaderStoredProcedureName"), arguments
    return blake2s(ascii(request).encode(), digest_size=6).hexdigest() if any(request) else ""


def replace_dates_in_text(text: str) -> str:
    """Return `text` with `TIME` for each date, so that the time slices of a table resolve to one location."""
    return _TIMESTAMP.sub(TIME, text)


def replace_date_values(value: Json, substitute: str = TIME, is_date: Callable[[str], bool] = lambda _: False) -> Json:
    """Return `value` with `substitute` for each date: a date in a row, such as a watermark, changes on every run.

    `is_date` recognizes notations other than ISO 8601.
    """
    if isinstance(value, str):
        return substitute if value[:1].isdigit() and (_TIMESTAMP.fullmatch(value) or is_date(value)) else value
    if isinstance(value, dict):
        return {key: replace_date_values(item, substitute, is_date) for key, item in value.items()}
    return [replace_date_values(item, substitute, is_date) for item in value] if isinstance(value, list) else value
