import pytest
import yaml

from tests.helpers.factories import (
    build_test_catalog,
    get_finding_codes,
    get_table_edges,
    make_copy_activity,
    make_pipeline,
    make_reference,
    make_table_reference,
)

VAULT = {"type": "AzureKeyVault", "typeProperties": {"baseUrl": "https://Shop-KV.vault.azure.net/"}}
SECRET = {"type": "AzureKeyVaultSecret", "store": make_reference("LinkedService", "vault"), "secretName": "erp"}
ORDERS_PROPERTIES = {"schema": "Sales", "table": "Orders"}
FILE_PROPERTIES = {"location": {"folderPath": "/in/Daily/", "fileName": "a.csv"}}


def resolve_source_uri(tmp_path, service_type, service, dataset, dataset_type="Any", **options):
    """Return the URI that a Copy from `dataset` on `service` reads, and the catalog."""
    resources = {
        "linkedService/vault": VAULT,
        "dataset/d": {
            "type": dataset_type,
            "linkedServiceName": make_reference("LinkedService", "ls"),
            "typeProperties": dataset,
        },
        "pipeline/p": make_pipeline(
            make_copy_activity("Copy", make_reference("Dataset", "d"), make_table_reference("stg", "t"))
        ),
    }
    if service_type:
        resources["linkedService/ls"] = {"type": service_type, "typeProperties": service}
    catalog = build_test_catalog(tmp_path, resources, **options)
    (source,) = (edge.target for edge in catalog.relationships if edge.relationship == "reads")
    return source, catalog


def make_connection_properties(connection_string):
    return {"connectionString": connection_string}


@pytest.mark.parametrize(
    ("service_type", "service", "dataset", "expected_uri"),
    [
        (
            "AzureSqlDatabase",
            make_connection_properties("Data Source=tcp:S.net,1433;Initial Catalog=DW"),
            ORDERS_PROPERTIES,
            "mssql.s.net.dw.sales.orders",
        ),
        ("SqlServer", {"server": "s, 1500", "database": "dw"}, {"tableName": "[a.b]"}, "mssql.s:1500.dw.dbo.a%2eb"),
        (
            "SqlServer",
            make_connection_properties("server=s\\I1;database='dw'"),
            {"tableName": "x.[y]"},
            "mssql.s\\i1.dw.x.y",
        ),
        (
            "AzureSqlDatabase",
            {"server": "w-ondemand.sql.azuresynapse.net", "database": "d"},
            {"table": "t"},
            "azure_synapse.w-ondemand.sql.azuresynapse.net.d.dbo.t",
        ),
        (
            "Snowflake",
            make_connection_properties("jdbc:snowflake://x1.eu.snowflakecomputing.com/?db=A"),
            ORDERS_PROPERTIES,
            "snowflake.x1.eu.a.sales.orders",
        ),
        ("SnowflakeV2", {"accountIdentifier": "x1.eu", "database": "A"}, {"table": "T"}, "snowflake.x1.eu.a.public.t"),
        ("GoogleBigQueryV2", {"projectId": "p"}, {"dataset": "d", "table": "t"}, "bigquery.p.d.t"),
        ("AzureDatabricksDeltaLake", {"domain": "https://a.net/?o=1"}, {"table": "t"}, "databricks.a.net.default.t"),
        ("PostgreSqlV2", {"server": "h", "port": 5432, "database": "d"}, {"table": "t"}, "postgres.h.d.public.t"),
        (
            "AmazonRedshift",
            {"server": "h", "port": 5440, "database": "d"},
            ORDERS_PROPERTIES,
            "redshift.h:5440.d.sales.orders",
        ),
        (
            "AzureMySql",
            make_connection_properties("Server=h;Port=3306;Database=d"),
            {"tableName": "`t`"},
            "mysql.h.d.t",
        ),
        (
            "Oracle",
            make_connection_properties("host=h;port=1521;sid=erp;user id=hr"),
            {"table": "t"},
            "oracle.h.erp.hr.t",
        ),
        ("Oracle", {"server": "h:1521/erp"}, ORDERS_PROPERTIES, "oracle.h.erp.sales.orders"),
        (
            "Oracle",
            {"server": "(DESCRIPTION=(ADDRESS=(HOST=h)(PORT=1521))(CONNECT_DATA=(SERVICE_NAME=erp)))"},
            ORDERS_PROPERTIES,
            "oracle.h.erp.sales.orders",
        ),
        ("Teradata", {"server": "h"}, {"database": "d", "table": "t"}, "teradata.h.d.t"),
        (
            "AzureBlobStorage",
            make_connection_properties("AccountName=Lake;AccountKey=a"),
            {"folderPath": "raw/x"},
            "azure_storage.lake.raw/x",
        ),
        (
            "AzureBlobFS",
            {"url": "https://lake.dfs.core.windows.net"},
            FILE_PROPERTIES,
            "azure_storage.lake.in/daily/a.csv",
        ),
        (
            "AzureFileStorage",
            {**make_connection_properties("AccountName=l"), "fileShare": "s"},
            FILE_PROPERTIES,
            "azure_files.l/s/in/daily/a.csv",
        ),
        (
            "AzureBlobStorage",
            {"sasUri": "https://l.blob.core.windows.net/?sig=abc"},
            FILE_PROPERTIES,
            "azure_storage.l.in/daily/a.csv",
        ),
        ("AmazonS3", {}, {"location": {"bucketName": "b", "fileName": "k"}}, "s3.b/k"),
        ("Sftp", {"host": "H.net", "port": 22}, FILE_PROPERTIES, "sftp.h.net/in/daily/a.csv"),
        ("FileServer", {"host": "\\\\srv\\share\\"}, FILE_PROPERTIES, "file.srv/share/in/daily/a.csv"),
        ("RestService", {"url": "https://api.net/v1/"}, {"relativeUrl": "/Items?page=2"}, "rest.api.net/v1/items"),
        (
            "HttpServer",
            {"url": "https://api.net:443"},
            {"location": {"relativeUrl": "v1/items"}},
            "rest.api.net/v1/items",
        ),
        ("SalesforceV2", {"environmentUrl": "https://a.my.com"}, {"objectApiName": "Lead"}, "salesforce.a.my.com.lead"),
        (
            "CosmosDb",
            make_connection_properties("AccountEndpoint=https://c.documents.azure.com:443/;Database=d"),
            {"collectionName": "x"},
            "cosmos.c.d.x",
        ),
        (
            "Dynamics",
            {"serviceUri": "https://o.api.crm.dynamics.com"},
            {"entityName": "e"},
            "dataverse.o.crm.dynamics.com.e",
        ),
        ("NewThing", {"host": "h"}, {"tableName": "t"}, "newthing.h.t"),
        ("SqlServer", make_connection_properties(SECRET), ORDERS_PROPERTIES, "mssql.~shop-kv.erp.sales.orders"),
        ("SqlServer", {"server": SECRET, "database": "d"}, ORDERS_PROPERTIES, "mssql.~shop-kv.erp.d.sales.orders"),
        (
            "SqlServer",
            make_connection_properties({"type": "SecureString", "value": "**********"}),
            ORDERS_PROPERTIES,
            "mssql.~shop.ls.sales.orders",
        ),
        ("SqlServer", {"server": "localhost", "database": "d"}, ORDERS_PROPERTIES, "mssql.~shop.ls.d.sales.orders"),
        ("FileServer", {"host": "C:\\data"}, FILE_PROPERTIES, "file.~shop.ls/in/daily/a.csv"),
    ],
)
def test_linked_service_and_dataset_resolve_to_uri(tmp_path, service_type, service, dataset, expected_uri):
    source_uri, catalog = resolve_source_uri(tmp_path, service_type, service, dataset)
    assert source_uri == expected_uri
    assert ("hidden-address" in get_finding_codes(catalog)) == ("~" in expected_uri)


def test_missing_linked_service_gets_technology_from_dataset_type(tmp_path):
    source_uri, catalog = resolve_source_uri(tmp_path, None, None, ORDERS_PROPERTIES, "AzureSqlDWTable")
    assert source_uri == "azure_synapse.~shop.ls.sales.orders"
    assert "dangling-reference" in get_finding_codes(catalog)


def test_suggested_connections_setting_resolves_hidden_address(tmp_path):
    _, catalog = resolve_source_uri(tmp_path, "SqlServer", make_connection_properties(SECRET), ORDERS_PROPERTIES)
    (hidden_finding,) = (finding for finding in catalog.findings if finding.code == "hidden-address")
    options = yaml.safe_load(hidden_finding.settings.replace("<host>", "erp.net").replace("<database>", "erp"))
    source_uri, catalog = resolve_source_uri(
        tmp_path, "SqlServer", make_connection_properties(SECRET), ORDERS_PROPERTIES, **options
    )
    assert (hidden_finding.unlocks, source_uri) == (1, "mssql.erp.net.erp.sales.orders")
    assert not get_finding_codes(catalog) & {"hidden-address", "unused-setting"}


def test_server_known_at_run_time_makes_table_dynamic(tmp_path):
    source_uri, catalog = resolve_source_uri(
        tmp_path, "SqlServer", {"server": "@linkedService().host", "database": "d"}, ORDERS_PROPERTIES
    )
    assert catalog.resources[source_uri].dynamic


@pytest.mark.parametrize(
    ("service", "first_argument", "second_argument"),
    [
        (
            {"server": "@linkedService().x", "database": "d"},
            "@pipeline().globalParameters.a",
            "@pipeline().globalParameters.b",
        ),
        (
            {"server": "@{linkedService().x}.net"},
            "a@{pipeline().globalParameters.e}",
            "b@{pipeline().globalParameters.e}",
        ),
        (
            {"server": "h", "database": "@linkedService().x"},
            "@pipeline().globalParameters.a",
            "@pipeline().globalParameters.b",
        ),
        ({"server": "@linkedService().x", "database": "d"}, "localhost\\one", "localhost\\two"),
        (
            make_connection_properties(SECRET | {"secretName": "@linkedService().x"}),
            "@pipeline().globalParameters.a",
            "@pipeline().globalParameters.b",
        ),
    ],
)
def test_hidden_addresses_from_different_arguments_are_distinct(tmp_path, service, first_argument, second_argument):
    parameter_properties = {"parameters": {"x": {"type": "string"}}}
    service_reference = make_reference("LinkedService", "ls", x="@dataset().x")
    copies = [
        make_copy_activity(
            f"{index}", make_reference("Dataset", "d", x=argument), make_table_reference("stg", f"t{index}")
        )
        for index, argument in enumerate([first_argument, second_argument, first_argument])
    ]
    resources = {
        "linkedService/vault": VAULT,
        "linkedService/ls": {"type": "SqlServer", "typeProperties": service, **parameter_properties},
        "dataset/d": {
            "type": "SqlServerTable",
            "linkedServiceName": service_reference,
            "typeProperties": ORDERS_PROPERTIES,
            **parameter_properties,
        },
        "pipeline/p": make_pipeline(*copies),
    }
    sources = {target: source for source, target in get_table_edges(build_test_catalog(tmp_path, resources))}
    assert sources["stg.t0"] == sources["stg.t2"] != sources["stg.t1"]
    assert all(source.startswith("mssql.~shop.ls") for source in sources.values())


@pytest.mark.parametrize("key", ["objectName", "indexName", "openHubDestinationName"])
def test_dataset_bound_to_several_objects_declares_no_columns(tmp_path, key):
    resources = {
        "linkedService/ls": {"type": "SapOdp", "typeProperties": {"server": "h", "clientId": "1"}},
        "dataset/d": {
            "linkedServiceName": make_reference("LinkedService", "ls"),
            "type": "SapOdpResource",
            "parameters": {"x": {"type": "string"}},
            "typeProperties": {key: "@dataset().x"},
            "schema": [{"name": "of_one_sample"}],
        },
        "pipeline/p": make_pipeline(
            *(
                make_copy_activity(name, make_reference("Dataset", "d", x=name), make_table_reference("stg", name))
                for name in "ab"
            )
        ),
    }
    catalog = build_test_catalog(tmp_path, resources)
    assert len(get_table_edges(catalog)) == 2
    assert not [resource for resource in catalog.resources.values() if resource.type == "column"]
