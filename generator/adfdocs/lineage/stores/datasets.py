"""Binding of dataset parameters, with a record of every endpoint that each dataset has resolved to."""

from dataclasses import dataclass, field
from typing import override

import msgspec

from adfdocs.languages.expression.evaluator import evaluate_json, find_json_references
from adfdocs.languages.expression.syntax import Reference
from adfdocs.languages.expression.values import convert_to_text
from adfdocs.lineage.stores.empty_values import evaluate_name
from adfdocs.lineage.stores.endpoints import (
    LOCATION_KEYS,
    TABLE_NAME_KEYS,
    DeclaredColumns,
    Endpoint,
    create_endpoint,
    get_declared_columns,
)
from adfdocs.lineage.stores.linked_services import LinkedServiceResolver
from adfdocs.lineage.stores.scopes import DefinitionScope, PipelineScope
from adfdocs.model.definitions import Definition, DefinitionKind, Factory
from adfdocs.model.json import Json, JsonObject, get_object, get_text, get_value


@dataclass(slots=True)
class DatasetUsage:
    columns: DeclaredColumns
    is_parameterised: bool  # Whether parameters select the table, so that `columns` may describe any one of the tables.
    name_parameters: frozenset[str]  # The lower-case names of the parameters that form a table's name.
    caller_references: tuple[Reference, ...]  # The parameters of the calling pipeline that the dataset reads.
    endpoints: dict[bytes, Endpoint] = field(default_factory=dict)  # By JSON-encoded arguments.


def find_caller_references(dataset: Definition) -> set[Reference]:
    """Return the references of `dataset` to `pipeline().parameters`, which ADF evaluates in the calling pipeline."""
    raw_values = [get_value(dataset.properties, key) for key in ("typeProperties", "linkedServiceName")]
    return {reference for reference in find_json_references(raw_values) if reference.root == "parameter"}


class _DatasetScope(DefinitionScope):
    """The scope of a dataset, with `caller_values` for the parameters of the calling pipeline, by lower-case name."""

    def __init__(
        self, factory: Factory, definition: Definition, arguments: JsonObject, caller_values: JsonObject
    ) -> None:
        super().__init__(factory, definition, arguments)
        self._caller_values = caller_values

    @override
    def resolve_reference(self, reference: Reference, text: str) -> Json:
        if reference.root == "parameter" and reference.name in self._caller_values:
            return self._caller_values[reference.name]
        return super().resolve_reference(reference, text)


class DatasetResolver:
    """Resolves datasets to endpoints, once for each set of arguments."""

    def __init__(self, linked_services: LinkedServiceResolver) -> None:
        self.linked_services = linked_services
        self.usages: dict[Definition, DatasetUsage] = {}

    def bind_dataset(
        self, factory: Factory, name: str, raw_arguments: JsonObject, caller: PipelineScope | None = None
    ) -> Endpoint | None:
        """Return the endpoint of the dataset `name`, or None if `factory` lacks it.

        `raw_arguments` are evaluated in the scope `caller`.
        """
        definition = factory.find_definition(DefinitionKind.DATASET, name)
        if definition is None:
            return None
        if definition not in self.usages:
            self.usages[definition] = _create_usage(definition)
        usage = self.usages[definition]
        caller = caller or PipelineScope(factory, None, {})
        caller_name = caller.pipeline.name if caller.pipeline else ""
        arguments = {
            key: evaluate_name(raw_value, caller, caller_name)
            if key.lower() in usage.name_parameters
            else evaluate_json(raw_value, caller)
            for key, raw_value in raw_arguments.items()
        }
        caller_values = {
            reference.name: caller.resolve_reference(reference, f"pipeline().parameters.{reference.name}")
            for reference in usage.caller_references
            if caller.pipeline and get_value(caller.pipeline.properties, "parameters", reference.name) is not None
        }
        cache_key = msgspec.json.encode((arguments, caller_values))
        if cache_key not in usage.endpoints:
            scope = _DatasetScope(factory, definition, arguments, caller_values)
            usage.endpoints[cache_key] = self._resolve_endpoint(factory, definition, scope, usage)
        return usage.endpoints[cache_key]

    def _resolve_endpoint(
        self, factory: Factory, definition: Definition, scope: DefinitionScope, usage: DatasetUsage
    ) -> Endpoint:
        raw_properties = get_value(definition.properties, "typeProperties")
        type_properties = evaluate_json(raw_properties, scope)
        if isinstance(type_properties, dict):
            names = _select_properties(get_object(raw_properties), TABLE_NAME_KEYS)
            type_properties = type_properties | {
                key: evaluate_name(raw_value, scope, definition.name) for key, raw_value in names.items()
            }
        if pool_name := get_value(definition.properties, "sqlPool", "referenceName"):
            store = self.linked_services.resolve_sql_pool(factory, convert_to_text(evaluate_json(pool_name, scope)))
        else:
            service_reference = evaluate_json(get_value(definition.properties, "linkedServiceName"), scope)
            service_name = get_text(service_reference, "referenceName") or definition.name
            service_arguments = get_object(service_reference, "parameters")
            dataset_type = get_text(type_properties, "location", "type") or definition.type
            store = self.linked_services.resolve_by_name(factory, service_name, service_arguments, dataset_type)
        columns = () if usage.is_parameterised else usage.columns
        uri = factory.get_resource_uri(DefinitionKind.DATASET, definition.name)
        return create_endpoint(store, definition.type, type_properties, columns, uri)


def _create_usage(dataset: Definition) -> DatasetUsage:
    type_properties = get_object(dataset.properties, "typeProperties")
    location_references = find_json_references(list(_select_properties(type_properties, LOCATION_KEYS).values()))
    name_references = find_json_references(list(_select_properties(type_properties, TABLE_NAME_KEYS).values()))
    return DatasetUsage(
        get_declared_columns(dataset.properties),
        any(reference.root in ("own", "parameter") for reference in location_references),
        frozenset(reference.name for reference in name_references if reference.root == "own"),
        tuple(sorted(find_caller_references(dataset))),
    )


def _select_properties(properties: JsonObject, lower_keys: frozenset[str]) -> JsonObject:
    return {key: value for key, value in properties.items() if key.lower() in lower_keys}
