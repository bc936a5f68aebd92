import base64
import gzip

import pytest

from tests.helpers.factories import (
    build_test_catalog,
    get_column_edges,
    get_edge_pairs,
    get_table_edges,
    make_activity,
    make_expression,
    make_pipeline,
)
from tests.helpers.ssis import (
    get_lineage_id,
    make_component,
    make_connection_manager,
    make_data_flow_task,
    make_destination_component,
    make_package,
    make_property_expression,
    make_source_component,
    make_sql_task,
    make_task,
    make_variable,
    make_xml_document,
    make_xml_element,
)

INSERT_SQL = "INSERT INTO s.z SELECT * FROM s.a"


def build_package_catalog(root, text, files=None, **settings):
    settings = {"packageLocation": {"type": "SSISDB", "packagePath": "Folder/etl/Load.dtsx"}, **settings}
    resources = {"pipeline/p": make_pipeline(make_activity("Run", "ExecuteSSISPackage", **settings))}
    return build_test_catalog(root, {**resources, **({"etl/Load.dtsx": text} if text else {}), **(files or {})})


def format_column_edges(catalog):
    return {f"{upstream}>{downstream}".replace("s.", "") for upstream, downstream in get_column_edges(catalog)}


def get_warning_codes(catalog):
    return sorted(finding.code for finding in catalog.findings if finding.severity != "info")


def format_lineage_ids(*names):
    return " + ".join(f"#{{{get_lineage_id(name)}}}" for name in names)


def test_access_mode_selects_table_or_query(tmp_path):
    query = make_source_component("a", "n", AccessMode=2, SqlCommand="SELECT x + y AS n FROM s.q WHERE d > ?")
    catalog = build_package_catalog(
        tmp_path,
        make_package(
            make_data_flow_task(
                query, make_destination_component("a", {"a.n": "total"}, SqlCommand="SELECT * FROM s.stale")
            )
        ),
    )
    assert (format_column_edges(catalog), get_warning_codes(catalog)) == ({"q:x>z:total", "q:y>z:total"}, [])


def test_replaced_column_affects_only_downstream_components(tmp_path):
    replacement = {"Expression": format_lineage_ids("a.x", "a.y"), "FriendlyExpression": "x + y"}
    derive = make_component("d", inputs=[("a", {"a.x": replacement})], outputs={}, is_synchronous=True)
    second_destination = make_component("w", {"OpenRowset": "s.w"}, connection="DW", inputs=[("a", {"a.x": "x"})])
    catalog = build_package_catalog(
        tmp_path,
        make_package(
            make_data_flow_task(
                make_destination_component("d", {"a.x": "x"}),
                derive,
                second_destination,
                make_source_component("a", "x", "y"),
            )
        ),
    )
    assert format_column_edges(catalog) == {"a:x>z:x", "a:y>z:x", "a:x>w:x"}
    assert "x + y" in {edge.expression for edge in catalog.relationships}


def test_lookup_and_split_keys_are_influences(tmp_path):
    settings = {"SqlCommand": "SELECT * FROM s.r", "CacheType": 0}
    keys, output_columns = {"a.k": {"JoinToReferenceColumn": "id"}}, {"n": {"CopyFromReferenceColumn": "name"}}
    lookup = make_component(
        "l", settings, connection="DW", inputs=[("a", keys)], outputs=output_columns, is_synchronous=True
    )
    split = make_component(
        "c",
        inputs=[("l", {})],
        outputs={},
        is_synchronous=True,
        output_properties={"Expression": format_lineage_ids("a.f")},
    )
    catalog = build_package_catalog(
        tmp_path,
        make_package(
            make_data_flow_task(
                make_source_component("a", "k", "f"), lookup, split, make_destination_component("c", {"l.n": "n"})
            )
        ),
    )
    assert format_column_edges(catalog) == {"r:name>z:n"}
    assert {key for _, key in get_edge_pairs(catalog, "influenced by")} == {"s.a:k", "s.r:id", "s.a:f"}


def build_lookup_catalog(root, settings, keys, output_columns, *preceding_tasks, connection="DW"):
    """Build a package whose lookup receives the columns `k` and `f` of `s.a`, and writes `output_columns` to `s.z`."""
    lookup = make_component("l", settings, connection=connection, inputs=[("a", keys)], outputs=output_columns)
    destination = make_destination_component("l", {f"l.{name}": name.lower() for name in output_columns})
    task = make_data_flow_task(make_source_component("a", "k", "f"), lookup, destination)
    cache_manager = make_connection_manager("Cache", "", "CACHE")
    return build_package_catalog(root, make_package(*preceding_tasks, task, managers=[cache_manager]))


def get_influencing_columns(catalog):
    return {key for _, key in get_edge_pairs(catalog, "influenced by")}


LOOKUP_KEYS = {"a.k": {"JoinToReferenceColumn": "id"}}
LOOKUP_OUTPUTS = {"n": {"CopyFromReferenceColumn": "name"}}
PARAMETERIZED_QUERY = "SELECT * FROM (SELECT * FROM s.r) [refTable] WHERE [refTable].[id] = ?"


@pytest.mark.parametrize(
    "settings",
    [
        {"ReferenceTableName": "[s].[r]"},
        {"ReferenceTableName": "_x005B_s_x005D_._x005B_r_x005D_"},
        {"CacheType": 0, "SqlCommand": "SELECT * FROM s.r", "SqlCommandParam": "SELECT * FROM s.stale"},
        {"CacheType": 1, "SqlCommand": "SELECT * FROM s.r", "SqlCommandParam": ""},
        {"CacheType": 1, "SqlCommand": "SELECT * FROM s.stale", "SqlCommandParam": PARAMETERIZED_QUERY},
        {"CacheType": 2, "SqlCommand": "SELECT * FROM s.stale", "SqlCommandParam": PARAMETERIZED_QUERY},
    ],
)
def test_lookup_variant_reads_reference_table(tmp_path, settings):
    catalog = build_lookup_catalog(tmp_path, settings, LOOKUP_KEYS, LOOKUP_OUTPUTS)
    assert (format_column_edges(catalog), get_warning_codes(catalog)) == ({"r:name>z:n"}, [])
    assert get_influencing_columns(catalog) == {"s.a:k", "s.r:id"}


def test_parameters_of_partial_cache_query_are_influences(tmp_path):
    query = "SELECT * FROM s.r WHERE id = ? AND valid_from <= ?"
    settings = {"CacheType": 1, "SqlCommandParam": query, "ParameterMap": format_lineage_ids("a.k", "a.f")}
    catalog = build_lookup_catalog(tmp_path, settings, LOOKUP_KEYS, LOOKUP_OUTPUTS)
    assert get_influencing_columns(catalog) == {"s.a:k", "s.a:f", "s.r:id", "s.r:valid_from"}


def test_term_lookup_traces_term_frequency_and_passed_column(tmp_path):
    keys = {"a.k": {"InputColumnType": 0}, "a.f": {"InputColumnType": 1}}
    outputs = {"Term": {}, "Frequency": {}, "k": {"CustomLineageID": format_lineage_ids("a.k")}}
    catalog = build_lookup_catalog(tmp_path, {"RefTermTable": "[s].[r]", "RefTermColumn": "word"}, keys, outputs)
    assert format_column_edges(catalog) == {"r:word>z:term", "r:word>z:frequency", "a:f>z:frequency", "a:k>z:k"}
    assert (get_influencing_columns(catalog), get_warning_codes(catalog)) == ({"s.a:f", "s.r:word"}, [])


@pytest.mark.parametrize("make_mapping", [str, lambda name: {"CacheColumnName": name}])
def test_cache_lookup_reads_rows_of_cache_transform(tmp_path, make_mapping):
    mapping = {"r.code": make_mapping("id"), "r.title": make_mapping("name")}
    transform = make_component("c", connection="Cache", inputs=[("r", mapping)], outputs={}, is_synchronous=True)
    fill_task = make_data_flow_task(make_source_component("r", "code", "title"), transform)
    settings = {"CacheType": 0, "ConnectionType": 1, "SqlCommand": "SELECT * FROM s.stale"}
    catalog = build_lookup_catalog(tmp_path, settings, LOOKUP_KEYS, LOOKUP_OUTPUTS, fill_task, connection="Cache")
    assert (format_column_edges(catalog), get_warning_codes(catalog)) == ({"r:title>z:n"}, [])
    assert get_influencing_columns(catalog) == {"s.a:k", "s.r:code"}


def test_aggregate_after_union_has_both_origins(tmp_path):
    output_mapping = {"OutputColumnLineageID": format_lineage_ids("u.v")}
    union = make_component(
        "u", inputs=[("a", {"a.x": output_mapping}), ("b", {"b.y": output_mapping})], outputs={"v": {}}
    )
    aggregate = make_component(
        "g", inputs=[("u", {})], outputs={"t": {"AggregationColumnId": format_lineage_ids("u.v"), "AggregationType": 4}}
    )
    components = (
        make_source_component("a", "x", "other"),
        make_source_component("b", "y"),
        union,
        aggregate,
        make_destination_component("g", {"g.t": "t"}),
    )
    assert format_column_edges(build_package_catalog(tmp_path, make_package(make_data_flow_task(*components)))) == {
        "a:x>z:t",
        "b:y>z:t",
    }


def test_merge_join_distinguishes_columns_with_same_name(tmp_path):
    inputs = [("a", {"a.x": {}}), ("b", {"b.x": {}})]
    join = make_component("j", inputs=inputs, outputs={"x": {"InputColumnID": format_lineage_ids("j1.x")}})
    catalog = build_package_catalog(
        tmp_path,
        make_package(
            make_data_flow_task(
                make_source_component("a", "x"),
                make_source_component("b", "x"),
                join,
                make_destination_component("j", {"j.x": "x"}),
            )
        ),
    )
    assert (format_column_edges(catalog), get_table_edges(catalog)) == ({"b:x>z:x"}, {("s.a", "s.z"), ("s.b", "s.z")})


def test_row_command_maps_parameters_to_columns(tmp_path):
    settings = {"SqlCommand": "UPDATE s.z SET note = '?', price = ? WHERE id = ?", "CommandTimeout": 0}
    inputs = [("a", {"a.p": "Param_0", "a.k": "Param_1"})]
    command = make_component("c", settings, connection="DW", inputs=inputs, outputs={}, is_synchronous=True)
    catalog = build_package_catalog(
        tmp_path, make_package(make_data_flow_task(make_source_component("a", "p", "k"), command))
    )
    assert (format_column_edges(catalog), get_table_edges(catalog)) == ({"a:p>z:price"}, {("s.a", "s.z")})


def test_file_loop_resolves_to_wildcard_path(tmp_path):
    settings = make_xml_element("FEFEProperty", Folder=r"\\files\drop\in") + make_xml_element(
        "FEFEProperty", FileSpec="o_*.csv"
    )
    enumerator = make_xml_element(
        "DTS:ForEachEnumerator",
        make_xml_element("DTS:ObjectData", make_xml_element("ForEachFileEnumeratorProperties", settings)),
    )
    mapping = make_xml_element(
        "DTS:ForEachVariableMappings", make_xml_element("DTS:ForEachVariableMapping", DTS_VariableName="User::File")
    )
    load_task = make_data_flow_task(
        make_source_component("a", "x", connection="In", OpenRowset=""), make_destination_component("a", {"a.x": "x"})
    )
    loop = make_xml_element("DTS:Executable", enumerator, make_xml_element("DTS:Executables", load_task), mapping)
    flat_file_manager = make_connection_manager(
        "In", r"C:\sample.csv", "FLATFILE", make_property_expression("ConnectionString", "@[User::File]")
    )
    catalog = build_package_catalog(
        tmp_path,
        make_package(loop, managers=[flat_file_manager], extra_elements=[make_variable("File", r"C:\sample.csv")]),
    )
    assert get_table_edges(catalog) == {("file.files/drop/in/o_*.csv", "s.z")}


def test_activity_overrides_variables_and_parameters(tmp_path):
    parameter = make_xml_element(
        "DTS:PackageParameter", make_xml_element("DTS:Property", "dev", DTS_Name="ParameterValue"), DTS_ObjectName="To"
    )
    text = '"INSERT INTO s." + LOWER(@[$Package::To]) + " SELECT * FROM s." + @[User::From]'
    declarations = (
        make_xml_element("DTS:PackageParameters", parameter),
        make_variable("From", "dev"),
        make_variable("Sql", "stale", text),
    )
    content = make_package(make_sql_task("User::Sql", source_type="Variable"), extra_elements=declarations)
    assert get_table_edges(build_package_catalog(tmp_path, content.replace(">dev<", ">one<", 1))) == {
        ("s.dev", "s.one")
    }
    overrides = {"packageParameters": {"To": {"value": make_expression("@toUpper('z')")}}}
    overrides["propertyOverrides"] = {r"\Package.Variables[User::From].Value": {"value": "a"}}
    assert get_table_edges(build_package_catalog(tmp_path, content, **overrides)) == {("s.a", "s.z")}


def test_variable_set_by_task_is_unknown(tmp_path):
    select_task = make_sql_task(
        "SELECT name FROM s.control", make_xml_element("ResultBinding", DtsVariableName="User::Table")
    )
    load_task = make_data_flow_task(
        make_source_component("a", "x"),
        make_destination_component("a", {"a.x": "x"}),
        extra_elements=[make_property_expression("[z].[OpenRowset]", '"s." + @[User::Table]')],
    )
    catalog = build_package_catalog(
        tmp_path, make_package(select_task, load_task, extra_elements=[make_variable("Table", "sample")])
    )
    assert (get_table_edges(catalog), get_warning_codes(catalog)) == ({("s.a", "s.*")}, ["dynamic-name"])


def test_disabled_tasks_and_containers_have_no_lineage(tmp_path):
    container = make_xml_element(
        "DTS:Executable", make_xml_element("DTS:Executables", make_sql_task(INSERT_SQL)), DTS_Disabled="True"
    )
    assert (
        get_table_edges(
            build_package_catalog(tmp_path, make_package(container, make_sql_task(INSERT_SQL, DTS_Disabled="True")))
        )
        == set()
    )


def test_child_package_uses_project_connection_managers(tmp_path):
    child = make_task(make_xml_element("ExecutePackageTask", make_xml_element("PackageName", "Child.dtsx")))
    project_manager = make_connection_manager(
        "Shared", "Data Source=dev;Initial Catalog=dw", element_factory=make_xml_document
    )
    files = {
        "etl/Child.dtsx": make_package(make_sql_task(INSERT_SQL, connection="Shared"), child),
        "etl/Shared.conmgr": project_manager,
    }
    assert get_table_edges(build_package_catalog(tmp_path, make_package(child), files)) == {
        ("mssql.dev.dw.s.a", "mssql.dev.dw.s.z")
    }
    overrides = {"Shared": {"ServerName": {"value": "shop.database.windows.net"}}}
    assert get_table_edges(
        build_package_catalog(tmp_path, make_package(child), files, projectConnectionManagers=overrides)
    ) == {("s.a", "s.z")}


def test_environment_reference_hides_connection_addresses(tmp_path):
    catalog = build_package_catalog(
        tmp_path, make_package(make_sql_task(INSERT_SQL)), environmentPath="Folder/Production"
    )
    assert get_table_edges(catalog) == {("mssql.~shop.dw.s.a", "mssql.~shop.dw.s.z")}
    assert get_warning_codes(catalog) == ["hidden-address"]


def test_embedded_package_is_decoded(tmp_path):
    content = base64.b64encode(gzip.compress(make_package(make_sql_task(INSERT_SQL)).encode())).decode()
    package_location = {
        "type": "InlinePackage",
        "typeProperties": {"packageName": "Load.dtsx", "packageContent": content},
    }
    assert get_table_edges(build_package_catalog(tmp_path, None, packageLocation=package_location)) == {("s.a", "s.z")}


def test_package_in_2008_format_has_column_lineage(tmp_path):
    def make_legacy_element(kind, *children, **values):
        return make_xml_element(
            kind, *(make_xml_element("DTS:Property", value, DTS_Name=name) for name, value in values.items()), *children
        )

    manager_data = make_legacy_element(
        "DTS:ConnectionManager", ConnectionString="Data Source=shop.database.windows.net;Initial Catalog=dw"
    )
    connection = make_legacy_element(
        "DTS:ConnectionManager", make_xml_element("DTS:ObjectData", manager_data), ObjectName="Old", DTSID="{Old}"
    )
    connections_element = make_xml_element("connections", make_xml_element("connection", connectionManagerID="{Old}"))
    outputs_element = make_xml_element(
        "outputs",
        make_xml_element(
            "output", make_xml_element("outputColumns", make_xml_element("outputColumn", name="x", lineageId=3)), id=2
        ),
    )
    input_columns = make_xml_element(
        "inputColumns", make_xml_element("inputColumn", id=6, lineageId=3, externalMetadataColumnId=7)
    )
    external_columns = make_xml_element(
        "externalMetadataColumns", make_xml_element("externalMetadataColumn", id=7, name="y")
    )
    components = [
        make_xml_element(
            "component",
            make_xml_element("properties", make_xml_element("property", table, name="OpenRowset")),
            connections_element,
            ports,
            id=number,
        )
        for number, table, ports in (
            (1, "s.a", outputs_element),
            (4, "s.z", make_xml_element("inputs", make_xml_element("input", input_columns, external_columns, id=5))),
        )
    ]
    pipeline_element = make_xml_element(
        "pipeline",
        make_xml_element("components", *components),
        make_xml_element("paths", make_xml_element("path", startId=2, endId=5)),
    )
    tasks = make_legacy_element("DTS:Executable", make_xml_element("DTS:ObjectData", pipeline_element), Disabled="0")
    assert format_column_edges(
        build_package_catalog(tmp_path, make_xml_document("DTS:Executable", connection, tasks))
    ) == {"a:x>z:y"}


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (None, "opaque-code"),
        (
            make_package(
                make_task(make_xml_element("ExecutePackageTask", make_xml_element("PackageName", "Absent.dtsx")))
            ),
            "opaque-code",
        ),
        (
            make_package(make_task(make_xml_element("ScriptProject"), DTS_CreationName="Microsoft.ScriptTask")),
            "unparsed-code",
        ),
        (make_package(make_sql_task(INSERT_SQL))[:-9], "unparsed-code"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "unparsed-code"),
        (
            make_xml_document("DTS:Executable", make_xml_element("EncryptedData", "AQAAANCM")).replace(
                "DTS:Executable", "EncryptedData"
            ),
            "unparsed-code",
        ),
    ],
    ids=["missing", "missing child", "script", "truncated", "entities", "encrypted"],
)
def test_unreadable_package_is_reported(tmp_path, text, code):
    assert get_warning_codes(build_package_catalog(tmp_path, text)) == [code]


def test_missing_project_manager_is_same_store_by_id_and_name(tmp_path):
    load_task = make_data_flow_task(
        make_source_component("a", "x"), make_destination_component("a", {"a.x": "x"}, connection="Staging")
    )
    load_task = load_task.replace(
        'RefId="Package.ConnectionManagers[Staging]"', 'RefId="Staging" connectionManagerID="{7}:external"'
    )
    catalog = build_package_catalog(
        tmp_path, make_package(load_task, make_sql_task("INSERT INTO s.y SELECT * FROM s.z", connection="7"))
    )
    assert get_table_edges(catalog) == {
        ("s.a", "mssql.~shop.staging.s.z"),
        ("mssql.~shop.staging.s.z", "mssql.~shop.staging.s.y"),
    }
