"""The findings `never-runs` and `silent-failure`, which follow from dependency conditions."""

import re
from collections.abc import Iterator

from adfdocs.analysis.checks.activity_code import has_matching_code
from adfdocs.model import limits
from adfdocs.model.catalog import Dependency, Finding, Resource
from adfdocs.model.control_flow import (
    Block,
    ControlFlow,
    get_activity_type,
    get_details,
    get_inactive_state,
    is_detached_call,
)
from adfdocs.model.findings import create_finding
from adfdocs.model.graph import Graph

_RAISE_PATTERN = re.compile(r"\b(?:raiserror|throw|raise|raise_application_error)\b", re.IGNORECASE)


def find_unreachable_activities(graph: Graph, control_flow: ControlFlow) -> Iterator[Finding]:
    owners = [resource for resource in graph.resources.values() if resource.type == "adf_pipeline"]
    while owners:
        for block in control_flow.get_nested_blocks(owners.pop()):
            owners += (
                activity for activity in block.activities if not activity.inactive and block.can_run(activity.uri)
            )
            for activity in block.iter_first_unreachable():
                if _is_join_idiom(block, activity):
                    continue
                conditions = (_format_dependency(graph, entry) for entry in get_details(activity).depends_on)
                message = f"The activity never runs, because no run satisfies its conditions: {'; '.join(conditions)}."
                yield create_finding("never-runs", message, uri=activity.uri)


def _is_join_idiom(block: Block, activity: Resource) -> bool:
    """Return whether `activity` is a Wait that is meant to be skipped, which is how exclusive paths are joined."""
    dependencies = (*get_details(other).depends_on for other in block.activities)
    return get_activity_type(activity) == "wait" and Dependency(activity.uri, ("Skipped",)) in dependencies


def _format_dependency(graph: Graph, dependency: Dependency) -> str:
    predecessor = graph.resources[dependency.activity]
    note = f" (it is inactive and marked {get_inactive_state(predecessor)})" if predecessor.inactive else ""
    return f"{predecessor.name!r} {' or '.join(dependency.conditions)}{note}"


def find_silent_failures(graph: Graph, control_flow: ControlFlow) -> Iterator[Finding]:
    analysis = _FailureAnalysis(graph, control_flow)
    write_edges = (edge for edge in graph.catalog.relationships if edge.relationship == "defines")
    for uri in {evidence.activity or "" for edge in write_edges for evidence in edge.evidence}:
        activity = graph.resources.get(uri)
        if activity and (handled := analysis.find_handled_activity(activity)):
            subject = "its failure" if handled is activity else f"the failure of its container {handled.name!r}"
            message = (
                f"The activity can fail while the pipeline reports success: after {subject}, "
                "every leaf activity can still succeed."
            )
            yield create_finding("silent-failure", message, uri=uri)


class _FailureAnalysis:
    """Simulates one run for each failure, in which nothing else fails unless a condition requires it."""

    def __init__(self, graph: Graph, control_flow: ControlFlow) -> None:
        self._graph = graph
        self._control_flow = control_flow
        self._handled_uris: dict[Block, set[str]] = {}
        self._raising: dict[str, bool] = {}

    def find_handled_activity(self, activity: Resource) -> Resource | None:
        """Return `activity` or the container at which its failure is handled; None if the pipeline then fails."""
        handled = None
        for step in reversed(self._control_flow.get_path(activity)):
            block = self._control_flow.get_block(step)
            if handled:
                # The container succeeds, but a later activity may test a flag that the handler has set.
                if self._simulate(block, block.get_enabling_failures(step.uri), step.uri) is None:
                    handled = None
            elif step.uri in self._get_handled_uris(block):
                handled = step
        return handled if handled and self._control_flow.can_run(activity) else None

    def _get_handled_uris(self, block: Block) -> set[str]:
        """Return the activities that can fail while `block` succeeds."""
        if block not in self._handled_uris:
            dependencies = (*get_details(activity).depends_on for activity in block.activities)
            scenarios = set[frozenset[str]]()
            if any(dependency.conditions != ("Succeeded",) for dependency in dependencies):
                for activity in block.activities:
                    enabling_failures = block.get_enabling_failures(activity.uri)
                    scenarios |= {enabling_failures, enabling_failures | {activity.uri}}
            self._handled_uris[block] = {
                *failures & (self._simulate(block, failures, *failures) or set()) for failures in scenarios
            }
        return self._handled_uris[block]

    def _simulate(self, block: Block, failures: frozenset[str], *origins: str) -> set[str] | None:
        """Return the activities that run despite `failures`, or None if `block` fails.

        An activity after one of `origins` that can raise an error is assumed to do so.
        """
        raising_uris = {
            activity.uri
            for activity in block.activities
            if any(block.is_before(origin, activity.uri) for origin in origins) and self._can_raise(activity)
        }
        is_successful, executed_uris = block.simulate(failures | raising_uris)
        return executed_uris if is_successful else None

    def _can_raise(self, resource: Resource, depth: int = 0) -> bool:
        """Return whether `resource` can fail on purpose: through a Fail activity in it, or a statement in its code."""
        if resource.inactive or depth > limits.MAX_CALL_DEPTH:
            return False
        if resource.uri not in self._raising:
            self._raising[resource.uri] = False  # Ends a recursive call.
            edges = () if is_detached_call(resource) else self._graph.get_outgoing_edges(resource.uri, "uses")
            targets = (self._graph.resources[edge.target] for edge in edges)
            self._raising[resource.uri] = (
                get_activity_type(resource) == "fail"
                or has_matching_code(self._graph, resource, _RAISE_PATTERN)
                or any(self._can_raise(target, depth + 1) for target in targets if target.type == "adf_pipeline")
                or any(self._can_block_raise(block, depth) for block in self._control_flow.get_nested_blocks(resource))
            )
        return self._raising[resource.uri]

    def _can_block_raise(self, block: Block, depth: int) -> bool:
        raising_uris = {activity.uri for activity in block.activities if self._can_raise(activity, depth + 1)}
        is_successful, _ = block.simulate(raising_uris)
        return not is_successful
