"""Tests that mistakes in a project end in a message and the right exit status, without a traceback."""

import os
import sys

import pytest
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from tests.helpers.commands import run_module
from tests.helpers.sites import write_project


@pytest.mark.parametrize(
    ("path", "template", "message"),
    [
        ("custom/theme/main.html", "\n{{ 1 // 0 }}", "main.html, line 2: ZeroDivisionError"),
        ("custom/theme/main.html", "\n{% if %}", "main.html, line 2: TemplateSyntaxError"),
        ("custom/theme/main.html", "{% include 'absent.html' %}", "main.html, line 1: TemplateNotFound: "),
        ("custom/theme/main.html", "{{ 'ADFDOCS' in page.title and 'a' + 1 }}", "main.html, line 1: TypeError"),
        ("custom/pipeline.md", "{{ 1 // 0 }}", "pipeline.md"),
        ("docs/a.md", "---\ntemplate: absent.html\n---\n", "absent.html"),
    ],
)
def test_template_error_is_reported(adfdocs, tmp_path, path, template, message):
    write_project(tmp_path, files={"custom/.keep": "", path: template}, templates="custom")
    result = adfdocs("build")
    assert (result.status, message in result.err) == (2, True), result.err


def test_mkdocs_build_reports_theme_error_without_traceback(tmp_path):
    theme = {"name": "mkdocs", "custom_dir": "overrides"}
    write_project(tmp_path, mkdocs={"theme": theme}, files={"overrides/main.html": "{{ 1 // 0 }}"})
    result = run_module(tmp_path, "mkdocs", "build")
    assert (result.status, "main.html, line 1" in result.err, "Traceback" in result.err) == (1, True, False)


def test_repeated_key_fails_with_line(adfdocs, tmp_path):
    write_project(tmp_path).write_text("site_name: A\nplugins:\n- adfdocs:\n    inputs: a\n    inputs: factories")
    results = [adfdocs("build"), adfdocs("check"), run_module(tmp_path, "mkdocs", "build")]
    assert [(result.status, "line 5" in result.err) for result in results] == [(2, True), (2, True), (1, True)]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_page_in_other_encoding_is_published(adfdocs, tmp_path, encoding):
    write_project(tmp_path)
    (tmp_path / "docs/menu.md").write_text("# Le café est fermé", encoding)
    assert adfdocs("build").status == 0
    assert "Le café est fermé" in (tmp_path / "site/menu.html").read_text()


@pytest.mark.parametrize(("epoch", "expected_status"), [("", 0), ("yesterday", 2), ("9" * 20, 2)])
def test_source_date_epoch_is_validated(adfdocs, tmp_path, monkeypatch, epoch, expected_status):
    write_project(tmp_path)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", epoch)
    assert adfdocs("build").status == expected_status


def test_xlsx_write_error_is_reported(adfdocs, tmp_path, monkeypatch):
    def fail_to_close(workbook):
        workbook.fileclosed = True
        for worksheet in workbook.worksheets():
            worksheet._opt_close()
        raise FileCreateError(OSError("No space left on device"))

    write_project(tmp_path)
    monkeypatch.setattr(Workbook, "close", fail_to_close)
    result = adfdocs("export", "-o", "a.xlsx")
    assert (result.status, "No space left" in result.err, (tmp_path / "a.xlsx").exists()) == (2, True, False)


def test_binary_file_given_to_diff_is_named(adfdocs, tmp_path):
    write_project(tmp_path)
    (tmp_path / "old.json").write_bytes(bytes(range(256)) * 4)
    result = adfdocs("diff", "old.json", "factories")
    assert (result.status, "old.json" in result.err) == (2, True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that accepts any bytes in a name")
@pytest.mark.parametrize("command", [["build"], ["export"], ["diff", "factories", "factories"]], ids=" ".join)
def test_output_path_may_be_invalid_utf8(tmp_path, command):
    write_project(tmp_path)
    name = os.fsdecode(b"caf\xe9")
    result = run_module(tmp_path, "adfdocs", *command, "-o", name)
    assert (result.status, (tmp_path / name).exists()) == (0, True), result.err


@pytest.mark.parametrize("is_strict", [False, True])
def test_strict_in_mkdocs_yml_fails_on_warning(adfdocs, tmp_path, is_strict):
    write_project(tmp_path, mkdocs={"strict": is_strict}, files={"docs/a.md": "[b](absent.md)"})
    assert adfdocs("build").status == int(is_strict)
