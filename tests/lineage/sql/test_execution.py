import subprocess
import sys
from itertools import pairwise

import pytest

from tests.helpers.factories import (
    LAKE_URI,
    WAREHOUSE_URI,
    build_test_catalog,
    get_column_edges,
    get_edge_pairs,
    get_finding_codes,
    get_table_edges,
    make_activity,
    make_copy_activity,
    make_expression,
    make_file_reference,
    make_pipeline,
    make_reference,
    make_table_reference,
    write_factory,
)

WAREHOUSE_PROPERTIES = {"linkedServiceName": make_reference("LinkedService", "dw")}
LOAD_PROCEDURE = """CREATE PROCEDURE etl.load @full bit = 0 AS
IF @full = 1 INSERT dim.item (name) SELECT title FROM stg.everything
ELSE INSERT dim.item (name) SELECT title FROM stg.changes
"""


def make_procedure_activity(name, **arguments):
    parameters = {key: {"value": value} for key, value in arguments.items()}
    activity_type = "SqlServerStoredProcedure"
    return make_activity(
        "Call",
        activity_type,
        extra_properties=WAREHOUSE_PROPERTIES,
        storedProcedureName=name,
        storedProcedureParameters=parameters,
    )


def make_script_activity(*blocks):
    return make_activity(
        "Run",
        "Script",
        extra_properties=WAREHOUSE_PROPERTIES,
        scripts=[block if isinstance(block, dict) else {"text": block} for block in blocks],
    )


def test_procedure_resource_has_its_code_and_file(tmp_path):
    catalog = build_test_catalog(
        tmp_path,
        {"pipeline/p": make_pipeline(make_procedure_activity("etl.load", full=False)), "db/load.sql": LOAD_PROCEDURE},
    )
    procedure = catalog.resources[f"{WAREHOUSE_URI}.etl.procedure.load"]
    assert (procedure.file, procedure.details.code[0].text) == ("db/load.sql", LOAD_PROCEDURE.strip())
    assert get_table_edges(catalog) == {("stg.changes", "dim.item")}


def test_pipeline_parameter_default_excludes_no_branch(tmp_path):
    load_pipeline = make_pipeline(
        make_procedure_activity("etl.load", full=make_expression("@pipeline().parameters.full")),
        parameters={"full": {"type": "bool", "defaultValue": True}},
    )
    catalog = build_test_catalog(tmp_path, {"pipeline/p": load_pipeline, "db/load.sql": LOAD_PROCEDURE})
    assert get_table_edges(catalog) == {("stg.everything", "dim.item"), ("stg.changes", "dim.item")}


def test_procedure_parameter_default_excludes_no_branch(tmp_path):
    catalog = build_test_catalog(
        tmp_path, {"pipeline/p": make_pipeline(make_procedure_activity("etl.load")), "db/load.sql": LOAD_PROCEDURE}
    )
    assert get_table_edges(catalog) == {("stg.everything", "dim.item"), ("stg.changes", "dim.item")}


def test_dataset_schemas_resolve_ambiguous_columns(tmp_path):
    def make_dataset(name, *columns):
        schema = [{"name": column} for column in columns]
        return {"type": "AzureSqlTable", **WAREHOUSE_PROPERTIES, "schema": schema, "typeProperties": {"table": name}}

    load_pipeline = make_pipeline(make_script_activity("INSERT u SELECT x FROM a JOIN b ON a.k = b.k"))
    catalog = build_test_catalog(
        tmp_path,
        {"pipeline/p": load_pipeline, "dataset/b": make_dataset("b", "k", "x"), "dataset/u": make_dataset("u", "p")},
    )
    (edge,) = [edge for edge in catalog.relationships if edge.relationship == "has upstream_fields"]
    assert (get_column_edges(catalog), edge.evidence[0].certainty) == ({("dbo.b:x", "dbo.u:p")}, "inferred")


def test_definition_match_is_inferred_when_address_is_hidden(tmp_path):
    secret = {"type": "AzureKeyVaultSecret", "store": make_reference("LinkedService", "vault"), "secretName": "dw"}
    service = {"type": "AzureSqlDatabase", "typeProperties": {"connectionString": secret}}
    files = {"db/load.sql": "USE sales\nGO\n" + LOAD_PROCEDURE, "linkedService/dw": service}
    catalog = build_test_catalog(
        tmp_path, {"pipeline/p": make_pipeline(make_procedure_activity("etl.load", full=False)), **files}
    )
    edges = [edge for edge in catalog.relationships if edge.relationship == "has upstream_fields"]
    assert [evidence.certainty for edge in edges for evidence in edge.evidence] == ["inferred"]


def test_unparsed_code_finding_has_file_and_line(tmp_path):
    invalid_procedure = "CREATE PROC p AS\nPRINT 1;\nFROBNICATE x"
    catalog = build_test_catalog(
        tmp_path, {"pipeline/p": make_pipeline(make_procedure_activity("p")), "db/p.sql": invalid_procedure}
    )
    positions = [
        (finding.uri, finding.file, finding.line) for finding in catalog.findings if finding.code == "unparsed-code"
    ]
    assert positions == [(f"{WAREHOUSE_URI}.dbo.procedure.p", "db/p.sql", 3)]


def test_sql_file_over_length_limit_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr("adfdocs.model.limits.MAX_SQL_FILE_LENGTH", 20)
    catalog = build_test_catalog(
        tmp_path, {"pipeline/p": make_pipeline(make_procedure_activity("etl.load")), "db/load.sql": LOAD_PROCEDURE}
    )
    assert [finding.file for finding in catalog.findings if finding.code == "limit-reached"] == ["db/load.sql"]


@pytest.mark.parametrize("body", ["SELEC a FROM t", "(((( , a FROM t"])
def test_view_with_invalid_query_is_reported(tmp_path, body):
    load_pipeline = make_pipeline(
        make_copy_activity("Copy", make_table_reference("dbo", "v"), make_table_reference("dbo", "u"))
    )
    catalog = build_test_catalog(tmp_path, {"pipeline/p": load_pipeline, "db/v.sql": f"CREATE VIEW v AS {body}"})
    assert [finding.uri for finding in catalog.findings if finding.code == "unparsed-code"] == [
        f"{WAREHOUSE_URI}.dbo.v"
    ]


def test_script_blocks_share_connection_and_accept_parameters(tmp_path):
    second_block = {
        "text": "EXEC ('INSERT ' + @to + ' (p) SELECT a FROM #w')",
        "parameters": [{"name": "to", "value": "u"}],
    }
    catalog = build_test_catalog(
        tmp_path, {"pipeline/p": make_pipeline(make_script_activity("SELECT a INTO #w FROM t", second_block))}
    )
    assert get_column_edges(catalog) == {("dbo.t:a", "dbo.u:p")}


def test_completely_unknown_script_is_reported(tmp_path):
    load_pipeline = make_pipeline(
        make_script_activity({"text": make_expression("@pipeline().parameters.code")}),
        parameters={"code": {"type": "string"}},
    )
    assert "dynamic-name" in get_finding_codes(build_test_catalog(tmp_path, {"pipeline/p": load_pipeline}))


def test_view_lineage_resolves_through_external_table_to_file(tmp_path):
    definitions = """
        CREATE EXTERNAL DATA SOURCE lake WITH (LOCATION = 'abfss://raw@shoplake.dfs.core.windows.net')
        CREATE EXTERNAL TABLE ext.t (a decimal(9, 2)) WITH (LOCATION = 'in', DATA_SOURCE = lake)
        GO
        CREATE VIEW v1 AS SELECT * FROM ext.t
        GO
        CREATE VIEW v2 (b) AS SELECT a FROM v1
        GO
        CREATE VIEW unused AS SELECT a FROM v1"""
    load_pipeline = make_pipeline(
        make_copy_activity("Copy", make_table_reference("dbo", "v2"), make_file_reference("out", "", "o.csv"))
    )
    catalog = build_test_catalog(tmp_path, {"pipeline/p": load_pipeline, "db/all.sql": definitions})
    column_path = ["raw/in:a", "ext.t:a", "dbo.v1:a", "dbo.v2:b", "out/o.csv:b"]
    assert get_column_edges(catalog) == set(pairwise(column_path))
    assert catalog.resources[f"{WAREHOUSE_URI}.ext.t.column.a"].data_type == "decimal(9, 2)"
    assert get_edge_pairs(catalog, "defines") == {("pipeline.p", "out/o.csv")}
    assert f"{LAKE_URI}.raw/in" in catalog.resources


def test_copy_uses_result_set_of_source_procedure(tmp_path):
    source = {"sqlReaderStoredProcedureName": "give"}
    load_pipeline = make_pipeline(
        make_copy_activity("Copy", make_table_reference("dbo", "none"), make_table_reference("dbo", "u"), source=source)
    )
    catalog = build_test_catalog(
        tmp_path, {"pipeline/p": load_pipeline, "db/p.sql": "CREATE PROC give AS SELECT a AS b FROM t"}
    )
    assert get_column_edges(catalog) == {("dbo.t:a", "dbo.u:b")}


def test_kusto_command_produces_table_lineage(tmp_path):
    service = {
        "type": "AzureDataExplorer",
        "typeProperties": {"endpoint": "https://k.kusto.windows.net", "database": "d"},
    }
    command = make_activity(
        "Run", "AzureDataExplorerCommand", extra_properties=WAREHOUSE_PROPERTIES, command=".set-or-append U <| T"
    )
    catalog = build_test_catalog(tmp_path, {"pipeline/p": make_pipeline(command), "linkedService/dw": service})
    assert get_table_edges(catalog) == {("kusto.k.kusto.windows.net.d.t", "kusto.k.kusto.windows.net.d.u")}


def test_simple_statements_do_not_import_sqlglot(tmp_path):
    blocks = "TRUNCATE TABLE u INSERT log (m) VALUES ('x') INSERT u (p) SELECT a FROM t WHERE k = 1"
    write_factory(tmp_path, {"pipeline/p": make_pipeline(make_script_activity(blocks))})
    code = """
import sys, pathlib
from adfdocs.config import parse_settings
from adfdocs.loading.catalog import load_catalog
catalog = load_catalog(parse_settings({"inputs": ["."]}, pathlib.Path("mkdocs.yml").resolve()))
print(any(uri.endswith("dbo.t.column.a") for uri in catalog.resources), "sqlglot" in sys.modules)"""
    process = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert process.stdout.split() == ["True", "False"]


def test_sql_text_is_not_logged(tmp_path, caplog):
    source = {"sqlReaderQuery": "SELECT JSON_VALUE(j, 'private $.x') AS v FROM s.a"}
    catalog = build_test_catalog(
        tmp_path,
        {
            "pipeline/p": make_pipeline(
                make_copy_activity(
                    "Copy", make_table_reference("s", "a"), make_table_reference("s", "b"), source=source
                )
            )
        },
    )
    assert get_column_edges(catalog) == {("s.a:j", "s.b:v")}
    assert not caplog.records
