"""Tests that an input that is empty or cannot be listed is a failure to run, and never a list of removals."""

import os
import shutil

import pytest

from tests.helpers.commands import commit_all
from tests.helpers.factories import make_activity, write_factory
from tests.helpers.sites import SHOP_RESOURCES, read_files, write_project


@pytest.fixture
def project(tmp_path):
    write_project(tmp_path, inputs=["factories", "other"])
    write_factory(tmp_path / "other", SHOP_RESOURCES, "other")
    return tmp_path


def apply_fault(project, monkeypatch, fault):
    """Make the input `other` of `project` incomplete in the way that `fault` names."""
    if fault == "unlistable":
        scandir = os.scandir

        def scan_or_deny(path="."):
            if str(path) == (project / "other/other/pipeline").as_posix():
                raise PermissionError(13, "Permission denied")
            return scandir(path)

        monkeypatch.setattr(os, "scandir", scan_or_deny)
        return
    shutil.rmtree(project / "other")
    if fault != "deleted":
        (project / "other").mkdir()
    if file_name := {"unrelated JSON": "publish_config.json", "truncated zip": "export.zip"}.get(fault):
        (project / "other" / file_name).write_text('{"publishBranch": "adf_publish"}')


FAULTS = ["deleted", "empty", "unrelated JSON", "truncated zip", "unlistable"]


@pytest.mark.parametrize("fault", FAULTS)
def test_diff_fails_on_incomplete_input(adfdocs, project, monkeypatch, tmp_path_factory, fault):
    old_directory = shutil.copytree(project, tmp_path_factory.mktemp("old"), dirs_exist_ok=True)
    adfdocs("export", "-o", "old.json")
    commit_all(project)
    apply_fault(project, monkeypatch, fault)
    for arguments in (["--base", "main"], [old_directory, "mkdocs.yml"], ["old.json", "mkdocs.yml"]):
        result = adfdocs("diff", *arguments)
        assert (result.status, result.out, "other" in result.err) == (2, "", True)


def test_diff_accepts_input_that_was_already_empty(adfdocs, project, monkeypatch):
    apply_fault(project, monkeypatch, "unrelated JSON")
    adfdocs("export", "-o", "old.json")
    commit_all(project)
    for arguments in (["--base", "main"], ["old.json", "mkdocs.yml"]):
        assert adfdocs("diff", *arguments, "--fail-on", "any").status == 0


@pytest.mark.parametrize("fault", FAULTS[1:])
def test_only_recorded_build_fails_on_incomplete_input(adfdocs, project, monkeypatch, fault):
    write_project(project, inputs=["factories", "other"], history="changes")
    assert adfdocs("build").status == 0
    expected_files = read_files(project / "changes")
    apply_fault(project, monkeypatch, fault)
    assert [adfdocs(command).status for command in ("build", "export")] == [2, 0]
    assert read_files(project / "changes") == expected_files


@pytest.mark.parametrize("file_name", ["settings.json", "settings.yml", "helpers.py"])
def test_input_with_only_unused_files_is_not_empty_until_it_loses_them(adfdocs, project, file_name):
    write_project(project, inputs=["factories", "conf"], history="changes")
    (project / "conf").mkdir()
    (project / "conf" / file_name).write_text('{"region": "europe"}')
    commit_all(project)
    assert [adfdocs("build").status for _ in range(2)] == [0, 0]
    assert adfdocs("diff", "--base", "main").status == 0
    (project / "conf" / file_name).unlink()
    assert [adfdocs("build").status, adfdocs("diff", "--base", "main").status] == [2, 2]


def test_diff_accepts_removal_of_last_activity_that_uses_configuration(adfdocs, project):
    write_project(project, inputs=["factories", "other", "conf"])
    activity = make_activity("Run", "DatabricksNotebook", notebookPath="/n")
    write_factory(project / "other", {"pipeline/run": {"activities": [activity]}}, "other")
    (project / "other/n.py").write_text('# Databricks notebook source\nopen("/dbfs/conf/etl_settings.json")')
    (project / "conf").mkdir()
    (project / "conf/etl_settings.json").write_text('{"region": "europe"}')
    commit_all(project)
    (project / "other/other/pipeline/run.json").unlink()
    assert adfdocs("diff", "--base", "main").status == 0


def test_exclude_accepts_unlistable_directory(adfdocs, project, monkeypatch):
    write_project(project, inputs=["factories", "other"], exclude=["other/other/pipeline"])
    commit_all(project)
    apply_fault(project, monkeypatch, "unlistable")
    assert adfdocs("diff", "--base", "main", "--fail-on", "any").status == 0


def test_preview_does_not_change_history(adfdocs, project):
    write_project(project, inputs=["factories", "other"], history="changes")
    assert adfdocs("build", "other", "./factories", "-f", "mkdocs.yml").status == 0
    expected_files = read_files(project / "changes")
    assert adfdocs("build", "other", "-f", "mkdocs.yml").status == 0
    assert read_files(project / "changes") == expected_files != {}


def test_diff_accepts_zip_that_was_already_damaged_and_its_removal(adfdocs, project, monkeypatch):
    apply_fault(project, monkeypatch, "truncated zip")
    commit_all(project)
    assert adfdocs("diff", "--base", "main", "--fail-on", "any").status == 0
    (project / "other/export.zip").unlink()
    assert adfdocs("diff", "--base", "main", "--fail-on", "breaking").status == 0
