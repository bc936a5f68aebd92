from pathlib import Path

import pytest

from tests.helpers.factories import get_column_edges, get_finding_codes, get_table_edges
from tests.helpers.flows import assert_expected_lineage, build_flow_catalog, load_cases

CASE_DIRECTORY = Path(__file__).parent


@pytest.mark.parametrize(
    "case", load_cases(CASE_DIRECTORY / "transformations.yml") + load_cases(CASE_DIRECTORY / "rules.yml")
)
def test_data_flow_has_expected_lineage(tmp_path, case):
    assert_expected_lineage(build_flow_catalog(tmp_path, case), case)


def test_long_flow_in_reverse_order_does_not_overflow_stack(tmp_path):
    steps = [f"s{index} derive(x = x + 1) ~> s{index + 1}" for index in range(2000)]
    script = "\n".join(["s2000 sink() ~> out", *reversed(steps), "source(output(x as integer)) ~> s0"])
    assert get_column_edges(build_flow_catalog(tmp_path, {"script": script})) == {("dbo.s0:x", "dbo.out:x")}


def test_long_operator_chain_does_not_overflow_stack(tmp_path):
    terms = " + x - ".join(["y"] * 3000)
    script = f"source(output(x as long, y as long)) ~> a\na derive(z = {terms}) ~> d\nd sink(mapColumn(z)) ~> out"
    assert get_column_edges(build_flow_catalog(tmp_path, {"script": script})) == {
        ("dbo.a:x", "dbo.out:z"),
        ("dbo.a:y", "dbo.out:z"),
    }


@pytest.mark.parametrize(
    "step",
    [
        "{0}, {0} join(true())",
        "{0} derive(x = @(a = x, b = x))",
        "{0} select(mapColumn(each(match(true()), $$ + 'a' = $$, $$ + 'b' = $$)))",
    ],
)
def test_exponential_column_growth_reports_limit(tmp_path, step):
    steps = [f"{step.format(f's{index}')} ~> s{index + 1}" for index in range(20)]
    script = "\n".join(["source(output(x as long)) ~> s0", *steps, "s20 sink(mapColumn(y = 1)) ~> out"])
    catalog = build_flow_catalog(tmp_path, {"script": script})
    assert "limit-reached" in get_finding_codes(catalog)
    assert get_table_edges(catalog) == {("dbo.s0", "dbo.out")}


def test_late_bound_column_outside_projection_is_inferred(tmp_path):
    script = """source(output(x as long), allowSchemaDrift: true) ~> a
        a sink(mapColumn(p = byName('x'), q = byName('maybe'))) ~> out"""
    edges = build_flow_catalog(tmp_path, {"script": script}).relationships
    certainties = {
        edge.source[-1]: edge.evidence[0].certainty for edge in edges if edge.relationship == "has upstream_fields"
    }
    assert certainties == {"p": "stated", "q": "inferred"}
