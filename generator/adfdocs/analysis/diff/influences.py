"""Comparison of `influenced by` edges from tables, without an edge for each pair of column and key.

A set of columns is an integer with one bit for each column of the table in either catalog.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from operator import or_

from msgspec.structs import replace

from adfdocs.model.catalog import Catalog, Relationship, Resource
from adfdocs.model.influences import expand_table_influence, is_table_influence, merge_parallel_edges


def expand_differing_influences(old: Catalog, new: Catalog) -> tuple[Catalog, Catalog]:
    """Return `old` and `new` with the edges from columns that are needed to compare them.

    The edges from tables remain. Whatever they stand for and is not also an edge from a column is in both catalogs.
    """
    catalogs = old, new
    table_edges = [list(filter(is_table_influence, catalog.relationships)) for catalog in catalogs]
    column_indexes: dict[str, dict[str, int]] = {edge.source: {} for edges in table_edges for edge in edges}
    if not column_indexes:
        return catalogs
    old_tables, new_tables = tables = [_index_tables(catalog, column_indexes) for catalog in catalogs]
    masks: defaultdict[tuple[str, str], int] = defaultdict(int)  # The columns to expand, by table and key.
    for edges, own_tables in zip(table_edges, tables, strict=True):
        for edge in edges:
            masks[edge.source, edge.target] ^= own_tables[edge.source].get_mask(edge)
    for catalog in catalogs:
        for edge in catalog.relationships:
            if edge.relationship == "influenced by" and not is_table_influence(edge):
                table_uri = catalog.resources[edge.source].parent or ""
                if (table_uri, edge.target) in masks:
                    masks[table_uri, edge.target] |= 1 << column_indexes[table_uri][edge.source]

    def expand_edges(catalog: Catalog, edges: list[Relationship], own_tables: dict[str, _TableColumns]) -> Catalog:
        column_edges = [
            *expand_table_influence(edge, own_tables[edge.source].iter_columns(masks[edge.source, edge.target]))
            for edge in edges
        ]
        if not column_edges:
            return catalog
        return replace(catalog, relationships=merge_parallel_edges([*catalog.relationships, *column_edges]))

    return expand_edges(old, table_edges[0], old_tables), expand_edges(new, table_edges[1], new_tables)


class _TableColumns:
    """The `columns` of a table in one catalog. `indexes` has the bit index of each column URI, and gains new ones."""

    def __init__(self, columns: list[Resource], indexes: dict[str, int]) -> None:
        columns = sorted(columns, key=lambda column: column.position or 0)
        self._positions = [column.position or 0 for column in columns]
        self._columns = {indexes.setdefault(column.uri, len(indexes)): column for column in columns}
        self._prefix_masks = list(accumulate((1 << index for index in self._columns), or_, initial=0))

    def get_mask(self, edge: Relationship) -> int:
        """Return the columns that the table influence `edge` includes."""
        mask, positions = 0, self._positions
        for first, last in {*entry.columns for entry in edge.evidence}:
            mask |= (
                self._prefix_masks[bisect_right(positions, last)] ^ self._prefix_masks[bisect_left(positions, first)]
            )
        return mask

    def iter_columns(self, mask: int) -> Iterator[Resource]:
        while mask:
            index = mask.bit_length() - 1
            mask ^= 1 << index
            if index in self._columns:
                yield self._columns[index]


def _index_tables(catalog: Catalog, column_indexes: dict[str, dict[str, int]]) -> dict[str, _TableColumns]:
    columns: dict[str, list[Resource]] = {uri: [] for uri in column_indexes}
    for resource in catalog.resources.values():
        if resource.parent and resource.parent in columns:
            columns[resource.parent].append(resource)
    return {uri: _TableColumns(columns[uri], indexes) for uri, indexes in column_indexes.items()}
