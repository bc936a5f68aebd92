import json

import pytest
from msgspec.structs import replace

from adfdocs import AdfdocsError, Graph, compare_catalogs, get_impact, load_catalog
from adfdocs.analysis.call_graph import REBUILD_NOTICE
from adfdocs.analysis.impact_graph import ImpactGraph
from adfdocs.config import parse_settings
from adfdocs.model.serialization import serialize_catalog
from adfdocs.publish.browser import build_explorer_files
from adfdocs.publish.exports.impact_tree import iter_tree_records
from tests.analysis.test_call_graph import PARAMETERS, RESOURCES, TABLE, make_call, make_load, make_trigger
from tests.helpers.changes import PEOPLE_PIPELINES, apply_edits, compare_with_edits, create_land_pipeline
from tests.helpers.factories import (
    build_test_catalog,
    make_activity,
    make_file_reference,
    make_pipeline,
    make_reference,
    make_table_reference,
    shorten_uri,
    write_factory,
)
from tests.helpers.flows import create_flow_activity, create_flow_definition
from tests.helpers.metadata import make_lookup_activity

FLOW_RUN = create_flow_activity(datasetParameters={"out": {"schema": "mart", "table": TABLE}})
FLOW_RESOURCES = {
    "dataflow/shape": create_flow_definition(
        "source() ~> raw\nraw sink() ~> out", {"out": {"dataset": make_reference("Dataset", "any_table")}}
    ),
    "pipeline/shape": make_pipeline(FLOW_RUN, parameters=PARAMETERS),
    "pipeline/other": make_pipeline(
        create_flow_activity(datasetParameters={"out": {"schema": "mart", "table": "limes"}})
    ),
    "trigger/first": make_trigger("shape", table="dates"),
    "trigger/second": make_trigger("shape", table="kiwis"),
}
PEOPLE = make_table_reference("stg", "people")
LOOKUP_RESOURCES = PEOPLE_PIPELINES | {
    "pipeline/all": make_pipeline(make_lookup_activity("Peek", dataset=PEOPLE), make_load("Copy", "unrelated")),
    "pipeline/ids": make_pipeline(make_lookup_activity("Peek", "SELECT MAX(id) AS n FROM stg.people")),
}


def list_impact(catalog, identifier, **options):
    names = [shorten_uri(item["uri"]) for item in iter_tree_records(get_impact(Graph(catalog), identifier, **options))]
    assert len(names) == len(set(names))
    return set(names)


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    loop = make_activity("Each", "ForEach", items=["x"], activities=[make_call("Stage", "stage", table="nuts")])
    nested = {"pipeline/nested": make_pipeline(loop, make_load("Outside", "outside"))}
    return build_test_catalog(tmp_path_factory.mktemp("calls"), RESOURCES | FLOW_RESOURCES | nested)


@pytest.mark.parametrize(
    ("identifier", "expected"),
    [
        ("trigger.early", "pipeline.parent pipeline.stage stg.apples stg.audit stg.rates"),
        ("trigger.expired", "pipeline.stage stg.audit stg.figs"),
        ("pipeline.manual", "pipeline.stage stg.audit stg.plums"),
        ("pipeline.parent", "pipeline.stage stg.apples stg.audit stg.pears stg.rates"),
        ("parent / Fixed", "pipeline.stage stg.audit stg.rates"),
        ("nested / Each", "pipeline.stage stg.audit stg.nuts"),
        ("trigger.first", "pipeline.shape dataflow.shape mart.dates"),
        ("pipeline.other", "dataflow.shape mart.limes"),
        ("dataflow.shape", "mart.dates mart.kiwis mart.limes"),
        ("dbo.raw", "mart.dates mart.kiwis mart.limes dataflow.shape pipeline.shape pipeline.other"),
    ],
)
def test_impact_reaches_only_the_tables_of_its_own_calls(catalog, identifier, expected):
    assert list_impact(catalog, identifier) == set(expected.split())


def test_upstream_of_a_pipeline_has_only_the_sources_of_its_own_calls(catalog):
    assert list_impact(catalog, "pipeline.manual", upstream=True) == {"pipeline.stage", "src.audit", "src.plums"}


def test_iter_tables_yields_nearest_table_first(catalog):
    tables = ImpactGraph(Graph(catalog)).iter_tables("adf.shop.pipeline.nested")
    assert [table.name for table in tables] == ["outside", "audit", "nuts"]


def test_pipeline_called_at_two_depths_is_listed_once_with_the_tables_of_both_calls(tmp_path):
    outer = make_pipeline(make_call("Direct", "stage", table="near"), make_call("Indirect", "manual"))
    names = list_impact(build_test_catalog(tmp_path, RESOURCES | {"pipeline/outer": outer}), "pipeline.outer")
    assert names == {"pipeline.stage", "pipeline.manual", "stg.near", "stg.plums", "stg.audit"}


@pytest.mark.parametrize(
    ("identifier", "expected"),
    [
        ("stg.people", {"all", "ids", "model", "mail"}),
        ("stg.people.id", {"all", "ids", "model"}),
        ("stg.people.email", {"all", "model", "mail"}),
    ],
)
def test_impact_names_readers_but_not_their_other_tables(tmp_path, identifier, expected):
    names = list_impact(build_test_catalog(tmp_path, LOOKUP_RESOURCES), identifier)
    assert {name.removeprefix("pipeline.") for name in names if name.startswith("pipeline.")} == expected
    assert "stg.unrelated" not in names


@pytest.mark.parametrize(
    "address",
    ["shoplake", "ShopLake.dfs.core.windows.net", "https://shoplake.blob.core.windows.net/", "azure_storage.shoplake"],
)
def test_impact_accepts_a_storage_account(tmp_path, address):
    land = create_land_pipeline(None, make_file_reference("raw", "in", "people.parquet"))
    catalog = build_test_catalog(
        tmp_path, {"pipeline/land": land, "pipeline/other": make_pipeline(make_load("A", "a"))}
    )
    assert list_impact(catalog, address) == {"raw/in/people.parquet", "stg.people", "pipeline.land"}
    with pytest.raises(AdfdocsError, match="No resource"):
        list_impact(catalog, "shoplak")


def test_catalog_without_call_graph_warns_only_if_a_call_is_followed(adfdocs, tmp_path, catalog):
    (tmp_path / "old.json").write_bytes(b"".join(serialize_catalog(replace(catalog, calls=None, executions=[]))))
    status, out, err = adfdocs("impact", "trigger.expired", "old.json", "--format", "json")
    assert (status, REBUILD_NOTICE in err) == (0, True)
    assert {"stg.figs", "stg.plums"} <= {shorten_uri(item["uri"]) for item in json.loads(out)["downstream"]}
    assert REBUILD_NOTICE not in adfdocs("impact", "src.figs", "old.json").err


@pytest.mark.parametrize(
    ("identifier", "edits"),
    [
        ("trigger.early", {"trigger/early": make_trigger("parent", "Stopped", table="apples")}),
        ("trigger.first", {"trigger/first": make_trigger("shape", "Stopped", table="dates")}),
        ("pipeline.manual", {"pipeline/manual": RESOURCES["pipeline/manual"] | {"concurrency": 2}}),
        ("pipeline.land", {"pipeline/land": create_land_pipeline() | {"concurrency": 2}}),
        (
            "pipeline.all",
            {
                "pipeline/all": make_pipeline(
                    make_load("Copy", "people"), make_lookup_activity("Peek", dataset=PEOPLE), concurrency=2
                )
            },
        ),
        ("stg.people", {"pipeline/land": create_land_pipeline(None, make_table_reference("crm", "staff"))}),
        ("stg.people:email", {"pipeline/land": create_land_pipeline({"id": "id", "mail": "email"})}),
    ],
)
def test_impacted_of_diff_equals_impact(tmp_path, identifier, edits):
    """`impacted` has both tables and columns, so the comparison omits the type that `impact` does not list."""
    comparison = compare_with_edits(tmp_path, edits, RESOURCES | FLOW_RESOURCES | LOOKUP_RESOURCES)
    resources = comparison.new.resources
    change = next(change for change in comparison.report.changes if shorten_uri(change.uri) == identifier)
    omitted_type = "table" if ":" in identifier else "column"
    uris = [uri for uri in comparison.get_impacted_uris(change) if resources[uri].type != omitted_type]
    assert set(map(shorten_uri, uris)) == list_impact(comparison.new.catalog, change.uri) != set()


def test_new_trigger_of_a_generic_pipeline_impacts_only_its_own_tables(tmp_path):
    comparison = compare_with_edits(tmp_path, {"trigger/new": make_trigger("stage", table="nuts")}, RESOURCES)
    change = next(change for change in comparison.report.changes if change.relationship == "triggers")
    assert set(map(shorten_uri, comparison.get_impacted_uris(change))) == {"pipeline.stage", "stg.audit", "stg.nuts"}


@pytest.mark.parametrize(
    ("edit", "has_impact"), [({"typeProperties": {"folderPath": "raw/b"}}, True), ({"folder": {"name": "b"}}, False)]
)
def test_folder_path_of_a_dataset_has_impact_and_its_studio_folder_has_none(tmp_path, edit, has_impact):
    dataset = {
        "type": "AzureBlobFSFile",
        "linkedServiceName": make_reference("LinkedService", "lake"),
        "folder": {"name": "a"},
        "typeProperties": {"folderPath": "raw/a"},
    }
    resources = {"dataset/old": dataset, "pipeline/land": create_land_pipeline(None, make_reference("Dataset", "old"))}
    comparison = compare_with_edits(tmp_path, {"dataset/old": dataset | edit}, resources)
    change = next(change for change in comparison.report.changes if change.uri == "adf.shop.dataset.old")
    assert ("stg.people" in map(shorten_uri, comparison.get_impacted_uris(change))) == has_impact


def test_removed_trigger_of_a_renamed_factory_impacts_only_its_own_tables(tmp_path):
    write_factory(tmp_path / "old", RESOURCES, "former")
    old = load_catalog(parse_settings({"inputs": ["."]}, tmp_path / "old/mkdocs.yml"))
    new = build_test_catalog(tmp_path / "new", apply_edits(RESOURCES, {"trigger/expired": None}))
    comparison = compare_catalogs(old, new)
    change = next(change for change in comparison.report.changes if change.uri == "adf.shop.trigger.expired")
    assert set(map(shorten_uri, comparison.get_impacted_uris(change))) == {"pipeline.stage", "stg.audit", "stg.figs"}


def test_explorer_data_is_linear_in_the_trigger_count(tmp_path):
    def measure_size(trigger_count):
        triggers = {f"trigger/t{index}": make_trigger("parent", table=f"t{index}") for index in range(trigger_count)}
        catalog = build_test_catalog(tmp_path / str(trigger_count), RESOURCES | triggers)
        return sum(len(content) for _, content in build_explorer_files(Graph(catalog)))

    assert measure_size(300) < 10.5 * measure_size(30)
