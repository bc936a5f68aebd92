"""Builders of data flows and Power Queries for tests, and the assertions for test cases written in YAML.

In a case, `columns` maps each written column to all its origins. `influences` and `expressions` list the expected
values for the columns that they name. A case without `findings` must produce no finding in `CODE_FINDING_CODES`.
"""

import re

import pytest
import yaml

from tests.helpers.factories import (
    build_test_catalog,
    get_column_edges,
    get_edge_pairs,
    get_table_edges,
    make_activity,
    make_pipeline,
    make_reference,
    make_table_reference,
    shorten_uri,
)

CODE_FINDING_CODES = {"unparsed-code", "unknown-mapping", "opaque-code", "limit-reached"}
LINKED_SERVICES = {
    "linkedService/api": {"type": "RestService", "typeProperties": {"url": "https://api.example.com/v1"}}
}


def load_cases(path):
    cases = yaml.safe_load(path.read_text())
    return [pytest.param(case, id=name) for name, case in cases.items()]


def create_endpoint(name, endpoints):
    """Return the JSON of the source or sink `name`.

    It refers to the table `dbo.<name>`, unless `endpoints` maps `name` to a linked service name, a file path or JSON.
    """
    endpoint = endpoints.get(name, {"dataset": make_table_reference("dbo", name)})
    if isinstance(endpoint, str) and "/" in endpoint:
        parameters = dict(zip(("container", "folder", "name"), endpoint.split("/"), strict=True))
        endpoint = {"dataset": {**make_reference("Dataset", "any_file"), "parameters": parameters}}
    elif isinstance(endpoint, str):
        endpoint = {"linkedService": make_reference("LinkedService", endpoint)}
    return {"name": name, **endpoint}


def create_flow_definition(script, endpoints=None, flow_type="MappingDataFlow", **settings):
    """Return a data flow definition with `script`, and an entry for each of its steps; see `create_endpoint`."""
    endpoints = endpoints or {}
    steps = {"sources": [], "sinks": [], "transformations": []}
    for statement_text, name in re.findall(r"(.*?)~> *(\w+)", script, re.DOTALL):
        if " sink(" in statement_text:
            steps["sinks"].append(create_endpoint(name, endpoints))
        elif "source(" in statement_text:
            steps["sources"].append(create_endpoint(name, endpoints))
        else:
            steps["transformations"].append(create_endpoint(name, endpoints) if name in endpoints else {"name": name})
    return {"type": flow_type, "typeProperties": {**steps, "scriptLines": script.splitlines(), **settings}}


def create_flow_activity(name="run", flow_name="shape", **settings):
    return make_activity(name, "ExecuteDataFlow", dataflow={**make_reference("DataFlow", flow_name), **settings})


def build_flow_catalog(root, case):
    """Write a factory with one pipeline that runs the data flow of `case` under `root`, and return its catalog."""
    resources = {**LINKED_SERVICES, **case.get("files", {})}
    for name, script in case.get("flowlets", {}).items():
        resources[f"dataflow/{name}"] = create_flow_definition(script, case.get("ends"), "Flowlet")
    libraries = []
    if "library" in case:
        resources["dataflow/tools"] = {"type": "UDFLibrary", "typeProperties": {"script": case["library"]}}
        libraries = [make_reference("DataFlow", "tools")]
    resources["dataflow/shape"] = create_flow_definition(case["script"], case.get("ends"), udfLibraries=libraries)
    resources["pipeline/load"] = make_pipeline(create_flow_activity(**case.get("call", {})))
    return build_test_catalog(root, resources)


def create_power_query_resources(case):
    """Return the resources that run the Power Query of `case`. Its `sources` map table names to declared columns."""
    resources, sources = {}, []
    for name, columns in case["sources"].items():
        resources[f"dataset/{name}"] = {
            "type": "AzureSqlTable",
            "linkedServiceName": make_reference("LinkedService", "dw"),
            "schema": [{"name": column} for column in columns],
            "typeProperties": {"schema": "dbo", "table": name},
        }
        sources.append({"name": name, "dataset": make_reference("Dataset", name), "script": ""})
    source_queries = "".join(
        f'shared {name} = Sql.Database("design", "time"){{[Item="{name}"]}}[Data];\n' for name in case["sources"]
    )
    script = case.get("document") or f"section Section1;\n{source_queries}shared UserQuery = {case['query']};"
    sinks = [{**create_endpoint("out", case.get("ends", {})), "script": case.get("sink", "")}]
    queries = [{"queryName": "UserQuery", "dataflowSinks": sinks}]
    query_activity = make_activity(
        "run", "ExecuteWranglingDataflow", dataflow=make_reference("DataFlow", "shape"), queries=queries
    )
    definition = {"type": "WranglingDataFlow", "typeProperties": {"sources": sources, "script": script}}
    return {**resources, "dataflow/shape": definition, "pipeline/load": make_pipeline(query_activity)}


def _strip_default_schema(edges):
    return {tuple(name.replace("dbo.", "") for name in edge) for edge in edges}


def _convert_to_edges(origins_by_target):
    return {(origin, target) for target, origins in origins_by_target.items() for origin in origins}


def _get_column_expressions(catalog):
    """Return the expression of every column in `catalog`, by `table:column`. That of an edge takes precedence."""
    expressions = {
        shorten_uri(uri): resource.expression
        for uri, resource in catalog.resources.items()
        if resource.type == "column"
    }
    expressions |= {shorten_uri(edge.source): edge.expression for edge in catalog.relationships if edge.expression}
    return {name.replace("dbo.", ""): expression for name, expression in expressions.items()}


def assert_expected_lineage(catalog, case):
    """Assert that `catalog` has the lineage, expressions and findings that `case` expects."""
    if "tables" in case:
        assert _strip_default_schema(get_table_edges(catalog)) == _convert_to_edges(case["tables"])
    if "columns" in case:
        assert _strip_default_schema(get_column_edges(catalog)) == _convert_to_edges(case["columns"])
    influences = _strip_default_schema(get_edge_pairs(catalog, "influenced by"))
    for column, expected_keys in case.get("influences", {}).items():
        assert {key for target, key in influences if target == column} == set(expected_keys)
    for relationship in ("reads", "clears"):
        if relationship in case:
            targets = {target for _, target in _strip_default_schema(get_edge_pairs(catalog, relationship))}
            assert targets == set(case[relationship])
    expressions, expected_expressions = _get_column_expressions(catalog), case.get("expressions", {})
    assert {column: expressions[column] for column in expected_expressions} == expected_expressions
    assert set(case.get("written", [])) <= expressions.keys()
    findings = [finding for finding in catalog.findings if finding.code in CODE_FINDING_CODES]
    assert {finding.code for finding in findings} == set(case.get("findings", {})), findings
    for code, expected_text in case.get("findings", {}).items():
        assert any(finding.code == code and expected_text in finding.message for finding in findings), findings
