"""`influenced by` edges from a table, each of which stands for one edge from several of its columns.

A write of many columns with many keys would otherwise need an edge for each pair. `Evidence.columns` has the
positions of the columns.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence

from msgspec.structs import replace

from adfdocs.model.catalog import Catalog, Evidence, PositionRange, Relationship, Resource
from adfdocs.model.evidence import merge_evidence
from adfdocs.model.serialization import RELATIONSHIP_ORDER


def is_table_influence(edge: Relationship) -> bool:
    return edge.relationship == "influenced by" and bool(edge.evidence and edge.evidence[0].columns)


def build_position_ranges(positions: Iterable[int]) -> tuple[PositionRange, ...]:
    """Return the fewest ranges that contain exactly `positions`, in ascending order."""
    ranges: list[PositionRange] = []
    for position in sorted(set(positions)):
        if ranges and ranges[-1][1] == position - 1:
            ranges[-1] = ranges[-1][0], position
        else:
            ranges.append((position, position))
    return tuple(ranges)


def remove_positions(ranges: Sequence[PositionRange], positions: Iterable[int]) -> tuple[PositionRange, ...]:
    """Return the ascending `ranges` without `positions`."""
    removed = sorted(positions, reverse=True)
    result: list[PositionRange] = []
    for first, last in ranges:
        while removed and removed[-1] <= last:
            position = removed.pop()
            if first < position:
                result.append((first, position - 1))
            first = max(first, position + 1)
        if first <= last:
            result.append((first, last))
    return tuple(result)


def expand_table_influence(edge: Relationship, columns: Iterable[Resource]) -> Iterator[Relationship]:
    """Yield the edge that `edge` stands for from each of `columns` that it includes."""
    entries = [(entry.columns, replace(entry, columns=())) for entry in edge.evidence]
    for column in columns:
        position = column.position or 0
        evidence = [entry for ranges, entry in entries if any(first <= position <= last for first, last in ranges)]
        if evidence:
            yield Relationship(column.uri, edge.relationship, edge.target, _merge_if_needed(evidence))


def _merge_if_needed(evidence: Sequence[Evidence]) -> tuple[Evidence, ...]:
    return merge_evidence(set(evidence)) if len(evidence) > 1 else tuple(evidence)


def merge_parallel_edges(edges: Iterable[Relationship]) -> list[Relationship]:
    """Return `edges` sorted, with one edge for those that have the same ends and relationship."""
    merged: list[Relationship] = []
    for edge in sorted(edges, key=RELATIONSHIP_ORDER):
        if merged and RELATIONSHIP_ORDER(merged[-1]) == RELATIONSHIP_ORDER(edge):
            merged[-1] = replace(edge, evidence=_merge_if_needed(merged[-1].evidence + edge.evidence))
        else:
            merged.append(edge)
    return merged


def expand_influences(catalog: Catalog, selected_uris: Container[str] | None = None) -> Catalog:
    """Return `catalog` with an edge from each column instead of each `influenced by` edge from a table.

    With `selected_uris`, a selected table keeps its edges, and another is expanded only for its selected columns.
    """

    def is_expanded(edge: Relationship) -> bool:
        return is_table_influence(edge) and (selected_uris is None or edge.source not in selected_uris)

    table_edges = list(filter(is_expanded, catalog.relationships))
    if not table_edges:
        return catalog
    children: defaultdict[str | None, list[Resource]] = defaultdict(list)
    for resource in catalog.resources.values():
        if selected_uris is None or resource.uri in selected_uris:
            children[resource.parent].append(resource)
    edges = [edge for edge in catalog.relationships if not is_expanded(edge)]
    edges += [*expand_table_influence(edge, children[edge.source]) for edge in table_edges]
    return replace(catalog, relationships=merge_parallel_edges(edges))
