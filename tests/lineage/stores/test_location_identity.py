"""Distinct objects get distinct URIs, and one object gets one."""

import pytest

from adfdocs.lineage.stores.connectors import CONNECTORS
from adfdocs.read.redaction.value_finders import is_harmless_key
from tests.helpers.factories import (
    build_test_catalog,
    get_column_edges,
    get_edge_pairs,
    get_finding_codes,
    get_table_edges,
    make_activity,
    make_copy_activity,
    make_file_reference,
    make_pipeline,
    make_reference,
    make_standard_resources,
    make_table_reference,
)

SOURCE_TABLE, SINK_TABLE = make_table_reference("hr", "staff"), make_table_reference("pub", "out")
CSV_DATASET = {"dataset/any_csv": make_standard_resources()["dataset/any_file"] | {"type": "DelimitedText"}}
QUERY_SOURCE = {"sqlReaderQuery": "SELECT salary FROM hr.staff"}


def make_csv_reference(directory, name=""):
    return make_reference("Dataset", "any_csv", container="raw", folder=directory, name=name)


def make_dataset(dataset_type, service_name, **type_properties):
    service = make_reference("LinkedService", service_name)
    return {"type": dataset_type, "linkedServiceName": service, "typeProperties": type_properties}


def build_catalog(root, *activities, resources=frozendict(), **properties):
    pipeline = make_pipeline(*activities, **properties)
    return build_test_catalog(root, {**CSV_DATASET, **resources, "pipeline/p": pipeline})


@pytest.mark.parametrize(
    ("source_dataset", "source", "sink", "expected"),
    [
        (SOURCE_TABLE, {}, {}, "raw/out/hr.staff.txt"),
        (SOURCE_TABLE, {}, {"formatSettings": {"fileExtension": ".csv"}}, "raw/out/hr.staff.csv"),
        (SOURCE_TABLE, {}, {"formatSettings": {"maxRowsPerFile": 9}}, "raw/out"),
        (SOURCE_TABLE, QUERY_SOURCE, {}, "raw/out"),
        (make_csv_reference("in", "a.b.csv"), {}, {}, "raw/out/a.b.csv"),
        (make_file_reference("raw", "in", "a.b.parquet"), {}, {}, "raw/out/a.b.txt"),
        (make_csv_reference("in"), {"storeSettings": {"wildcardFileName": "a_*.csv"}}, {}, "raw/out/a_*.csv"),
        (make_csv_reference("in", "a.csv"), {}, {"storeSettings": {"copyBehavior": "MergeFiles"}}, "raw/out"),
        (make_csv_reference("in", "@activity('x').output.name"), {}, {}, "raw/out"),
    ],
)
def test_sink_without_file_name_gets_generated_name(tmp_path, source_dataset, source, sink, expected):
    copy = make_copy_activity("Copy", source_dataset, make_csv_reference("out"), source=source, sink=sink)
    assert {target for _, target in get_table_edges(build_catalog(tmp_path, copy))} == {expected}


@pytest.mark.parametrize("store_settings", [{}, {"wildcardFileName": "*.csv"}])
def test_directory_reader_gets_no_columns_of_another_format(tmp_path, store_settings):
    catalog = build_catalog(
        tmp_path,
        make_copy_activity("Write", SOURCE_TABLE, make_file_reference("raw", "out"), source=QUERY_SOURCE),
        make_copy_activity("Read", make_csv_reference("out"), SINK_TABLE, source={"storeSettings": store_settings}),
    )
    assert get_column_edges(catalog) == {("hr.staff:salary", "raw/out:salary")}
    assert not get_edge_pairs(catalog, "matches")


def test_columns_do_not_pass_two_matches(tmp_path):
    directory, wildcard = make_file_reference("raw", "out"), {"storeSettings": {"wildcardFileName": "*.parquet"}}
    catalog = build_catalog(
        tmp_path,
        make_copy_activity("Directory", SOURCE_TABLE, directory, source=QUERY_SOURCE),
        make_copy_activity("File", SOURCE_TABLE, make_file_reference("raw", "out", "a.snappy"), mapping={"x": "x"}),
        make_copy_activity("Read all", directory, make_table_reference("pub", "all")),
        make_copy_activity("Read some", directory, SINK_TABLE, source=wildcard),
    )
    columns = {target for _, target in get_column_edges(catalog) if target.startswith("pub.")}
    assert columns == {"pub.all:salary", "pub.all:x", "pub.out:salary"}


def test_dated_directory_reader_matches_generated_file(tmp_path):
    directory = make_file_reference("raw", "out/@{utcNow('yyyy/MM/dd')}")
    reader = make_copy_activity("Read", directory, SINK_TABLE, source={"storeSettings": {"recursive": False}})
    catalog = build_catalog(tmp_path, make_copy_activity("Write", SOURCE_TABLE, directory), reader)
    assert get_edge_pairs(catalog, "matches") == {("raw/out", "raw/out/*/hr.staff.parquet")}


def resolve_sources(root, service, *datasets):
    """Return the URIs that `datasets` read, and the columns that the first one's mapping gives to the sink."""
    resources = {"linkedService/other": service} | {f"dataset/d{index}": each for index, each in enumerate(datasets)}
    copies = [
        make_copy_activity(
            f"Copy {index}",
            make_reference("Dataset", f"d{index}"),
            make_table_reference("pub", f"t{index}"),
            mapping=None if index else {"x": "x"},
        )
        for index in range(len(datasets))
    ]
    catalog = build_catalog(root, *copies, resources=resources)
    return {source for source, _ in get_table_edges(catalog)}, {target for _, target in get_column_edges(catalog)}


@pytest.mark.parametrize(
    ("queries", "expected_suffixes"),
    [
        (["a=1", "a=2"], {"?a=1", "?a=2"}),
        (["a=1&b=2", "b=2&a=1&page=3&since=@{utcNow()}&apikey=k"], {""}),
        (["a=1", ""], {"?a=1", ""}),
    ],
)
def test_fixed_query_values_distinguish_urls(tmp_path, queries, expected_suffixes):
    service = {"type": "RestService", "typeProperties": {"url": "https://api.example.com"}}
    datasets = [make_dataset("RestResource", "other", relativeUrl=f"data?{query}") for query in queries]
    uris, columns = resolve_sources(tmp_path, service, *datasets)
    assert uris == {f"rest.api.example.com/data{suffix}" for suffix in expected_suffixes}
    assert ("pub.t1:x" in columns) == (len(uris) == 1)


@pytest.mark.parametrize(("sheets", "expected_suffixes"), [("AB", {"#a", "#b"}), ("Aa", {""})])
def test_worksheets_are_distinct_if_several_are_used(tmp_path, sheets, expected_suffixes):
    location = {"fileSystem": "raw", "fileName": "b.xlsx"}
    datasets = [make_dataset("Excel", "lake", sheetName=sheet, location=location) for sheet in sheets]
    uris, columns = resolve_sources(tmp_path, {"type": "AzureKeyVault"}, *datasets)
    assert uris == {f"raw/b.xlsx{suffix}" for suffix in expected_suffixes}
    assert ("pub.t1:x" in columns) == (len(uris) == 1)


@pytest.mark.parametrize("convert_key", [str, str.upper, str.lower])
@pytest.mark.parametrize(
    ("service_type", "properties", "expected"),
    [
        ("Teradata", {"server": "h", "portNumber": 1125}, "teradata.h:1125.t"),
        ("SapTable", {"server": "h", "systemNumber": "00", "clientId": "100"}, "sap.h.100.t"),
        ("SapTable", {"server": "h", "systemNumber": "01", "clientId": "100"}, "sap.h:1.100.t"),
        ("QuickBooks", {"connectionProperties": {"endpoint": "h", "companyId": "7"}}, "quickbooks.h.7.t"),
        ("AmazonS3", {"serviceUrl": "https://s3.eu-west-1.amazonaws.com"}, "s3.b/k.csv"),
        ("AmazonS3", {"serviceUrl": "https://minio:9000"}, "s3.minio:9000/b/k.csv"),
        (
            "AzureSqlMI",
            {"server": "mi.public.ab12.database.windows.net,3342", "database": "d"},
            "mssql.mi.ab12.database.windows.net.d.dbo.t",
        ),
    ],
)
def test_store_identity_ignores_key_case(tmp_path, convert_key, service_type, properties, expected):
    def convert_keys(value):
        is_object = isinstance(value, dict)
        return {convert_key(key): convert_keys(item) for key, item in value.items()} if is_object else value

    service = convert_keys({"type": service_type, "typeProperties": properties})
    dataset = make_dataset("Any", "other", tableName="t", bucketName="b", key="k.csv")
    assert resolve_sources(tmp_path, service, dataset)[0] == {expected}


def test_sql_query_replaces_object_of_connector_without_dialect(tmp_path):
    resources = {
        "linkedService/jira": {"type": "Jira", "typeProperties": {"host": "h"}},
        "dataset/d": make_dataset("JiraObject", "jira", tableName="dummy"),
    }
    source = {"query": "SELECT id FROM Issues"}
    copy = make_copy_activity("Copy", make_reference("Dataset", "d"), SINK_TABLE, source=source)
    assert get_column_edges(build_catalog(tmp_path, copy, resources=resources)) == {("jira.h.issues:id", "pub.out:id")}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("stg_@{pipeline().parameters.p}", "hr.stg_*"),
        ("@if(empty(pipeline().parameters.p), 'staff', pipeline().parameters.p)", "hr.staff"),
    ],
)
def test_empty_value_in_table_name_is_unknown(tmp_path, name, expected):
    copy = make_copy_activity("Copy", make_table_reference("hr", name), SINK_TABLE)
    catalog = build_catalog(tmp_path, copy, parameters={"p": {"type": "string", "defaultValue": ""}})
    assert get_table_edges(catalog) == {(expected, "pub.out")}


def test_dataset_reads_parameter_of_caller(tmp_path):
    resources = {"dataset/d": make_dataset("AzureSqlTable", "dw", table="@pipeline().parameters.name")}
    copy = make_copy_activity("Copy", make_reference("Dataset", "d"), SINK_TABLE)
    catalog = build_catalog(tmp_path, copy, resources=resources, parameters={"Name": {"defaultValue": "orders"}})
    assert get_table_edges(catalog) == {("dbo.orders", "pub.out")}


def test_discovered_partition_key_is_a_column(tmp_path):
    settings = {"enablePartitionDiscovery": True, "partitionRootPath": "raw/in"}
    dataset = make_file_reference("raw", "in/year=2027")
    catalog = build_catalog(
        tmp_path,
        make_copy_activity("By name", dataset, SINK_TABLE, source={"storeSettings": settings}),
        make_copy_activity("Mapped", dataset, SOURCE_TABLE, mapping={"day": "d"}, source={"storeSettings": settings}),
    )
    assert ("raw/in/year=2027:year", "pub.out:year") in get_column_edges(catalog)
    assert "unknown-column" not in get_finding_codes(catalog)


def test_redaction_keeps_every_identifying_key_in_any_case():
    keys = {*(each.address_keys + each.database_keys + each.port_keys) for each in CONNECTORS.values()}
    assert [key for key in keys if not is_harmless_key(key) or not is_harmless_key(key.upper())] == []


def test_expression_wrapper_keys_ignore_case(tmp_path):
    resources = {
        "dataset/d": make_dataset("AzureSqlTable", "dw", Table={"Value": "@toLower('A')", "Type": "Expression"})
    }
    copy = make_copy_activity("Copy", make_reference("Dataset", "d"), SINK_TABLE)
    assert get_table_edges(build_catalog(tmp_path, copy, resources=resources)) == {("dbo.a", "pub.out")}


@pytest.mark.parametrize(
    ("query", "expected_table"),
    [
        ("SELECT a FROM stg.load_EMPTY", "stg.load_*"),
        ("SELECT a FROM [stg].[EMPTY_load] EMPTY", "stg.*_load"),
        ("SELECT a FROM EMPTY.load WHERE b = 'EMPTY'", "*.load"),
        ("SELECT EMPTY a FROM stg.loadEMPTY", "stg.load"),
        ("SELECT a FROM [stg].[load]EMPTY EMPTY", "stg.load"),
        ("SELECT a FROM stg.@{if(empty(pipeline().parameters.part), 'load', 'other')}", "stg.load"),
    ],
)
def test_empty_value_in_query_is_unknown_only_in_table_name(tmp_path, query, expected_table):
    source = {"sqlReaderQuery": query.replace("EMPTY", "@{pipeline().parameters.part}")}
    activity = make_copy_activity("copy", SOURCE_TABLE, SINK_TABLE, source=source)
    catalog = build_catalog(tmp_path, activity, parameters={"part": {"type": "string", "defaultValue": ""}})
    assert get_table_edges(catalog) == {(expected_table, "pub.out")}
    assert ("dynamic-name" in get_finding_codes(catalog)) == ("*" in expected_table)


def make_directory_copy(name, source, sink):
    return make_copy_activity(name, source, sink, source=QUERY_SOURCE if source is SOURCE_TABLE else {})


def test_reader_of_directory_is_not_linked_to_writer_of_another_format(tmp_path):
    catalog = build_catalog(
        tmp_path,
        make_directory_copy("read", make_file_reference("raw", "in"), SINK_TABLE),
        make_directory_copy("write", SOURCE_TABLE, make_csv_reference("in")),
    )
    assert get_table_edges(catalog) == {("hr.staff", "raw/in"), ("raw/in?format=parquet", "pub.out")}
    assert not get_edge_pairs(catalog, "matches")


def test_each_format_in_directory_is_linked_to_its_own_readers(tmp_path):
    binary = {"dataset/any_binary": make_standard_resources()["dataset/any_file"] | {"type": "Binary"}}
    binary_reference = make_reference("Dataset", "any_binary", container="raw", folder="in", name="")
    catalog = build_catalog(
        tmp_path,
        make_directory_copy("write text", SOURCE_TABLE, make_csv_reference("in")),
        make_copy_activity(
            "write parquet",
            SOURCE_TABLE,
            make_file_reference("raw", "in"),
            source={"sqlReaderQuery": "SELECT sku FROM stock.item"},
        ),
        make_directory_copy("read parquet", make_file_reference("raw", "in"), SINK_TABLE),
        make_directory_copy("read text", make_csv_reference("in", "*.txt"), make_table_reference("pub", "pay")),
        make_activity("list", "GetMetadata", dataset=binary_reference),
        resources=binary,
    )
    assert get_table_edges(catalog) == {
        ("hr.staff", "raw/in?format=text"),
        ("raw/in/*.txt", "pub.pay"),
        ("stock.item", "raw/in?format=parquet"),
        ("raw/in?format=parquet", "pub.out"),
    }
    assert get_edge_pairs(catalog, "matches") == {
        ("raw/in/*.txt", "raw/in?format=text"),
        ("raw/in", "raw/in?format=text"),
        ("raw/in", "raw/in?format=parquet"),
    }


def test_execution_refers_to_workbook_of_sole_worksheet(tmp_path):
    location = {"fileSystem": "raw", "fileName": "plan.xlsx"}
    sheet = {"dataset/sheet": make_dataset("Excel", "lake", location=location, sheetName="Q1")}
    activity = make_copy_activity("copy", make_reference("Dataset", "sheet"), SINK_TABLE)
    catalog = build_catalog(tmp_path, activity, resources=sheet)
    assert [execution.reads for execution in catalog.executions] == [("azure_storage.shoplake.raw/plan.xlsx",)]
