from pathlib import Path

import pytest

from tests.helpers.factories import build_test_catalog, get_column_edges
from tests.helpers.flows import assert_expected_lineage, create_power_query_resources, load_cases


@pytest.mark.parametrize("case", load_cases(Path(__file__).with_name("queries.yml")))
def test_power_query_has_expected_lineage(tmp_path, case):
    assert_expected_lineage(build_test_catalog(tmp_path, create_power_query_resources(case)), case)


def test_long_query_in_reverse_order_does_not_overflow_stack(tmp_path):
    steps = [f's{index + 1} = Table.TransformColumns(s{index}, {{"x", Text.Trim}})' for index in range(2000)]
    case = {"sources": {"s0": ["x"]}, "query": f"let {', '.join(reversed(steps))} in s2000"}
    assert get_column_edges(build_test_catalog(tmp_path, create_power_query_resources(case))) == {
        ("dbo.s0:x", "dbo.out:x")
    }
