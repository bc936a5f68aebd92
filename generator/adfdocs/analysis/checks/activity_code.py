"""Searching the code that an activity runs."""

import re

from adfdocs.model.catalog import Resource
from adfdocs.model.control_flow import get_details
from adfdocs.model.graph import Graph


def has_matching_code(graph: Graph, activity: Resource, pattern: re.Pattern[str]) -> bool:
    """Return whether `pattern` occurs in the code of `activity`, or of a procedure that it calls, directly or not."""
    edges = graph.get_outgoing_edges(activity.uri, "uses")
    procedure_uris = [edge.target for edge in edges if graph.resources[edge.target].type == "procedure"]
    procedure_uris += [uri for uri, _, _ in graph.traverse_edges(procedure_uris, ("uses",), outgoing=True)]
    resources = activity, *(graph.resources[uri] for uri in procedure_uris)
    return any(pattern.search(code.text) for resource in resources for code in get_details(resource).code)
