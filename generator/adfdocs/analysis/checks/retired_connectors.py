"""The finding `retired-connector`.

The dates are from learn.microsoft.com/azure/data-factory/connector-release-stages-and-timelines, as of May 2026.
"""

from collections.abc import Iterator
from typing import NamedTuple

from adfdocs.model.catalog import Finding, Resource
from adfdocs.model.control_flow import get_details
from adfdocs.model.findings import create_finding
from adfdocs.model.graph import Graph
from adfdocs.model.json import get_value


class _Retirement(NamedTuple):
    service_types: str  # Separated by spaces.
    end_of_support: str
    removal: str
    is_version_1_only: bool = False
    has_successor_type: bool = False  # The type with the suffix V2 replaces it.


_RETIREMENTS = (
    _Retirement("AmazonMWS", "", ""),
    _Retirement("AzureMariaDB Concur Couchbase Drill Eloqua HBase Magento Marketo", "2024-12-31", "2024-12-31"),
    _Retirement(
        "OracleServiceCloud Paypal Phoenix Responsys SalesforceMarketingCloud Zoho", "2024-12-31", "2024-12-31"
    ),
    _Retirement("GoogleBigQuery PostgreSql", "2024-10-31", "2025-09-30", has_successor_type=True),
    _Retirement("Salesforce SalesforceServiceCloud", "2025-06-30", "2025-09-30", has_successor_type=True),
    _Retirement("ServiceNow Snowflake", "2025-06-30", "2025-09-30", has_successor_type=True),
    _Retirement("MariaDB MySql", "2024-10-31", "2025-09-30", is_version_1_only=True),
    _Retirement("Cassandra Vertica", "2025-07-31", "2025-09-30", is_version_1_only=True),
    _Retirement("Greenplum Presto QuickBooks", "2025-08-31", "2025-09-30", is_version_1_only=True),
    _Retirement("Hive Impala Netezza Spark Teradata", "2025-09-30", "2025-10-31", is_version_1_only=True),
    _Retirement("Square", "2025-10-15", "2025-11-15", is_version_1_only=True),
    _Retirement("Hubspot Shopify", "2025-10-22", "2025-11-22", is_version_1_only=True),
    _Retirement("AmazonRdsForOracle Oracle", "2025-10-31", "2026-03-31", is_version_1_only=True),
    _Retirement("AmazonRedshift Jira Xero", "2026-03-31", "2026-04-30", is_version_1_only=True),
)
_RETIREMENTS_BY_TYPE = frozendict(
    {name: retirement for retirement in _RETIREMENTS for name in retirement.service_types.lower().split()}
)


def find_retired_connectors(graph: Graph) -> Iterator[Finding]:
    for service in graph.resources.values():
        if service.type != "adf_linked_service":
            continue
        retirement = _RETIREMENTS_BY_TYPE.get((service.subtype or "").lower())
        # Fabric and ADF version 1 use the same type names for other connectors.
        if not retirement or graph.resources[service.parent or ""].subtype in ("fabric", "v1"):
            continue
        subject, fix = f"the connector {service.subtype!r}", None
        if retirement.is_version_1_only:
            if not _is_version_1(service):
                continue
            subject, fix = f"version 1.0 of {subject}", "Upgrade the linked service to the connector's latest version."
        elif retirement.has_successor_type:
            fix = f"Replace the linked service and its datasets with those of the type {service.subtype}V2."
        dates = f" (end of support {retirement.end_of_support}, removal {retirement.removal})"
        message = f"Microsoft has retired {subject}{dates if retirement.removal else ''}."
        yield create_finding("retired-connector", message, uri=service.uri, fix=fix)


def _is_version_1(service: Resource) -> bool:
    """Return whether `service` states version 1.0 or no version. MySQL and MariaDB use `driverVersion`."""
    definition = get_details(service).definition
    versions = get_value(definition, "version"), get_value(definition, "typeProperties", "driverVersion")
    return all(str(version or "").lower() in ("", "1", "1.0", "v1") for version in versions)
