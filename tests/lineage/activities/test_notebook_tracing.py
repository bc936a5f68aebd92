"""Schemas, column lists, mutable values, regular expressions and table paths in notebooks."""

import json

import pytest

from tests.helpers.factories import build_test_catalog, get_table_edges, make_activity, make_pipeline, make_reference
from tests.lineage.activities.test_notebook import (
    MOVE_FUNCTION,
    build_notebook_catalog,
    format_column_edges,
    format_table_edges,
    get_warnings_and_errors,
    make_databricks_source,
    make_jupyter_cell,
)

COLUMN_PRELUDE = """
import json, re
from pyspark.sql.types import *
a = spark.table('a')
point = StructType([StructField('x', IntegerType())]).add('y', 'int')
"""
COLUMN_CASES = {
    "StructType": ("r = spark.read.schema(point).parquet(raw + '/f')", "raw/f:x>x raw/f:y>y"),
    "DDL argument": ("r = spark.read.csv(raw + '/f', schema='x DECIMAL(9, 2), y INT').drop('y')", "raw/f:x>x"),
    "schema of another DataFrame": (
        "r = spark.read.schema(a.select('k').schema).json(raw + '/f')",
        "raw/f:k>k",
    ),
    "JSON schema": (
        's = StructType.fromJson(json.loads(\'{"fields": [{"name": "x", "type": "long"}]}\'))\n'
        "r = spark.read.schema(s).json(raw + '/f')",
        "raw/f:x>x",
    ),
    "conditional field": (
        "if unknown(): point.add('w', 'int')\nr = spark.read.schema(point).json(raw + '/f').select('v')",
        "raw/f:v>v",
    ),
    "nested schema": (
        "r = spark.read.schema('p STRUCT<x: INT, y: INT>').json(raw + '/f').select('p.*')",
        "raw/f:p.x>x raw/f:p.y>y",
    ),
    "exploded structs": (
        "r = spark.read.schema(StructType([StructField('p', ArrayType(point))])).json(raw + '/f')\n"
        "r = r.select(F.explode('p').alias('e')).select('e.y')",
        "raw/f:p.y>y",
    ),
    "struct field": ("r = a.select(F.struct('x', F.col('y').alias('w')).alias('s')).select('s.w')", "a:y>w"),
    "from_json": ("r = a.withColumn('j', F.from_json('body', point)).select('j.*')", "a:body>x a:body>y"),
    "from_json in SQL": ("r = a.selectExpr(\"from_json(body, 'x INT') AS j\").selectExpr('j.*')", "a:body>x"),
    "stack": ("r = a.selectExpr(\"stack(2, 'p', x, 'q', y) AS (k, v)\")", "a:x>v a:y>v"),
    "F.stack": (
        "r = a.select(F.stack(F.lit(2), 'p', 'x', 'q', 'y').alias('k', 'v'))",
        "a:p>k a:q>k a:x>v a:y>v",
    ),
    "posexplode": ("r = a.select(F.posexplode('x').alias('i', 'v'))", "a:x>i a:x>v"),
    "pivot": (
        "r = a.groupBy('k').pivot('p', ['u']).agg(F.sum('x').alias('s'), F.max('y').alias('m'))",
        "a:k>k a:x>u_s a:y>u_m",
    ),
    "pivot without values": ("r = a.groupBy('k').pivot('p').sum('x')", "a:k>k"),
    "unpivot": ("r = a.unpivot(['k'], ['x', 'y'], 'n', 'v')", "a:k>k a:x>v a:y>v"),
    "renames of listed columns": (
        "r = a.select('Unit Price')\nfor c in r.columns: r = r.withColumnRenamed(c, re.sub(r'\\W+', '_', c.lower()))",
        "a:unit price>unit_price",
    ),
    "renames with unlisted columns": (
        "r = a.withColumn('n', F.col('x'))\nfor c in r.columns: r = r.withColumnRenamed(c, 'src_' + c)\n"
        "r = r.select('src_n', 'y')",
        "a:x>src_n",
    ),
    "case conversion of all names": ("r = a.toDF(*[c.lower() for c in a.columns]).select('x')", "a:x>x"),
    "filtered column list": (
        "r = a.select([F.trim(c).alias(c) for c in a.columns if c not in ['y']]).select('x', 'y')",
        "a:x>x",
    ),
    "column list with an unknown filter": ("r = a.select([c for c in a.columns if '_' in c]).select('x')", ""),
}


@pytest.mark.parametrize(("code", "expected"), COLUMN_CASES.values(), ids=COLUMN_CASES)
def test_code_has_expected_column_edges(tmp_path, code, expected):
    catalog = build_notebook_catalog(tmp_path, COLUMN_PRELUDE, code, "r.write.saveAsTable('z')")
    edges = {edge.replace(" > z:", ">").replace(" ", "_") for edge in format_column_edges(catalog)}
    assert edges == set(expected.replace("unit price", "unit_price").split())
    assert get_warnings_and_errors(catalog) == []


LOCATION_ROW = "spark.sql('DESCRIBE EXTENDED s.t').filter(F.col('col_name') == 'Location')"
TABLE_CASES = {
    "list changed inside a branch": (
        "if unknown():\n  parts = 'x/a/b'.split('/')\n  parts.pop(0)\n  parts.append('c')\n  move('_'.join(parts))",
        {"a_b_c > z"},
    ),
    "attribute set in each branch": (
        "class Job: pass\njob = Job()\njob.name = 'a'\n"
        "if unknown():\n  job.name = 'b'\n  move(job.name, 'y')\nelse: move(job.name)",
        {"b > y", "a > z"},
    ),
    "next": ("move(next((d['t'] for d in [{'t': 'a'}, {'t': 'b'}] if d['t'] > 'a'), None))", {"b > z"}),
    "next with an unknown condition": (
        "jobs = [{'s': 'a', 't': 'x'}, {'s': 'b', 't': 'y'}]\n"
        "job = next((j for j in jobs if unknown(j)), None)\nif job: move(job['s'], job['t'])",
        {"a > x", "b > y"},
    ),
    "sorted with a key": ("move(sorted(['bb', 'a', 'ccc'], key=len, reverse=True)[0])", {"ccc > z"}),
    "any": ("if any(name == 'b' for name in ['a']): move('b')\nelse: move('a')", {"a > z"}),
    "starred target": ("first, *rest = ['a', 'b', 'c']\nmove(first, rest[-1])", {"a > c"}),
    "tuple from two returns": (
        "def get():\n  if unknown(): return 'a', 1\n  return 'a', 2\nname, _ = get()\nmove(name)",
        {"a > z"},
    ),
    "getattr and eval": (
        "class Job:\n  def run(self, name): move(name)\ngetattr(Job(), 'run')(**eval(\"{'name': 'a'}\"))",
        {"a > z"},
    ),
    "known prefix": ("if f'x/{unknown()}'.startswith('abfss://'): move('b')\nelse: move('a')", {"a > z"}),
    "equality with a listed file": (
        "for f in dbutils.fs.ls(raw):\n  if f.name.lower() == 'a.json': move(f.name.lower().split('.')[0])",
        {"a > z"},
    ),
    "inequality guard": ("for name in unknown():\n  if name != 'a': continue\n  move(name)", {"a > z"}),
    "regular expression": (
        "import re\nm = re.compile(r'(?P<n>[a-z]+)_\\d+', re.I).match('Ab_12.csv')\nif m is not None: move(m['n'])",
        {"ab > z"},
    ),
    "no match": ("import re\nmove('b' if re.fullmatch(r'\\d+', 'x') else 'a')", {"a > z"}),
    "recursion over known data": (
        "def visit(node):\n  for name, children in node.items():\n    move(name)\n    if unknown(): visit(children)\n"
        "visit({'a': {'b': {'c': {'d': {}}}}})",
        {"a > z", "b > z", "c > z", "d > z"},
    ),
    "recursion over unknown data": (
        "def visit(node, depth):\n  if node.left: visit(node.left, depth + 1)\n"
        "  if node.right: visit(node.right, depth + 1)\n  move('a')\nvisit(unknown(), 0)",
        {"a > z"},
    ),
    "queue of unknown items": (
        "queue = [unknown()]\nfor _ in range(50):\n  for item in queue:\n    for child in item.children:\n"
        "      queue.append(child)\nmove('a')",
        {"a > z"},
    ),
    "DESCRIBE DETAIL": (
        "spark.table('a').write.save(spark.sql('DESCRIBE DETAIL s.t').first().location)",
        {"a > s.t"},
    ),
    "DESCRIBE EXTENDED": (
        f"spark.read.load({LOCATION_ROW}.select('data_type').collect()[0][0]).write.saveAsTable('z')",
        {"s.t > z"},
    ),
    "declared location": (
        "spark.sql(f\"CREATE TABLE t USING DELTA LOCATION '{raw}/t'\")\n"
        "spark.table('a').write.save(DeltaTable.forName(spark, 't').detail().collect()[0]['location'])",
        {"a > raw/t", "raw/t > t"},
    ),
    "pip without a percent sign": ("pip install requests\nmove('a')", {"a > z"}),
}


@pytest.mark.parametrize(("code", "expected"), TABLE_CASES.values(), ids=TABLE_CASES)
def test_code_has_expected_table_edges(tmp_path, code, expected):
    catalog = build_notebook_catalog(tmp_path, MOVE_FUNCTION, code)
    assert (format_table_edges(catalog), get_warnings_and_errors(catalog)) == (expected, [])


@pytest.mark.parametrize(
    "code",
    [
        "names = ['a']\nif unknown(): names.insert(0, 'b')\nmove(names[0])",
        "options = {'t': 'a'}\nif unknown(): options['t'] = 'b'\nmove(options['t'])",
        "name = unknown()\nif name == 'a': pass\nmove(name)",
        "move(f'{unknown()}/a'.split('/')[1])",
        "move(['a', 'b'][len(spark.table('t').columns)])",
        "import re\nmove(re.sub('(a+)+$', 'b', 'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!'))",
        "move(eval('open(1)'))",
    ],
)
def test_undecided_table_name_is_dynamic(tmp_path, code):
    assert format_table_edges(build_notebook_catalog(tmp_path, MOVE_FUNCTION, code)) == {"*.* > z"}


@pytest.mark.parametrize(
    "expression",
    [
        "re.search('url=https://(.+?)/;', mssparkutils.credentials.getFullConnectionString('lake')).group(1)",
        "json.loads(mssparkutils.credentials.getPropertiesAll('lake'))['Endpoint'].split('/')[2]",
    ],
)
def test_linked_service_lookup_gives_storage_host(tmp_path, expression):
    code = f"import json, re\nurl = 'abfss://c@' + {expression}\nspark.read.load(url + '/a').write.save(url + '/b')"
    activity = make_activity("Run", "SynapseNotebook", notebook=make_reference("Notebook", "Load"))
    resources = {
        "linkedService/lake": {"type": "AzureBlobFS", "typeProperties": {"url": "https://pond.dfs.core.windows.net"}},
        "pipeline/p": make_pipeline(activity),
        "notebook/Load": {"nbformat": 4, "cells": [make_jupyter_cell(code)]},
    }
    assert get_table_edges(build_test_catalog(tmp_path, resources)) == {
        ("azure_storage.pond.c/a", "azure_storage.pond.c/b")
    }


@pytest.mark.parametrize(("other_columns", "expected"), [("p INT, q INT", {"x > p", "y > q"}), ("q INT, p INT", set())])
def test_insert_uses_columns_on_which_other_notebooks_agree(tmp_path, other_columns, expected):
    files = {
        "setup/one.py": make_databricks_source("spark.sql('USE s')\nspark.sql('CREATE TABLE z (p INT, q INT)')"),
        "setup/two.py": make_databricks_source(f"spark.sql('CREATE TABLE s.z ({other_columns})')"),
        "setup/namesake.py": make_databricks_source("spark.sql('CREATE TABLE other.z (m INT, n INT)')"),
    }
    catalog = build_notebook_catalog(tmp_path, "spark.sql('INSERT INTO s.z SELECT x, y FROM a')", files=files)
    edges = {edge.replace("a:", "").replace("s.z:", "") for edge in format_column_edges(catalog)}
    assert {edge for edge in edges if edge[-1] in "pqmn"} == expected


def test_empty_table_name_does_not_take_next_keyword(tmp_path):
    catalog = build_notebook_catalog(tmp_path, "name = ''\nspark.sql(f'CREATE TABLE s.{name} AS SELECT * FROM a')")
    assert format_table_edges(catalog) == {"a > s.*"}


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("(F.col('name') == 'b') & ~(F.col('off') == True)", "y"),
        ("F.col('NAME') != 'b'", "x"),
        ("F.col('name') == unknown()", "*.*"),
        ("F.col('name') == 'missing'", "*.*"),
    ],
)
def test_filter_selects_records_of_configuration_file(tmp_path, condition, expected):
    document = {"old": [{"name": "a", "target": "x"}], "new": [{"name": "b", "target": "y", "off": False}]}
    code = f"""
        file = spark.read.json(raw + '/feeds/jobs.json')
        old, new = [file.select(F.explode(key).alias('job')) for key in ('old', 'new')]
        job = old.union(new).selectExpr('job.*').filter({condition}).select('target').first()
        move('s', job['target'])
    """
    catalog = build_notebook_catalog(tmp_path, MOVE_FUNCTION, code, files={"feeds/jobs.json": json.dumps(document)})
    assert format_table_edges(catalog) == {f"s > {expected}"}


def test_long_chain_of_branches_merges_all_dataframes(tmp_path):
    code = f"r = spark.table('a').select('x')\nfor _ in {[0] * 2000}:\n  if unknown(): r = spark.table('b').select('x')"
    catalog = build_notebook_catalog(tmp_path, code, "r.write.saveAsTable('z')")
    assert (format_column_edges(catalog), get_warnings_and_errors(catalog)) == ({"a:x > z:x", "b:x > z:x"}, [])


@pytest.mark.parametrize(
    "code",
    [
        "path = [f for f in dbutils.fs.ls(raw + '/in') if f.name.endswith('.csv')][0].path",
        "path = max(f.path for f in dbutils.fs.ls(raw + '/in'))",
        "path = ''\nfor f in dbutils.fs.ls(raw + '/in'):\n  if f.isFile: path = f.path",
        "def find(directory):\n  for f in dbutils.fs.ls(directory):\n    if f.isFile: return f.path\n"
        "    result = find(f.path)\n    if result: return result\npath = find(raw + '/in').strip()",
    ],
)
def test_search_in_directory_listing_keeps_directory(tmp_path, code):
    catalog = build_notebook_catalog(tmp_path, code, "spark.read.csv(path).write.saveAsTable('z')")
    assert get_warnings_and_errors(catalog) == []
    [edge] = format_table_edges(catalog)
    assert edge.replace("/*", "") == "raw/in > z"


def test_optional_path_leaves_condition_undecided(tmp_path):
    code = "path = None\nif unknown(): path = raw + '/in'\nif path: spark.read.csv(path).write.saveAsTable('y')\n"
    catalog = build_notebook_catalog(tmp_path, MOVE_FUNCTION, code + "if path is None: move('a')")
    assert format_table_edges(catalog) == {"raw/in > y", "a > z"}


@pytest.mark.parametrize(
    ("directory", "expected"),
    [("tables/sales", {"orders > z", "refunds > z"}), ("sales", {"*.* > z"}), ("other/sales", {"*.* > z"})],
)
def test_listing_of_configuration_directory_gives_its_files(tmp_path, directory, expected):
    code = f"""
        import json
        for f in dbutils.fs.ls(raw + '/{directory}'):
            if f.name.endswith('.json') and json.loads(unknown()): move(f.name.replace('.json', ''))
    """
    files = {f"lake/tables/sales/{name}.json": "{}" for name in ("orders", "refunds")}
    assert format_table_edges(build_notebook_catalog(tmp_path, MOVE_FUNCTION, code, files=files)) == expected


def test_configuration_file_name_is_composed_of_prefix_and_value(tmp_path):
    code = "area = 'sales_eu'\nmove(spark.read.json(raw + f'/feeds/jobs_{area}.json').first()['source'])"
    files = {"feeds/jobs_sales_eu.json": '{"source": "a"}'}
    assert format_table_edges(build_notebook_catalog(tmp_path, MOVE_FUNCTION, code, files=files)) == {"a > z"}


@pytest.mark.parametrize(("workspaces", "expected"), [(["syn-dev"], "lakedev"), (["syn-dev", "syn-prod"], "*")])
def test_workspace_name_comes_from_its_only_default_linked_service(tmp_path, workspaces, expected):
    code = (
        "account = 'lakedev' if mssparkutils.env.getWorkspaceName() == 'syn-dev' else 'lakeprod'\n"
        "url = f'abfss://c@{account}.dfs.core.windows.net'\nspark.read.load(url + '/a').write.save(url + '/b')"
    )
    activity = make_activity("Run", "SynapseNotebook", notebook=make_reference("Notebook", "Load"))
    resources = {
        **{f"linkedService/{name}-WorkspaceDefaultStorage": {"type": "AzureBlobFS"} for name in workspaces},
        "pipeline/p": make_pipeline(activity),
        "notebook/Load": {"nbformat": 4, "cells": [make_jupyter_cell(code)]},
    }
    assert get_table_edges(build_test_catalog(tmp_path, resources)) == {
        (f"azure_storage.{expected}.c/a", f"azure_storage.{expected}.c/b")
    }


def test_repeated_notebook_run_gives_edges_and_findings_to_each_activity(tmp_path):
    code = "spark.table('a').write.saveAsTable(name)\nmssparkutils.notebook.run('missing')"
    cell = make_jupyter_cell("name = 'x'") | {"metadata": {"tags": ["parameters"]}}
    targets = {"first": "x", "second": "x", "third": "y"}
    activities = [
        make_activity(
            name,
            "SynapseNotebook",
            notebook=make_reference("Notebook", "Load"),
            parameters={"name": {"value": target, "type": "string"}},
        )
        for name, target in targets.items()
    ]
    notebook = {"nbformat": 4, "cells": [cell, make_jupyter_cell(code)]}
    catalog = build_test_catalog(tmp_path, {"pipeline/p": make_pipeline(*activities), "notebook/Load": notebook})
    writes = (edge for edge in catalog.relationships if edge.relationship == "defines")
    assert {
        catalog.resources[item.activity].name: catalog.resources[edge.target].name
        for edge in writes
        for item in edge.evidence
    } == targets
    assert {catalog.resources[item.uri].name for item in catalog.findings if item.code == "opaque-code"} == set(targets)


def test_list_that_is_empty_in_one_branch_keeps_its_items(tmp_path):
    code = (
        "def find():\n  if unknown(): return [], 0\n  return ['a', 'b'], 2\nnames, _ = find()\nfor n in names: move(n)"
    )
    catalog = build_notebook_catalog(tmp_path, MOVE_FUNCTION, code, "if not names: move('c')")
    assert format_table_edges(catalog) == {"a > z", "b > z", "c > z"}
