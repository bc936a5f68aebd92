"""Conversion of run history to input for the traversal, and to the run statistics that pages display."""

from collections import defaultdict
from dataclasses import dataclass

import msgspec

from adfdocs.model import catalog, runs
from adfdocs.model.definitions import Factory
from adfdocs.model.json import Json, JsonObject
from adfdocs.model.placeholders import Placeholder, PlaceholderKind, intern_placeholder
from adfdocs.model.runs import PipelineRun, aggregate_activity_runs, compute_query_digest

MAX_DISPLAYED_RUN_COUNT = 20

_PLACEHOLDERS_BY_SUBSTITUTE = frozendict(
    {
        runs.WITHHELD: Placeholder(PlaceholderKind.UNKNOWN, "a value of a run"),
        runs.TIME: Placeholder(PlaceholderKind.TIME, "a time"),
        runs.FILE_NAME: Placeholder(PlaceholderKind.FILE_NAME, "a file's name"),
    }
)


@dataclass(frozen=True, slots=True, eq=False)
class Replay:
    """The parameter values of one pipeline run, and the outputs of its Lookup and Script activities."""

    pipeline_name: str
    parameters: JsonObject
    outputs: dict[str, dict[str, list[Json]]]  # By lower-case activity name, then by query digest.

    @staticmethod
    def from_run(run: PipelineRun) -> Replay:
        outputs: dict[str, dict[str, list[Json]]] = defaultdict(lambda: defaultdict(list))
        for activity in run.activities:
            if activity.output is not None:
                outputs[activity.name.lower()][activity.question].append(restore_placeholders(activity.output))
        return Replay(run.pipeline, restore_placeholders(run.parameters), outputs)

    def get_output(self, activity_name: str, source: Json, is_in_loop: bool) -> Json:
        """Return the recorded output of `activity_name`, or None if there is none or the candidates differ.

        In a loop, only the query digest of the evaluated `source` identifies the iteration that an output belongs to.
        """
        outputs_by_digest = self.outputs.get(activity_name.lower(), {})
        if is_in_loop:
            digest = compute_query_digest(source)
            candidates = outputs_by_digest.get(digest, []) if digest else []
        else:
            candidates = [*outputs for outputs in outputs_by_digest.values()]
        if candidates and all(output == candidates[0] for output in candidates):
            return candidates[0]
        return None


def create_replays(factory: Factory) -> list[Replay]:
    """Return a replay for each distinct run of `factory` that has parameters or outputs."""
    return [Replay.from_run(run) for run in deduplicate_runs(factory.runs)]


def deduplicate_runs(history: list[PipelineRun]) -> list[PipelineRun]:
    """Return the last run in `history` for each combination of pipeline, parameters and outputs.

    Runs with neither parameters nor outputs are omitted.
    """
    runs_by_key = {}
    for run in history:
        outputs = [
            (activity.name, activity.question, activity.output)
            for activity in run.activities
            if activity.output is not None
        ]
        if run.parameters or outputs:
            key = msgspec.json.encode((run.pipeline.lower(), run.parameters, outputs), order="sorted")
            runs_by_key[key] = run
    return list(runs_by_key.values())


def restore_placeholders(value: Json) -> Json:
    """Return `value` with a placeholder for each substitute value of `model.runs`, even inside JSON strings."""
    text = msgspec.json.encode(value).decode()
    for substitute, placeholder in _PLACEHOLDERS_BY_SUBSTITUTE.items():
        text = text.replace(substitute, intern_placeholder(placeholder))
    return msgspec.json.decode(text)


def build_run_histories(factory: Factory) -> dict[tuple[str, str], tuple[catalog.Run, ...]]:
    """Return the latest runs of `factory`, oldest first, by lower-case pipeline name and activity name.

    The runs of a pipeline itself have an empty activity name.
    """
    entries_by_key: dict[tuple[str, str], list[catalog.Run]] = defaultdict(list)
    for run in sorted(factory.runs, key=lambda run: run.start):
        iterations_by_name = defaultdict(list)
        for activity in run.activities:
            iterations_by_name[activity.name.lower()].append(activity)
        for activity_name, iterations in iterations_by_name.items():
            total = aggregate_activity_runs(iterations)
            entry = catalog.Run(total.start or run.start, total.status, total.seconds, total.rows_copied)
            entries_by_key[run.pipeline.lower(), activity_name].append(entry)
        row_count = aggregate_activity_runs(run.activities).rows_copied if run.activities else None
        entries_by_key[run.pipeline.lower(), ""].append(catalog.Run(run.start, run.status, run.seconds, row_count))
    return {key: tuple(entries[-MAX_DISPLAYED_RUN_COUNT:]) for key, entries in entries_by_key.items()}
