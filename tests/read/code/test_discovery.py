import json

import pytest

from adfdocs.model.placeholders import render_placeholders
from tests.helpers.factories import make_activity, make_pipeline
from tests.helpers.inputs import build_arm_export, build_resource, list_finding_locations, read_inputs


def build_factory_files(activity_type="Wait", **type_properties):
    return {
        "shop/pipeline/p.json": build_resource(
            "p", make_pipeline(make_activity("Run", activity_type, **type_properties))
        )
    }


def list_languages_and_names(code_files):
    return [(code_file.language, code_file.name) for code_file in code_files]


def build_notebook(*sources, **extra_properties):
    outputs = {"outputs": [{"text": "CUSTOMER ROW"}], "metadata": {"tags": ["parameters"], "state": "CUSTOMER ROW"}}
    cells = [{"cell_type": "code", "source": source.splitlines(keepends=True), **outputs} for source in sources]
    return {
        "nbformat": 4,
        "metadata": {"synapse_widget": {"state": "CUSTOMER ROW"}},
        "cells": cells,
        **extra_properties,
    }


FILES = {
    "code/view.sql": "CREATE VIEW v AS SELECT 1 AS a",
    "code/cells.sql": "-- Databricks notebook source\nSELECT 1",
    "code/exported.scala": "// Databricks notebook source\nval a = 1",
    "code/Plain.scala": "object Plain",
    "code/jupyter.ipynb": build_notebook("a = 1"),
    "code/job.py": "import helper",
    "code/helper.py": "a = 1",
    "code/setup.py": "a = 1",
    "code/sessions.hql": "SELECT 1",
    "ssis/Load.dtsx": "<a/>",
    "ssis/dw.conmgr": "<a/>",
    "ssis/Project.params": "<a/>",
    "ssis/Project.dtproj": "",
    "ssis/obj/Development/Load.dtsx": "<a/>",
    "built/x.ispac": {"Packed%20one.dtsx": "<a/>"},
}


@pytest.mark.parametrize(
    ("activity_type", "language", "names"),
    [
        ("Wait", "", []),
        ("DatabricksSparkPython", "notebook", ["cells", "exported", "helper", "job", "jupyter"]),
        ("HDInsightHive", "hive", ["sessions"]),
        ("ExecuteSSISPackage", "ssis", ["Packed one", "Load", "Project", "dw"]),
    ],
)
def test_only_languages_used_by_activities_are_read(tmp_path, activity_type, language, names):
    sources = read_inputs(tmp_path, FILES | build_factory_files(activity_type, pythonFile="dbfs:/jobs/job.py"))
    assert sorted(list_languages_and_names(sources.code)) == sorted(
        [("sql", "view"), *((language, name) for name in names)]
    )


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "cp1252"])
def test_sql_file_is_decoded_and_read_once(tmp_path, encoding):
    files = build_factory_files() | {"db/Größe.SQL": "SELECT größe\r\nGO\r\n".encode(encoding)}
    for options in ({"inputs": ["shop"], "sql": ["db"]}, {"sql": ["db", "db/Größe.SQL"]}):
        (code,) = read_inputs(tmp_path, files, **options).code
        assert (code.name, code.file, code.text) == ("Größe", "db/Größe.SQL", "SELECT größe\nGO\n")


def test_notebook_retains_code_and_drops_outputs(tmp_path):
    notebook = build_notebook("x = 'hunter2'\ny = 1\n", "", "reader.option('password', x)")
    sources = read_inputs(tmp_path, build_factory_files("DatabricksNotebook") | {"n.ipynb": notebook, "cut.ipynb": "{"})
    (code,) = sources.code
    cells = json.loads(code.text)["cells"]
    assert [render_placeholders(cell["source"]) for cell in cells] == [
        "x = '**********'\ny = 1\n",
        "",
        "reader.option('password', x)",
    ]
    assert cells[0]["metadata"] == {"tags": ["parameters"]}
    assert "CUSTOMER" not in code.text
    assert list_finding_locations(sources) == [("inline-secret", "n.ipynb"), ("unreadable-file", "cut.ipynb")]


def test_credential_in_sql_is_reported_with_line(tmp_path):
    sources = read_inputs(
        tmp_path, build_factory_files() | {"u.sql": "GO\r\nCREATE USER etl WITH PASSWORD = 'hunter2'"}
    )
    assert [(finding.code, finding.file, finding.line) for finding in sources.findings] == [
        ("inline-secret", "u.sql", 2)
    ]


SCRIPT = {"type": "SqlQuery", "content": {"query": "SELECT 1", "currentConnection": {"databaseName": "pool1"}}}
COLUMNS = [{"Name": "net `x`", "OriginDataTypeName": {"TypeName": "decimal", "Precision": 9, "Scale": 2}}]
TABLE = {"StorageDescriptor": {"Columns": COLUMNS, "Source": {"Location": "abfss://c@lake.dfs.core.windows.net/t"}}}
LAKE_DATABASE = {"Ddls": [{"NewEntity": {"Name": "sales"}}, {"NewEntity": {"Name": "orders", **TABLE}}]}
GIT_WORKSPACE_FILES = build_factory_files("SynapseNotebook") | {
    "shop/sqlscript/s.json": build_resource("script", SCRIPT),
    "shop/notebook/n.json": build_resource("book", build_notebook("a = 1")),
    "shop/database/sales/sales.json": build_resource("sales", {"Source": {}}, type="DATABASE"),
    "shop/database/sales/table/orders.json": build_resource("orders", TABLE, type="TABLE"),
}
TEMPLATE_RESOURCES = {
    "pipelines/p": GIT_WORKSPACE_FILES["shop/pipeline/p.json"]["properties"],
    "sqlscripts/script": SCRIPT,
    "notebooks/book": build_notebook("a = 1"),
    "databases/sales": LAKE_DATABASE,
}
TEMPLATE_WORKSPACE_FILES = {
    "TemplateForWorkspace.json": build_arm_export(
        None,
        *(
            build_resource(f"shop/{key.split('/')[1]}", body, type=f"Microsoft.Synapse/workspaces/{key.split('/')[0]}")
            for key, body in TEMPLATE_RESOURCES.items()
        ),
    )
}


@pytest.mark.parametrize(
    "files", [GIT_WORKSPACE_FILES, TEMPLATE_WORKSPACE_FILES, GIT_WORKSPACE_FILES | TEMPLATE_WORKSPACE_FILES]
)
def test_workspace_scripts_notebooks_and_lake_tables_are_read(tmp_path, files):
    (factory,) = read_inputs(tmp_path, files).factories
    assert (factory.name, factory.flavour, len(factory.definitions)) == ("shop", "synapse", 1)
    assert list_languages_and_names(factory.code) == [("hive", "orders"), ("notebook", "book"), ("sql", "script")]
    table, _, script = factory.code
    assert (script.text, script.database, table.database) == ("SELECT 1", "pool1", "sales")
    assert table.text == (
        "CREATE TABLE `sales`.`orders` (`net ``x``` decimal(9, 2)) LOCATION 'abfss://c@lake.dfs.core.windows.net/t';"
    )


def test_only_referenced_modules_and_configuration_files_are_read(tmp_path):
    activity = {"name": "a", "type": "DatabricksNotebook", "typeProperties": {"baseParameters": {"feed": "orders"}}}
    files = {
        "pipeline/p.json": build_resource("p", {"activities": [activity]}),
        "main.py": "# Databricks notebook source\nimport loader\nunused = 1",
        "loader.py": "import json\njson.load(open('index.json'))\njson.load(open(f'feeds/{feed}.json'))",
        "unused.py": b"\x00\x01\x02\xff" * 9,
        "index.json": {"next": "detail.yaml"},
        "detail.yaml": "a: 1",
        "feeds/orders.json": {},
        "feeds/returns.json": {"password": "Xk29-plum-77"},
    }
    sources = read_inputs(tmp_path, files)
    assert [code.file for code in sources.code] == [
        "detail.yaml",
        "feeds/orders.json",
        "index.json",
        "loader.py",
        "main.py",
    ]
    assert not sources.findings
