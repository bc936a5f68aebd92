"""Sampling run history: the latest runs of each pipeline, and one run for each other distinct set of arguments."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import NamedTuple

import msgspec

from adfdocs.model.catalog import Finding
from adfdocs.model.definitions import (
    MASK,
    Definition,
    DefinitionKind,
    Factory,
    iter_activities,
    iter_triggered_pipelines,
)
from adfdocs.model.findings import create_finding
from adfdocs.model.json import Json, JsonObject, get_object, get_objects, get_text, get_value
from adfdocs.model.runs import (
    FILE_NAME,
    TIME,
    WITHHELD,
    ActivityRun,
    PipelineRun,
    aggregate_activity_runs,
    compute_query_digest,
    replace_date_values,
    replace_dates_in_text,
)
from adfdocs.read.azure.client import RequestError, ResourceManagerClient
from adfdocs.read.decoding import UnreadableContentError, parse_json
from adfdocs.read.redaction.names import is_credential
from adfdocs.read.redaction.text import redact_text

# Each limit applies per pipeline.
MAX_LATEST_RUN_COUNT = 20  # Runs kept whatever their arguments, to show a trend.
MAX_LATEST_DETAILED_RUN_COUNT = 3  # Latest runs whose activity runs are fetched, for the number of rows copied.
MAX_DISTINCT_DETAILED_RUN_COUNT = 250  # Runs with distinct arguments whose Lookup and Script outputs are fetched.
MAX_RUN_PAGE_COUNT = 50  # A page contains 100 runs.

_OUTPUT_KEYS_BY_ACTIVITY_TYPE = frozendict(
    lookup=("firstRow", "count", "value"), script=("resultSetCount", "resultSets")
)
# Azure's error codes for a POST, which a run query is, to a disabled or warned subscription or under a ReadOnly lock.
_DISABLED_SUBSCRIPTION_CODE = "ReadOnlyDisabledSubscription"
_READ_ONLY_CODES = (_DISABLED_SUBSCRIPTION_CODE, "ScopeLocked")
_GUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_RUN_ID_PARAMETER_NAME = re.compile(r"run|exec|batch|load|correlation|job", re.I)


class _SampledRun(NamedTuple):
    factory: Factory
    run_id: str
    run: PipelineRun
    needs_activity_runs: bool


def add_runs(client: ResourceManagerClient, factories: list[Factory], day_count: int) -> list[Finding]:
    """Fill in `runs` of each of `factories` from the last `day_count` days.

    Return a `runs-unavailable` finding for each factory whose pipeline runs or activity runs Azure refuses.
    """
    reader = _RunHistoryReader(client, day_count)
    pipelines = [
        (factory, pipeline) for factory in factories for pipeline in factory.list_definitions(DefinitionKind.PIPELINE)
    ]
    samples_by_pipeline = client.run_tasks("Listing runs", lambda pair: reader.sample_runs(*pair), pipelines)
    samples = [*pipeline_samples for pipeline_samples in samples_by_pipeline]
    detailed_samples = [sample for sample in samples if sample.needs_activity_runs]
    client.run_tasks("Reading runs", reader.add_activity_runs, detailed_samples)
    for sample in samples:
        sample.factory.runs.append(sample.run)
    findings = []
    for factory in factories:
        factory.runs.sort(key=lambda run: (run.pipeline.lower(), run.start))
        for run_kind in ("pipeline runs", "activity runs"):
            if error := reader.refusal_errors.get((factory, run_kind)):
                message = f"The {run_kind} of {factory.name} could not be read: {error}."
                findings.append(create_finding("runs-unavailable", message, uri=factory.uri))
    return findings


class _RunHistoryReader:
    def __init__(self, client: ResourceManagerClient, day_count: int) -> None:
        now = datetime.now(UTC)
        self.client = client
        self.time_filter = {
            "lastUpdatedAfter": (now - timedelta(day_count)).isoformat(),
            "lastUpdatedBefore": (now + timedelta(hours=1)).isoformat(),
        }
        self.refusal_errors: dict[tuple[Factory, str], RequestError] = {}  # By factory and run kind.
        self._subscription_errors: dict[str | None, RequestError] = {}  # By the id of a disabled subscription.

    def sample_runs(self, factory: Factory, pipeline: Definition) -> list[_SampledRun]:
        """Return a sample of the runs of `pipeline`, newest first, reading pages until one adds no run to it."""
        activities = iter_activities(get_objects(pipeline.properties, "activities"))
        activity_types = {get_text(activity, "type").lower() for activity in activities}
        has_outputs = not activity_types.isdisjoint(_OUTPUT_KEYS_BY_ACTIVITY_TYPE)
        query = {
            "filters": [{"operand": "PipelineName", "operator": "Equals", "values": [pipeline.name]}],
            "orderBy": [{"orderBy": "RunStart", "order": "DESC"}],
        }
        samples: list[_SampledRun] = []
        has_succeeded: dict[bytes, bool] = {}  # By serialized arguments: whether a run with them succeeded.
        for page in islice(self._iter_pages(factory, "pipeline runs", "queryPipelineRuns", query), MAX_RUN_PAGE_COUNT):
            previous_sample_count = len(samples)
            for record in page:
                run = _parse_pipeline_run(record, factory, pipeline)
                arguments = msgspec.json.encode(run.parameters, order="sorted")
                is_success = run.status == "Succeeded"
                is_new = arguments not in has_succeeded or (is_success and not has_succeeded[arguments])
                if is_new:
                    has_succeeded[arguments] = is_success
                if is_new or len(samples) < MAX_LATEST_RUN_COUNT:
                    needs_row_counts = "copy" in activity_types and len(samples) < MAX_LATEST_DETAILED_RUN_COUNT
                    needs_outputs = is_new and has_outputs and len(has_succeeded) <= MAX_DISTINCT_DETAILED_RUN_COUNT
                    run_id = get_text(record, "runId")
                    samples.append(_SampledRun(factory, run_id, run, needs_row_counts or needs_outputs))
            if page and len(samples) == previous_sample_count:
                break
        return samples

    def add_activity_runs(self, sample: _SampledRun) -> None:
        """Fetch the activity runs of `sample` and store them in `sample.run.activities`."""
        pages = self._iter_pages(sample.factory, "activity runs", f"pipelineruns/{sample.run_id}/queryActivityruns", {})
        runs = [*map(_parse_activity_run, page) for page in pages]
        runs.sort(key=lambda run: (run.start, run.name, run.question))
        sample.run.activities = _aggregate_iterations(runs)

    def _iter_pages(
        self, factory: Factory, run_kind: str, action: str, query: JsonObject
    ) -> Iterator[list[JsonObject]]:
        """Yield the pages of `query`. If Azure refuses it, record the error in `refusal_errors`.

        Later queries of `run_kind` in `factory` are then skipped; in a disabled subscription, all later queries are.
        """
        if subscription_error := self._subscription_errors.get(factory.subscription):
            self.refusal_errors[factory, run_kind] = subscription_error
        if (factory, run_kind) in self.refusal_errors:
            return
        try:
            yield from self.client.iter_query_pages(f"{factory.native_id}/{action}", self.time_filter | query)
        except RequestError as error:
            if error.status != 403 and error.code not in _READ_ONLY_CODES:
                raise error.add_context(f"the {run_kind} of the factory {factory.name}") from error
            self.refusal_errors[factory, run_kind] = error
            if error.code == _DISABLED_SUBSCRIPTION_CODE:
                self._subscription_errors[factory.subscription] = error


def _parse_pipeline_run(record: JsonObject, factory: Factory, pipeline: Definition) -> PipelineRun:
    declarations = get_object(pipeline.properties, "parameters")
    trigger = factory.find_definition(DefinitionKind.TRIGGER, get_text(record, "invokedBy", "name"))
    trigger_arguments = _get_trigger_arguments(trigger, pipeline)
    arguments = {}
    for name, value in get_object(record, "parameters").items():
        declared_type = get_text(declarations, name, "type").lower()
        trigger_argument = str(get_value(trigger_arguments, name)).lower()
        arguments[name] = _normalize_argument(name, value, declared_type, trigger_argument)
    return PipelineRun(
        pipeline.name,
        get_text(record, "status"),
        _normalize_timestamp(get_text(record, "runStart") or get_text(record, "lastUpdated")),
        _get_duration_seconds(record),
        _withhold_credentials(replace_date_values(arguments)),
    )


def _get_trigger_arguments(trigger: Definition | None, pipeline: Definition) -> JsonObject:
    """Return the arguments that `trigger` passes to `pipeline`."""
    calls = iter_triggered_pipelines(trigger) if trigger else ()
    return next((arguments for name, arguments in calls if name.lower() == pipeline.name.lower()), {})


def _normalize_argument(name: str, value: Json, declared_type: str, trigger_argument: str) -> Json:
    """Return `value` as its `declared_type`, with markers in place of secure values and those that vary per run.

    Azure returns every argument as a string. `trigger_argument` is what the trigger that started the run passes
    for the parameter `name`, in lower case.
    """
    if declared_type == "securestring":
        return WITHHELD
    if "trigger" in trigger_argument and "@" in trigger_argument:
        if "filename" in trigger_argument:
            return FILE_NAME
        if "time" in trigger_argument:
            return TIME
    if not isinstance(value, str):
        return value
    if declared_type in ("array", "object", "int", "float", "bool"):
        json_text = value.lower() if declared_type == "bool" else value
        with suppress(UnreadableContentError):
            return parse_json(json_text.encode())
    is_run_id = _GUID.fullmatch(value) and _RUN_ID_PARAMETER_NAME.search(name)
    return TIME if is_run_id else replace_dates_in_text(value)


def _parse_activity_run(record: JsonObject) -> ActivityRun:
    status, output = get_text(record, "status"), get_object(record, "output")
    activity_type = get_text(record, "activityType").lower()
    output_keys = _OUTPUT_KEYS_BY_ACTIVITY_TYPE.get(activity_type, ()) if status == "Succeeded" else ()
    query_output = {key: output[key] for key in output_keys if key in output} or None
    rows_copied = get_value(output, "rowsCopied")
    return ActivityRun(
        get_text(record, "activityName"),
        status,
        _normalize_timestamp(get_text(record, "activityRunStart")),
        _get_duration_seconds(record),
        rows_copied if type(rows_copied) is int else None,
        _withhold_credentials(replace_date_values(query_output)),
        compute_query_digest(get_value(record, "input", "source")) if query_output else "",
    )


def _withhold_credentials(value: Json, name: str = "") -> Json:
    """Return a copy of `value`, whose key is `name`, with `WITHHELD` in place of each credential."""
    if isinstance(value, dict):
        return {key: _withhold_credentials(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_withhold_credentials(item, name) for item in value]
    if not isinstance(value, str):
        return value
    return WITHHELD if is_credential(name, value) else redact_text(value).replace(MASK, WITHHELD)


def _aggregate_iterations(runs: list[ActivityRun]) -> list[ActivityRun]:
    """Merge the loop iterations in `runs` into one run per activity. Runs that have an output stay separate."""
    groups: dict[str | int, list[ActivityRun]] = {}
    for index, run in enumerate(runs):
        groups.setdefault(index if run.output else run.name, []).append(run)
    return [aggregate_activity_runs(group) for group in groups.values()]


def _normalize_timestamp(text: str) -> str:
    """Return the ISO 8601 timestamp `text` in UTC with whole seconds, or an empty string if it is invalid."""
    try:
        timestamp = datetime.fromisoformat(text)
        if timestamp.tzinfo:
            timestamp = timestamp.astimezone(UTC)
        return f"{timestamp:%Y-%m-%dT%H:%M:%SZ}"
    except ValueError, OverflowError:
        return ""


def _get_duration_seconds(record: JsonObject) -> float | None:
    milliseconds = get_value(record, "durationInMs")
    return milliseconds / 1000 if type(milliseconds) in (int, float) else None
