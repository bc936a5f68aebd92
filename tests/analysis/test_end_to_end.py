from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.analysis import end_to_end
from adfdocs.analysis.end_to_end import find_end_to_end_paths
from adfdocs.model.catalog import Catalog, Relationship, Resource
from adfdocs.model.graph import TABLE_LINEAGE, Graph


def create_graph(writes, matches=()):
    """Return a graph of tables from (upstream, downstream) pairs. The table `*` is dynamic."""
    edges = [Relationship(downstream, "has upstream", upstream, ()) for upstream, downstream in writes]
    edges += [Relationship(downstream, "matches", upstream, ()) for upstream, downstream in matches]
    uris = {*(edge.source, edge.target) for edge in edges}
    return Graph(Catalog({uri: Resource(uri, "table", uri, None, dynamic=uri == "*") for uri in uris}, edges, []))


def list_paths(graph, target_uris=None):
    paths = find_end_to_end_paths(graph, target_uris or graph.resources)
    return [path[0].target + "".join(edge.source for edge in path) for path in paths]


@pytest.mark.parametrize(
    ("writes", "matches", "expected"),
    [
        ("ab bc cd ac", "", "acd"),
        ("ax bx xy xz", "", "axy bxy axz bxz"),
        ("aa ab bb", "", "ab"),
        ("ab bc cb cd", "", "abcd"),
        ("ab bc cb", "", "ab abc"),
        ("ab ba", "", "ba ab"),
        ("a* *b", "", "a* *b"),
        ("af dz", "fd", "afdz"),
        ("af", "fd", "af"),
        ("af bd pz", "fd dp", "af bdpz"),
        ("af bd pz dy", "fd dp", "afdy bdy bdpz"),
    ],
)
def test_paths_link_original_sources_to_final_targets(writes, matches, expected):
    assert list_paths(create_graph(writes.split(), matches.split())) == expected.split()


@given(
    st.sets(st.tuples(*[st.sampled_from("abcdefg")] * 2), max_size=12), st.sets(st.sampled_from("abcdefg"), min_size=1)
)
def test_paths_agree_with_transitive_closure(writes, target_uris):
    graph = create_graph(sorted(writes))
    distances = {
        (start, end): distance
        for start in graph.resources
        for end, _, distance in graph.traverse_flow([start], TABLE_LINEAGE, upstream=False)
        if end != start
    }
    one_way_pairs = [(start, end) for start, end in distances if (end, start) not in distances]
    expected = {
        (source, target, distance)
        for (source, target), distance in distances.items()
        if target in target_uris and not any(end == source or start == target for start, end in one_way_pairs)
    }
    paths = list_paths(graph, target_uris)
    assert sorted((path[0], path[-1], len(path) - 1) for path in paths) == sorted(expected)
    assert {*pairwise(path) for path in paths} <= writes


@pytest.mark.parametrize("is_reversed", [False, True])
def test_wide_graph_is_searched_a_constant_number_of_times(monkeypatch, is_reversed):
    writes = [*((f"s{index}", "hub"), ("hub", f"m{index}"), (f"m{index}", "end")) for index in range(300)]
    graph = create_graph([pair[::-1] if is_reversed else pair for pair in writes])
    searches, search = [], end_to_end._search
    monkeypatch.setattr(end_to_end, "_search", lambda *arguments: searches.append(None) or search(*arguments))
    assert (len(list_paths(graph)), len(searches)) == (300, 3)
