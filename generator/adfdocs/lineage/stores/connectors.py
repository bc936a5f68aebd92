"""The connector table: for each linked service type, the kind of store and the keys that contain its address.

Keys are matched case-insensitively against the properties and the connection string of a linked service.
"""

from typing import Literal, NamedTuple


class Connector(NamedTuple):
    technology: str
    content_kind: Literal["tables", "files", "objects", "urls"]
    address_keys: tuple[str, ...]  # The keys of the host or account. Empty if names are globally unique.
    database_keys: tuple[str, ...] = ()
    dialect: str = ""
    default_schema: str = ""
    default_port: int = 0
    # The name part that directly precedes a table name in code: `schema` means database.schema.table.
    qualifier: Literal["schema", "database"] = "schema"
    port_keys: tuple[str, ...] = ("port", "portnumber")


_HOST_KEYS = ("server", "host", "data source", "address", "addr", "network address", "servername", "hostname")
_DATABASE_KEYS = ("database", "initial catalog", "db", "databasename")
_STORAGE_KEYS = ("url", "serviceendpoint", "sasuri", "containeruri", "accountname", "blobendpoint")
_URL_KEYS = ("url", "endpoint", "siteurl", "host")


def _create_sql_connector(technology: str, dialect: str, default_schema: str = "", default_port: int = 0) -> Connector:
    address_keys = (*_HOST_KEYS, "dbcname", "servernode", "dsn")
    return Connector(technology, "tables", address_keys, _DATABASE_KEYS, dialect, default_schema, default_port)


_MSSQL_CONNECTOR = _create_sql_connector("mssql", "tsql", "dbo", 1433)
_MYSQL_CONNECTOR = _create_sql_connector("mysql", "mysql", default_port=3306)._replace(qualifier="database")
_ORACLE_CONNECTOR = _create_sql_connector("oracle", "oracle", default_port=1521)._replace(
    database_keys=("servicename", "service_name", "sid")
)

# Each row has a connector, its linked service types, and a prefix of its dataset or location types. The prefix
# identifies the connector if the linked service is not among the inputs.
_CONNECTOR_TABLE: list[tuple[Connector, str, str]] = [
    (
        _MSSQL_CONNECTOR,
        "AzureSqlDatabase SqlServer AzureSqlMI AmazonRdsForSqlServer OnPremisesSqlServer AzureSqlLinkedService",
        "AzureSql",
    ),
    (_MSSQL_CONNECTOR._replace(technology="azure_synapse"), "AzureSqlDW AzureSynapseAnalytics", "SqlPool"),
    (
        Connector(
            "snowflake", "tables", ("accountidentifier", "account", "host"), _DATABASE_KEYS, "snowflake", "public"
        ),
        "Snowflake SnowflakeV2",
        "",
    ),
    (Connector("bigquery", "tables", (), ("project", "projectid"), "bigquery"), "GoogleBigQuery GoogleBigQueryV2", ""),
    (
        Connector("databricks", "tables", ("domain",), ("catalog",), "databricks", "default"),
        "AzureDatabricksDeltaLake AzureDatabricks",
        "",
    ),
    (
        _create_sql_connector("postgres", "postgres", "public", 5432),
        "PostgreSql PostgreSqlV2 AzurePostgreSql OnPremisesPostgreSql",
        "",
    ),
    (_create_sql_connector("greenplum", "postgres", "public", 5432), "Greenplum", ""),
    (_create_sql_connector("redshift", "redshift", "public", 5439), "AmazonRedshift", ""),
    (_MYSQL_CONNECTOR, "MySql AzureMySql MariaDB AzureMariaDB OnPremisesMySql", ""),
    (_ORACLE_CONNECTOR, "Oracle AmazonRdsForOracle OnPremisesOracle", ""),
    (_create_sql_connector("db2", "", default_port=50000), "Db2 OnPremisesDb2", ""),
    (
        _create_sql_connector("teradata", "teradata", default_port=1025)._replace(
            database_keys=(), port_keys=("port", "portnumber", "tdmstportnumber", "dbs_port")
        ),
        "Teradata OnPremisesTeradata",
        "",
    ),
    (_create_sql_connector("sap_hana", "", default_port=30015), "SapHana", ""),
    (_create_sql_connector("netezza", "postgres", default_port=5480), "Netezza", ""),
    (_create_sql_connector("vertica", "postgres", "public", 5433), "Vertica", ""),
    (_create_sql_connector("sybase", "tsql", "dbo"), "Sybase OnPremisesSybase", ""),
    (_create_sql_connector("informix", ""), "Informix", ""),
    (_create_sql_connector("access", "tsql"), "MicrosoftAccess", ""),
    (_create_sql_connector("odbc", ""), "Odbc OnPremisesOdbc", "Relational"),
    (
        Connector("hive", "tables", ("host", "clusteruri"), (), "hive", "default", 10000),
        "Hive HDInsight HDInsightOnDemand",
        "",
    ),
    (_create_sql_connector("spark", "spark", "default"), "Spark", ""),
    (_create_sql_connector("impala", "hive", "default", 21050), "Impala", ""),
    (_create_sql_connector("presto", "presto", default_port=8080)._replace(database_keys=("catalog",)), "Presto", ""),
    (_create_sql_connector("cassandra", "", default_port=9042), "Cassandra OnPremisesCassandra", ""),
    (Connector("kusto", "tables", ("endpoint",), _DATABASE_KEYS, "kql", qualifier="database"), "AzureDataExplorer", ""),
    (
        # The system number selects the port of an instance.
        Connector("sap", "objects", ("server", "messageserver"), ("clientid",), port_keys=("systemnumber",)),
        "SapTable SapOdp SapOpenHub SapBW",
        "",
    ),
    (Connector("fabric_lakehouse", "tables", ("artifactid",), (), "spark", "dbo"), "Lakehouse", ""),
    (Connector("fabric_warehouse", "tables", ("artifactid",), (), "tsql", "dbo"), "Warehouse DataWarehouse", ""),
    (Connector("fabric_sql", "tables", ("artifactid",), (), "tsql", "dbo"), "FabricSqlDatabase", ""),
    (
        Connector("azure_storage", "files", _STORAGE_KEYS),
        "AzureBlobStorage AzureBlobFS AzureStorage AzureStorageSas AzureStorageLinkedService",
        "AzureBlob",
    ),
    (Connector("azure_table", "objects", _STORAGE_KEYS), "AzureTableStorage", "AzureTable"),
    (Connector("azure_files", "files", (*_STORAGE_KEYS, "fileendpoint", "host")), "AzureFileStorage", ""),
    (Connector("azure_data_lake", "files", ("datalakestoreuri", "accountname")), "AzureDataLakeStore", ""),
    (Connector("s3", "files", ()), "AmazonS3 AwsAccessKey", ""),
    (Connector("gcs", "files", ()), "GoogleCloudStorage", ""),
    (Connector("s3_compatible", "files", ("serviceurl",)), "AmazonS3Compatible OracleCloudStorage", ""),
    (Connector("sftp", "files", ("host",), default_port=22), "Sftp", ""),
    (Connector("ftp", "files", ("host",), default_port=21), "FtpServer", ""),
    (Connector("file", "files", ("host",)), "FileServer OnPremisesFileServer", "FileShare"),
    (Connector("hdfs", "files", ("url",)), "Hdfs", ""),
    (Connector("rest", "urls", _URL_KEYS), "RestService HttpServer OData DynamicsAX SapEcc Web Http", "Rest"),
    (Connector("sharepoint", "urls", _URL_KEYS), "SharePointOnlineList", ""),
    (
        Connector("cosmos", "objects", ("accountendpoint",), _DATABASE_KEYS, "cosmos", qualifier="database"),
        "CosmosDb DocumentDb",
        "",
    ),
    (
        Connector("mongodb", "objects", _HOST_KEYS, _DATABASE_KEYS, default_port=27017, qualifier="database"),
        "MongoDb MongoDbV2 MongoDbAtlas CosmosDbMongoDbApi OnPremisesMongoDb",
        "",
    ),
    (
        Connector("dataverse", "objects", ("serviceuri", "hostname"), ("organizationname",), "fetchxml"),
        "Dynamics DynamicsCrm CommonDataServiceForApps",
        "",
    ),
    (
        Connector("salesforce", "objects", ("environmenturl",), (), "soql"),
        "Salesforce SalesforceV2 SalesforceServiceCloud SalesforceServiceCloudV2",
        "",
    ),
    (Connector("servicenow", "objects", ("endpoint",)), "ServiceNow ServiceNowV2", ""),
    # The customers of these services share a host.
    (Connector("quickbooks", "objects", _URL_KEYS, ("companyid",)), "QuickBooks", ""),
    (Connector("xero", "objects", _URL_KEYS, ("tenantid",)), "Xero", ""),
    (Connector("zoho", "objects", _URL_KEYS, ("organizationid",)), "Zoho", ""),
    (Connector("amazonmws", "objects", _URL_KEYS, ("sellerid",)), "AmazonMWS", ""),
    (Connector("office365", "objects", ("office365tenantid",)), "Office365", ""),
    (Connector("azure_search", "objects", ("url",)), "AzureSearch", ""),
]
CONNECTORS = frozendict(
    (service_type.lower(), connector)
    for connector, service_types, _ in _CONNECTOR_TABLE
    for service_type in service_types.split()
)
# Pairs of dataset type prefix and connector, longest prefix first. A linked service type also counts as a prefix.
_CONNECTOR_PREFIXES = sorted(
    {**CONNECTORS, **{prefix.lower(): connector for connector, _, prefix in _CONNECTOR_TABLE if prefix}}.items(),
    key=lambda entry: -len(entry[0]),
)
NON_STORE_SERVICE_TYPES = frozenset(
    ("azurekeyvault", "azurefunction", "azurebatch", "azureml", "azuremlservice", "azuresynapseartifacts")
)


def get_connector(service_type: str, dataset_type: str = "") -> Connector:
    """Return the connector for `service_type`, or for `dataset_type` if `service_type` is missing or invalid.

    An unrecognised type gets a generic connector, so that its stores still have a best-effort identity.
    """
    service_type, dataset_type = service_type.lower(), dataset_type.lower()
    if service_type in ("azurestorage", "azurestoragesas") and dataset_type == "azuretable":
        return CONNECTORS["azuretablestorage"]
    if service_type in CONNECTORS:
        return CONNECTORS[service_type]
    if not service_type.isalnum():
        for prefix, connector in _CONNECTOR_PREFIXES:
            if dataset_type.startswith(prefix):
                return connector
    technology = service_type if service_type.isalnum() else "unknown"
    return Connector(technology, "objects", (*_HOST_KEYS, *_URL_KEYS, "serviceuri"), _DATABASE_KEYS)


def get_connector_by_technology(technology: str) -> Connector:
    """Return the connector of `technology`, or else the connector for the linked service type of that name."""
    for connector in CONNECTORS.values():
        if connector.technology == technology:
            return connector
    return get_connector(technology)
