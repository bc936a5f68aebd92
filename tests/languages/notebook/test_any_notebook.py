"""For any text, the interpreter returns effects or raises an error with a position, within the work budget."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.languages.notebook.cells import parse_notebook
from adfdocs.languages.notebook.interpreter import interpret_notebook
from adfdocs.languages.sql.interpreter import SqlInterpreter
from adfdocs.lineage.stores.store import Store, resolve_url_location
from adfdocs.model import limits
from adfdocs.model.errors import ParseError


class StubPlatform:
    def __init__(self):
        self.spark = SqlInterpreter(Store.from_address("databricks", "workspace"))

    def resolve_location(self, path):
        return resolve_url_location(path)

    def connect_database(self, options):
        return self.spark if options.get("format") == "jdbc" else None

    def find_notebook(self, path, caller):
        return caller if path == "itself" else None

    def find_connection(self, linked_service_name):
        return {}

    def find_table_location(self, table_name):
        return None

    def find_configuration(self, path, caller):
        return '{"name": "a", "rows": [{"id": 1}]}' if path.endswith(".json") else None

    def inspect_sql(self, text):
        pass

    def add_mount(self, mount_point, url):
        pass

    def find_module(self, name, caller):
        return None


def get_diagnostic_codes(text):
    effects, _ = interpret_notebook(parse_notebook("n", "n.py", text), StubPlatform(), {})
    return {diagnostic.code for diagnostic in effects.diagnostics}


PRELUDE = """
import argparse, datetime, functools, json, os, sys, pandas as pd
from pyspark.sql import functions as F, Window
from delta.tables import DeltaTable
df = spark.table('t'); c = F.col('c'); u = dbutils.widgets.get('u'); l = [1, 'a']; d = {'a': 'b'}; x = 'a.b'
dt = DeltaTable.forName(spark, 't'); r = spark.read; w = df.write; g = df.groupBy('k'); p = argparse.ArgumentParser()
import re
from pyspark.sql.types import *
s = StructType([StructField('a', 'int')]); detail = spark.sql('DESCRIBE EXTENDED t')
def f(a=1, *b, **e): return a
class K:
    def m(self, v=0): return v
"""
ATOMS = "re s s.fields df.columns df.schema df.columns[0] detail StructType StructField next any filter set getattr eval df c u l d x dt r w g p f K K() F Window spark dbutils.fs dbutils.notebook dbutils.widgets json os.path pd functools sys.argv 0 -1 2.5 None True '' '*' '{}' '%s' 'itself' 'jdbc' 'abfss://c@a.dfs.core.windows.net/p' [] {} str len range dict zip map sorted enumerate int min isinstance".split()  # noqa: E501, SIM905
METHOD_NAMES = "sub search compile findall group add fromJson schema from_json struct stack explode unpivot collect first sort startswith index select selectExpr where withColumn withColumns withColumnRenamed withColumnsRenamed drop toDF alias join union unionByName agg sum pivot transform dropna createTempView over cast when expr lit udf col partitionBy format option options load parquet json jdbc table save saveAsTable insertInto writeTo append foreachBatch sql createDataFrame merge whenMatchedUpdate execute update delete cp rm put run runMultiple exit get text split replace zfill strip strftime extend insert remove pop setdefault items loads dumps reduce read_csv to_csv add_argument parse_args m".split()  # noqa: E501, SIM905
EXPRESSION_TEMPLATES = ["({} + {})", "({} % {})", "({} * {})", "({} | {})", "({} == {})", "({} in {})", "({} is {})", "({} or {})", "({} and not {})", "({})[{}]", "({})[{}:]", "[{}, *{}]", "{{{}: {}}}", "({})({})", "({})(**{})", "[{} for x in {}]", "({} if u else {})", "(lambda x: {})(-{})"]  # fmt: skip  # noqa: E501
STATEMENT_TEMPLATES = ["x = {}\n{}", "x, l = {}\nl += {}", "for x in {}:\n  df = {}", "if {}:\n  df = {}", "while {}:\n  d[x] = {}", "try:\n  {}\nexcept E:\n  c = {}", "with {} as x:\n  x.y = {}", "x = f'''{{ {} }}'''\nl[0] = {}"]  # fmt: skip  # noqa: E501


def fill_templates(templates, operands):
    return st.builds(str.format, st.sampled_from(templates), operands, operands)


def build_method_calls(operands):
    arguments = st.lists(operands, max_size=3).map(", ".join)
    return st.builds("({}).{}({})".format, operands, st.sampled_from(METHOD_NAMES), arguments)


EXPRESSIONS = st.recursive(
    st.sampled_from(ATOMS),
    lambda operands: build_method_calls(operands) | fill_templates(EXPRESSION_TEMPLATES, operands),
    max_leaves=6,
)


@given(st.lists(fill_templates(STATEMENT_TEMPLATES, EXPRESSIONS), min_size=1, max_size=4))
def test_interpreter_accepts_any_generated_program(statements):
    assert get_diagnostic_codes(PRELUDE + "\n".join(statements)) <= {"unparsed-code", "opaque-code", "limit-reached"}


TEXT_FRAGMENTS = [
    "\n# COMMAND ----------\n",
    "# MAGIC ",
    "%run ",
    "%sql ",
    "%fs ",
    "%%",
    "{",
    '{"cells": [',
    "]}",
    "\n",
    "\0",
]


@given(st.lists(st.sampled_from(TEXT_FRAGMENTS) | st.text(max_size=8)).map("".join))
def test_any_text_returns_effects_or_raises_error_with_line(text):
    try:
        assert get_diagnostic_codes(text) <= {"unparsed-code", "opaque-code"}
    except ParseError as error:
        assert 1 <= error.line <= text.count("\n") + 1


@pytest.mark.parametrize(
    "text",
    [
        "x = 'ab'\nfor _ in range(99): x = x + x\nx = x.replace('a', x); x.join([x] * 99)",
        "x = [1]\nfor _ in range(20): x = [x, x]\nstr(x); x == x; import json; json.dumps(x)",
        "x = []\nx.append(x); x.append(x)\nstr(x); f'{x}'",
        "x = 9\nfor _ in range(99): x = x * x\nx ** x; 'a' * x; f'{1:99999999999}'",
        "x = " + "(" * 5000 + ")" * 5000,
        "x = 1" + " + 1" * 5000,
        "%run itself",
    ],
)
def test_interpreter_limits_value_size_and_nesting_depth(text):
    assert get_diagnostic_codes(text) <= {"unparsed-code", "limit-reached"}


def test_interpreter_reports_work_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_WORK_UNITS", 100_000)
    loops = "".join(f"{' ' * depth}for x in range(99):\n" for depth in range(6))
    assert get_diagnostic_codes(loops + "      pass") == {"limit-reached"}
