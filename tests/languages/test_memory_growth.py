"""Peak memory of flows in which every step adds a column."""

import tracemalloc

import pytest

from tests.helpers.factories import build_test_catalog, get_column_edges, make_activity, make_pipeline
from tests.helpers.flows import create_flow_activity, create_flow_definition
from tests.helpers.ssis import (
    make_component,
    make_data_flow_task,
    make_destination_component,
    make_package,
    make_source_component,
)


def build_data_flow(step_count):
    steps = [f"s{index} derive(d{index} = upper(c)) ~> s{index + 1}" for index in range(step_count)]
    script = "\n".join(["source(output(c as string)) ~> s0", *steps, f"s{step_count} sink() ~> out"])
    return {"dataflow/shape": create_flow_definition(script), "pipeline/load": make_pipeline(create_flow_activity())}


def build_ssis_package(step_count):
    outputs = {"c": {"Expression": "UPPER(#{s0.Columns[c]})"}}
    steps = [
        make_component(f"s{index + 1}", inputs=[(f"s{index}", {})], is_synchronous=True, outputs=outputs)
        for index in range(step_count)
    ]
    destination = make_destination_component(f"s{step_count}", {f"s{step_count}.c": "c"})
    package = make_package(make_data_flow_task(make_source_component("s0", "c"), *steps, destination))
    activity = make_activity("run", "ExecuteSSISPackage", packageLocation={"type": "File", "packagePath": "p.dtsx"})
    return {"packages/p.dtsx": package, "pipeline/load": make_pipeline(activity)}


def measure_peak_memory(root, resources):
    tracemalloc.start()
    try:
        assert get_column_edges(build_test_catalog(root, resources))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("build_resources", [build_data_flow, build_ssis_package])
def test_peak_memory_grows_linearly_with_steps(tmp_path, build_resources):
    build_test_catalog(tmp_path, build_resources(1))  # Imports the lazy modules, which would count as memory.
    small, large = (measure_peak_memory(tmp_path, build_resources(count)) for count in (100, 1000))
    assert large < 13 * small
