from pathlib import Path

import pytest

from adfdocs.model.catalog import Code, Parameter, Step
from tests.helpers.factories import build_test_catalog, get_column_edges, get_edge_pairs, get_table_edges, make_pipeline
from tests.helpers.flows import (
    assert_expected_lineage,
    build_flow_catalog,
    create_flow_activity,
    create_flow_definition,
    load_cases,
)

STATEMENTS = ["source(output(x as string)) ~> a", "a derive(y = trim(x)) ~> d", "d sink(mapColumn(y)) ~> out"]


@pytest.mark.parametrize("case", load_cases(Path(__file__).with_name("dataflow_endpoints.yml")))
def test_endpoint_case_has_expected_lineage(tmp_path, case):
    assert_expected_lineage(build_flow_catalog(tmp_path, case), case)


@pytest.mark.parametrize("script_format", ["scriptLines", "script", "steps"])
def test_data_flow_accepts_each_script_format(tmp_path, script_format):
    definition = create_flow_definition("\n".join(STATEMENTS))
    type_properties = definition["typeProperties"]
    if script_format != "scriptLines":
        del type_properties["scriptLines"]
    if script_format == "script":
        type_properties["script"] = "\r\n".join(STATEMENTS)
    if script_format == "steps":
        for group, statement in zip(("sources", "transformations", "sinks"), STATEMENTS, strict=True):
            type_properties[group][0]["script"] = statement
    catalog = build_test_catalog(
        tmp_path, {"dataflow/shape": definition, "pipeline/load": make_pipeline(create_flow_activity())}
    )
    assert get_column_edges(catalog) == {("dbo.a:x", "dbo.out:y")}


def test_unreferenced_flow_uses_defaults_and_has_no_activity(tmp_path):
    script = "parameters{ t as string ('first') }\nsource(tableName: ($t)) ~> a\na sink() ~> out"
    flowlet = create_flow_definition("source() ~> own\nown sink() ~> never", flow_type="Flowlet")
    catalog = build_test_catalog(
        tmp_path, {"dataflow/shape": create_flow_definition(script, {"a": "dw"}), "dataflow/part": flowlet}
    )
    assert get_table_edges(catalog) == {("dbo.first", "dbo.out")}
    assert get_edge_pairs(catalog, "defines") == {("dataflow.shape", "dbo.out")}
    (edge,) = (edge for edge in catalog.relationships if edge.relationship == "has upstream")
    assert [(evidence.activity, evidence.via) for evidence in edge.evidence] == [(None, "adf.shop.dataflow.shape")]


def test_flow_sql_is_attributed_to_flow_not_pipeline(tmp_path):
    script = """source(query: 'select x from t', format: 'query') ~> a
        a sink(preSQLs: ['truncate table log'], postSQLs: ['insert into done (y) select x from out']) ~> out"""
    catalog = build_flow_catalog(tmp_path, {"script": script})
    assert get_edge_pairs(catalog, "defines") == {("dataflow.shape", "dbo.out"), ("dataflow.shape", "dbo.done")}
    assert get_edge_pairs(catalog, "reads") == {("dataflow.shape", "dbo.t"), ("dataflow.shape", "dbo.out")}
    assert get_edge_pairs(catalog, "clears") == {("dataflow.shape", "dbo.log")}


def test_executions_sharing_cached_outcome_keep_separate_sinks_and_evidence(tmp_path):
    activities = [
        create_flow_activity(name, datasetParameters={"a": {"table": source_table}, "out": {"table": name}})
        for name, source_table in (("one", "same"), ("two", "same"), ("three", "other"))
    ]
    catalog = build_test_catalog(
        tmp_path,
        {"dataflow/shape": create_flow_definition("\n".join(STATEMENTS)), "pipeline/load": make_pipeline(*activities)},
    )
    assert get_table_edges(catalog) == {("dbo.same", "dbo.one"), ("dbo.same", "dbo.two"), ("dbo.other", "dbo.three")}
    for edge in catalog.relationships:
        if edge.relationship == "has upstream_fields":
            assert [f".{evidence.activity.rpartition('.')[2]}.column" in edge.source for evidence in edge.evidence] == [
                True
            ]


@pytest.mark.parametrize(
    "invalid_value", [None, 3, "text", [None, 1, {"name": 2, "dataset": 3, "script": []}], {"a": []}]
)
def test_wrongly_typed_properties_do_not_affect_other_lineage(tmp_path, invalid_value):
    keys = ("sources", "sinks", "transformations", "script", "scriptLines", "udfLibraries")
    invalid_flow = {"type": "MappingDataFlow", "typeProperties": dict.fromkeys(keys, invalid_value)}
    flow_activity = create_flow_activity(
        parameters=invalid_value, datasetParameters=invalid_value, linkedServiceParameters=invalid_value
    )
    resources = {
        "dataflow/odd": invalid_flow,
        "dataflow/shape": create_flow_definition("\n".join(STATEMENTS)),
        "pipeline/load": make_pipeline(flow_activity),
    }
    assert get_table_edges(build_test_catalog(tmp_path, resources)) == {("dbo.a", "dbo.out")}


def test_flow_details_have_steps_parameters_and_code(tmp_path):
    script = """parameters{ least as integer (1 + 1), name as string }
        s@big sink(mapColumn(x)) ~> out
        A split(x > $least) ~> s@(big, small)
        source(output(x as long), query: 'select x\\nfrom t', format: 'query') ~> a"""
    details = build_flow_catalog(tmp_path, {"script": script}).resources["adf.shop.dataflow.shape"].details
    dataset_uri = "adf.shop.dataset.any_table"
    assert details.steps == (
        Step("a", "source", (), "query, 1 column", dataset_uri),
        Step("s", "split", ("a",), "x > $least"),
        Step("out", "sink", ("s",), "from s@big, 1 column", dataset_uri),
    )
    assert details.parameters == (Parameter("least", "integer", "1 + 1"), Parameter("name", "string"))
    assert details.code == (Code("Script", "dataflow", script), Code("Query of a", "sql", "select x\nfrom t"))
