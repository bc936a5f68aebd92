"""Reading live factories into `Sources`: every factory completely, or an error that names the one that failed."""

import re
from itertools import product
from typing import NamedTuple, override

from adfdocs.config import Settings
from adfdocs.model.catalog import Finding, MaskedValues
from adfdocs.model.definitions import Definition, Factory, Sources
from adfdocs.model.errors import AdfdocsError
from adfdocs.model.json import JsonObject, get_object, get_text, get_value
from adfdocs.model.progress import ProgressCallback, ignore_progress
from adfdocs.read.azure.client import RequestError, ResourceManagerClient
from adfdocs.read.azure.run_history import add_runs
from adfdocs.read.azure.snapshot import DIRECTORY_NAMES
from adfdocs.read.redaction.factory import redact_factory
from adfdocs.read.redaction.recording import record_masked_values
from adfdocs.read.redaction.sources import redact_snapshot
from adfdocs.read.resources import create_unsupported_finding
from adfdocs.read.selection import Selection

DEFAULT_WORKER_COUNT = 48

_GUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_RESOURCE_NAME = r"[\w().-]*[\w()-]"
_PROVIDER_PATH = "providers/Microsoft.DataFactory/factories"
_INPUT_URI = re.compile(rf"azure://(?:({_GUID})(?:/({_RESOURCE_NAME})(?:/({_RESOURCE_NAME}))?)?/?)?", re.I)
_FACTORY_ID = re.compile(
    rf"/subscriptions/({_GUID})/resourceGroups/({_RESOURCE_NAME})/{_PROVIDER_PATH}/({_RESOURCE_NAME})/?", re.I
)
_GLOBAL_PARAMETERS = "globalParameters"
_CHANGE_DATA_CAPTURES = "adfcdcs"
_OPTIONAL_COLLECTIONS = (_GLOBAL_PARAMETERS, _CHANGE_DATA_CAPTURES)  # Not every cloud provides these.
_KINDS_BY_COLLECTION = frozendict({f"{directory_name}s": kind for kind, directory_name in DIRECTORY_NAMES.items()})


class CrawlScope(NamedTuple):
    """A subscription, a resource group or one factory; with all fields empty, every subscription."""

    subscription: str = ""
    resource_group: str = ""
    factory: str = ""

    @staticmethod
    def from_uri(uri: str) -> CrawlScope:
        """Parse `uri`, which is `azure://` followed by a scope or by the resource id of a factory."""
        resource_id = "/" + uri.partition("://")[2].lstrip("/")
        match = _INPUT_URI.fullmatch(uri) or _FACTORY_ID.fullmatch(resource_id)
        if not match:
            raise AdfdocsError(
                f"The input {uri.partition('?')[0]} does not match azure://SUBSCRIPTION[/RESOURCE_GROUP[/FACTORY]]. "
                "SUBSCRIPTION must be a subscription id; `az account list` prints them."
            )
        return CrawlScope(*(segment.lower() for segment in match.groups("")))

    @property
    def request_path(self) -> str:
        group_path = f"/resourceGroups/{self.resource_group}" if self.resource_group else ""
        return f"/subscriptions/{self.subscription}{group_path}/{_PROVIDER_PATH}/{self.factory}".rstrip("/")

    @override
    def __str__(self) -> str:
        if self.factory:
            return f"the factory {self.factory}"
        group_description = f"resource group {self.resource_group} in " if self.resource_group else ""
        return f"the factories of {group_description}subscription {self.subscription}"


def crawl_factories(inputs: list[str], settings: Settings, progress: ProgressCallback = ignore_progress) -> Sources:
    """Return the redacted factories in the `azure://` URIs `inputs`, with run history if `settings.runs` is set."""
    scopes = {CrawlScope.from_uri(uri) for uri in inputs}
    selection = Selection(settings)
    progress("Signing in to Azure")
    with ResourceManagerClient(settings.cloud, settings.workers or DEFAULT_WORKER_COUNT, progress) as client:
        all_factories = _discover_factories(client, scopes)
        if not all_factories:
            raise AdfdocsError(
                f"No factory was found in {', '.join(inputs)}. The identity needs the Reader role on each."
            )
        selected_names = set(selection.filter_factory_names([factory.name for factory in all_factories]))
        factories = [factory for factory in all_factories if factory.name in selected_names]
        findings = _add_definitions(client, factories)
        factories = selection.filter_factories(factories)
        selected_uris = {factory.uri for factory in factories}
        findings = [finding for finding in findings if finding.uri in selected_uris]
        with record_masked_values() as values:
            findings += [*redact_factory(factory) for factory in factories]
            if settings.runs:
                findings += add_runs(client, factories, settings.runs)
    sources = Sources(factories, [], findings, MaskedValues(set(values)))
    redact_snapshot(sources)
    return sources


def _discover_factories(client: ResourceManagerClient, scopes: set[CrawlScope]) -> list[Factory]:
    """Return the distinct factories in `scopes`, without their definitions, sorted by URI."""
    tenant_scope = CrawlScope()
    if tenant_scope in scopes:
        scopes = (scopes - {tenant_scope}) | _list_subscriptions(client)
    listings = client.run_tasks(
        "Finding factories", lambda scope: _list_factory_resources(client, scope), sorted(scopes)
    )
    factories = [*map(_parse_factory, resources) for resources in listings]
    factories_by_uri = {factory.uri: factory for factory in factories}
    return [factories_by_uri[uri] for uri in sorted(factories_by_uri)]


def _list_subscriptions(client: ResourceManagerClient) -> set[CrawlScope]:
    try:
        subscriptions = client.list_resources("/subscriptions", "2022-12-01")
    except RequestError as error:
        raise error.add_context("the list of subscriptions") from error
    return {
        CrawlScope(get_text(subscription, "subscriptionId").lower())
        for subscription in subscriptions
        if get_value(subscription, "state") != "Deleted"
    }


def _list_factory_resources(client: ResourceManagerClient, scope: CrawlScope) -> list[JsonObject]:
    try:
        if scope.factory:
            return [client.get_resource(scope.request_path)]
        return client.list_resources(scope.request_path)
    except RequestError as error:
        if error.code == "MissingSubscriptionRegistration" and not error.is_partial:
            return []  # The subscription has never contained a factory.
        raise error.add_context(str(scope)) from error


def _parse_factory(resource: JsonObject) -> Factory:
    name, resource_id = get_text(resource, "name"), get_text(resource, "id")
    match = _FACTORY_ID.fullmatch(resource_id)
    if not match:
        raise AdfdocsError(f"Azure returned the factory {name!r} with the invalid resource id {resource_id!r}.")
    subscription_id, _, name_in_id = match.groups()
    properties = get_object(resource, "properties")
    factory = Factory(name or name_in_id, subscription=subscription_id.lower(), native_id=resource_id)
    factory.properties = {key: value for key, value in properties.items() if key.lower() != _GLOBAL_PARAMETERS.lower()}
    for key in ("location", "tags"):
        if value := get_value(resource, key):
            factory.properties[key] = value
    _add_global_parameters(factory, get_object(properties, _GLOBAL_PARAMETERS))
    return factory


def _add_definitions(client: ResourceManagerClient, factories: list[Factory]) -> list[Finding]:
    """Fetch the definitions and global parameters of `factories`, and add them in place.

    Return a finding for each change data capture resource, whose lineage is not analysed.
    """
    collections = list(product(factories, (*_KINDS_BY_COLLECTION, *_OPTIONAL_COLLECTIONS)))
    listings = client.run_tasks(
        "Reading factories", lambda collection: _list_collection(client, *collection), collections
    )
    findings = []
    for (factory, collection_name), resources in zip(collections, listings, strict=True):
        for resource in resources:
            name, properties = get_text(resource, "name"), get_object(resource, "properties")
            if collection_name == _GLOBAL_PARAMETERS:
                _add_global_parameters(factory, properties)
            elif collection_name == _CHANGE_DATA_CAPTURES:
                findings.append(create_unsupported_finding("adfcdc", name, uri=factory.uri))
            elif name:
                kind = _KINDS_BY_COLLECTION[collection_name]
                factory.definitions[kind, name.lower()] = Definition(kind, name, properties)
    return sorted(findings, key=lambda finding: finding.message)


def _list_collection(client: ResourceManagerClient, factory: Factory, collection_name: str) -> list[JsonObject]:
    """Return the resources in the collection `collection_name` of `factory`."""
    try:
        return client.list_resources(f"{factory.native_id}/{collection_name}")
    except RequestError as error:
        if collection_name in _OPTIONAL_COLLECTIONS and error.status == 404 and not error.is_partial:
            return []
        raise error.add_context(f"the {collection_name} of the factory {factory.name}") from error


def _add_global_parameters(factory: Factory, declarations: JsonObject) -> None:
    """Add the values in `declarations`, which maps each name to `{type, value}`, to `factory`."""
    factory.global_parameters |= {name: get_value(declaration, "value") for name, declaration in declarations.items()}
