import pytest

from tests.helpers.factories import (
    LAKE_URI,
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

TABLE_A, TABLE_B, TABLE_C = (
    make_table_reference("s", "a"),
    make_table_reference("s", "b"),
    make_table_reference("s", "c"),
)
WEB_ACTIVITY = make_activity("Ask", "WebActivity", url="https://example.com")
UNKNOWN_VALUE = "@{activity('Ask').output.x}"
DATE_PATH = "@{utcNow('yyyy')}/@{utcNow('MM')}-@{utcNow('dd')}"


def build_pipeline_catalog(tmp_path, *activities, **resources):
    """Return the catalog of a pipeline with `activities`. The keyword `dataset_x` adds the resource `dataset/x`."""
    resources_by_path = {key.replace("_", "/", 1): value for key, value in resources.items()}
    return build_test_catalog(tmp_path, {"pipeline/p": make_pipeline(WEB_ACTIVITY, *activities), **resources_by_path})


def make_translator(*pairs, **properties):
    return {"mappings": [{"source": source, "sink": sink} for source, sink in pairs], **properties}


@pytest.mark.parametrize(
    ("translator", "expected"),
    [
        (make_translator(({"name": "x"}, {"name": "y"})), {("x", "y")}),
        (make_translator(({"ordinal": 3}, {"ordinal": "1"})), {("#3", "#1")}),
        (
            make_translator(
                ({"path": "$['a'][0].b"}, {"name": "y"}),
                ({"path": "['@c.d']"}, {"name": "z"}),
                collectionReference="$['l']",
            ),
            {("a.b", "y"), ("l.@c.d", "z")},
        ),
        ({"columnMappings": "x: y, v: w"}, {("x", "y"), ("v", "w")}),
        ({"columnMappings": {"x": "y"}}, {("x", "y")}),
        ({"schemaMapping": {"$.a.b": "y"}}, {("a.b", "y")}),
        ("""@json('{"mappings": [{"source": {"name": "x"}, "sink": {"name": "y"}}]}')""", {("x", "y")}),
    ],
)
def test_copy_maps_columns_for_each_translator_format(tmp_path, translator, expected):
    catalog = build_pipeline_catalog(tmp_path, make_copy_activity("Copy", TABLE_A, TABLE_B, translator=translator))
    assert get_column_edges(catalog) == {(f"s.a:{x}", f"s.b:{y}") for x, y in expected}


def test_unknown_mapping_does_not_map_by_name(tmp_path):
    catalog = build_pipeline_catalog(
        tmp_path,
        make_copy_activity("In", TABLE_A, TABLE_B, mapping={"x": "y"}),
        make_copy_activity("On", TABLE_B, TABLE_C, translator=f"@json({UNKNOWN_VALUE[2:-1]})"),
    )
    assert get_column_edges(catalog) == {("s.a:x", "s.b:y")}
    assert "unknown-mapping" in get_finding_codes(catalog)


def test_mapped_column_missing_from_table_keeps_its_edge(tmp_path):
    resources = {
        "pipeline/p": make_pipeline(make_copy_activity("Copy", TABLE_A, TABLE_B, mapping={"gone": "y"})),
        "a.sql": "CREATE TABLE s.a (x int)",
    }
    catalog = build_test_catalog(tmp_path, resources)
    assert get_column_edges(catalog) == {("s.a:gone", "s.b:y")}
    assert "unknown-column" in get_finding_codes(catalog)


def test_copy_reads_both_alternatives_of_conditional_query(tmp_path):
    query = f"@if({UNKNOWN_VALUE[2:-1]}, 'SELECT x FROM s.a', concat('SELECT x FROM s.b WHERE y > ', utcNow()))"
    catalog = build_pipeline_catalog(
        tmp_path, make_copy_activity("Copy", TABLE_A, TABLE_C, source={"sqlReaderQuery": query})
    )
    assert get_column_edges(catalog) == {("s.a:x", "s.c:x"), ("s.b:x", "s.c:x")}
    replaced_query_catalog = build_pipeline_catalog(
        tmp_path,
        make_copy_activity("Copy", TABLE_A, TABLE_C, source={"sqlReaderQuery": f"@replace({query[1:]}, 's.a', 's.z')"}),
    )
    assert get_table_edges(replaced_query_catalog) == {("*.*", "s.c")}


def test_additional_column_has_origin_only_if_duplicate(tmp_path):
    additional_columns = [{"name": "f", "value": "$$FILEPATH"}, {"name": "d", "value": "$$COLUMN:x"}]
    catalog = build_pipeline_catalog(
        tmp_path,
        make_copy_activity(
            "Copy", TABLE_A, TABLE_B, source={"additionalColumns": additional_columns}, mapping={"f": "f", "d": "d"}
        ),
    )
    assert get_column_edges(catalog) == {("s.a:x", "s.b:d")}
    assert [
        resource.expression for resource in catalog.resources.values() if resource.uri.endswith("s.b.column.f")
    ] == ["$$FILEPATH"]


def test_columns_propagate_through_unmapped_copies(tmp_path):
    lake_file = make_file_reference("raw", "", "t.parquet")
    catalog = build_pipeline_catalog(
        tmp_path,
        make_copy_activity("3", TABLE_B, TABLE_C),
        make_copy_activity("2", lake_file, TABLE_B),
        make_copy_activity("1", TABLE_A, lake_file, mapping={"x": "y"}),
    )
    certainties = {edge.source[-12:]: edge.evidence[0].certainty for edge in catalog.relationships if edge.expression}
    assert certainties == {"uet.column.y": "stated", "s.b.column.y": "inferred", "s.c.column.y": "inferred"}


def test_file_without_known_columns_gets_dataset_columns(tmp_path):
    typed_dataset = make_standard_resources()["dataset/any_file"] | {"schema": [{"name": "x"}, {"name": "y"}]}
    sink = make_reference("Dataset", "typed", container="raw", folder="", name="f.csv")
    catalog = build_pipeline_catalog(tmp_path, make_copy_activity("Copy", TABLE_A, sink), dataset_typed=typed_dataset)
    assert [resource.name for resource in catalog.resources.values() if resource.type == "column"] == ["x", "y"]


def test_columns_do_not_propagate_through_dynamic_table(tmp_path):
    dynamic_table = make_table_reference("s", UNKNOWN_VALUE)
    catalog = build_pipeline_catalog(
        tmp_path,
        make_copy_activity("1", TABLE_A, dynamic_table, mapping={"x": "y"}),
        make_copy_activity("2", dynamic_table, TABLE_C),
    )
    assert get_column_edges(catalog) == {("s.a:x", "s.*:y")}


@pytest.mark.parametrize(("table_names", "expected"), [("a", {("s.a:x", "s.c:x")}), ("ab", set())])
def test_dataset_bound_to_several_tables_declares_no_columns(tmp_path, table_names, expected):
    typed_dataset = make_standard_resources()["dataset/any_table"] | {"schema": [{"name": "x", "type": "int"}]}
    copies = [
        make_copy_activity(name, make_reference("Dataset", "typed", schema="s", table=name), TABLE_C)
        for name in table_names
    ]
    assert get_column_edges(build_pipeline_catalog(tmp_path, *copies, dataset_typed=typed_dataset)) == expected


@pytest.mark.parametrize(
    ("directory", "name", "settings", "expected_path", "is_dynamic"),
    [
        (f"orders/{DATE_PATH}", "part_@{pipeline().RunId}.csv", {}, "raw/orders/*/part_*.csv", False),
        (f"orders/{DATE_PATH}", UNKNOWN_VALUE, {}, "raw/orders", False),
        (f"orders/{UNKNOWN_VALUE}", "", {}, "raw/orders/*", True),
        ("x", "y", {"wildcardFolderPath": "in/*", "wildcardFileName": "*.csv"}, "raw/in/*.csv", False),
        ("x", "y", {"wildcardFileName": "*"}, "raw/x", False),
        ("x", "y", {"prefix": "in/a_"}, "raw/in/a_*", False),
        ("x", "y", {"fileListPath": "raw/list.txt"}, "raw/x", False),
    ],
)
def test_copy_resolves_source_path_with_wildcards(tmp_path, directory, name, settings, expected_path, is_dynamic):
    catalog = build_pipeline_catalog(
        tmp_path,
        make_copy_activity(
            "Copy", make_file_reference("raw", directory, name), TABLE_A, source={"storeSettings": settings}
        ),
    )
    assert get_table_edges(catalog) == {(expected_path, "s.a")}
    assert (
        catalog.resources[f"{LAKE_URI}.{expected_path}"].dynamic
        == is_dynamic
        == ("dynamic-name" in get_finding_codes(catalog))
    )


def test_move_between_similar_dynamic_paths_keeps_its_edge(tmp_path):
    datasets = (
        make_file_reference("raw", UNKNOWN_VALUE, f"{UNKNOWN_VALUE}.csv"),
        make_file_reference("raw", UNKNOWN_VALUE, f"{UNKNOWN_VALUE}_{DATE_PATH[:17]}.csv"),
    )
    assert get_table_edges(build_pipeline_catalog(tmp_path, make_copy_activity("Move", *datasets))) == {
        ("raw/*.csv", "raw/*.csv~target")
    }


def test_paths_differing_in_case_are_distinct(tmp_path):
    catalog = build_pipeline_catalog(
        tmp_path,
        make_copy_activity("1", TABLE_A, make_file_reference("raw", "", "In"), mapping={"x": "y"}),
        make_copy_activity("2", make_file_reference("raw", "in"), TABLE_B),
    )
    (written_path,) = (target for source, target in get_table_edges(catalog) if source == "s.a")
    assert written_path.startswith("raw/in~") and get_column_edges(catalog) == {("s.a:x", f"{written_path}:y")}
    assert "case-conflict" in get_finding_codes(catalog)


@pytest.mark.parametrize(
    ("directory", "settings", "expected"),
    [
        ("in", {}, {"raw/in/a.csv", "raw/in/b.txt", "raw/in/old/c.csv", "raw/in/parts/s.a.parquet"}),
        ("in", {"recursive": False}, {"raw/in/a.csv", "raw/in/b.txt"}),
        ("in", {"wildcardFileName": "*.csv", "recursive": False}, {"raw/in/a.csv"}),
        ("in/parts", {"wildcardFileName": "*.parquet"}, {"raw/in/parts/s.a.parquet"}),
        (UNKNOWN_VALUE, {}, set()),
    ],
)
def test_wildcard_or_directory_matches_written_files(tmp_path, directory, settings, expected):
    written_paths = [("in", "a.csv"), ("in", "b.txt"), ("in/old", "c.csv"), ("inbox", "d.csv"), ("in/parts", "")]
    writers = [
        make_copy_activity(f"{path_parts}", TABLE_A, make_file_reference("raw", *path_parts))
        for path_parts in written_paths
    ]
    catalog = build_pipeline_catalog(
        tmp_path,
        *writers,
        make_copy_activity("Read", make_file_reference("raw", directory), TABLE_B, source={"storeSettings": settings}),
    )
    assert {target for _, target in get_edge_pairs(catalog, "matches")} == expected


@pytest.mark.parametrize("is_copied", [True, False])
def test_directory_gets_file_columns_only_if_it_has_downstream(tmp_path, is_copied):
    directory = make_file_reference("raw", "in")
    reader = (
        make_copy_activity("Read", directory, TABLE_B)
        if is_copied
        else make_activity("List", "GetMetadata", dataset=directory)
    )
    catalog = build_pipeline_catalog(
        tmp_path,
        make_copy_activity("Write", TABLE_A, make_file_reference("raw", "in", "a.csv"), mapping={"x": "y"}),
        reader,
    )
    downstream_edges = {("raw/in/a.csv:y", "raw/in:y"), ("raw/in:y", "s.b:y")}
    assert get_column_edges(catalog) == {("s.a:x", "raw/in/a.csv:y")} | (downstream_edges if is_copied else set())


def test_storage_event_trigger_matches_written_files(tmp_path):
    settings = {
        "scope": "/subscriptions/s/resourceGroups/g/providers/Microsoft.Storage/storageAccounts/shoplake",
        "events": ["Microsoft.Storage.BlobCreated"],
        "blobPathBeginsWith": "/raw/blobs/in/",
        "blobPathEndsWith": ".csv",
    }
    writers = [
        make_copy_activity(f"{path_parts}", TABLE_A, make_file_reference("raw", *path_parts))
        for path_parts in [("in", "a.csv"), ("in", "b.txt"), ("inbox", "c.csv")]
    ]
    catalog = build_pipeline_catalog(
        tmp_path, *writers, trigger_t={"type": "BlobEventsTrigger", "typeProperties": settings}
    )
    assert get_edge_pairs(catalog, "matches") == {("trigger.t", "raw/in/a.csv")}


def test_lookup_records_read_and_delete_records_clear(tmp_path):
    activities = (
        make_activity("L", "Lookup", dataset=TABLE_A, source={}),
        make_activity("D", "Delete", dataset=make_file_reference("raw", "old")),
    )
    catalog = build_pipeline_catalog(
        tmp_path,
        *activities,
        make_copy_activity("Copy", TABLE_B, TABLE_C, sink={"preCopyScript": "TRUNCATE TABLE s.c; DELETE s.d"}),
    )
    assert get_edge_pairs(catalog, "reads") == {("pipeline.p", "s.a"), ("pipeline.p", "s.b")}
    assert get_edge_pairs(catalog, "clears") == {("pipeline.p", "raw/old"), ("pipeline.p", "s.d")}
    assert get_table_edges(catalog) == {("s.b", "s.c")}
