import json

import pytest

from adfdocs.model.errors import AdfdocsError
from tests.helpers.factories import (
    build_test_catalog,
    get_column_edges,
    get_finding_codes,
    get_table_edges,
    make_activity,
    make_copy_activity,
    make_file_reference,
    make_pipeline,
    make_reference,
    make_table_reference,
)
from tests.helpers.metadata import (
    make_copy_tool_pipelines,
    make_copy_tool_row,
    make_lookup_activity,
    make_metadata_driven_pipeline,
    make_row_loop,
)

FEEDS_CSV = "source,target,area\ncust,customers,shop\nempl,employees,hr\n"
ALL_FEED_EDGES = {("src.cust", "stg.customers"), ("src.empl", "stg.employees")}
SHOP_FEED_EDGES = {("src.cust", "stg.customers")}
WILDCARD_EDGES = {("src.*", "stg.*")}
ITEM_COPY = make_copy_activity(
    "Copy", make_table_reference("src", "@item().source"), make_table_reference("stg", "@item().target")
)


def build_load_catalog(root, load_pipeline, extra_files=None, key="etl.feeds", **options):
    resources = {"pipeline/load": load_pipeline, "feeds.csv": FEEDS_CSV, **(extra_files or {})}
    return build_test_catalog(root, resources, **(options or {"control_tables": {key: "feeds.csv"}}))


def get_messages(catalog, code):
    return [finding.message for finding in catalog.findings if finding.code == code]


@pytest.mark.parametrize(
    "key", ["feeds", "[ETL].[Feeds]", "dw.etl.feeds", "mssql.shop.database.windows.net.dw.etl.feeds"]
)
@pytest.mark.parametrize("query", [None, "SELECT * FROM etl.feeds"])
def test_control_table_key_matches_any_uri_suffix(tmp_path, key, query):
    catalog = build_load_catalog(tmp_path, make_metadata_driven_pipeline(query), key=key)
    assert get_table_edges(catalog) == ALL_FEED_EDGES
    assert not get_finding_codes(catalog) & {"dynamic-name", "unused-setting"}


def test_most_specific_control_table_overrides_other_entries_and_seed(tmp_path):
    extra_files = {
        "other.csv": "source,target\nx,y\n",
        "seed.sql": "INSERT etl.feeds (source, target) VALUES ('a', 'b')",
    }
    catalog = build_load_catalog(
        tmp_path,
        make_metadata_driven_pipeline(),
        extra_files,
        control_tables={"feeds": "other.csv", "etl.feeds": "feeds.csv"},
    )
    assert get_table_edges(catalog) == ALL_FEED_EDGES


def test_control_file_matches_by_path_and_keeps_nested_values(tmp_path):
    item_copy = make_copy_activity(
        "Copy", make_table_reference("src", "@item().from.name"), make_table_reference("stg", "t")
    )
    load_pipeline = make_pipeline(
        make_lookup_activity("List", dataset=make_file_reference("config", "etl", "feeds.json")),
        make_row_loop("List", item_copy),
    )
    extra_files = {"rows.json": '[{"from": {"name": "cust"}}]'}
    assert get_table_edges(
        build_load_catalog(tmp_path, load_pipeline, extra_files, control_tables={"etl/feeds.json": "rows.json"})
    ) == {("src.cust", "stg.t")}


def test_lookup_passes_arguments_to_procedure(tmp_path):
    procedure = "CREATE PROC etl.list @area varchar(9) AS SELECT source, target FROM etl.feeds WHERE area = @area"
    arguments = {"area": {"type": "String", "value": "@toUpper('shop')"}}
    load_pipeline = make_metadata_driven_pipeline(
        None, sqlReaderStoredProcedureName="[etl].[list]", storedProcedureParameters=arguments
    )
    assert get_table_edges(build_load_catalog(tmp_path, load_pipeline, {"list.sql": procedure})) == SHOP_FEED_EDGES


def test_query_without_tables_needs_no_settings(tmp_path):
    load_pipeline = make_metadata_driven_pipeline(
        "SELECT 'cust' AS source, 'customers' AS target UNION SELECT 'empl', 'employees'"
    )
    assert get_table_edges(build_test_catalog(tmp_path, {"pipeline/load": load_pipeline})) == ALL_FEED_EDGES


def test_merge_script_seeds_control_table(tmp_path):
    seed = """MERGE etl.feeds AS t USING (VALUES ('cust', 'customers', 1), ('empl', 'employees', 0)) AS s (a, b, c)
        ON t.source = s.a WHEN NOT MATCHED THEN INSERT (source, target, live) VALUES (s.a, s.b, s.c);"""
    resources = {
        "pipeline/load": make_metadata_driven_pipeline("SELECT * FROM etl.feeds WHERE live = 1"),
        "seed.sql": seed,
    }
    assert get_table_edges(build_test_catalog(tmp_path, resources)) == SHOP_FEED_EDGES


def test_script_returns_result_sets(tmp_path):
    blocks = [{"type": "Query", "text": "SELECT 1 AS n; SELECT * FROM etl.feeds WHERE area = 'shop'"}]
    script = make_activity(
        "List", "Script", (), {"linkedServiceName": make_reference("LinkedService", "dw")}, scripts=blocks
    )
    loop = make_activity(
        "Each", "ForEach", ["List"], items="@activity('List').output.resultSets[1].rows", activities=[ITEM_COPY]
    )
    assert get_table_edges(build_load_catalog(tmp_path, make_pipeline(script, loop))) == SHOP_FEED_EDGES


def test_placeholder_in_filter_yields_no_rows_and_is_reported(tmp_path):
    load_pipeline = make_metadata_driven_pipeline(
        "SELECT * FROM etl.feeds WHERE area <> '@{pipeline().parameters.area}'"
    )
    catalog = build_load_catalog(tmp_path, load_pipeline | {"parameters": {"area": {"type": "String"}}})
    assert get_table_edges(catalog) == WILDCARD_EDGES
    assert any("row filter" in message and "'area'" in message for message in get_messages(catalog, "dynamic-name"))


@pytest.mark.parametrize(
    ("clause", "reason"), [("WHERE live = 1", "no column `live`"), ("JOIN etl.more ON 1 = 1", "`more`")]
)
def test_control_rows_incompatible_with_query_are_reported(tmp_path, clause, reason):
    catalog = build_load_catalog(
        tmp_path, make_metadata_driven_pipeline(f"SELECT source, target FROM etl.feeds {clause}")
    )
    assert get_table_edges(catalog) == WILDCARD_EDGES
    [message] = get_messages(catalog, "unparsed-code")
    assert reason in message


def test_watermark_value_is_wildcard_in_path(tmp_path):
    item_copy = make_copy_activity(
        "Copy",
        make_table_reference("src", "@item().source"),
        make_file_reference("raw", "@{item().source}/@{item().mark}"),
    )
    load_pipeline = make_pipeline(make_lookup_activity("List"), make_row_loop("List", item_copy))
    assert get_table_edges(
        build_load_catalog(tmp_path, load_pipeline, {"feeds.csv": "source,mark\ncust,2026-03-01\n"})
    ) == {("src.cust", "raw/cust/*/src.cust.parquet")}


@pytest.mark.parametrize("key", ["load/List", "SHOP/load/list"])
@pytest.mark.parametrize("content", [FEEDS_CSV, '{"firstRow": {"source": "cust", "target": "customers"}}'])
def test_lookups_setting_provides_first_row(tmp_path, key, content):
    row = "@activity('List').output.firstRow"
    load_pipeline = make_pipeline(
        make_lookup_activity("List", first_row_only=True),
        make_copy_activity(
            "Copy",
            make_table_reference("src", f"{row}.source"),
            make_table_reference("stg", f"{row}.target"),
            depends_on=["List"],
        ),
    )
    assert (
        get_table_edges(build_load_catalog(tmp_path, load_pipeline, {"feeds.csv": content}, lookups={key: "feeds.csv"}))
        == SHOP_FEED_EDGES
    )


def test_lookups_setting_provides_output_of_any_activity(tmp_path):
    extra_files = {"web.json": '{"value": [{"source": "cust", "target": "customers"}]}'}
    load_pipeline = make_pipeline(
        make_activity("List", "WebActivity", url="https://example.com"), make_row_loop("List", ITEM_COPY)
    )
    assert (
        get_table_edges(build_load_catalog(tmp_path, load_pipeline, extra_files, lookups={"load/List": "web.json"}))
        == SHOP_FEED_EDGES
    )


def test_unused_settings_are_reported_with_suggestion(tmp_path):
    catalog = build_load_catalog(
        tmp_path,
        make_metadata_driven_pipeline(),
        control_tables={"etl.feed": "feeds.csv"},
        lookups={"load/Lists": "feeds.csv"},
    )
    control_table_message, lookup_message = get_messages(catalog, "unused-setting")
    assert control_table_message.endswith("Did you mean 'etl.feeds'?")
    assert lookup_message.endswith("Did you mean 'load/List'?")


def test_missing_rows_file_raises_error_with_path(tmp_path):
    for options in ({"control_tables": {"etl.feeds": "gone.csv"}}, {"lookups": {"load/List": "gone.csv"}}):
        with pytest.raises(AdfdocsError, match=r"gone\.csv"):
            build_load_catalog(tmp_path, make_metadata_driven_pipeline(), **options)


@pytest.mark.parametrize("has_trigger", [True, False])
@pytest.mark.parametrize("row_source", ["export", "generated script"])
def test_copy_data_tool_pipelines_resolve_from_control_table(tmp_path, has_trigger, row_source):
    rows = [make_copy_tool_row(number) for number in range(45)]
    rows += [make_copy_tool_row(97, CopyEnabled=0), make_copy_tool_row(98, TopLevelPipelineName="other")]
    rows += [make_copy_tool_row(99, TriggerName=["weekly"])]
    resources, options = make_copy_tool_pipelines(), {}
    if has_trigger:
        pipeline_references = [{"pipelineReference": make_reference("Pipeline", "top")}]
        resources["trigger/nightly"] = {"type": "ScheduleTrigger", "pipelines": pipeline_references}
    if row_source == "export":
        resources["rows.json"] = json.dumps([{"Id": number, **row} for number, row in enumerate(rows)])
        options = {"control_tables": {"dbo.MainControlTable": "rows.json"}}
    else:
        types = {name: {int: "[int]", str: "[varchar](max)"}.get(type(value)) for name, value in rows[0].items()}
        columns = ", ".join(f"[{name}] {sql_type or '[nvarchar](max) AS JSON'}" for name, sql_type in types.items())
        resources["control.sql"] = (
            f"CREATE TABLE [dbo].[MainControlTable] ([Id] [int] IDENTITY(1,1), {columns.replace(' AS JSON', '')})\n"
            f"DECLARE @rows NVARCHAR(max) = N'{json.dumps(rows)}';\n"
            f"INSERT INTO [dbo].[MainControlTable] ({', '.join(types)}) SELECT * FROM OPENJSON(@rows) WITH ({columns})"
        )
    catalog = build_test_catalog(tmp_path, resources, **options)
    numbers = [*range(45), *([] if has_trigger else [99])]
    assert get_table_edges(catalog) == {(f"src.s{number}", f"stg.t{number}") for number in numbers}
    assert get_column_edges(catalog) == {(f"src.s{number}:a{number}", f"stg.t{number}:b") for number in numbers}
    assert not get_finding_codes(catalog) & {"dynamic-name", "unparsed-code", "unknown-mapping"}


@pytest.mark.parametrize(
    "content", [FEEDS_CSV, json.dumps({"resultSets": [{"rows": [{"source": "cust", "target": "customers"}]}]})]
)
def test_lookups_setting_provides_script_rows_or_complete_output(tmp_path, content):
    script = make_activity(
        "List", "Script", (), {"linkedServiceName": make_reference("LinkedService", "dw")}, scripts=[]
    )
    loop = make_activity(
        "Each", "ForEach", ["List"], items="@activity('List').output.resultSets[0].rows", activities=[ITEM_COPY]
    )
    catalog = build_load_catalog(
        tmp_path, make_pipeline(script, loop), {"feeds.csv": content}, lookups={"load/List": "feeds.csv"}
    )
    assert get_table_edges(catalog) == (ALL_FEED_EDGES if content == FEEDS_CSV else SHOP_FEED_EDGES)


def get_copy_findings(catalog):
    return [item for item in catalog.findings if item.code == "dynamic-name" and item.uri.endswith(".activity.copy")]


def test_suggestion_lists_unprovided_tables_of_chained_lookups(tmp_path):
    load_pipeline = make_metadata_driven_pipeline(
        "SELECT * FROM etl.feeds WHERE area = '@{activity('Area').output.value[0].area}'"
    )
    area_query = "SELECT area FROM etl.areas WHERE region = '@{activity('Region').output.value[0].name}'"
    load_pipeline["activities"] += [
        make_lookup_activity("Area", area_query),
        make_lookup_activity("Region", "SELECT name FROM etl.regions"),
    ]
    [finding] = get_copy_findings(build_load_catalog(tmp_path, load_pipeline))
    assert finding.settings == (
        "control_tables:\n  etl.areas: control/etl_areas.csv\n  etl.regions: control/etl_regions.csv"
    )


@pytest.mark.parametrize(
    ("condition", "expected_settings", "expected_fix"),
    [
        ("area = '@{pipeline().parameters.area}'", "parameters:\n  load: {area: <value>}", "`parameters`"),
        ("live = 1", "lookups:\n  load/List: control/load_list.json", "no column `live`"),
    ],
)
def test_provided_rows_name_next_cause_and_keep_lookup_resolved(tmp_path, condition, expected_settings, expected_fix):
    load_pipeline = make_metadata_driven_pipeline(f"SELECT * FROM etl.feeds WHERE {condition}")
    catalog = build_load_catalog(tmp_path, load_pipeline | {"parameters": {"area": {"type": "String"}}})
    [finding] = get_copy_findings(catalog)
    assert finding.settings == expected_settings
    assert expected_fix in finding.fix
    assert [item for item in catalog.findings if (item.uri or "").endswith(".activity.list")] == []


@pytest.mark.parametrize(
    ("file_path", "expected"), [("lake/jobs/feeds.json", SHOP_FEED_EDGES), ("samples/feeds.json", WILDCARD_EDGES)]
)
def test_lookup_reads_json_file_in_same_directory_among_inputs(tmp_path, file_path, expected):
    lookup = make_lookup_activity(
        "List", dataset=make_file_reference("config", "jobs", "feeds.json"), type="JsonSource"
    )
    resources = {
        "pipeline/load": make_pipeline(lookup, make_row_loop("List", ITEM_COPY)),
        file_path: json.dumps([{"source": "cust", "target": "customers"}]),
    }
    assert get_table_edges(build_test_catalog(tmp_path, resources)) == expected
