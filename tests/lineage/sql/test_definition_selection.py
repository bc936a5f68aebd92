"""Which database, version and spelling a definition in a `.sql` file belongs to."""

import pytest

from tests.helpers.factories import (
    build_test_catalog,
    get_column_edges,
    get_edge_pairs,
    get_finding_codes,
    get_table_edges,
    make_activity,
    make_copy_activity,
    make_pipeline,
    make_reference,
    make_table_reference,
)


def make_script_pipeline(text, service_name="dw"):
    service = {"linkedServiceName": make_reference("LinkedService", service_name)}
    return make_pipeline(make_activity("run", "Script", (), service, scripts=[{"type": "NonQuery", "text": text}]))


def list_columns(catalog, table_suffix):
    columns = [
        resource
        for resource in catalog.resources.values()
        if resource.type == "column" and resource.parent.endswith(table_suffix)
    ]
    return [column.name for column in sorted(columns, key=lambda column: column.position)]


@pytest.mark.parametrize(
    ("path", "databases", "expected_owners"),
    [
        ("sql/item.sql", ["dw", "erp"], []),
        ("sql/erp/item.sql", ["dw", "erp"], ["erp"]),
        ("sql/dw/item.sql", ["erp"], []),
        ("sql/item.sql", ["erp"], ["erp"]),
        ("sql/item.sql", ["erp_dev", "erp_prod"], ["erp_dev", "erp_prod"]),
    ],
)
def test_definition_without_use_belongs_to_one_database(tmp_path, path, databases, expected_owners):
    script = "\n".join(f"INSERT dw.out.{name} SELECT * FROM {name}.dbo.item" for name in databases)
    files = {"pipeline/load": make_script_pipeline(script), path: "CREATE TABLE dbo.item (item_id int)"}
    catalog = build_test_catalog(tmp_path, files)
    assert [name for name in databases if list_columns(catalog, f".{name}.dbo.item")] == expected_owners
    assert ("ambiguous-object" in get_finding_codes(catalog)) == (len(databases) > 1 and not expected_owners)


def test_hidden_connections_that_run_the_code_get_its_tables(tmp_path):
    secret = {"type": "AzureKeyVaultSecret", "store": make_reference("LinkedService", "vault")}
    files = {"db/all.sql": "CREATE TABLE dbo.item (item_key int)\nGO\nCREATE PROC dbo.fill AS SELECT * FROM dbo.item"}
    for name, script in {"first": "EXEC dbo.fill", "second": "EXEC dbo.fill", "erp": "SELECT * FROM item"}.items():
        properties = {"connectionString": secret | {"secretName": name}}
        files[f"linkedService/{name}"] = {"type": "AzureSqlDatabase", "typeProperties": properties}
        files[f"pipeline/{name}"] = make_script_pipeline(script, name)
    catalog = build_test_catalog(tmp_path, files)
    columns = [list_columns(catalog, f".{name}.dbo.item") for name in ("first", "second", "erp")]
    assert columns == [["item_key"], ["item_key"], []]


def test_project_belongs_to_the_database_that_uses_its_other_objects(tmp_path):
    files = {
        "pipeline/load": make_script_pipeline("EXEC dbo.fill"),
        "Warehouse/Warehouse.sqlproj": '<Project><Sdk Name="Microsoft.Build.Sql" /></Project>',
        "Warehouse/item.sql": "CREATE TABLE dbo.item (item_key int)",
        "Warehouse/fill.sql": "CREATE PROC dbo.fill AS INSERT dbo.item SELECT id FROM erp.dbo.item",
    }
    catalog = build_test_catalog(tmp_path, files)
    assert list_columns(catalog, ".dw.dbo.item") == ["item_key"]
    assert list_columns(catalog, ".erp.dbo.item") == ["id"]


@pytest.mark.parametrize(
    ("paths", "expected_index"),
    [
        (["db/fill.sql", "db/fill_old.sql"], 0),
        (["db/fill - Copy.sql", "db/fill.sql"], 1),
        (["db/Archive/fill.sql", "db/procedures/fill.sql"], 1),
        (["db/V10__b.sql", "db/V2__a.sql"], 0),
        (["db/002_b/up.sql", "db/002_b/down.sql", "db/001_a/up.sql"], 0),
        (["db/V1__a.sql", "db/V2__b.sql", "db/bootstrap.sql"], 1),
        (["db/R__fill.sql", "db/V2__a.sql"], 0),
        (["db/fill.sql", "db/fill_anna.sql"], None),
    ],
)
def test_current_definition_is_selected_by_path(tmp_path, paths, expected_index):
    files = {path: f"CREATE PROC fill AS INSERT d.t (a) SELECT a FROM s.t{index}" for index, path in enumerate(paths)}
    catalog = build_test_catalog(tmp_path, {"pipeline/load": make_script_pipeline("EXEC fill"), **files})
    assert get_table_edges(catalog) == (set() if expected_index is None else {(f"s.t{expected_index}", "d.t")})
    assert ("opaque-code" in get_finding_codes(catalog)) == (expected_index is None)


def test_later_migrations_alter_columns(tmp_path):
    files = {
        "pipeline/load": make_script_pipeline("INSERT d.t SELECT * FROM s.t"),
        "db/V1__before.sql": "ALTER TABLE s.t DROP COLUMN a",
        "db/V2__create.sql": "CREATE TABLE s.t (a int, b int, c int, d int)",
        "db/V3__drop.sql": "ALTER TABLE s.t DROP CONSTRAINT a, COLUMN b, d\nALTER TABLE s.t ADD e int, f int",
        "db/V10__rename.sql": "EXEC sp_rename N's.t.e', N'g', 'COLUMN'",
        "db/U3__drop.sql": "ALTER TABLE s.t DROP COLUMN f",
    }
    assert list_columns(build_test_catalog(tmp_path, files), ".s.t") == ["a", "c", "g", "f"]


def test_conflicting_table_definitions_are_reported(tmp_path):
    files = {"one/t.sql": "CREATE TABLE s.t (a int)", "two/t.sql": "CREATE TABLE s.t (b int)"}
    catalog = build_test_catalog(tmp_path, {"pipeline/load": make_script_pipeline("SELECT * FROM s.t"), **files})
    assert list_columns(catalog, ".s.t") == []
    assert "ambiguous-object" in get_finding_codes(catalog)


@pytest.mark.parametrize(
    ("service_type", "written_name", "read_name", "expected_count"),
    [
        ("PostgreSql", '"Item"', "Item", 2),
        ("PostgreSql", '"item"', "ITEM", 1),
        ("PostgreSql", '"Item"', '"Item"', 1),
        ("Oracle", '"item"', "item", 2),
        ("Oracle", '"ITEM"', "item", 1),
        ("AzureSqlDatabase", "[Item]", "item", 1),
    ],
)
def test_quoted_name_is_case_sensitive(tmp_path, service_type, written_name, read_name, expected_count):
    script = f"INSERT INTO s.{written_name} (a) SELECT a FROM s.src; INSERT INTO s.dst (a) SELECT a FROM s.{read_name}"
    service = {"type": service_type, "typeProperties": {"server": "db.example.com", "database": "shop"}}
    files = {"linkedService/other": service, "pipeline/load": make_script_pipeline(script, "other")}
    catalog = build_test_catalog(tmp_path, files)
    assert sum(resource.name.lower() == "item" for resource in catalog.resources.values()) == expected_count
    assert ("case-conflict" in get_finding_codes(catalog)) == (expected_count > 1)


def test_copy_to_view_writes_base_table(tmp_path):
    copy = make_copy_activity("c", make_table_reference("s", "t"), make_table_reference("d", "v"), mapping={"a": "x"})
    files = {"pipeline/load": make_pipeline(copy), "db/v.sql": "CREATE VIEW d.v AS SELECT b AS x FROM d.t WHERE k = 1"}
    catalog = build_test_catalog(tmp_path, files)
    assert get_column_edges(catalog) == {("s.t:a", "d.t:b")}
    assert get_edge_pairs(catalog, "defines") == {("pipeline.load", "d.t")}


def test_script_of_another_dialect_does_not_conflict(tmp_path):
    files = {
        "pipeline/load": make_script_pipeline("INSERT dbo.totals SELECT * FROM visits"),
        "a/visits.sql": "CREATE TABLE visits (seen_at datetime2) -- TIMESTAMP_NTZ in the warehouse",
        "b/visits.sql": "CREATE TABLE visits (seen timestamp_ntz COMMENT 'was datetime2')",
    }
    catalog = build_test_catalog(tmp_path, files)
    assert list_columns(catalog, ".dbo.visits") == ["seen_at"]
    assert "ambiguous-object" not in get_finding_codes(catalog)


def test_variable_name_may_start_with_digit(tmp_path):
    script = "INSERT dbo.b (id) SELECT id FROM dbo.a JOIN OPENJSON(@2_keys) WITH (k int) j ON @1st = a.kind"
    catalog = build_test_catalog(tmp_path, {"pipeline/load": make_script_pipeline(script)})
    assert ("dbo.b:id", "dbo.a:kind") in get_edge_pairs(catalog, "influenced by")
    assert "unparsed-code" not in get_finding_codes(catalog)


@pytest.mark.parametrize(
    ("sdk", "items"),
    [
        ('Sdk="Microsoft.Build.Sql"', r'<Build Remove="Drafts\**" />'),
        ('Sdk="Microsoft.Build.Sql"', r'<Build Remove="**\*.sql" /><Build Include="other.sql;Tables\*.sql" />'),
        ("", r'<Build Include="Tables\Item%28s%29.sql" />'),
    ],
)
def test_file_that_project_builds_overrides_one_that_it_does_not(tmp_path, sdk, items):
    files = {
        "pipeline/load": make_script_pipeline("INSERT dbo.totals SELECT * FROM item JOIN mark ON 1 = 1"),
        "db/Sales.sqlproj": f"<Project {sdk}><ItemGroup>{items}</ItemGroup></Project>",
        "db/tables/item(s).sql": "CREATE TABLE dbo.item (item_id int)",
        "db/drafts/next/item.sql": "CREATE TABLE dbo.item (item_key int); CREATE TABLE dbo.mark (day date)",
    }
    catalog = build_test_catalog(tmp_path, files)
    assert [list_columns(catalog, f".dbo.{name}") for name in ("item", "mark")] == [["item_id"], ["day"]]


@pytest.mark.parametrize(("host", "is_kept"), [("w.sql.azuresynapse.net", True), ("w.example.com", False)])
@pytest.mark.parametrize("call", ["EXEC dbo.fill", "EXEC sp_executesql N'SELECT id INTO #work FROM dbo.a'"])
def test_temporary_table_outlives_its_procedure_only_in_synapse(tmp_path, host, is_kept, call):
    files = {
        "linkedService/dw": {"type": "SqlServer", "typeProperties": {"server": host, "database": "dw"}},
        "pipeline/load": make_script_pipeline(f"{call}; INSERT dbo.b (id) SELECT id FROM #work"),
        "fill.sql": "CREATE PROC dbo.fill AS SELECT id INTO #work FROM dbo.a",
    }
    catalog = build_test_catalog(tmp_path, files)
    edges = {(source[-4:], target[-4:]) for source, target in get_column_edges(catalog)}
    assert edges == ({("a:id", "b:id")} if is_kept else set())
    assert ("opaque-code" in get_finding_codes(catalog)) != is_kept
