"""In-place conversion of version 1 definitions to version 2. Slices, policies and the active period are preserved."""

from collections import defaultdict

from adfdocs.model.definitions import Definition, DefinitionKind, Factory
from adfdocs.model.json import Json, JsonObject, get_object, get_objects, get_text, get_value
from adfdocs.read.version1.macros import expand_macros, expand_partitions

# Current type names, by the name in the 2014 preview without its `Activity`, `Location` or `LinkedService` suffix.
_RENAMED_TYPES = frozendict(
    StoredProcedure="SqlServerStoredProcedure",
    OnPremisesSqlServerTable="SqlServerTable",
    OnPremisesOracleTable="OracleTable",
    OnPremisesFileSystem="FileShare",
    AzureSql="AzureSqlDatabase",
    OnPremisesSql="OnPremisesSqlServer",
    HDInsightBYOC="HDInsight",
)
# The keys of a linked service that do not belong in `typeProperties`.
_TOP_LEVEL_KEYS = ("type", "description", "hubname", "provisioningstate")


def upgrade_factory(factory: Factory) -> None:
    """Upgrade the version 1 definitions of `factory`. Its flavour becomes "v1" if half its pipelines or more are."""
    legacy_definitions = [definition for definition in factory.definitions.values() if _is_version1(definition)]
    if not legacy_definitions:
        return
    pipelines = factory.list_definitions(DefinitionKind.PIPELINE)
    legacy_pipeline_count = sum(definition.kind is DefinitionKind.PIPELINE for definition in legacy_definitions)
    if 2 * legacy_pipeline_count >= len(pipelines):
        factory.flavour = "v1"
        factory.is_complete = False
    for pipeline in pipelines:
        legacy_definitions += _hoist_scoped_datasets(pipeline, factory)
    for kind, upgrade_definition in (
        (DefinitionKind.LINKED_SERVICE, _upgrade_linked_service),
        (DefinitionKind.DATASET, _upgrade_dataset),
        (DefinitionKind.PIPELINE, _upgrade_pipeline),
    ):
        for definition in legacy_definitions:
            if definition.kind is kind:
                upgrade_definition(definition, factory)
                definition.properties = _upgrade_strings(definition.properties)


def _is_version1(definition: Definition) -> bool:
    properties = definition.properties
    if definition.kind is DefinitionKind.PIPELINE:
        return any(
            "scheduler" in activity or "transformation" in activity or _get_dataset_names(activity, "outputs")
            for activity in get_objects(properties, "activities")
        )
    if definition.kind is DefinitionKind.DATASET:
        service = get_value(properties, "linkedServiceName")
        return not isinstance(service, dict) and get_value(properties, "availability") is not None
    if definition.kind is not DefinitionKind.LINKED_SERVICE:
        return False
    return definition.type.endswith("LinkedService") or any(
        get_text(properties, "typeProperties", key) for key in ("gatewayName", "linkedServiceName")
    )


def _get_dataset_names(activity: JsonObject, direction: str) -> list[str]:
    """Return the names in the version 1 dataset references of `activity`. `direction` is "inputs" or "outputs"."""
    references = [reference for reference in get_objects(activity, direction) if "referenceName" not in reference]
    return [name for reference in references if (name := get_text(reference, "name"))]


def _pop_value(container: JsonObject, key: str) -> Json:
    """Remove `key` from `container`, matching case-insensitively, and return its value or None."""
    for actual_key in container:
        if actual_key.lower() == key.lower():
            return container.pop(actual_key)
    return None


def _create_reference(kind: str, name: str) -> JsonObject:
    return {"referenceName": name, "type": f"{kind}Reference"}


def _upgrade_type_name(type_name: str, suffix: str) -> str:
    base_name = type_name.removesuffix(suffix)
    return _RENAMED_TYPES.get(base_name, base_name)


def _upgrade_strings(value: Json, key: str = "") -> Json:
    """Return `value` with macros expanded and linked service names converted to references.

    `key` is the lower-case key under which `value` is stored.
    """
    if isinstance(value, dict):
        return {name: _upgrade_strings(item, name.lower()) for name, item in value.items()}
    if isinstance(value, list):
        return [_upgrade_strings(item, key.removesuffix("s")) for item in value]
    if not isinstance(value, str) or not value:
        return value
    is_reference = key.endswith(("linkedservice", "linkedservicename"))
    return _create_reference("LinkedService", value) if is_reference else expand_macros(value)


def _hoist_scoped_datasets(pipeline: Definition, factory: Factory) -> list[Definition]:
    """Move the datasets declared inside `pipeline` to `factory`, and return them.

    A name that already exists in `factory` is prefixed with the name of `pipeline`.
    """
    datasets = []
    for declaration in get_objects(pipeline.properties, "datasets"):
        if not (local_name := get_text(declaration, "name")):
            continue
        has_collision = factory.find_definition(DefinitionKind.DATASET, local_name) is not None
        name = f"{pipeline.name}_{local_name}" if has_collision else local_name
        dataset = Definition(DefinitionKind.DATASET, name, get_object(declaration, "properties"), pipeline.file)
        datasets.append(dataset)
        factory.definitions[DefinitionKind.DATASET, name.lower()] = dataset
        for activity in get_objects(pipeline.properties, "activities"):
            for reference in (*get_objects(activity, "inputs"), *get_objects(activity, "outputs")):
                if get_text(reference, "name").lower() == local_name.lower():
                    reference["name"] = name
    _pop_value(pipeline.properties, "datasets")
    return datasets


def _upgrade_linked_service(service: Definition, factory: Factory) -> None:
    """Upgrade `service`, adding its gateway to `factory` as a self-hosted integration runtime."""
    properties = service.properties
    if service.type.endswith("LinkedService"):
        properties["type"] = _upgrade_type_name(service.type, "LinkedService")
    if get_value(properties, "typeProperties") is None:
        keys = [key for key in properties if key.lower() not in _TOP_LEVEL_KEYS]
        properties["typeProperties"] = {key: properties.pop(key) for key in keys}
    if gateway := get_text(properties, "typeProperties", "gatewayName"):
        properties["connectVia"] = _create_reference("IntegrationRuntime", gateway)
        runtime = Definition(DefinitionKind.INTEGRATION_RUNTIME, gateway, {"type": "SelfHosted"}, service.file)
        factory.definitions.setdefault((DefinitionKind.INTEGRATION_RUNTIME, gateway.lower()), runtime)


def _upgrade_dataset(dataset: Definition, factory: Factory) -> None:
    properties = dataset.properties
    if isinstance(location := _pop_value(properties, "location"), dict):
        properties["type"] = _upgrade_type_name(get_text(location, "type"), "Location")
        _pop_value(location, "type")
        properties["linkedServiceName"] = _pop_value(location, "linkedServiceName")
        properties["typeProperties"] = location
        if get_value(properties, "availability", "waitOnExternal") is not None:
            properties["external"] = True
    type_properties = get_object(properties, "typeProperties")
    for key, value in type_properties.items():
        if isinstance(value, str) and not value.startswith("$$"):
            type_properties[key] = expand_partitions(value, type_properties)


def _upgrade_pipeline(pipeline: Definition, factory: Factory) -> None:
    """Upgrade the activities of `pipeline`, making each depend on the activities that write its inputs."""
    activities = get_objects(pipeline.properties, "activities")
    writers_by_dataset: dict[str, list[str]] = defaultdict(list)
    for activity in activities:
        for name in _get_dataset_names(activity, "outputs"):
            writers_by_dataset[name.lower()].append(get_text(activity, "name"))
    for activity in activities:
        dependencies = {*writers_by_dataset[name.lower()] for name in _get_dataset_names(activity, "inputs")}
        dependencies.discard(get_text(activity, "name"))
        activity["dependsOn"] = [
            {"activity": name, "dependencyConditions": ["Succeeded"]} for name in sorted(dependencies)
        ]
        _upgrade_activity(activity, factory)


def _upgrade_activity(activity: JsonObject, factory: Factory) -> None:
    dataset_names = {direction: _get_dataset_names(activity, direction) for direction in ("inputs", "outputs")}
    for direction, names in dataset_names.items():
        if names:
            _pop_value(activity, direction)
            activity[direction] = [_create_reference("Dataset", name) for name in names]
    if isinstance(type_properties := _pop_value(activity, "transformation"), dict):
        activity_type = _upgrade_type_name(get_text(activity, "type"), "Activity")
        if activity_type == "HDInsight":
            activity_type += get_text(type_properties, "type")
            type_properties["defines"] = _pop_value(type_properties, "extendedProperties") or {}
        _pop_value(type_properties, "type")
        activity |= {"type": activity_type, "typeProperties": type_properties}
    # A stored procedure runs in the database of its output dataset.
    if get_text(activity, "type") == "SqlServerStoredProcedure" and not get_value(activity, "linkedServiceName"):
        output = factory.find_definition(DefinitionKind.DATASET, next(iter(dataset_names["outputs"]), ""))
        if output and (service_name := get_text(output.properties, "linkedServiceName", "referenceName")):
            activity["linkedServiceName"] = service_name
