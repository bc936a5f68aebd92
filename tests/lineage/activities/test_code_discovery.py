import json

import pytest

from tests.helpers.factories import (
    build_test_catalog,
    get_finding_codes,
    get_table_edges,
    make_activity,
    make_pipeline,
    make_reference,
)
from tests.helpers.inputs import write_input_files

HEADER = "# Databricks notebook source\n"
COPY_CODE = "spark.table('a').write.saveAsTable('b')"
CONTAINER_URL = "abfss://settings@shoplake.dfs.core.windows.net"


def build_catalog(root, files, activity=None):
    """Return the catalog of a factory that runs the Databricks notebook `/etl/load`, or else `activity`."""
    activity = activity or make_activity(
        "run",
        "DatabricksNotebook",
        extra_properties={"linkedServiceName": make_reference("LinkedService", "workspace")},
        notebookPath="/etl/load",
        baseParameters={"feed": "orders"},
    )
    workspace = {"type": "AzureDatabricks", "typeProperties": {"domain": "https://adb"}}
    write_input_files(root, files)
    return build_test_catalog(root, {"linkedService/workspace": workspace, "pipeline/p": make_pipeline(activity)})


def get_short_edges(catalog):
    return {tuple(uri.rpartition(".")[2] for uri in edge) for edge in get_table_edges(catalog)}


def build_jupyter_notebook(code, **properties):
    return {"nbformat": 4, "cells": [{"cell_type": "code", "source": [code]}], **properties}


def build_archived_notebook(*commands, language="python"):
    entries = [{"position": position, "command": text, "results": {"data": "Ada"}} for position, text in commands]
    return {"version": "NotebookV1", "name": "load", "language": language, "commands": entries}


def test_archived_notebook_runs_commands_in_position_order(tmp_path):
    notebook = build_archived_notebook((2.5, "rows.write.saveAsTable('b')"), (1, "%run ./shared"))
    shared = build_archived_notebook((1, "%python\nrows = spark.table('a')"), language="sql") | {"name": "shared"}
    archive = {"etl/load.python": notebook, "etl/shared.sql": shared, "manifest.mf": "{}"}
    assert get_short_edges(build_catalog(tmp_path, {"export.dbc": archive})) == {("a", "b")}


def test_source_notebook_overrides_archived_copy(tmp_path):
    archive = {"etl/load.python": build_archived_notebook((1, COPY_CODE.replace("'a'", "'old'")))}
    catalog = build_catalog(tmp_path, {"export.dbc": archive, "etl/load.py": HEADER + COPY_CODE})
    assert get_short_edges(catalog) == {("a", "b")}


def test_invalid_archive_or_entry_loses_nothing_else(tmp_path):
    archive = {"etl/load.python": build_archived_notebook((1, COPY_CODE)), "etl/bad.python": {"commands": 1}}
    catalog = build_catalog(tmp_path, {"export.dbc": archive, "broken.dbc": b"PK"})
    unreadable_files = {finding.file for finding in catalog.findings if finding.code == "unreadable-file"}
    assert (get_short_edges(catalog), unreadable_files) == ({("a", "b")}, {"broken.dbc", "export.dbc/etl/bad.python"})


def test_synapse_notebook_without_envelope_is_found(tmp_path):
    files = {"shop/notebook/load.json": build_jupyter_notebook(COPY_CODE, bigDataPool={"referenceName": "pool"})}
    activity = make_activity("run", "SynapseNotebook", notebook={"referenceName": "load"})
    assert get_short_edges(build_catalog(tmp_path, files, activity)) == {("a", "b")}


@pytest.mark.parametrize(
    "files",
    [
        {"etl/load.Notebook/notebook-content.py": COPY_CODE},
        {"etl/load.ipynb": build_jupyter_notebook(COPY_CODE, metadata={"kernelspec": {"name": "synapse_pyspark"}})},
        {"shop/notebook/load.json": {"name": "load", "properties": build_jupyter_notebook(COPY_CODE)}},
    ],
)
def test_notebook_of_another_platform_is_not_substituted(tmp_path, files):
    catalog = build_catalog(tmp_path, files)
    assert not get_table_edges(catalog)
    assert "opaque-code" in get_finding_codes(catalog)


def test_distant_directory_with_requested_name_does_not_block_match(tmp_path):
    files = {"shop/src/load.py": HEADER + COPY_CODE, "tools/etl/other.py": HEADER}
    assert get_short_edges(build_catalog(tmp_path, files)) == {("a", "b")}


def test_directory_of_imported_modules_does_not_block_match(tmp_path):
    files = {"src/load.py": f"import helper\n{COPY_CODE}", "shop/scripts/helper.py": ""}
    properties = {"linkedServiceName": make_reference("LinkedService", "workspace")}
    activity = make_activity("run", "DatabricksSparkPython", extra_properties=properties, pythonFile="/scripts/load.py")
    assert get_short_edges(build_catalog(tmp_path, files, activity)) == {("a", "b")}


def test_package_is_imported_with_relative_imports(tmp_path):
    files = {
        "etl/load.py": f"{HEADER}from shoplib import (\n    copy_rows,\n)\ncopy_rows(spark)",
        "src/shoplib/__init__.py": "from .io.tables import copy_rows",
        "src/shoplib/io/tables.py": "from .. import names\ndef copy_rows(s): s.table(names.A).write.saveAsTable('b')",
        "src/shoplib/names.py": "A = 'a'",
        "src/shoplib/io/names.py": "A = 'namesake'",
    }
    assert get_short_edges(build_catalog(tmp_path, files)) == {("a", "b")}


def test_workspace_notebook_imports_module(tmp_path):
    notebook = build_jupyter_notebook("x = 1\nimport shoplib.jobs\nshoplib.jobs.run(spark)")
    files = {
        "shop/notebook/load.json": {"name": "load", "properties": notebook},
        "shoplib/jobs.py": f"def run(spark): {COPY_CODE}",
    }
    activity = make_activity("run", "SynapseNotebook", notebook={"referenceName": "load"})
    assert get_short_edges(build_catalog(tmp_path, files, activity)) == {("a", "b")}


def test_equally_near_modules_are_ambiguous(tmp_path):
    files = {f"{version}/jobs.py": f"def run(spark): {COPY_CODE}  # {version}" for version in ("v1", "v2")}
    catalog = build_catalog(tmp_path, files | {"etl/load.py": f"{HEADER}import jobs\njobs.run(spark)"})
    assert not get_table_edges(catalog)
    assert "opaque-code" in get_finding_codes(catalog)


def build_configured_notebook(expression):
    code = f"import json, yaml\nurl = '{CONTAINER_URL}/feeds/' + dbutils.widgets.get('feed') + '.json'\n"
    return {"etl/load.py": f"{HEADER}{code}spark.table({expression}['source']).write.saveAsTable('b')"}


@pytest.mark.parametrize(
    "expression",
    [
        "json.load(open('/dbfs/mnt/x/feeds/orders.json'))",
        "json.loads(open('../feeds/orders.json', 'rb').read())",
        "json.loads(dbutils.fs.head(url))",
        "json.loads(spark.read.text(url, wholetext=True).first().value)",
        "json.loads(''.join(row[0] for row in spark.read.text(url).collect()))",
        "spark.read.option('multiline', True).json(url).select('source').collect()[0]",
        "json.loads(spark.read.format('json').load(url).toJSON().first())",
        "yaml.safe_load(open('orders.yml'))",
    ],
)
def test_configuration_file_supplies_values(tmp_path, expression):
    files = {"feeds/orders.json": json.dumps({"source": "a"}).encode("utf-16"), "etl/orders.yml": "source: a"}
    files["other/orders.json"] = {"source": "namesake"}
    assert get_short_edges(build_catalog(tmp_path, files | build_configured_notebook(expression))) == {("a", "b")}


@pytest.mark.parametrize(
    ("path", "file_paths"),
    [
        ("/dbfs/mnt/x/config.json", ["tests/config.json"]),
        ("/dbfs/mnt/x/orders.json", ["dev/orders.json", "shop/prod/orders.json"]),
        ("orders.json", ["tests/orders.json"]),
    ],
)
def test_configuration_namesake_is_not_used(tmp_path, path, file_paths):
    files = {file_path: {"source": file_path.replace("/", "_")} for file_path in file_paths}
    catalog = build_catalog(tmp_path, files | build_configured_notebook(f"json.load(open('{path}'))"))
    assert "dynamic-name" in get_finding_codes(catalog)


def test_credential_in_configuration_is_masked_and_reported(tmp_path):
    files = {"feeds/orders.json": {"password": "Xk29-plum-77"}}
    expression = "{'source': json.loads(dbutils.fs.head(url))['password']}"
    catalog = build_catalog(tmp_path, files | build_configured_notebook(expression))
    assert "xk29" not in repr(catalog).lower()
    assert [finding.file for finding in catalog.findings if finding.code == "inline-secret"] == ["feeds/orders.json"]


def test_records_of_loaded_file_keep_their_source(tmp_path):
    code = f"rows = json.loads(dbutils.fs.head('{CONTAINER_URL}/feeds/orders.json'))['rows']"
    files = {"feeds/orders.json": {"rows": [{"id": 1}]}}
    files["etl/load.py"] = f"{HEADER}import json\n{code}\nspark.createDataFrame(rows).write.saveAsTable('b')"
    assert get_short_edges(build_catalog(tmp_path, files)) == {("json", "b")}


@pytest.mark.parametrize(
    ("statements", "is_linked"),
    [
        (["CREATE DATABASE IF NOT EXISTS `Sales` COMMENT 'x' LOCATION '{url}/sales/'"], True),
        (["CREATE SCHEMA sales MANAGED LOCATION '{url}/sales'"], False),
        (["CREATE SCHEMA sales LOCATION '{url}/sales'", "CREATE SCHEMA sales LOCATION '{url}/old'"], False),
    ],
)
def test_table_is_linked_to_directory_below_database_location(tmp_path, statements, is_linked):
    header = f"{HEADER}url = '{CONTAINER_URL}'\n"
    files = {f"setup/{index}.py": f'{header}spark.sql(f"{text}")' for index, text in enumerate(statements)}
    files["etl/load.py"] = (
        f"{header}spark.table('a').write.saveAsTable('sales.Orders')\n"
        "spark.read.load(url + '/sales/orders').write.saveAsTable('sales.totals')"
    )
    expected_edges = {("a", "orders"), ("settings/sales/orders", "totals")}
    expected_edges |= {("orders", "settings/sales/orders")} if is_linked else set()
    assert get_short_edges(build_catalog(tmp_path, files)) == expected_edges


def test_database_location_uses_activity_argument(tmp_path):
    code = (
        f"url = '{CONTAINER_URL}/' + dbutils.widgets.get('feed')\n"
        "spark.sql(f\"CREATE DATABASE sales LOCATION '{url}'\")\n"
        "spark.table('a').write.save(url + '/days')\n"
        "spark.table('sales.days').write.saveAsTable('b')"
    )
    edges = get_short_edges(build_catalog(tmp_path, {"etl/load.py": HEADER + code}))
    assert edges == {("a", "settings/orders/days"), ("settings/orders/days", "days"), ("days", "b")}


def test_database_location_uses_sql_variables(tmp_path):
    code = (
        f"spark.conf.set('lake.root', '{CONTAINER_URL}')\n"
        "spark.sql(\"CREATE DATABASE ${feed} LOCATION '${lake.root}/db'\")\n"
        f"spark.table('a').write.save('{CONTAINER_URL}/db/days')\n"
        "spark.table('orders.days').write.saveAsTable('b')"
    )
    edges = get_short_edges(build_catalog(tmp_path, {"etl/load.py": HEADER + code}))
    assert edges == {("a", "settings/db/days"), ("settings/db/days", "days"), ("days", "b")}


def test_serverless_view_does_not_define_spark_table_of_same_name(tmp_path):
    view = "CREATE VIEW gold.b AS SELECT * FROM OPENROWSET(BULK 'b', DATA_SOURCE = 'lake', FORMAT = 'delta') r"
    files = {"etl/load.py": f"{HEADER}spark.table('a').write.saveAsTable('gold.b')", "views/b.sql": view}
    assert get_short_edges(build_catalog(tmp_path, files)) == {("a", "b")}
