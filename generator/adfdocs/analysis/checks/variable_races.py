"""The finding `race` for variables, which all iterations of a ForEach share."""

import re
from collections import defaultdict
from collections.abc import Iterator

from adfdocs.languages.expression.evaluator import find_json_references
from adfdocs.languages.expression.syntax import Reference
from adfdocs.model.catalog import Finding, Resource
from adfdocs.model.control_flow import ControlFlow, get_activity_type, get_details, get_type_property, is_parallel_loop
from adfdocs.model.findings import create_finding
from adfdocs.model.graph import Graph

_VOLATILE_FUNCTION_PATTERN = re.compile(r"\b(?:utcnow|getpasttime|getfuturetime|guid|rand)\s*\(", re.IGNORECASE)
_FIX = "Make the loop sequential, use the expression in place of the variable, or move the body to a child pipeline."


def find_variable_races(graph: Graph, control_flow: ControlFlow) -> Iterator[Finding]:
    for loop in graph.resources.values():
        if loop.type != "adf_activity" or not is_parallel_loop(loop):
            continue
        body = [activity for activity in control_flow.iter_nested_activities(loop) if control_flow.can_run(activity)]
        assignments: dict[str, list[Resource]] = defaultdict(list)
        for activity in body:
            if get_activity_type(activity) == "setvariable":
                assignments[str(get_type_property(activity, "variableName")).lower()].append(activity)
        if not assignments:
            continue
        references = {*find_json_references(get_details(activity).definition) for activity in body}
        for name, setters in assignments.items():
            if Reference("variable", name) in references and not _is_loop_invariant(setters, set(assignments)):
                for setter in setters:
                    message = (
                        f"Iterations of the parallel loop {loop.name!r} set and read the variable "
                        f"{get_type_property(setter, 'variableName')!r}, which they share."
                    )
                    yield create_finding("race", message, uri=setter.uri, fix=_FIX)


def _is_loop_invariant(setters: list[Resource], assigned_names: set[str]) -> bool:
    """Return whether `setters` assign one value in every iteration. The loop sets the variables `assigned_names`."""
    value, *other_values = (get_type_property(setter, "value") for setter in setters)
    return (
        all(other_value == value for other_value in other_values)
        and not _VOLATILE_FUNCTION_PATTERN.search(str(value))
        and not any(
            root in ("item", "activity") or (root == "variable" and name in assigned_names)
            for root, name in find_json_references(value)
        )
    )
