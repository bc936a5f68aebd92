import json
import os
import re
import subprocess
import sys

import msgspec
import pytest
from msgspec.structs import replace

from adfdocs.config import load_settings
from adfdocs.model.errors import AdfdocsError
from tests.helpers.factories import EXAMPLES_DIRECTORY, REPOSITORY_ROOT, WAREHOUSE_URI
from tests.helpers.sites import BuiltSite, build_project, read_files, write_project


def run_mkdocs_build(config_file, **environment):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "-f", config_file]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment})


def test_mkdocs_build_matches_adfdocs_build_for_any_hash_seed_and_worker_count(tmp_path, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    options = {"inputs": [str(EXAMPLES_DIRECTORY / "factories")], "sql": [str(EXAMPLES_DIRECTORY / "database")]}
    adfdocs_files = read_files(
        build_project(write_project(tmp_path, workers=1, **options), tmp_path / "adfdocs-site").directory
    )
    result = run_mkdocs_build(write_project(tmp_path, workers=3, **options), PYTHONHASHSEED="7")
    assert result.returncode == 0, result.stderr
    mkdocs_files = read_files(tmp_path / "site")
    assert [
        name for name in adfdocs_files.keys() | mkdocs_files.keys() if adfdocs_files.get(name) != mkdocs_files.get(name)
    ] == []
    assert b"2023-11-14" in adfdocs_files["index.html"]
    assert ".adfdocs-site" in mkdocs_files


def test_mkdocs_build_preserves_previous_site_when_input_is_missing(tmp_path):
    original_files = read_files(build_project(write_project(tmp_path)).directory)
    result = run_mkdocs_build(write_project(tmp_path, inputs=["gone"]))
    assert result.returncode != 0
    assert "gone" in result.stderr
    assert "Traceback" not in result.stderr
    assert read_files(tmp_path / "site") == original_files


def test_mkdocs_build_records_history_only_on_success(tmp_path):
    config_file = write_project(tmp_path, history="history", files={"docs/a.md": "[broken](nowhere.md)"})
    assert run_mkdocs_build(config_file).returncode != 0
    assert not list(tmp_path.glob("history/*.json"))
    (tmp_path / "docs/a.md").unlink()
    assert run_mkdocs_build(config_file).returncode == 0
    assert list(tmp_path.glob("history/*.json"))
    assert "What changed" in BuiltSite(tmp_path / "site").read_html("estate/changes.html").text


@pytest.mark.parametrize("theme", [None, "mkdocs", "readthedocs"])
def test_generated_pages_integrate_with_user_pages_and_theme(tmp_path, theme):
    files = {
        "docs/index.md": f"# Team\n\n[Orders](uri:{WAREHOUSE_URI}.dbo.orders) [Health](estate/health.md)",
        "docs/how/run.md": f"# Run book\n\n[Id](uri:{WAREHOUSE_URI}.dbo.orders.column.order_id)\n\n"
        "```eql\ntype = 'table'\n```",
    }
    mkdocs = {"nav": ["index.md", {"How": ["how/run.md"]}], **({"theme": theme} if theme else {})}
    site = build_project(write_project(tmp_path, mkdocs=mkdocs, files=files))

    assert (site.warnings, site.find_broken_links()) == ([], [])
    home_page, table_page = site.read_html("index.html"), site.read_html("dbo.orders")
    assert "assets/adfdocs/search.js" in home_page.get_attribute_values("src")  # This script handles `?uri=`.
    assert site.get_page_path("dbo.orders").relative_to(site.directory).as_posix() in home_page.get_attribute_values(
        "href"
    )
    assert "How data moves" in site.read_html("estate/index.html").text
    assert "Run book" in table_page.text
    assert "Schedule" in table_page.text
    assert ("data-adfdocs-theme" in table_page.source) == (theme is None)
    assert "ADFDOCS" not in table_page.source
    assert "3 results" in site.read_html("how/run/index.html" if theme else "how/run.html").text


def test_nav_and_links_can_reference_any_generated_page(tmp_path):
    page = build_project(write_project(tmp_path)).get_page_path("pipeline.load").with_suffix(".md")
    mkdocs = {"nav": [{"Checks": "estate/health.md"}, f"pipelines/{page.name}", "a.md"]}
    site = build_project(write_project(tmp_path, mkdocs=mkdocs, files={"docs/a.md": f"[Load](pipelines/{page.name})"}))
    assert (site.warnings, site.find_broken_links()) == ([], [])
    assert site.read_html("a.html").get_attribute_values("href").count("estate/health.html") == 1
    assert "Publish" in site.read_html("pipeline.load").text


def test_build_warns_on_unknown_uri_in_notes_and_links(tmp_path):
    config_file = write_project(
        tmp_path, notes={"mssql.typo": {"owner": "A"}}, files={"docs/a.md": "[x](uri:adf.typo)"}
    )
    assert [re.search(r"\w+\.typo", warning)[0] for warning in build_project(config_file).warnings] == [
        "mssql.typo",
        "adf.typo",
    ]


def test_logo_colors_and_template_blocks_can_be_overridden(tmp_path):
    files = {
        "logo.svg": "<svg/>",
        "overrides/table.md": '{% extends "adfdocs/table.md" %}'
        "{% block facts %}Ask about {{ resource.name }}.\n\n{{ super() }}{% endblock %}",
        "overrides/theme/main.html": '{% extends "adfdocs/base.html" %}{% block footer %}Internal{% endblock %}',
    }
    site = build_project(
        write_project(tmp_path, files=files, logo="logo.svg", colors={"accent": "#c00"}, templates="overrides")
    )
    page = site.read_html("dbo.orders")
    assert "Ask about orders. Written by load" in page.text
    assert page.text.endswith("Internal")
    assert (site.get_page_path("dbo.orders").parent / page.get_attribute_values("src")[1]).read_text() == "<svg/>"
    assert "--ad-accent:light-dark(#c00," in (site.directory / "assets/adfdocs/icons.css").read_text()


@pytest.mark.parametrize(
    ("project_options", "expected_message"),
    [
        ({"colors": {"acent": "red"}}, "Did you mean 'accent'"),
        ({"colors": {"accent": "red}body{x"}}, "must be a CSS colour"),
        ({"logo": "gone.png"}, "gone.png"),
        ({"templates": "gone"}, "gone"),
        ({"source_url": "https://git.example/"}, "path"),
        ({"templates": "overrides", "files": {"overrides/table.md": "\n{% if %}"}}, "table.md, line 2"),
        ({"templates": "overrides", "files": {"overrides/theme/main.html": "{% if %}"}}, "main.html, line 1"),
        ({"files": {"docs/estate/map.md": "# Mine"}}, "estate/map.md"),
        ({"files": {"docs/catalog.json": "{}"}}, "catalog.json"),
        ({"history": "site/history"}, "overlaps.*history"),
        ({"mkdocs": {"theme": "nonesuch"}}, "nonesuch"),
    ],
)
def test_invalid_project_raises_descriptive_error(tmp_path, project_options, expected_message):
    with pytest.raises(AdfdocsError, match=expected_message):
        build_project(write_project(tmp_path, **project_options))
    assert not (tmp_path / "site").exists()


def test_root_project_has_same_settings_as_example():
    def serialize_settings(project_directory):
        return json.dumps(msgspec.to_builtins(replace(load_settings(project_directory / "mkdocs.yml"), base="")))

    assert serialize_settings(REPOSITORY_ROOT).replace('"examples/', '"') == serialize_settings(EXAMPLES_DIRECTORY)
