"""The files behind search and the explorer, without a browser."""

import json

from hypothesis import given
from hypothesis import strategies as st

from adfdocs.model.catalog import Catalog
from adfdocs.model.graph import Graph
from adfdocs.model.serialization import parse_catalog
from adfdocs.publish.browser import build_explorer_files, build_search_files
from adfdocs.publish.browser.shards import COUNT_BASE_CODE_POINT, LEAF_BYTES, ShardWriter


def parse_shard(script):
    return json.loads(script.decode("utf-8-sig").removeprefix("adfdocsShard(").removesuffix(")\n"))


def build_all_files(catalog, pages=()):
    return dict([*build_search_files(Graph(catalog), pages), *build_explorer_files(Graph(catalog))])


@given(st.lists(st.tuples(st.text(max_size=20), st.integers(0, 2 * LEAF_BYTES)), max_size=30))
def test_leaves_contain_every_row_and_only_single_rows_exceed_the_size(row_specs):
    rows, shards = [[key, "x" * size] for key, size in row_specs], ShardWriter("data")
    scripts = [script for _, script in shards.write_table("rows", rows)]
    leaves = [parse_shard(script) for script in scripts]
    assert [row for leaf in leaves for row in leaf] == rows
    counts = parse_shard(shards.write_manifest()[1])["tables"]["rows"]["counts"]
    assert [ord(character) - COUNT_BASE_CODE_POINT for character in counts] == [len(leaf) for leaf in leaves]
    assert all(len(script) < LEAF_BYTES + 30 or len(parse_shard(script)) == 1 for script in scripts)


def test_other_content_gets_other_file_names():
    assert (
        not dict(ShardWriter("data").write_table("rows", [1])).keys()
        & dict(ShardWriter("data").write_table("rows", [2])).keys()
    )


def test_this_process_writes_the_same_bytes_as_the_build(example_site):
    written = build_all_files(parse_catalog((example_site / "catalog.json").read_bytes(), "catalog.json"))
    explorer = {path: script for path, script in written.items() if path.startswith("explorer-data/")}
    assert explorer == {path: (example_site / path).read_bytes() for path in explorer}


@given(st.lists(st.tuples(st.text(), st.text(), st.text()), max_size=4))
def test_any_page_can_be_indexed_in_any_order(pages):
    empty = Catalog({}, [], [])
    assert build_all_files(empty, pages) == build_all_files(empty, pages[::-1])
    assert all(parse_shard(script) for script in build_all_files(empty, pages).values())
