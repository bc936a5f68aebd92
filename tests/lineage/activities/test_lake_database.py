import json

from tests.helpers.factories import build_test_catalog, get_table_edges, make_activity, make_pipeline, make_reference


def make_lake_table_file(name):
    storage = {
        "Columns": [{"Name": "id", "OriginDataTypeName": {"TypeName": "integer"}}],
        "Source": {"Location": f"abfss://lake@shoplake.dfs.core.windows.net/{name}"},
    }
    table = {"Name": name, "Namespace": {"DatabaseName": "db"}, "StorageDescriptor": storage}
    return {f"shop/database/db/table/{name}.json": json.dumps({"name": name, "properties": table})}


def test_lake_tables_are_linked_to_their_directories(tmp_path):
    cells = [{"cell_type": "code", "source": ["spark.table('db.a').write.saveAsTable('db.b')"]}]
    resources = {
        "pipeline/p": make_pipeline(
            make_activity("Run", "SynapseNotebook", notebook=make_reference("Notebook", "Load"))
        ),
        "notebook/Load": {"nbformat": 4, "cells": cells},
    }
    catalog = build_test_catalog(
        tmp_path, resources | make_lake_table_file("a") | make_lake_table_file("b") | make_lake_table_file("unused")
    )
    source_uri, target_uri = "spark.~shop.db.a", "spark.~shop.db.b"
    assert get_table_edges(catalog) == {("lake/a", source_uri), (source_uri, target_uri), (target_uri, "lake/b")}
    assert catalog.resources[f"{source_uri}.column.id"].data_type


def test_spark_table_is_linked_to_directory_below_lake_database_location(tmp_path):
    url = "abfss://lake@shoplake.dfs.core.windows.net/db"
    code = f"spark.table('db.a').write.saveAsTable('db.c')\nspark.read.load('{url}/c').write.save('{url}/export')"
    database = {"Name": "db", "EntityType": "DATABASE", "Source": {"Provider": "ADLS", "Location": url}}
    resources = {
        "pipeline/p": make_pipeline(make_activity("Run", "SynapseNotebook", notebook=make_reference("Notebook", "n"))),
        "notebook/n": {"nbformat": 4, "cells": [{"cell_type": "code", "source": [code]}]},
        "shop/database/db/db.json": json.dumps({"name": "db", "type": "DATABASE", "properties": database}),
    }
    assert get_table_edges(build_test_catalog(tmp_path, resources)) == {
        ("spark.~shop.db.a", "spark.~shop.db.c"),
        ("spark.~shop.db.c", "lake/db/c"),
        ("lake/db/c", "lake/db/export"),
    }
