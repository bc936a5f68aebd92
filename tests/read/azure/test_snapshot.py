import errno
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from adfdocs.config import Settings
from adfdocs.loading.catalog import load_catalog
from adfdocs.model.definitions import DefinitionKind
from adfdocs.model.errors import AdfdocsError
from adfdocs.read.inputs import read_sources
from tests.helpers.azure import SUBSCRIPTION, create_error_response
from tests.helpers.factories import (
    EXAMPLES_DIRECTORY,
    get_finding_codes,
    get_table_edges,
    make_copy_activity,
    make_file_reference,
    make_pipeline,
    make_table_reference,
)
from tests.helpers.metadata import make_execute_pipeline_activity

FORMAT_1_SNAPSHOT = Path(__file__).parent / "format-1"
COPY_PIPELINE = {
    "pipeline/load": make_pipeline(
        make_copy_activity(
            "Copy", make_file_reference("raw", "", "a.csv"), make_table_reference("stg", "a"), mapping={"x": "y"}
        )
    )
}


def build_catalog(*inputs, **settings):
    return load_catalog(Settings(inputs=list(map(str, inputs)), **settings))


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def test_example_lineage_is_identical_from_git_azure_and_snapshot(azure, run_crawl, tmp_path):
    azure.page_size = 10
    roots = [
        directory.parent
        for directory in EXAMPLES_DIRECTORY.rglob("pipeline")
        if (directory.parent / "factory").is_dir()
    ]
    for root in roots:
        shutil.copytree(root, tmp_path / "git" / root.name, ignore=shutil.ignore_patterns("*.sql", "notebook"))
        azure.add_git_directory(root)
    run_crawl(tmp_path / "snapshot", "azure://")
    catalogs = (
        build_catalog(tmp_path / "git", subscription=SUBSCRIPTION),
        build_catalog("azure://"),
        build_catalog(tmp_path / "snapshot"),
    )
    from_git, from_azure, from_snapshot = (
        (list(catalog.resources), catalog.relationships, [(finding.code, finding.uri) for finding in catalog.findings])
        for catalog in catalogs
    )
    assert len(from_git[1]) > 100
    assert from_git == from_azure == from_snapshot


def test_snapshot_file_names_are_portable(azure, run_crawl, tmp_path):
    unusual_names = [
        "../../out",
        "CON",
        "nul.txt",
        "a:b*c?",
        "trailing ",
        ".hidden",
        "é",
        "è",
        "x" * 260,
        "Plain name",
        "crawl",
    ]
    live_factory = azure.add_factory("aux")
    for name in unusual_names:
        live_factory.add_resource("pipeline", name, make_pipeline())
    run_crawl(tmp_path / "out", "azure://")
    [factory] = read_sources(Settings(inputs=[str(tmp_path / "out")])).factories
    assert (factory.name, {item.name for item in factory.list_definitions(DefinitionKind.PIPELINE)}) == (
        "aux",
        set(unusual_names),
    )
    parts = {part for path in read_files(tmp_path) for part in path.removesuffix(".json").split("/")}
    assert {"Plain name", "out"} <= parts
    assert not parts & {"CON", "aux", "nul.txt", "trailing ", ".hidden"}
    assert all(part.isascii() and len(part) < 70 and not set(part) & set(":*?") for part in parts)


def test_snapshot_omits_credentials_and_keeps_their_findings(azure, publish_factory, run_crawl, tmp_path):
    settings = {"connectionString": "Server=db.example.com;Database=dw;User ID=etl;Password=Planted-1"}
    live_factory = publish_factory({"linkedService/old": {"type": "SqlServer", "typeProperties": settings}})
    live_factory.add_resource("globalParameter", "default", {"apiKey": {"type": "string", "value": "Planted-2"}})
    run_crawl(tmp_path / "out", "azure://")
    snapshot_bytes = b"".join(read_files(tmp_path / "out").values())
    assert b"db.example.com" in snapshot_bytes
    assert b"Planted" not in snapshot_bytes
    assert b"loopback" not in snapshot_bytes

    def get_secret_findings(source):
        return [
            (finding.uri, finding.message)
            for finding in build_catalog(source).findings
            if finding.code == "inline-secret"
        ]

    assert len(get_secret_findings("azure://")) == 2
    assert get_secret_findings(tmp_path / "out") == get_secret_findings("azure://")


def test_second_crawl_is_deterministic_and_removes_deleted_resources(azure, publish_factory, run_crawl, tmp_path):
    live_factory = publish_factory(COPY_PIPELINE)
    assert "Factories: 1, resources: 5" in run_crawl(tmp_path / "out", "azure://")
    expected_files = read_files(tmp_path / "out")
    live_factory.collections["datasets"].reverse()
    live_factory.collections["pipelines"].clear()
    run_crawl(tmp_path / "out", "azure://", "--workers", "1")
    del expected_files["shop/pipeline/load.json"]
    assert read_files(tmp_path / "out") == expected_files


def test_failed_crawl_or_full_disk_preserves_previous_snapshot(
    azure, publish_factory, run_crawl, tmp_path, monkeypatch
):
    publish_factory(COPY_PIPELINE)
    run_crawl(tmp_path / "out", "azure://")
    before = read_files(tmp_path)
    publish_factory(COPY_PIPELINE, "more")
    azure.inject_failure("more/datasets", create_error_response(403), count=1)
    with pytest.raises(AdfdocsError, match="factory more"):
        run_crawl(tmp_path / "out", "azure://")
    original_write_bytes = Path.write_bytes

    def write_to_full_disk(path, data):
        if path.name == "load.json":
            raise OSError(errno.ENOSPC, "No space left on device")
        return original_write_bytes(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_to_full_disk)
    with pytest.raises(OSError, match="No space"):
        run_crawl(tmp_path / "out", "azure://")
    shutil.rmtree(tmp_path / "git" / "more")
    assert read_files(tmp_path) == before


def test_crawl_rejects_non_snapshot_directory_before_any_request(azure, publish_factory, run_crawl, tmp_path):
    publish_factory(COPY_PIPELINE)
    with pytest.raises(AdfdocsError, match="not an adfdocs snapshot"):
        run_crawl(tmp_path / "git", "azure://")
    assert azure.requests == []


def test_build_joins_separately_crawled_subscriptions(publish_factory, run_crawl, tmp_path):
    other_subscription = "aaaaaaaa-2222-3333-4444-555555555555"
    publish_factory(COPY_PIPELINE)
    publish_factory(
        {
            "pipeline/on": make_pipeline(
                make_copy_activity("Copy", make_table_reference("stg", "a"), make_table_reference("dbo", "a"))
            )
        },
        "mart",
        subscription=other_subscription,
    )
    for subscription in (SUBSCRIPTION, other_subscription):
        run_crawl(tmp_path / "snapshots" / subscription, f"azure://{subscription}")
    combined_catalog = build_catalog(tmp_path / "snapshots")
    assert get_table_edges(combined_catalog) == {("raw/a.csv", "stg.a"), ("stg.a", "dbo.a")}
    assert combined_catalog.relationships == build_catalog("azure://").relationships


def test_crawl_applies_inputs_and_patterns_from_mkdocs_yml(publish_factory, run_crawl, tmp_path, monkeypatch):
    publish_factory()
    publish_factory(name="shop-dev")
    monkeypatch.chdir(tmp_path)
    Path("mkdocs.yml").write_text("plugins:\n  - adfdocs: {inputs: [git, 'azure://'], exclude: ['*-dev']}\n")
    run_crawl("out")
    assert sorted(path.name for path in Path("out").iterdir()) == [".adfdocs-snapshot", "shop"]


def test_format_1_snapshot_loads():
    catalog = build_catalog(FORMAT_1_SNAPSHOT)
    assert get_table_edges(catalog) == {("src.cust", "stg.customers"), ("src.prod", "stg.products")}
    [run] = catalog.resources[f"adf.{SUBSCRIPTION}.shop.pipeline.load"].details.runs
    assert (run.start, run.status, run.seconds, run.rows_copied) == ("2026-03-01T00:00:00Z", "Succeeded", 42, 12)
    assert "inline-secret" in get_finding_codes(catalog)


def test_newer_format_is_rejected_and_corrupt_runs_file_affects_only_runs(tmp_path):
    root = shutil.copytree(FORMAT_1_SNAPSHOT, tmp_path / "copy") / "shop"
    (root / "runs.json").write_text('[{"pipeline": 1}]')
    catalog = build_catalog(root)
    assert [Path(finding.file).name for finding in catalog.findings if finding.code == "unreadable-file"] == [
        "runs.json"
    ]
    assert f"adf.{SUBSCRIPTION}.shop.pipeline.load" in catalog.resources
    (root / "crawl.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(AdfdocsError, match="Upgrade adfdocs"):
        build_catalog(root)


def test_killed_crawl_preserves_snapshot_and_does_not_block_next_crawl(azure, publish_factory, run_crawl, tmp_path):
    publish_factory(COPY_PIPELINE)
    run_crawl(tmp_path / "jobs" / "out", "azure://")
    before = read_files(tmp_path / "jobs")
    azure.inject_failure("datasets", create_error_response(429, Retry_After="600"), count=1)
    azure.requests.clear()
    with subprocess.Popen(
        [sys.executable, "-m", "adfdocs", "crawl", "azure://", "-o", tmp_path / "jobs/out"]
    ) as process:
        while process.poll() is None and not any("datasets" in target for _, target in azure.requests):
            time.sleep(0.01)
        assert process.poll() is None
        process.kill()
    assert get_table_edges(build_catalog(tmp_path / "jobs")) == {("raw/a.csv", "stg.a")}
    run_crawl(tmp_path / "jobs" / "out", "azure://")
    assert read_files(tmp_path / "jobs") == before


def test_excluded_pipeline_causes_no_extra_finding_in_snapshot(publish_factory, run_crawl, tmp_path, monkeypatch):
    publish_factory(
        {
            "pipeline/a": make_pipeline(make_execute_pipeline_activity("Run", "b")),
            "pipeline/b": make_pipeline(folder={"name": "sandbox"}),
        }
    )
    monkeypatch.chdir(tmp_path)
    Path("mkdocs.yml").write_text("plugins:\n  - adfdocs: {inputs: ['azure://'], exclude: ['sandbox/*']}\n")
    run_crawl("out")
    assert [path.name for path in Path("out/shop/pipeline").iterdir()] == ["a.json"]
    assert get_finding_codes(build_catalog("out")) == get_finding_codes(
        build_catalog("azure://", exclude=["sandbox/*"])
    )
