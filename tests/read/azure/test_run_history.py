import json

import pytest
from click.testing import CliRunner

from adfdocs.cli.app import app
from adfdocs.config import Settings
from adfdocs.loading.catalog import load_catalog
from adfdocs.model.errors import AdfdocsError
from adfdocs.model.runs import TIME, WITHHELD, replace_dates_in_text
from adfdocs.read.azure import run_history
from adfdocs.read.azure.snapshot import read_runs
from tests.helpers.azure import SUBSCRIPTION, create_copy_run, create_error_response, create_lookup_run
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
    make_table_reference,
)
from tests.helpers.metadata import (
    make_copy_tool_pipelines,
    make_copy_tool_row,
    make_lookup_activity,
    make_metadata_driven_pipeline,
    make_row_loop,
    serialize_json_columns,
)

PIPELINE_URI = f"adf.{SUBSCRIPTION}.shop.pipeline.load"
STRING_PARAMETER = {"type": "String"}


def load_live_catalog():
    return load_catalog(Settings(inputs=["azure://"], runs=7))


@pytest.fixture
def crawl_snapshot(run_crawl, tmp_path):
    """A function that crawls with run history, and returns the snapshot's catalog and the text of its runs.json."""

    def crawl_and_load(*options):
        run_crawl(tmp_path / "out", "azure://", "--runs", "7", *options)
        runs = "".join(path.read_text() for path in (tmp_path / "out").glob("*/runs.json"))
        return load_catalog(Settings(inputs=[str(tmp_path / "out")])), runs

    return crawl_and_load


def test_2000_rows_produce_same_edges_from_csv_seed_and_runs(publish_factory, crawl_snapshot, tmp_path):
    rows = [{"source": f"s{n}", "target": f"t{n}", "owner": "MARKER"} for n in range(2000)]
    expected = {(f"src.s{n}", f"stg.t{n}") for n in range(2000)}
    resources = {"pipeline/load": make_metadata_driven_pipeline()}
    csv = "source,target,owner\n" + "".join(",".join(row.values()) + "\n" for row in rows)
    seed = "INSERT etl.feeds (source, target, owner) VALUES " + ",".join(str(tuple(row.values())) for row in rows)
    publish_factory(resources).add_run(
        "load", activities=[create_lookup_run("List", rows), *[create_copy_run("Copy", 3)] * 2000]
    )
    replayed, runs = crawl_snapshot()
    from_csv = build_test_catalog(tmp_path / "csv", {**resources, "f.csv": csv}, control_tables={"etl.feeds": "f.csv"})
    from_seed = build_test_catalog(tmp_path / "seed", {**resources, "seed.sql": seed})
    for catalog, certainty in ((from_csv, "stated"), (from_seed, "stated"), (replayed, "observed")):
        assert get_table_edges(catalog) == expected
        assert "dynamic-name" not in get_finding_codes(catalog)
        edges = [edge for edge in catalog.relationships if edge.relationship == "has upstream"]
        assert {evidence.certainty for edge in edges for evidence in edge.evidence} == {certainty}
    assert "MARKER" not in runs
    assert replayed.resources[PIPELINE_URI].details.runs[-1].rows_copied == 6000


@pytest.mark.parametrize("origin", ["live", "snapshot", "control table"])
def test_value_unused_by_lineage_is_absent_from_snapshot_export_and_pages(
    publish_factory, run_crawl, tmp_path, monkeypatch, origin
):
    row = {
        "source": "cust",
        "target": "customers",
        "unused": "MARKER1",
        "stamp": "MARKER2@example.com",
        "query": "SELECT id, 'MARKER3' AS tag, name + 'MARKER4' AS label FROM src.cust WHERE x = 'MARKER5' -- MARKER6",
        "options": json.dumps({"column": "stamped", "note": "MARKER7"}),
    }
    additional_columns = [{"name": "@json(item().options).column", "value": "@item().stamp"}]
    source = {"type": "AzureSqlSource", "sqlReaderQuery": "@item().query", "additionalColumns": additional_columns}
    load_pipeline = make_metadata_driven_pipeline(copy_settings={"source": source}) | {
        "parameters": {"who": STRING_PARAMETER}
    }
    publish_factory({"pipeline/load": load_pipeline}).add_run(
        "load", {"who": "MARKER8"}, [create_lookup_run("List", [row])]
    )
    (tmp_path / "rows.json").write_text(json.dumps([row]))
    monkeypatch.chdir(tmp_path)
    options = {
        "live": {"inputs": ["azure://"], "runs": 7},
        "snapshot": {"inputs": ["out/snapshot"]},
        "control table": {"inputs": ["git"], "control_tables": {"feeds": "rows.json"}},
    }
    (tmp_path / "mkdocs.yml").write_text(json.dumps({"site_name": "x", "plugins": [{"adfdocs": options[origin]}]}))
    run_crawl("out/snapshot", "azure://", "--runs", "7")
    result = CliRunner().invoke(app, ["build", "-o", "out/site"], catch_exceptions=False)
    assert result.exit_code == 0
    file_contents = {path: path.read_bytes().lower() for path in (tmp_path / "out").rglob("*") if path.is_file()}
    assert [n for n in range(1, 9) if any(b"marker%d" % n in content for content in file_contents.values())] == []
    export = file_contents[tmp_path / "out/site/catalog.json"]
    assert all(b"stg.customers.column." + name in export for name in (b"id", b"tag", b"label", b"stamped"))


def test_snapshot_keeps_branch_condition_field_and_withholds_credential(publish_factory, crawl_snapshot):
    def create_copy_branch(schema):
        return [
            make_copy_activity(
                schema, make_table_reference("src", "@item().name"), make_table_reference(schema, "@item().name")
            )
        ]

    if_activity = make_activity("If", "IfCondition", expression="@equals(item().mode, 'full')")
    if_activity["typeProperties"] |= {
        "ifTrueActivities": create_copy_branch("full"),
        "ifFalseActivities": create_copy_branch("delta"),
    }
    rows = [{"name": f"t{n}", "mode": "full", "password": "Planted-1"} for n in range(5)]
    rows[4]["mode"] = "delta"
    publish_factory(
        {"pipeline/load": make_pipeline(make_lookup_activity("List"), make_row_loop("List", if_activity))}
    ).add_run("load", activities=[create_lookup_run("List", rows)])
    catalog, runs = crawl_snapshot()
    assert get_table_edges(catalog) == {(f"src.t{n}", f"{'full' if n < 4 else 'delta'}.t{n}") for n in range(5)}
    assert "Planted" not in runs


def test_snapshot_keeps_field_needed_only_by_last_row(publish_factory, crawl_snapshot):
    rows = [{"source": f"s{n}", "target": "t", "other": None} for n in range(9)]
    rows[8]["other"] = "late"
    copy_activity = make_copy_activity(
        "Copy",
        make_table_reference("src", "@if(equals(item().source, 's8'), item().other, 'early')"),
        make_table_reference("stg", "t"),
    )
    factory = publish_factory(
        {"pipeline/load": make_pipeline(make_lookup_activity("List"), make_row_loop("List", copy_activity))}
    )
    factory.add_run("load", activities=[create_lookup_run("List", rows)])
    assert get_table_edges(crawl_snapshot()[0]) == {("src.early", "stg.t"), ("src.late", "stg.t")}


def test_snapshot_keeps_procedure_argument_only_when_its_sql_is_provided(publish_factory, crawl_snapshot, tmp_path):
    (tmp_path / "db").mkdir()
    (tmp_path / "db/p.sql").write_text("CREATE PROC etl.go @t sysname AS EXEC('INSERT dbo.x SELECT a FROM stg.' + @t)")
    arguments = {"t": {"value": "@pipeline().parameters.t"}}
    service_reference = {"linkedServiceName": make_reference("LinkedService", "dw")}
    procedure_call = make_activity(
        "Go",
        "SqlServerStoredProcedure",
        (),
        service_reference,
        storedProcedureName="etl.go",
        storedProcedureParameters=arguments,
    )
    publish_factory({"pipeline/load": make_pipeline(procedure_call, parameters={"t": STRING_PARAMETER})}).add_run(
        "load", {"t": "orders"}
    )
    assert "orders" not in crawl_snapshot()[1]
    assert "orders" in crawl_snapshot("--sql", str(tmp_path / "db"))[1]


def test_loop_iteration_uses_its_own_lookup_output(publish_factory, crawl_snapshot):
    query = "SELECT target FROM etl.targets WHERE id = @{item().id}"
    copy_activity = make_copy_activity(
        "Copy",
        make_table_reference("src", "@item().source"),
        make_table_reference("stg", "@activity('One').output.firstRow.target"),
        depends_on=["One"],
    )
    factory = publish_factory(
        {
            "pipeline/load": make_pipeline(
                make_lookup_activity("List"),
                make_row_loop("List", make_lookup_activity("One", query, first_row_only=True), copy_activity),
            )
        }
    )
    iteration_runs = [
        create_lookup_run("One", {"target": f"t{n}"}, query.replace("@{item().id}", str(n))) for n in (2, 0)
    ]
    factory.add_run(
        "load",
        activities=[create_lookup_run("List", [{"id": n, "source": f"s{n}"} for n in range(3)]), *iteration_runs],
    )
    catalog, _ = crawl_snapshot()
    resolved_edges = {edge for edge in get_table_edges(catalog) if "*" not in "".join(edge)}
    assert resolved_edges == {("src.s0", "stg.t0"), ("src.s2", "stg.t2")}
    assert "dynamic-name" in get_finding_codes(catalog)  # The second iteration never ran its Lookup.


def test_copy_tool_runs_produce_table_and_column_lineage(publish_factory, crawl_snapshot):
    factory, rows = (
        publish_factory(make_copy_tool_pipelines()),
        [serialize_json_columns(make_copy_tool_row(n, Owner="MARKER")) for n in range(45)],
    )
    control = {"size": 20, "control": "dbo.MainControlTable"}
    factory.add_run("top", control, [create_lookup_run("Count", {"count": 45})])
    for batch in range(3):
        group = rows[batch * 20 : batch * 20 + 20]
        factory.add_run(
            "middle", {**control, "batch": batch, "top": "top", "trigger": "x"}, [create_lookup_run("Group", group)]
        )
        factory.add_run("bottom", {"rows": group})
    catalog, runs = crawl_snapshot()
    assert get_table_edges(catalog) == {(f"src.s{n}", f"stg.t{n}") for n in range(45)}
    assert get_column_edges(catalog) == {(f"src.s{n}:a{n}", f"stg.t{n}:b") for n in range(45)}
    assert "MARKER" not in runs
    assert "Sandbox" not in runs


def test_run_dates_and_file_names_resolve_to_one_table(publish_factory):
    target = make_file_reference(
        "raw", "@{pipeline().parameters.t}/@{pipeline().parameters.day}", "@pipeline().parameters.name"
    )
    load_pipeline = make_pipeline(
        make_copy_activity("Copy", make_table_reference("src", "@pipeline().parameters.t"), target)
    )
    trigger_call = {
        "pipelineReference": make_reference("Pipeline", "load"),
        "parameters": {"name": "@triggerBody().fileName"},
    }
    factory = publish_factory(
        {
            "pipeline/load": load_pipeline | {"parameters": dict.fromkeys(("t", "day", "name"), STRING_PARAMETER)},
            "trigger/arrival": {"type": "BlobEventsTrigger", "pipelines": [trigger_call]},
        }
    )
    for day in range(1, 4):
        factory.add_run("load", {"t": "orders", "day": f"2026/03/0{day}", "name": f"{day}.csv"}, trigger="arrival")
    assert get_table_edges(load_live_catalog()) == {("src.orders", "raw/orders")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-03-01T02:00:00.1234567Z", TIME),
        ("in/2026/03/01/x", f"in/{TIME}/x"),
        ("in/2026/03", f"in/{TIME}"),
        ("orders_20260301.csv", f"orders_{TIME}.csv"),
        ("3/1/2026 2:00:00 AM", TIME),
        ("sales_2026", "sales_2026"),
        ("account_120260301", "account_120260301"),
    ],
)
def test_replace_dates_in_text_distinguishes_dates_from_names(text, expected):
    assert replace_dates_in_text(text) == expected


def test_sample_keeps_latest_runs_and_one_per_distinct_arguments(azure, publish_factory, crawl_snapshot, tmp_path):
    load_pipeline = make_pipeline(
        make_copy_activity(
            "Copy", make_table_reference("src", "@pipeline().parameters.t"), make_table_reference("stg", "all")
        )
    )
    factory = publish_factory(
        {"pipeline/load": load_pipeline | {"parameters": {"t": STRING_PARAMETER, "key": {"type": "SecureString"}}}}
    )
    for number in range(900):
        arguments = {"t": f"t{number % 150}", "key": "Planted"}
        factory.add_run(
            "load", arguments, [create_copy_run("Copy", number)], "Failed" if number == 899 else "Succeeded"
        )
    catalog, _ = crawl_snapshot()
    assert get_table_edges(catalog) == {(f"src.t{n}", "stg.all") for n in range(150)}
    displayed_runs = catalog.resources[PIPELINE_URI].details.runs
    assert [(run.status, run.rows_copied) for run in displayed_runs[-2:]] == [("Succeeded", 898), ("Failed", 899)]
    assert len(displayed_runs) == run_history.MAX_LATEST_RUN_COUNT
    assert {run.parameters["key"] for run in read_runs(tmp_path / "out/shop")} == {WITHHELD}
    assert sum(method == "POST" for method, _ in azure.requests) == 3 + run_history.MAX_LATEST_DETAILED_RUN_COUNT


@pytest.mark.parametrize("forbidden_action", ["queryPipelineRuns", "queryActivityruns"])
@pytest.mark.parametrize("error", [(403, "AuthorizationFailed"), (409, "ScopeLocked")])
def test_forbidden_run_query_reports_finding_and_crawl_continues(
    azure, publish_factory, run_crawl, tmp_path, forbidden_action, error
):
    for name in ("shop", "open"):
        publish_factory({"pipeline/load": make_metadata_driven_pipeline()}, name).add_run(
            "load", activities=[create_lookup_run("List", [{"source": name, "target": "t"}])]
        )
    azure.inject_failure(f"shop/.*{forbidden_action}", create_error_response(*error))
    assert "runs of shop could not be read" in run_crawl(tmp_path / "out", "azure://", "--runs", "1")
    for catalog in (load_live_catalog(), load_catalog(Settings(inputs=[str(tmp_path / "out")]))):
        assert [finding.uri for finding in catalog.findings if finding.code == "runs-unavailable"] == [
            f"adf.{SUBSCRIPTION}.shop"
        ]
        assert get_table_edges(catalog) == {("src.open", "stg.t"), ("src.*", "stg.*")}


def test_disabled_subscription_is_queried_once_and_each_factory_has_finding(
    azure, publish_factory, run_crawl, tmp_path
):
    for name in ("shop", "hr"):
        publish_factory({"pipeline/load": make_metadata_driven_pipeline()}, name)
    azure.inject_failure("queryPipelineRuns", create_error_response(409, "ReadOnlyDisabledSubscription"))
    output = run_crawl(tmp_path / "out", "azure://", "--runs", "1", "--workers", "1")
    assert all(f"runs of {name} could not be read" in output for name in ("shop", "hr"))
    assert [method for method, _ in azure.requests].count("POST") == 1


def test_run_query_is_retried_and_persistent_error_fails_crawl(azure, publish_factory):
    publish_factory({"pipeline/load": make_metadata_driven_pipeline()}).add_run("load")
    azure.inject_failure("queryPipelineRuns", create_error_response(429), count=2)
    assert len(load_live_catalog().resources[PIPELINE_URI].details.runs) == 1
    azure.inject_failure("queryActivityruns", create_error_response(500))
    with pytest.raises(AdfdocsError, match="activity runs of the factory shop"):
        load_live_catalog()


def test_sql_fragment_keeps_identifiers_and_withholds_literals(publish_factory, crawl_snapshot):
    query = "SELECT CAST(a AS varchar(255)) AS b FROM src.@{item().source} WHERE @{item().filter}"
    load_pipeline = make_metadata_driven_pipeline(
        copy_settings={"source": {"type": "AzureSqlSource", "sqlReaderQuery": query}}
    )
    row = {"source": "cust", "target": "t", "filter": "email='MARKER' AND [2024] > 7654321"}
    publish_factory({"pipeline/load": load_pipeline}).add_run("load", activities=[create_lookup_run("List", [row])])
    catalog, runs = crawl_snapshot()
    assert {"src.cust:email", "src.cust:2024"} == {column for _, column in get_edge_pairs(catalog, "influenced by")}
    assert "7654321" not in runs
    assert "MARKER" not in runs


def test_date_in_array_argument_creates_no_new_table(publish_factory):
    copy_activity = make_copy_activity(
        "Copy", make_table_reference("src", "@item().t"), make_file_reference("raw", "@{item().t}/@{item().day}")
    )
    loop = make_activity("Each", "ForEach", items="@pipeline().parameters.rows", activities=[copy_activity])
    factory = publish_factory({"pipeline/load": make_pipeline(loop, parameters={"rows": {"type": "Array"}})})
    factory.add_run("load", {"rows": [{"t": "orders", "day": "2026-03-01"}]})
    assert get_table_edges(load_live_catalog()) == {("src.orders", "raw/orders/*/src.orders.parquet")}
