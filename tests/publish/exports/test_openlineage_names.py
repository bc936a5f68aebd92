import json

import pytest

from adfdocs.publish.exports.openlineage import export_openlineage_events
from tests.helpers.factories import (
    build_test_catalog,
    make_copy_activity,
    make_pipeline,
    make_reference,
    make_table_reference,
)

ORDERS = {"schema": "Sales", "table": "Orders"}
FABRIC_HOST = "abc-def.z8b.datawarehouse.fabric.microsoft.com"
FABRIC_NAMESPACE = "fabric-warehouse://abc-def.datawarehouse.fabric.microsoft.com"
SYNAPSE_HOST = "ws.sql.azuresynapse.net"


def make_file_settings(**location):
    return {"location": {**location, "folderPath": "In", "fileName": "a.csv"}}


def export_input_ids(root, *sources):
    """Return the OpenLineage ids of `sources`: tuples of a linked service type, its settings and a dataset's."""
    resources, activities = {}, []
    for index, (service_type, service_settings, dataset_settings) in enumerate(sources):
        name = f"source{index}"
        resources[f"linkedService/{name}"] = {"type": service_type, "typeProperties": service_settings}
        resources[f"dataset/{name}"] = {
            "type": "DelimitedText" if "location" in dataset_settings else f"{service_type}Table",
            "linkedServiceName": make_reference("LinkedService", name),
            "typeProperties": dataset_settings,
        }
        activities.append(make_copy_activity(name, make_reference("Dataset", name), make_table_reference("stg", "t")))
    catalog = build_test_catalog(root, resources | {"pipeline/load": make_pipeline(*activities)})
    events = map(json.loads, export_openlineage_events(catalog))
    return [(dataset["namespace"], dataset["name"]) for event in events for dataset in event["inputs"]]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (("AmazonS3", {}, make_file_settings(bucketName="raw")), ("s3://raw", "In/a.csv")),
        (("GoogleCloudStorage", {}, make_file_settings(bucketName="raw")), ("gs://raw", "In/a.csv")),
        (("FileServer", {"host": r"\\nas\share"}, make_file_settings()), ("file://nas", "share/In/a.csv")),
        (
            ("AzureBlobFS", {"url": "https://lake.dfs.core.usgovcloudapi.net"}, make_file_settings(fileSystem="raw")),
            ("abfss://raw@lake.dfs.core.usgovcloudapi.net", "In/a.csv"),
        ),
        (
            (
                "AzureBlobStorage",
                {"connectionString": "AccountName=lake;EndpointSuffix=core.chinacloudapi.cn"},
                make_file_settings(container="raw"),
            ),
            ("abfss://raw@lake.dfs.core.chinacloudapi.cn", "In/a.csv"),
        ),
        (
            (
                "CosmosDb",
                {"accountEndpoint": "https://c.documents.azure.com:443/", "database": "Shop"},
                {"collectionName": "Orders"},
            ),
            ("azurecosmos://c.documents.azure.com/dbs/Shop", "colls/Orders"),
        ),
        (
            (
                "AzureDataExplorer",
                {"endpoint": "https://k.eastus.kusto.windows.net", "database": "Logs"},
                {"table": "Events"},
            ),
            ("azurekusto://k.eastus.kusto.windows.net", "Logs/Events"),
        ),
        (
            ("AmazonRedshift", {"server": "dw.abc123.us-west-2.redshift.amazonaws.com", "database": "dev"}, ORDERS),
            ("redshift://dw.us-west-2:5439", "dev.sales.orders"),
        ),
        (("Db2", {"server": "h", "database": "dw"}, ORDERS), ("db2://h:50000", "dw.sales.orders")),
        (("Db2", {"server": "h:446", "database": "dw"}, ORDERS), ("db2://h:446", "dw.sales.orders")),
        (
            ("Teradata", {"server": "h"}, {"database": "Sales", "table": "Orders"}),
            ("teradata://h:1025", "sales.orders"),
        ),
        (("Hive", {"host": "h"}, ORDERS), ("hive://h:10000", "sales.orders")),
        (
            (
                "AzureDatabricksDeltaLake",
                {"domain": "https://adb-1.azuredatabricks.net", "catalog": "main"},
                {"database": "sales", "table": "orders"},
            ),
            ("unitycatalog://adb-1.azuredatabricks.net", "main.sales.orders"),
        ),
        (
            ("AzureSqlDatabase", {"server": f"{FABRIC_HOST},1433", "database": "dw"}, ORDERS),
            (FABRIC_NAMESPACE, "dw.sales.orders"),
        ),
        (("Warehouse", {"endpoint": FABRIC_HOST, "artifactId": "id1"}, ORDERS), (FABRIC_NAMESPACE, "id1.sales.orders")),
        (
            ("AzureSqlDW", {"server": SYNAPSE_HOST, "database": "pool"}, ORDERS),
            (f"sqlserver://{SYNAPSE_HOST}:1433", "sales.orders"),
        ),
    ],
)
def test_dataset_follows_naming_convention(tmp_path, source, expected):
    assert export_input_ids(tmp_path, source) == [expected]


def test_tables_in_two_synapse_pools_have_distinct_names(tmp_path):
    sources = [("AzureSqlDW", {"server": SYNAPSE_HOST, "database": pool}, ORDERS) for pool in ("a", "b")]
    assert [name for _, name in export_input_ids(tmp_path, *sources)] == ["a.sales.orders", "b.sales.orders"]
