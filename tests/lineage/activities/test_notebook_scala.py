"""Scala cells and Scala notebooks."""

import pytest

from tests.helpers.factories import build_test_catalog, get_table_edges, make_activity, make_pipeline, make_reference
from tests.lineage.activities.test_notebook import (
    RAW_CONTAINER_URL,
    build_notebook_catalog,
    format_column_edges,
    format_table_edges,
    get_warnings_and_errors,
    make_magic_cell,
)
from tests.lineage.activities.test_notebook_clients import abbreviate_edges

PRELUDE = f"""
import org.apache.spark.sql.{{DataFrame, SaveMode}}
import org.apache.spark.sql.functions._
val raw = "{RAW_CONTAINER_URL}"
val url = "jdbc:sqlserver://sql1:1433;database=dw"
val unknown = spark.catalog.tableExists("z")
def move(source: String, target: String = "z"): Unit = spark.table(source).write.saveAsTable(target)
"""
CASES = {
    "interpolation": (
        'val day = 7\nspark.read.option("header", true)\n  .csv(s"$raw/in")\n  .write.mode(SaveMode.Append)'
        '.parquet(f"${raw + "/out"}/$day%02d")',
        "raw/in > raw/out/07",
    ),
    "comments and strings": ('// move("a")\n/* /* */ move("b") */\nprintln("move(\\"c\\")"); move("d")', "d > z"),
    "stripMargin": ('spark.sql(s"""INSERT INTO b\n  |SELECT * FROM ${"A".toLowerCase}""".stripMargin)', "a > b"),
    "widget": ('move(dbutils.widgets.get("source").trim, target = "y")', "orders > y"),
    "widget with a default": (
        'val name = try { dbutils.widgets.get("source") } catch { case _: Exception => "other" }\nmove(name)',
        "orders > z",
    ),
    "separate DataFrames": (
        'val a = spark.table("a").cache\nval b = spark.table("b")\na.write.saveAsTable("x")\nb.write.insertInto("y")',
        "a > x, b > y",
    ),
    "reassignment": ('var df = spark.table("a")\ndf = spark.table("b")\ndf.write.saveAsTable("z")', "b > z"),
    "shadowing": ('val name = "a"\nif (unknown) { val name = "b"; move(name, "y") }\nmove(name)', "a > z, b > y"),
    "known condition": ('val mode = "x"\nif (mode == "x" && !false) move("a")\nelse move("b")', "a > z"),
    "conditional value": (
        'val df = if (unknown) spark.table("a") else { spark.table("b") }\ndf.write.saveAsTable("z")',
        "a > z, b > z",
    ),
    "match": ('move("y" match { case "x" => "a"\n case "y" | "w" => "b"\n case _ => "c" })', "b > z"),
    "for": ('for (name <- Seq("a", "b", "c") if name != "b") move(name, name + 1)', "a > a1, c > c1"),
    "foreach of a map": (
        'Map("a" -> "x", "b" -> "y").foreach { case (key, value) => move(key, value) }',
        "a > x, b > y",
    ),
    "wildcard functions": (
        '"a,b".split(",").map(spark.table(_)).reduce(_ union _).write.saveAsTable("z")',
        "a > z, b > z",
    ),
    "closure assigns a variable": (
        'var name = "a"\nList("b").foreach(item => name = item)\nmove(name)',
        "b > z",
    ),
    "uncalled functions": (
        'def first = move("a")\ndef second() { move("b") }\nobject Job { def run() = move("c") }',
        "",
    ),
    "object and case class": (
        'case class Step(source: String, target: String = "y")\n'
        "object Job {\n  def run(step: Step) = copy(step)\n"
        "  private def copy(step: Step) = move(step.source, step.target)\n}\n"
        'Job.run(Step("a"))',
        "a > y",
    ),
    "typed Dataset": (
        'val a = spark.table("a").as[Order]\nval b = spark.table("b")\n'
        'a.joinWith(b, a("k") === b("k")).map { case (x, y) => Line(x.k, y) }.toDF.write.saveAsTable("z")',
        "a > z, b > z",
    ),
    "JDBC": (
        'val properties = new java.util.Properties()\nproperties.put("user", "etl")\n'
        'spark.read.jdbc(url, "a", properties).write.format("jdbc").options(Map("url" -> url, "dbtable" -> "b")).save',
        "dw.a > dw.b",
    ),
    "JDBC statement": (
        'java.sql.DriverManager.getConnection(url).createStatement.executeUpdate("INSERT b SELECT * FROM a")',
        "dw.a > dw.b",
    ),
    "Delta merge": (
        'DeltaTable.forName("z").as("t").merge(spark.table("a").as("s"), "t.k = s.k")\n'
        "  .whenMatched.updateAll()\n  .whenNotMatched().insertAll()\n  .execute()",
        "a > z",
    ),
    "foreachBatch": (
        'spark.readStream.table("a").writeStream.foreachBatch { (batch: DataFrame, id: Long) =>\n'
        '  batch.persist()\n  batch.write.saveAsTable("z")\n}.start()',
        "a > z",
    ),
    "overloads": (
        'def load(a: String) = load(a, "y")\ndef load(a: String, b: String) = move(a, b)\nload("a")',
        "a > y",
    ),
    "mutable collections": (
        'val targets = mutable.Map[String, String]()\ntargets("a") = "x"\nval names = ListBuffer[String]()\n'
        'names += "a"\nnames.foreach(name => move(name, targets(name)))',
        "a > x",
    ),
    "object variable": (
        'object Job { var name = "a"\n def rename(): Unit = { name = "b" } }\nJob.rename()\nmove(Job.name)',
        "b > z",
    ),
    "companion object": (
        "case class Line(k: Int)\nobject Line { def apply(row: Row) = new Line(row.getInt(0)) }\n"
        'spark.table("a").collect.map(Line(_)).toSeq.toDF().write.saveAsTable("z")',
        "a > z",
    ),
    "several paths": ('spark.read.csv(raw + "/a", raw + "/b").write.saveAsTable("z")', "raw/a > z, raw/b > z"),
}


def build_scala_catalog(root, code, *other_cells):
    cells = [make_magic_cell(f"%scala\n{text}") for text in (PRELUDE, code)]
    return build_notebook_catalog(root, *cells, *other_cells, arguments={"source": "orders"})


@pytest.mark.parametrize(("code", "expected_edges"), CASES.values(), ids=CASES)
def test_scala_gives_table_edges(tmp_path, code, expected_edges):
    catalog = build_scala_catalog(tmp_path, code + '\nspark.table("unused")')
    assert abbreviate_edges(format_table_edges(catalog)) == expected_edges
    assert get_warnings_and_errors(catalog) == []


def test_scala_gives_column_edges(tmp_path):
    code = """val names = Seq("k").map(col)
        spark.table("a").withColumn("total", $"price" * 'count).select(names :+ $"total".as("sum"): _*)
          .write.saveAsTable("z")"""
    expected_edges = {"a:k > z:k", "a:price > z:sum", "a:count > z:sum"}
    assert format_column_edges(build_scala_catalog(tmp_path, code)) == expected_edges


def test_scala_schema_gives_column_edges(tmp_path):
    code = """val schema = StructType(Array(StructField("x", IntegerType, true))).add("y", StringType)
        spark.read.schema(schema).json(raw + "/a").write.saveAsTable("z")"""
    edges = format_column_edges(build_scala_catalog(tmp_path, code))
    assert abbreviate_edges(edges) == "raw/a:x > z:x, raw/a:y > z:y"


def test_languages_share_views_but_no_variables(tmp_path):
    code = 'val raw = "other"\nspark.table("a").createOrReplaceTempView("v")'
    catalog = build_scala_catalog(tmp_path, code, "spark.table('v').write.save(raw + '/z')")
    assert abbreviate_edges(format_table_edges(catalog)) == "a > raw/z"


@pytest.mark.parametrize(
    ("code", "expected_code"),
    [
        ('do { move("b") } while (unknown)', "unparsed-code"),
        ('var name = "b"\nname = <xml/>\nspark.table(name)', "unparsed-code"),
        ('def load(a: Int) = move("b")\ndef load(a: String) = move("c")\nload(1)', "unparsed-code"),
        ('Library.save(spark.table("b"))', "opaque-code"),
        ('Library.retry(() => move("b"))', "unparsed-code"),
    ],
)
def test_unsupported_statement_is_reported_and_others_keep_lineage(tmp_path, code, expected_code):
    catalog = build_scala_catalog(tmp_path, code + '\nmove("a")')
    assert expected_code in {finding.code for finding in catalog.findings}
    assert format_table_edges(catalog) == {"a > z"}


def test_synapse_arguments_replace_the_parameters_cell(tmp_path):
    sources = ['val name = "default"', f'spark.read.load(s"{RAW_CONTAINER_URL}/$name").write.synapsesql("pool.dbo.z")']
    cells = [{"cell_type": "code", "source": [source]} for source in sources]
    cells[0]["metadata"] = {"tags": ["parameters"]}
    notebook = {"metadata": {"language_info": {"name": "scala"}}, "cells": cells}
    activity = make_activity(
        "Run",
        "SynapseNotebook",
        notebook=make_reference("Notebook", "load"),
        parameters={"name": {"value": "orders", "type": "string"}},
    )
    resources = {"pipeline/p": make_pipeline(activity), "notebook/load": notebook}
    ((source, target),) = get_table_edges(build_test_catalog(tmp_path, resources))
    assert source.endswith("raw/orders")
    assert target.endswith("pool.dbo.z")
