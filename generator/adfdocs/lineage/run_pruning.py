"""Removal of customer data from run history before it is saved.

Whether lineage requires a field is determined by experiment: the field is withheld and the runs are replayed. If the
replay produces the same tables, columns and edges, the field stays withheld. Otherwise its child fields are tested.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, override

import msgspec

from adfdocs.config import Settings
from adfdocs.languages.sql.library import SqlLibrary
from adfdocs.languages.sql.rows.table import parse_embedded_json
from adfdocs.lineage.context.replay import MAX_DISPLAYED_RUN_COUNT, Replay, deduplicate_runs
from adfdocs.lineage.context.resolution import ResolutionContext
from adfdocs.lineage.passes.row_masking import SQL_LITERAL_PATTERN
from adfdocs.lineage.traversal.factory import FactoryTraversal, build_call_graph
from adfdocs.model.definitions import DefinitionKind, Factory, Sources
from adfdocs.model.json import Json
from adfdocs.model.progress import ProgressCallback, ignore_progress
from adfdocs.model.runs import WITHHELD, ActivityRun, PipelineRun
from adfdocs.support.algorithms import sort_topologically

FieldPath = tuple[str, ...]  # The keys from a run to a value. All items of an array have the same path.
# Returns a value that is equal for two lists of runs if they produce the same lineage.
FingerprintFunction = Callable[[list[PipelineRun]], Hashable]

_PARAMETERS_KEY = "parameters"
_OUTPUTS_KEY = "outputs"
# A string may contain SQL, in which each kind of literal is a separate field. These values replace withheld literals.
_LITERAL_SUBSTITUTES = frozendict({"string": f"'{WITHHELD}'", "comment": " ", "number": "1"})
_SAMPLE_SIZE = 3  # The number of runs, and of items per array, in the cheap first search that classifies most fields.


def prune_runs(sources: Sources, settings: Settings, progress: ProgressCallback = ignore_progress) -> None:
    """Withhold every value that lineage does not require from the runs in `sources`, in place."""
    library_cache: dict[Any, Any] = {}
    create_context = partial(_TrialContext, sources, settings, library_cache)
    for completed_count, factory in enumerate(sources.factories):
        progress("Removing customer data from run history", completed_count, len(sources.factories))
        runs_by_pipeline = defaultdict(list)
        for run in factory.runs:
            runs_by_pipeline[run.pipeline.lower()].append(run)
        call_graph = defaultdict(list, build_call_graph(factory))
        pruned_runs = []
        for pipeline_name, runs in runs_by_pipeline.items():
            reachable_names = set(sort_topologically([pipeline_name], call_graph.__getitem__))
            reduced_factory = _filter_pipelines(factory, reachable_names)
            compute_fingerprint = partial(_compute_lineage_fingerprint, create_context, reduced_factory)
            pruned_runs += _prune_pipeline_runs(runs, compute_fingerprint)
        factory.runs = pruned_runs


def _prune_pipeline_runs(runs: list[PipelineRun], compute_fingerprint: FingerprintFunction) -> list[PipelineRun]:
    """Return the distinct and the most recent of one pipeline's `runs`, with unnecessary fields withheld."""
    distinct_runs = deduplicate_runs(runs)
    sample = [_map_run_values(run, lambda value, _: _truncate_arrays(value)) for run in distinct_runs[-_SAMPLE_SIZE:]]
    _, required_fields = _FieldSearch(sample, compute_fingerprint, set()).classify_fields()
    withheld_fields, _ = _FieldSearch(distinct_runs, compute_fingerprint, required_fields).classify_fields()
    runs = [_withhold_fields(run, withheld_fields) for run in runs]
    for run in runs:
        run.activities = [
            _remove_output_and_digest(activity) if activity.output == WITHHELD else activity
            for activity in run.activities
        ]
    retained_ids = {id(run) for run in (*deduplicate_runs(runs), *runs[-MAX_DISPLAYED_RUN_COUNT:])}
    return [run for run in runs if id(run) in retained_ids]


class _FieldSearch:
    """Withholds fields in groups, and bisects any group whose removal changes the lineage."""

    def __init__(
        self, runs: list[PipelineRun], compute_fingerprint: FingerprintFunction, required_fields: set[FieldPath]
    ) -> None:
        self._runs = runs
        self._compute_fingerprint = compute_fingerprint
        self._required_fields = required_fields
        self._withheld_fields: set[FieldPath] = set()
        self._child_fields: dict[FieldPath, set[FieldPath]] = defaultdict(set)
        for run in runs:
            _map_run_values(run, self._index_fields)
        self._expected_fingerprint = compute_fingerprint(runs) if runs else None

    def classify_fields(self) -> tuple[set[FieldPath], set[FieldPath]]:
        """Return the fields that can be withheld and the fields that lineage requires."""
        self._test_fields([*self._iter_untested_fields((key,)) for key in (_PARAMETERS_KEY, _OUTPUTS_KEY)])
        return self._withheld_fields, self._required_fields

    def _index_fields(self, value: Json, path: FieldPath) -> Json:
        """Register `path` and the paths of all fields in `value` under their parents; return `value` unchanged."""
        self._child_fields[path[:-1]].add(path)
        for key, child in _iter_child_values(value):
            self._index_fields(child, (*path, key))
        return value

    def _iter_untested_fields(self, parent: FieldPath) -> Iterator[FieldPath]:
        """Yield the children of `parent`, descending into those that are already known to be required."""
        for child in sorted(self._child_fields[parent]):
            if child in self._required_fields:
                yield from self._iter_untested_fields(child)
            else:
                yield child

    def _test_fields(self, fields: list[FieldPath]) -> None:
        """Classify each of `fields` as withheld or required, and recurse into the required ones."""
        if not fields:
            return
        candidate_fields = self._withheld_fields.union(fields)
        fingerprint = self._compute_fingerprint(
            deduplicate_runs([_withhold_fields(run, candidate_fields) for run in self._runs])
        )
        if fingerprint == self._expected_fingerprint:
            self._withheld_fields = candidate_fields
        elif len(fields) == 1:
            self._required_fields.add(fields[0])
            self._test_fields(list(self._iter_untested_fields(fields[0])))
        else:
            midpoint = len(fields) // 2
            self._test_fields(fields[:midpoint])
            self._test_fields(fields[midpoint:])


def _iter_child_values(value: Json) -> Iterator[tuple[str, Json]]:
    """Yield the key and value of each field of `value`, including those of JSON or SQL embedded in a string."""
    if isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, list):
        for item in value:
            yield from _iter_child_values(item)
    elif isinstance(value, str):
        if (embedded_json := parse_embedded_json(value)) is not None:
            yield from _iter_child_values(embedded_json)
        elif " " in value or "'" in value:
            yield from ((_get_literal_key(match), None) for match in SQL_LITERAL_PATTERN.finditer(value))


def _get_literal_key(match: re.Match[str]) -> str:
    """Return the field key for the kind of SQL literal in `match`, such as `'string`."""
    return f"'{match.lastgroup}"


def _map_run_values(run: PipelineRun, transform: Callable[[Json, FieldPath], Json]) -> PipelineRun:
    """Return a copy of `run` with `transform` applied to each activity output and each parameter value."""
    activities = []
    for activity in run.activities:
        if activity.output is not None:
            output = transform(activity.output, (_OUTPUTS_KEY, activity.name))
            activity = msgspec.structs.replace(activity, output=output)
        activities.append(activity)
    parameters = {name: transform(value, (_PARAMETERS_KEY, name)) for name, value in run.parameters.items()}
    return msgspec.structs.replace(run, parameters=parameters, activities=activities)


def _withhold_fields(run: PipelineRun, withheld_fields: set[FieldPath]) -> PipelineRun:
    """Return a copy of `run` with a substitute value for each of `withheld_fields`."""
    ancestor_paths = {path[:length] for path in withheld_fields for length in range(len(path))}

    def mask_value(value: Json, path: FieldPath) -> Json:
        if path not in ancestor_paths:
            return WITHHELD if path in withheld_fields else value
        if isinstance(value, dict):
            return {key: mask_value(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [mask_value(item, path) for item in value]
        if not isinstance(value, str):
            return value
        if (embedded_json := parse_embedded_json(value)) is not None:
            return msgspec.json.encode(mask_value(embedded_json, path)).decode()
        return SQL_LITERAL_PATTERN.sub(partial(mask_literal, path), value)

    def mask_literal(path: FieldPath, match: re.Match[str]) -> str:
        is_withheld = (*path, _get_literal_key(match)) in withheld_fields
        return _LITERAL_SUBSTITUTES[match.lastgroup or ""] if is_withheld else match[0]

    return _map_run_values(run, mask_value)


def _remove_output_and_digest(activity: ActivityRun) -> ActivityRun:
    return msgspec.structs.replace(activity, output=None, question="")


def _truncate_arrays(value: Json) -> Json:
    """Return `value` with every array truncated to `_SAMPLE_SIZE` items."""
    if isinstance(value, dict):
        return {key: _truncate_arrays(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_truncate_arrays(item) for item in value[:_SAMPLE_SIZE]]
    return value


def _filter_pipelines(factory: Factory, pipeline_names: set[str]) -> Factory:
    """Return a copy of `factory` whose only pipelines are `pipeline_names` (lower case).

    Every trial plans all pipelines of its factory, so its cost is proportional to their number.
    """
    definitions = {
        (kind, name): definition
        for (kind, name), definition in factory.definitions.items()
        if kind is not DefinitionKind.PIPELINE or name in pipeline_names
    }
    return replace(factory, definitions=definitions)


class _TrialContext(ResolutionContext):
    """A new resolution context that shares `library_cache` with other trials, so that SQL files are parsed once."""

    def __init__(self, sources: Sources, settings: Settings, library_cache: dict[Any, Any]) -> None:
        super().__init__(sources, settings)
        self._library_cache = library_cache

    @override
    def get_service[T](self, create_service: Callable[[ResolutionContext], T]) -> T:
        if create_service in self._library_cache:
            cached_library: T = self._library_cache[create_service]
            return cached_library
        service = super().get_service(create_service)
        if isinstance(service, SqlLibrary):
            self._library_cache[create_service] = service
        return service


def _compute_lineage_fingerprint(
    create_context: Callable[[], ResolutionContext], factory: Factory, runs: list[PipelineRun]
) -> Hashable:
    """Replay `runs` of `factory` in a new context and return the resulting lineage as a comparable value."""
    context = create_context()
    traversal = FactoryTraversal(context, factory)
    builder = context.catalog_builder
    for run in runs:
        traversal.replay_run(Replay.from_run(run))
    column_keys = (column.key for table in builder.tables.values() for column in table.columns.values())
    return frozenset(
        (
            *builder.edges,
            *builder.column_pass_throughs,
            *builder.wide_writes,
            *column_keys,
            *builder.replay_completeness.items(),
        )
    )
