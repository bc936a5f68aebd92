"""Tests that no command replaces an input."""

import os

import pytest

from tests.helpers.commands import run_module
from tests.helpers.factories import write_factory
from tests.helpers.sites import SHOP_RESOURCES, read_files, write_project


@pytest.fixture
def project(tmp_path):
    """A project with every kind of protected path."""
    files = {
        "rows.csv": "a\n1",
        "docs/a.md": "# A",
        "docs/data.csv": "a",
        "shared/base.yml": "site_author: A",
        "overrides/main.html": "{{ page.content }}",
        "hook.py": "pass",
        "db/a.sql": "SELECT 1",
    }
    mkdocs = {
        "INHERIT": "shared/base.yml",
        "theme": {"name": "mkdocs", "custom_dir": "overrides"},
        "hooks": ["hook.py"],
    }
    write_project(
        tmp_path, mkdocs=mkdocs, files=files, history="changes", sql=["db"], control_tables={"etl.rows": "rows.csv"}
    )
    write_factory(tmp_path / "other", SHOP_RESOURCES, "other")
    return tmp_path


def assert_refused(adfdocs, directory, *arguments):
    expected_files = read_files(directory)
    result = adfdocs(*arguments)
    assert (result.status, "must not be replaced" in result.err) == (2, True)
    assert read_files(directory) == expected_files


@pytest.mark.parametrize("arguments", [[], ["--schema"], ["other"], ["other", "-f", "mkdocs.yml"]], ids=" ".join)
@pytest.mark.parametrize(
    "output",
    [
        *("rows.csv", "mkdocs.yml", "shared/base.yml", "overrides/main.html", "hook.py", "docs/a.md", "docs/data.csv"),
        *("changes/history.json", "factories/shop/pipeline/load.json", "db/a.sql", "docs/../rows.csv"),
    ],
)
def test_export_refuses_protected_path(adfdocs, project, arguments, output):
    assert_refused(adfdocs, project, "export", *arguments, "-o", output)


@pytest.mark.parametrize("command", [["build"], ["diff", "other", "other"], ["crawl", "azure://"]], ids=" ".join)
@pytest.mark.parametrize("output", [".", "docs", "shared", "overrides", "changes", "db"])
def test_output_directory_must_not_contain_protected_path(adfdocs, project, monkeypatch, command, output):
    monkeypatch.setattr("adfdocs.cli.crawl.crawl_factories", lambda *arguments: pytest.fail("The crawl started."))
    assert_refused(adfdocs, project, *command, "-o", output)


@pytest.mark.parametrize("output", ["docs/site", "overrides/site", "factories", "factories/shop/pipeline", "CHANGES"])
def test_build_refuses_overlapping_directory(adfdocs, project, output):
    assert_refused(adfdocs, project, "build", "-o", output)


def test_init_refuses_input_in_default_site_directory(adfdocs, tmp_path):
    write_factory(tmp_path / "site", SHOP_RESOURCES)
    assert_refused(adfdocs, tmp_path, "init", "site/shop")


def test_report_does_not_replace_saved_catalog(adfdocs, project):
    assert adfdocs("diff", "other", "other", "-o", "report").status == 0
    assert adfdocs("export", "-o", "report/old.json").status == 0
    assert_refused(adfdocs, project, "diff", "report/old.json", "factories", "-o", "report")


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_symbolic_links_are_followed(adfdocs, project):
    (project / "alias").symlink_to("factories")
    (project / "alias.json").symlink_to("rows.csv")
    (project / "factories/linked").symlink_to("../other")
    for output in ("alias/shop/pipeline/load.json", "alias.json", "other/other/pipeline/load.json"):
        assert_refused(adfdocs, project, "export", "-o", output)
    assert_refused(adfdocs, project, "build", "-o", "alias")
    (project / "public").mkdir()
    (project / "public/.adfdocs-site").touch()
    (project / "public/input").symlink_to("../other")
    assert_refused(adfdocs, project, "build", "public/input", "-o", "public")


def test_letter_case_is_compared_as_file_system_does(adfdocs, project):
    is_same_file = (project / "ROWS.csv").exists()
    assert adfdocs("export", "-o", "ROWS.csv").status == (2 if is_same_file else 0)
    assert (project / "rows.csv").read_text() == "a\n1"


@pytest.mark.parametrize(
    "arguments", [["out.json"], ["docs/a.csv"], ["docs/a.xlsx"], ["docs/a.dot"], ["docs/a.json", "--schema"]]
)
def test_export_replaces_earlier_export(adfdocs, tmp_path, arguments):
    write_project(tmp_path, inputs=["."])
    assert [adfdocs("export", "-o", *arguments).status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("site_directory", ["factories", "factories/shop/pipeline", "changes", "shared", "db"])
def test_mkdocs_build_refuses_protected_site_directory(project, site_directory):
    expected_files = read_files(project)
    result = run_module(project, "mkdocs", "build", "-d", site_directory)
    assert (result.status, "must not be replaced" in result.err) == (1, True)
    assert {path: data for path, data in read_files(project).items() if "__pycache__" not in path} == expected_files
