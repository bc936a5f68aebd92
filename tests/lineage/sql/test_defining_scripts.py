import pytest

from tests.helpers.factories import (
    build_test_catalog,
    get_column_edges,
    get_finding_codes,
    get_table_edges,
    make_activity,
    make_copy_activity,
    make_expression,
    make_pipeline,
    make_reference,
    make_table_reference,
)

CREATE_SQL = "IF OBJECT_ID('stg.w') IS NULL CREATE TABLE stg.w (id int, name text)"
INSERT_SQL = "INSERT stg.w SELECT a, b FROM src.t"
OTHER_SERVER = {
    "type": "AzureSqlDatabase",
    "typeProperties": {"server": "other.database.windows.net", "database": "dw"},
}


def make_script_pipeline(text, linked_service="dw"):
    extra = {"linkedServiceName": make_reference("LinkedService", linked_service)}
    return make_pipeline(make_activity("Run", "Script", extra_properties=extra, scripts=[{"text": text}]))


def build_script_catalog(root, *texts):
    return build_test_catalog(
        root, {f"pipeline/p{index}": make_script_pipeline(text) for index, text in enumerate(texts)}
    )


@pytest.mark.parametrize("texts", [(CREATE_SQL, INSERT_SQL), (INSERT_SQL, CREATE_SQL)])
def test_table_created_by_one_script_is_resolved_in_another(tmp_path, texts):
    assert get_column_edges(build_script_catalog(tmp_path, *texts)) == {
        ("src.t:a", "stg.w:id"),
        ("src.t:b", "stg.w:name"),
    }


@pytest.mark.parametrize(
    "conflicting_ddl", ["CREATE TABLE stg.w (name text, id int)", "ALTER TABLE [stg].[w] ADD extra int"]
)
def test_conflicting_scripts_define_no_columns(tmp_path, conflicting_ddl):
    catalog = build_script_catalog(tmp_path, CREATE_SQL, conflicting_ddl, INSERT_SQL)
    assert not get_column_edges(catalog)
    assert "unknown-mapping" in get_finding_codes(catalog)


def test_copy_uses_columns_of_table_created_by_script(tmp_path):
    resources = {
        "pipeline/a": make_pipeline(
            make_copy_activity("Copy", make_table_reference("stg", "w"), make_table_reference("dw", "u"))
        ),
        "pipeline/b": make_script_pipeline(CREATE_SQL),
    }
    assert get_column_edges(build_test_catalog(tmp_path, resources)) == {
        ("stg.w:id", "dw.u:id"),
        ("stg.w:name", "dw.u:name"),
    }


def test_script_definition_does_not_apply_to_another_server(tmp_path):
    resources = {
        "linkedService/other": OTHER_SERVER,
        "pipeline/a": make_script_pipeline(CREATE_SQL, "other"),
        "pipeline/b": make_script_pipeline(INSERT_SQL),
    }
    assert not get_column_edges(build_test_catalog(tmp_path, resources))


def test_procedure_created_by_script_is_interpreted(tmp_path):
    catalog = build_script_catalog(
        tmp_path, "EXEC dbo.go", "CREATE OR ALTER PROC dbo.go AS INSERT dw.u (n) SELECT n FROM src.t"
    )
    assert get_column_edges(catalog) == {("src.t:n", "dw.u:n")}


def test_global_temporary_table_is_included_only_if_another_activity_reads_it(tmp_path):
    catalog = build_script_catalog(
        tmp_path, "INSERT dw.u (a) SELECT a FROM ##g", "SELECT a INTO ##g FROM src.t SELECT a INTO ##own FROM src.t"
    )
    assert get_table_edges(catalog) == {("src.t", "dbo.##g"), ("dbo.##g", "dw.u")}


def test_script_interprets_both_alternatives_of_unknown_condition(tmp_path):
    text = "@if(equals(utcNow('dd'), '01'), 'INSERT dw.u SELECT * FROM src.a', 'INSERT dw.u SELECT * FROM src.b')"
    assert get_table_edges(build_script_catalog(tmp_path, make_expression(text))) == {
        ("src.a", "dw.u"),
        ("src.b", "dw.u"),
    }


def test_snowflake_stream_has_its_table_upstream(tmp_path):
    resources = {
        "linkedService/dw": {"type": "SnowflakeV2", "typeProperties": {"accountIdentifier": "a", "database": "d"}},
        "pipeline/p": make_script_pipeline("INSERT INTO core.u (a) SELECT a FROM raw.s"),
        "db/s.sql": "CREATE OR REPLACE STREAM raw.s ON TABLE raw.t;",
    }
    assert ("snowflake.a.d.raw.t", "snowflake.a.d.raw.s") in get_table_edges(build_test_catalog(tmp_path, resources))


def test_trigger_that_inserts_rows_is_reported(tmp_path):
    triggers = """CREATE TRIGGER dw.audit ON [dw].[u] AFTER INSERT AS INSERT aud.u SELECT * FROM inserted
GO
CREATE TRIGGER dw.stamp ON dw.u AFTER INSERT AS UPDATE dw.u SET changed = GETDATE()
GO
CREATE TRIGGER src.audit ON src.u AFTER INSERT AS INSERT aud.u SELECT * FROM inserted
"""
    catalog = build_test_catalog(
        tmp_path, {"pipeline/p": make_script_pipeline("INSERT dw.u SELECT * FROM src.u"), "db/t.sql": triggers}
    )
    messages = [finding.message for finding in catalog.findings if finding.code == "opaque-code"]
    assert messages == ["The trigger `dw.audit` inserts rows, but database triggers are not analysed."]
