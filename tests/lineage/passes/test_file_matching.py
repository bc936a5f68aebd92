import pytest

from tests.helpers.factories import (
    build_test_catalog,
    get_edge_pairs,
    make_activity,
    make_copy_activity,
    make_file_reference,
    make_pipeline,
    make_table_reference,
)

DATE_EXPRESSION = "@{utcNow('yyyyMMdd')}"
WRITTEN_PATHS = [
    ("in", "orders_20260101.csv"),
    ("in", f"orders_returns_{DATE_EXPRESSION}.csv"),
    ("in/orders_old", "people.csv"),
    ("in/east", "orders_1.csv"),
]


def resolve_matched_paths(tmp_path, *readers):
    writers = [
        make_copy_activity(f"Write {index}", make_table_reference("s", "a"), make_file_reference("raw", *path_parts))
        for index, path_parts in enumerate(WRITTEN_PATHS)
    ]
    catalog = build_test_catalog(tmp_path, {"pipeline/p": make_pipeline(*writers, *readers)})
    return {target.removeprefix("raw/in/") for _, target in get_edge_pairs(catalog, "matches")}


def create_reader(directory, name="", activity_name="Read", **store_settings):
    return make_copy_activity(
        activity_name,
        make_file_reference("raw", directory, name),
        make_table_reference("s", "b"),
        source={"storeSettings": store_settings},
    )


def test_date_placeholder_does_not_match_word(tmp_path):
    assert resolve_matched_paths(tmp_path, create_reader("in", f"orders_{DATE_EXPRESSION}.csv")) == {
        "orders_20260101.csv"
    }


@pytest.mark.parametrize("reader_order", [1, -1])
def test_wildcard_matches_fully_when_date_pattern_has_same_uri(tmp_path, reader_order):
    readers = (
        create_reader("in", f"orders_{DATE_EXPRESSION}.csv"),
        create_reader("in", activity_name="All", wildcardFileName="orders_*.csv", recursive=False),
    )
    assert resolve_matched_paths(tmp_path, *readers[::reader_order]) == {"orders_20260101.csv", "orders_returns_*.csv"}


def test_file_wildcard_matches_names_in_subdirectories(tmp_path):
    expected = {"orders_20260101.csv", "orders_returns_*.csv", "east/orders_1.csv"}
    assert resolve_matched_paths(tmp_path, create_reader("in", wildcardFileName="orders_*.csv")) == expected


def test_directory_and_file_wildcards_combine(tmp_path):
    reader = create_reader("in", wildcardFolderPath="in/orders_*", wildcardFileName="*.csv")
    assert "orders_old/people.csv" in resolve_matched_paths(tmp_path, reader)


def test_unknown_file_name_does_not_match_in_subdirectories(tmp_path):
    reader = create_reader("in", "@activity('List').output.childItems[0].name")
    assert resolve_matched_paths(tmp_path, reader) == {"orders_20260101.csv", "orders_returns_*.csv"}


def test_delete_activity_does_not_limit_read_depth(tmp_path):
    text = "COPY INTO s.b FROM 'https://shoplake.dfs.core.windows.net/raw/in/'"
    service = {"linkedServiceName": {"referenceName": "dw"}}
    load = make_activity("Load", "Script", extra_properties=service, scripts=[{"text": text}])
    assert len(
        resolve_matched_paths(tmp_path, load, make_activity("Tidy", "Delete", dataset=make_file_reference("raw", "in")))
    ) == len(WRITTEN_PATHS)


@pytest.mark.parametrize(
    ("directory", "wildcard"), [("in", "t@{item()}x*.csv"), ("in", "*_n@{item()}.csv"), ("*", "t@{item()}x_*.csv")]
)
def test_each_wildcard_matches_only_its_file_among_many(tmp_path, directory, wildcard):
    writer = make_copy_activity(
        "Write", make_table_reference("s", "a"), make_file_reference("raw", "in/sub", "t@{item()}x_n@{item()}.csv")
    )
    reader = create_reader("in", wildcardFolderPath=directory, wildcardFileName=wildcard)
    loop = make_activity("Each", "ForEach", items="@range(0, 40)", activities=[writer, reader])
    match_edges = get_edge_pairs(build_test_catalog(tmp_path, {"pipeline/p": make_pipeline(loop)}), "matches")
    assert sorted(target for _, target in match_edges) == sorted(
        f"raw/in/sub/t{index}x_n{index}.csv" for index in range(40)
    )
