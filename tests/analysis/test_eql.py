import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.analysis.eql.evaluator import run_query
from adfdocs.analysis.eql.parser import QueryError, parse_query
from adfdocs.analysis.eql.query_warnings import list_query_warnings
from adfdocs.model.catalog import Catalog, Details, Finding, Relationship, Resource
from adfdocs.model.graph import Graph


def create_graph(resources, edges, findings=()):
    return Graph(
        Catalog(
            {resource.uri: resource for resource in resources},
            [Relationship(*edge, ()) for edge in edges],
            list(findings),
        )
    )


GRAPH = create_graph(
    [
        Resource("f", "adf_factory", "Shop", None),
        Resource("p", "adf_pipeline", "O'Brien", "f", annotations=("gold", "PII")),
        Resource(
            "p.copy",
            "adf_activity",
            "Copy",
            "p",
            details=Details(definition={"policy": {"retry": 0, "Timeout": "0.12:00:00"}}),
        ),
        Resource("a", "table", "raw/*.csv", None),
        Resource("a.x", "column", "x", "a"),
        Resource("b", "table", "Orders", None, defined_by="adf"),
        Resource("b.x", "column", "x", "b", tags=("Personal", "gold")),
        Resource("c", "table", "Order_lines", None, defined_by="adf"),
        Resource("star", "table", "*", None, dynamic=True),
        Resource("z", "table", "beyond", None),
    ],
    [
        ("b", "has upstream", "a"),
        ("c", "has upstream", "b"),
        ("star", "has upstream", "c"),
        ("z", "has upstream", "star"),
        ("b.x", "has upstream_fields", "a.x"),
        ("p", "defines", "b"),
    ],
    [Finding("unused", "info", "p", None, "")],
)


def query_uris(query, graph=GRAPH):
    """Return the URIs that `query` matches in `graph`, separated by spaces."""
    return " ".join(resource.uri for resource in run_query(graph, query))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("NAME = 'ORDERS'", "b"),
        ("name = 'o''brien'", "p"),
        ('name = "O\'Brien"', "p"),
        ("name like 'order*'", "b c"),
        ("name like 'order_*'", "c"),
        ("name like 'order'", ""),
        ("name like 'orders*s'", ""),
        ("name like '*r*_*s'", "c"),
        (r"name like '*\**'", "a star"),
        ("uri in ('a', 'C', 'nothing')", "a c"),
        ("type = 'table' and uri not in ('a', 'b', 'c')", "star z"),
        ("type = 'table' AND defined_by is null", "a star z"),
        ("defined_by IS NOT NULL", "b c"),
        ("type = 'table' AND defined_by != 'adf'", "a star z"),
        ("defined_by = ''", ""),
        ("defined_by like '*'", "b c"),
        ("colour = 'red'", ""),
        ("uri = 'a' AND colour is null", "a"),
        ("uri = 'a' OR uri = 'b' AND uri = 'c'", "a"),
        ("(uri = 'a' OR uri = 'b') AND uri = 'b'", "b"),
        ("NOT uri = 'a' AND uri in ('a', 'b')", "b"),
        ("NOT NOT uri = 'a'", "a"),
        ("dynamic = true", "star"),
        ("dynamic is not null", "star"),
        ("type = 'table' AND dynamic = 'false' AND dynamic is null", "a b c z"),
        ("retry = 0 AND timeout = '0.12:00:00'", "p.copy"),
        ("retry is not null", "p.copy"),
        ("tags = 'personal' AND tags = 'gold'", "b.x"),
        ("tags is not null", "b.x"),
        ("annotations = 'pii'", "p"),
        ("factory = 'shop'", "f p p.copy"),
        ("finding = 'unused'", "p"),
        ("has upstream(uri = 'a')", "b"),
        ("has upstream(uri = 'a', 2)", "b c"),
        ("HAS UPSTREAM(uri = 'a', ALL)", "b c star"),
        ("has upstream(uri = 'star', all)", "z"),
        ("has downstream(uri = 'z', all)", "star"),
        ("has downstream(uri = 'c', all)", "a b"),
        ("has upstream", "b c star z"),
        ("has upstream() AND NOT has downstream(all)", "z"),
        ("has upstream(has upstream(has definer))", "star"),
        ("has upstream_fields(has parent(uri = 'a'))", "b.x"),
        ("has downstream_fields", "a.x"),
        ("has parent(type = 'adf_factory')", "p"),
        ("has parent(type = 'adf_factory', all)", "p p.copy"),
        ("has child(name = 'copy', 2)", "f p"),
        ("defines(name = 'orders')", "p"),
    ],
)
def test_query_returns_matching_resources(query, expected):
    assert query_uris(query) == expected


@pytest.mark.parametrize(
    ("query", "column", "reason"),
    [
        ("", 1, "expected a condition"),
        ("type = table", 8, "a value in quotes"),
        ("type = 'table", 8, "unterminated string"),
        ("type 'table'", 6, "expected =, !="),
        ("has upstrem(type = 'x')", 5, "Did you mean 'upstream'"),
        ("has upstream(type = 'x', 0)", 26, "expected a depth"),
        ("(a = 'b'", 9, "expected `)`"),
        ("a = 'b' c = 'd'", 9, "AND, OR or the end"),
        ("a = 'b' AND", 12, "the end of the query"),
        ("(" * 5000, 101, "nested more than"),
    ],
)
def test_syntax_error_reports_column_and_reason(query, column, reason):
    with pytest.raises(QueryError) as error_info:
        parse_query(query)
    assert (error_info.value.column, reason in error_info.value.reason) == (column, True)


def test_syntax_error_shows_line_with_caret():
    with pytest.raises(QueryError) as error_info:
        parse_query("type = 'table'\nAND name ~ 'x'")
    assert str(error_info.value).splitlines()[1:] == ["  AND name ~ 'x'", "           ^"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("NOT has parent(typ = 'x' OR typ = 'y')", ["no resource has a property 'typ'. Did you mean 'type'?"]),
        ("type in ('column', 'tabel')", ["the property 'type' never has the value 'tabel'. Did you mean 'table'?"]),
        ("type like 'pipe*'", ["the property 'type' never has the value 'pipe*'."]),
        ("live != 'yes'", ["the property 'live' never has the value 'yes'."]),
        ("finding = 'unusd'", ["the property 'finding' never has the value 'unusd'. Did you mean 'unused'?"]),
        ("tags = 'persnal'", ["the property 'tags' never has the value 'persnal'. Did you mean 'personal'?"]),
        ("type like 'ADF_*' AND live = false AND tags = 'personal' AND type is null AND name = 'y'", []),
    ],
)
def test_query_warns_on_impossible_property_or_value(query, expected):
    assert list_query_warnings(parse_query(query), Catalog(GRAPH.resources, [], [], calls=[])) == expected


def test_query_warns_if_catalog_has_no_call_graph():
    assert list_query_warnings(parse_query("live is null AND dynamic = true"), GRAPH.catalog) == [
        "the catalog was saved by an earlier release, without the property 'live'. Rebuild it."
    ]


def test_nested_relations_visit_each_resource_once_per_level(monkeypatch):
    table_count, nesting_depth = 2000, 6
    graph = create_graph(
        [Resource(f"t{index}", "table", "t", None) for index in range(table_count)],
        [(f"t{index}", "has upstream", f"t{index - 1}") for index in range(1, table_count)],
    )
    visited_uris, get_incoming_edges = [], graph.get_incoming_edges
    monkeypatch.setattr(
        graph, "get_incoming_edges", lambda uri, *kinds: visited_uris.append(uri) or get_incoming_edges(uri, *kinds)
    )
    matched_uris = query_uris("has upstream(" * nesting_depth + "type = 'table'" + ", all)" * nesting_depth, graph)
    assert len(matched_uris.split()) == table_count - nesting_depth
    assert 0 < len(visited_uris) <= table_count * nesting_depth


QUERY_TOKENS = [
    *"()',=*\"\n",
    "!=",
    "has",
    "upstream",
    "parent",
    "defines",
    "all",
    "3",
    "not",
    "and",
    "or",
    "in",
    "is",
    "null",
    "like",
]


@given(st.text() | st.lists(st.sampled_from([*QUERY_TOKENS, "name", "'x'", "²", "name = 'x'"])).map(" ".join))
def test_arbitrary_text_returns_results_or_raises_positioned_error(query):
    try:
        assert set(query_uris(query).split()) <= GRAPH.resources.keys()
    except QueryError as error:
        assert 0 <= error.offset <= len(query)
        assert str(error).endswith("^")


NODES = "abcde"
CONDITIONS = st.recursive(
    st.sampled_from(NODES),
    lambda operand: (
        st.tuples(st.sampled_from(["AND", "OR"]), operand, operand)
        | st.tuples(st.sampled_from(["NOT", 1, 2, "all"]), operand)
    ),
    max_leaves=6,
)


def format_condition(condition):
    match condition:
        case ("NOT", operand):
            return f"NOT ({format_condition(operand)})"
        case (depth, operand):
            return f"has upstream({format_condition(operand)}, {depth})"
        case (operator, left, right):
            return f"({format_condition(left)}) {operator} ({format_condition(right)})"
    return f"uri = '{condition}'"


def evaluate_reference(condition, node, edges):
    """Return whether `node` satisfies `condition`, by a direct implementation of the language's semantics."""
    match condition:
        case ("NOT", operand):
            return not evaluate_reference(operand, node, edges)
        case (depth, operand):
            visited, frontier = set(), {node}
            for _ in range(len(NODES) if depth == "all" else depth):
                frontier = {upstream for downstream, upstream in edges if downstream in frontier}
                visited |= frontier
            return any(evaluate_reference(operand, upstream_node, edges) for upstream_node in visited)
        case (operator, *operands):
            return (all if operator == "AND" else any)(evaluate_reference(operand, node, edges) for operand in operands)
    return condition == node


@given(CONDITIONS, st.sets(st.tuples(st.sampled_from(NODES), st.sampled_from(NODES)), max_size=8))
def test_results_match_reference_implementation_on_any_graph(condition, edges):
    graph = create_graph(
        [Resource(node, "table", node, None) for node in NODES],
        [(source, "has upstream", target) for source, target in sorted(edges)],
    )
    assert query_uris(format_condition(condition), graph).split() == [
        node for node in NODES if evaluate_reference(condition, node, edges)
    ]
