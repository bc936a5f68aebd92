"""Tests that unreadable files, and deleted code that is still used, are breaking."""

import pytest

from adfdocs.analysis.diff.compare import compare_catalogs
from adfdocs.model.serialization import parse_catalog, serialize_catalog
from adfdocs.publish.review.formats import render_review_markdown
from tests.helpers.changes import PEOPLE_PIPELINES, compare_with_edits
from tests.helpers.factories import make_activity, make_pipeline, make_table_reference

NOTEBOOK_HEADER = "# Databricks notebook source\n"
DELETED_FILE_REASON = "clean / Run still runs a file that is deleted."
UNREADABLE_FILE_REASON = "shop has a file that cannot be read."


def create_notebook_pipeline(path):
    return make_pipeline(make_activity("Run", "DatabricksNotebook", notebookPath=path))


NOTEBOOKS = {
    "pipeline/clean": create_notebook_pipeline("/Shared/silver/clean"),
    "silver/clean.py": f"{NOTEBOOK_HEADER}# MAGIC %run ./setup\n\n# COMMAND ----------\n\n"
    'spark.table("a.b").write.saveAsTable("a.c")',
    "silver/setup.py": f"{NOTEBOOK_HEADER}limit = 1",
}
VIEW = {"pipeline/land": None, "db/view.sql": "CREATE VIEW stg.people AS SELECT id, email FROM crm.people"}
CONSTANT_VIEW = VIEW | {
    "pipeline/model": make_pipeline(make_activity("Read", "Lookup", dataset=make_table_reference("stg", "people"))),
    "pipeline/mail": None,
    "db/view.sql": "CREATE VIEW stg.people AS SELECT 1 AS id, 'a' AS email",
}
# By name: the resources before the change, the edits, and the reasons of the expected breakages.
CASES = {
    "called notebook deleted": (NOTEBOOKS, {"silver/clean.py": None}, [DELETED_FILE_REASON]),
    "nested notebook deleted": (NOTEBOOKS, {"silver/setup.py": None}, [DELETED_FILE_REASON]),
    "notebook deleted beside a namesake": (
        NOTEBOOKS | {"gold/clean.py": f"{NOTEBOOK_HEADER}pass"},
        {"silver/clean.py": None},
        [DELETED_FILE_REASON],
    ),
    "notebook deleted with its caller": (NOTEBOOKS, {"silver/clean.py": None, "pipeline/clean": None}, []),
    "notebook moved": (
        NOTEBOOKS,
        {f"src/{key}": text for key, text in NOTEBOOKS.items() if key.endswith(".py")}
        | {"silver/clean.py": None, "silver/setup.py": None},
        [],
    ),
    "notebook made ambiguous": (
        NOTEBOOKS | {"pipeline/clean": create_notebook_pipeline("/Shared/clean")},
        {"gold/clean.py": f"{NOTEBOOK_HEADER}pass"},
        [],
    ),
    "call of a notebook outside the inputs": (NOTEBOOKS, {"pipeline/more": create_notebook_pipeline("/Team/x")}, []),
    "view deleted": (VIEW, {"db/view.sql": None}, ["stg.people is no longer written, but model still reads it."]),
    "view without sources deleted": (
        CONSTANT_VIEW,
        {"db/view.sql": None},
        ["stg.people is no longer defined, but model still reads it."],
    ),
    "view deleted with its reader": (VIEW, {"db/view.sql": None, "pipeline/model": None, "pipeline/mail": None}, []),
    "view replaced with a loaded table": (
        VIEW,
        {"db/view.sql": None, "pipeline/land": PEOPLE_PIPELINES["pipeline/land"]},
        [],
    ),
    "unreadable file added": ({}, {"shop/pipeline/new.json": "{"}, [UNREADABLE_FILE_REASON]),
    "factory file made unreadable": ({}, {"shop/factory/shop.json": "<<<<<<< HEAD"}, [UNREADABLE_FILE_REASON]),
    "unreadable file kept": ({"shop/pipeline/a.json": "{"}, {"shop/pipeline/a.json": "{\n"}, []),
    "unreadable file renamed": (
        {"shop/pipeline/a.json": "{"},
        {"shop/pipeline/a.json": None, "shop/pipeline/b.json": "{"},
        [],
    ),
    "one file repaired and another added": (
        {"shop/pipeline/a.json": "{"},
        {"shop/pipeline/a.json": None, "pipeline/a": make_pipeline(), "shop/pipeline/b.json": "{"},
        [UNREADABLE_FILE_REASON],
    ),
    "unrelated file unreadable": ({}, {"tools/settings.json": "{"}, []),
}


@pytest.mark.parametrize("name", CASES)
def test_change_has_expected_breakages(tmp_path, name):
    resources, edits, expected_reasons = CASES[name]
    comparison = compare_with_edits(tmp_path, edits, PEOPLE_PIPELINES | resources)
    report = comparison.report
    assert [report.format_sentence(breakage.reason) for breakage in report.breakages] == expected_reasons
    assert any(change.breaking for change in report.changes) == bool(expected_reasons)
    assert ("1 breaking change" in render_review_markdown(report)) == bool(expected_reasons)
    saved_catalog = parse_catalog(b"".join(serialize_catalog(comparison.old.catalog)))
    assert compare_catalogs(saved_catalog, comparison.new.catalog).report.breakages == report.breakages
