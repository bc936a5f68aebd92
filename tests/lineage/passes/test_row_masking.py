import json

from adfdocs.model.serialization import serialize_catalog
from tests.helpers.factories import build_test_catalog, make_activity, make_reference
from tests.helpers.metadata import make_metadata_driven_pipeline

QUERY_DRIVEN_PIPELINE = make_metadata_driven_pipeline(
    copy_settings={"source": {"type": "AzureSqlSource", "sqlReaderQuery": "@item().query"}}
)


def resolve_with_rows(root, rows, extra_resources=None, load_pipeline=QUERY_DRIVEN_PIPELINE):
    resources = {"pipeline/load": load_pipeline, "rows.json": json.dumps(rows), **(extra_resources or {})}
    return build_test_catalog(root, resources, control_tables={"feeds": "rows.json"})


def test_literals_of_row_query_are_masked_in_expression(tmp_path):
    query = "SELECT CASE WHEN owner = 'Ann Marker' THEN 7654321 ELSE total END AS amount FROM src.cust"
    catalog = resolve_with_rows(
        tmp_path, [{"source": "cust", "target": "t", "query": query, "note": "in case of doubt"}]
    )
    [expression] = {edge.expression for edge in catalog.relationships if edge.expression}
    assert expression == "CASE WHEN owner = '… …' THEN … ELSE total END"


def test_literals_of_row_query_are_masked_in_finding(tmp_path):
    catalog = resolve_with_rows(
        tmp_path, [{"source": "cust", "target": "t", "query": "SELECT 'Marker' 1 ) ( FROM src.cust"}]
    )
    assert any("SELECT" in finding.message for finding in catalog.findings)
    assert b"Marker" not in b"".join(serialize_catalog(catalog))


def test_procedure_literal_is_not_masked_when_row_contains_it(tmp_path):
    service = {"linkedServiceName": make_reference("LinkedService", "dw")}
    procedure_activity = make_activity("Go", "SqlServerStoredProcedure", (), service, storedProcedureName="etl.go")
    extra_resources = {
        "pipeline/other": {"activities": [procedure_activity]},
        "go.sql": "CREATE PROC etl.go AS INSERT dbo.x (b) SELECT IIF(a = 'Active', 1, 0) FROM stg.y",
    }
    catalog = resolve_with_rows(
        tmp_path,
        [{"source": "cust", "target": "t", "state": "Active"}],
        extra_resources,
        make_metadata_driven_pipeline(),
    )
    [expression] = {edge.expression for edge in catalog.relationships if edge.expression}
    assert "'Active'" in expression


def test_seed_values_that_name_no_resource_are_not_published(tmp_path):
    copy_settings = {"source": {"additionalColumns": [{"name": "by", "value": "@item().owner"}]}}
    seed = """CREATE TABLE etl.feeds (source sysname, target sysname, owner sysname)
        INSERT etl.feeds VALUES ('cust', 't', 'Marker')"""
    export = b"".join(
        serialize_catalog(
            build_test_catalog(
                tmp_path, {"pipeline/load": make_metadata_driven_pipeline(copy_settings=copy_settings), "s.sql": seed}
            )
        )
    )
    assert b"stg.t.column.by" in export
    assert b"Marker" not in export
