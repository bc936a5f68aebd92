import json

import pytest
from msgspec.structs import replace

from adfdocs import AdfdocsError, Graph, parse_catalog
from adfdocs.analysis.call_graph import CallGraph
from adfdocs.model.serialization import serialize_catalog
from tests.helpers.factories import (
    WAREHOUSE_URI,
    build_test_catalog,
    make_activity,
    make_copy_activity,
    make_expression,
    make_pipeline,
    make_reference,
    make_table_reference,
)

TABLE = make_expression("@pipeline().parameters.table")
PARAMETERS = {"table": {"type": "string"}, "mode": {"type": "string"}, "login": {"type": "securestring"}}


def make_trigger(pipeline_name, state="Started", end_time=None, **arguments):
    recurrence = {"frequency": "Day", "interval": 1, "startTime": "2020-01-01T00:00:00Z", "endTime": end_time}
    return {
        "type": "ScheduleTrigger",
        "runtimeState": state,
        "pipelines": [{"pipelineReference": make_reference("Pipeline", pipeline_name), "parameters": arguments}],
        "typeProperties": {"recurrence": recurrence},
    }


def make_call(name, callee, depends_on=(), **arguments):
    reference = make_reference("Pipeline", callee)
    return make_activity(name, "ExecutePipeline", depends_on=depends_on, pipeline=reference, parameters=arguments)


def make_load(name, table):
    return make_copy_activity(name, make_table_reference("src", table), make_table_reference("stg", table))


RESOURCES = {
    "pipeline/stage": make_pipeline(make_load("Copy", TABLE), make_load("Audit", "audit"), parameters=PARAMETERS),
    "pipeline/parent": make_pipeline(
        make_call("Stage", "stage", table=TABLE, mode="full", login="x"),
        make_call("Fixed", "stage", table="rates"),
        parameters=PARAMETERS,
    ),
    "pipeline/manual": make_pipeline(make_call("Stage", "stage", table="plums")),
    "trigger/early": make_trigger("parent", table="apples"),
    "trigger/late": make_trigger("parent", "Stopped", table="pears"),
    "trigger/expired": make_trigger("stage", end_time="2021-01-01T00:00:00Z", table="figs"),
}


def find_trigger_names(catalog, table_name):
    uris = CallGraph(Graph(catalog)).find_resource_triggers(f"{WAREHOUSE_URI}.stg.{table_name}")
    return sorted(uri.rpartition(".")[2] for uri in uris)


def list_arguments(catalog, activity_name):
    callers = [caller for call in catalog.calls for caller in call.callers]
    return [caller.arguments for caller in callers if (caller.activity or "").endswith(activity_name)]


@pytest.mark.parametrize(
    ("table_name", "expected"),
    [
        ("apples", ["early"]),
        ("pears", ["late"]),
        ("plums", []),
        ("rates", ["early", "late"]),  # The second call of `Fixed` is a cache hit.
        ("audit", ["early", "expired", "late"]),  # So is every later execution of `Audit`.
    ],
)
def test_table_is_reached_only_by_the_triggers_whose_arguments_lead_to_it(tmp_path, table_name, expected):
    catalog = parse_catalog(b"".join(serialize_catalog(build_test_catalog(tmp_path, RESOURCES))))
    assert find_trigger_names(catalog, table_name) == expected


def test_catalog_without_call_graph_attributes_every_table_to_every_trigger(tmp_path):
    catalog = replace(build_test_catalog(tmp_path, RESOURCES), calls=None, executions=[])
    assert not CallGraph(Graph(catalog)).is_exact
    assert find_trigger_names(catalog, "plums") == ["early", "expired", "late"]


def test_caller_has_known_arguments_but_no_secure_one(tmp_path):
    assert list_arguments(build_test_catalog(tmp_path, RESOURCES), "parent.activity.stage") == [
        {"mode": "full", "table": "apples"},
        {"mode": "full", "table": "pears"},
    ]


def test_argument_with_private_row_value_is_omitted(tmp_path):
    lookup = make_activity(
        "List", "Lookup", source={}, dataset=make_table_reference("etl", "feeds"), firstRowOnly=False
    )
    call = make_call("Row", "child", row=make_expression("@item()"), table=make_expression("@item().name"))
    loop = make_activity(
        "Each", "ForEach", ["List"], items=make_expression("@activity('List').output.value"), activities=[call]
    )
    copies = make_load("A", make_expression("@pipeline().parameters.row.name")), make_load("B", TABLE)
    resources = {
        "pipeline/parent": make_pipeline(lookup, loop),
        "pipeline/child": make_pipeline(*copies, parameters={"row": {"type": "object"}, **PARAMETERS}),
        "feeds.csv": "name,contact\norders,Quillfeather\n",
    }
    catalog = build_test_catalog(tmp_path, resources, control_tables={"etl.feeds": "feeds.csv"})
    assert list_arguments(catalog, "activity.row") == [{"table": "orders"}]


def test_triggered_and_live_follow_the_state_of_each_run(tmp_path):
    catalog = build_test_catalog(tmp_path, RESOURCES, parameters={"stage": {"table": "limes"}})
    tables = [resource for resource in catalog.resources.values() if resource.database_schema == "stg"]
    assert {table.name: (table.triggered, table.live) for table in tables if table.type == "table"} == {
        **dict.fromkeys(("apples", "audit", "limes", "rates"), (True, True)),
        **dict.fromkeys(("figs", "pears"), (True, False)),
        "plums": (False, False),
    }
    live_names = {resource.name for resource in catalog.resources.values() if resource.live}
    assert {"early", "parent", "dw"} <= live_names
    assert live_names.isdisjoint({"late", "expired", "manual", "lake"})


def test_catalog_size_is_linear_in_the_trigger_count(tmp_path):
    def measure_size(trigger_count):
        triggers = {f"trigger/t{index}": make_trigger("parent", table=f"t{index}") for index in range(trigger_count)}
        catalog = build_test_catalog(tmp_path / str(trigger_count), RESOURCES | triggers)
        return sum(map(len, serialize_catalog(catalog)))

    assert measure_size(300) < 10.5 * measure_size(30)


def test_call_index_out_of_range_is_reported(tmp_path):
    document = json.loads(b"".join(serialize_catalog(build_test_catalog(tmp_path, RESOURCES))))
    with pytest.raises(AdfdocsError, match=r"saved\.json is not an adfdocs catalog: an execution"):
        parse_catalog(json.dumps(document | {"executions": []}), "saved.json")
