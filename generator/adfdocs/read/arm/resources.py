"""Extraction of the factory resources that an ARM template would deploy."""

from collections.abc import Iterator
from typing import NamedTuple

from adfdocs.model.json import Json, JsonObject, get_object, get_objects, get_text, get_value
from adfdocs.model.placeholders import PLACEHOLDER_PATTERN, get_placeholder, has_placeholders, is_placeholder
from adfdocs.read.arm.evaluator import ArmEvaluator
from adfdocs.read.arm.functions import format_value
from adfdocs.read.arm.parameter_redaction import create_unknown_parameter
from adfdocs.read.files import InputFile
from adfdocs.read.resources import FACTORY, OTHER, Resource, get_kind_by_arm_type

_NAME_KEYS = frozenset(("referencename", "name", "activity"))


class DeployedResource(NamedTuple):
    factory_name: str  # May be empty or contain placeholders.
    resource: Resource

    @property
    def identity_key(self) -> tuple[str, str, str]:
        return self.factory_name.lower(), self.resource.kind, self.resource.name.lower()


def is_template(document: Json) -> bool:
    resources = get_value(document, "resources")
    return isinstance(resources, list) or (isinstance(resources, dict) and "languageVersion" in document)


def extract_parameter_values(parameters: Json) -> JsonObject:
    """Return the values in `parameters` by lower-case name. A Key Vault reference becomes a placeholder."""
    if not isinstance(parameters, dict):
        return {}
    values = {}
    for name, entry in parameters.items():
        value = create_unknown_parameter(name) if get_value(entry, "reference") else get_value(entry, "value")
        if value is not None:
            values[name.lower()] = value
    return values


def list_deployed_resources(
    evaluator: ArmEvaluator, configured_values: JsonObject, file: InputFile
) -> list[DeployedResource]:
    """Return the resources of `evaluator.template`, which was read from `file`.

    Default values differ between environments. A resource with a false `condition` is therefore omitted only if
    `configured_values` (from `arm_parameters`) alone make it false, or if an enabled resource has the same name.
    """
    template_without_defaults = {**evaluator.template, "parameters": {}}
    configured_evaluator = ArmEvaluator(template_without_defaults, configured_values, budget=evaluator.budget)
    entries = list(_TemplateTraversal(file, configured_evaluator).iter_template_resources(evaluator, is_enabled=True))
    enabled = [entry for entry in entries if entry.resource.is_certain]
    enabled_keys = {entry.identity_key for entry in enabled}
    # Reversed, so that the first of several disabled resources with the same key is retained.
    disabled = {entry.identity_key: entry for entry in reversed(entries) if entry.identity_key not in enabled_keys}
    return [*enabled, *disabled.values()]


class _TemplateTraversal(NamedTuple):
    file: InputFile
    configured_evaluator: ArmEvaluator  # Has the values from `arm_parameters`, and no defaults.

    def iter_template_resources(self, evaluator: ArmEvaluator, is_enabled: bool) -> Iterator[DeployedResource]:
        """Yield the resources of `evaluator.template`. `is_enabled` is false inside a disabled deployment."""
        declarations = get_value(evaluator.template, "resources")
        if isinstance(declarations, dict):
            declarations = list(declarations.values())
        if not isinstance(declarations, list):
            return
        for declaration in declarations:
            for factory_name, resource in self._expand_declaration(declaration, evaluator, is_enabled):
                name = resource.name
                # Single-resource modules all take their name from a parameter called `name`, so use the file name.
                is_unnamed_module = is_placeholder(name) and len(declarations) == 1
                if is_unnamed_module or (not name and resource.kind != FACTORY):
                    name = self.file.stem
                yield DeployedResource(factory_name, resource._replace(name=_substitute_parameter_names(name)))

    def _expand_declaration(
        self, declaration: Json, outer_evaluator: ArmEvaluator, is_enabled: bool, parent: tuple[str, str] | None = None
    ) -> Iterator[DeployedResource]:
        """Yield each copy of `declaration` and its nested resources. `parent` is the enclosing type and name."""
        arm_type = get_text(declaration, "type")
        name_prefix = ""
        if parent and "." not in arm_type:
            parent_type, parent_name = parent
            arm_type = f"{parent_type}/{arm_type}"
            name_prefix = f"{parent_name}/"
        kind = get_kind_by_arm_type(arm_type)
        if kind == OTHER or not (kind or arm_type.lower() == "microsoft.resources/deployments"):
            return
        condition = get_value(declaration, "condition")
        for evaluator in outer_evaluator.create_loop_evaluators(get_object(declaration, "copy"), ""):
            is_condition_false = evaluator.evaluate_json(condition) is False
            if is_condition_false and self.configured_evaluator.evaluate_json(condition) is False:
                continue
            is_deployed = is_enabled and not is_condition_false
            if not kind:
                nested_evaluator = _create_nested_evaluator(get_object(declaration, "properties"), evaluator)
                yield from self.iter_template_resources(nested_evaluator, is_deployed)
                continue
            full_name = name_prefix + format_value(evaluator.evaluate_json(get_value(declaration, "name")))
            if get_value(declaration, "existing") is not True:
                body = {
                    key: evaluator.evaluate_with_budget(get_value(declaration, key))
                    for key in ("properties", "location", "tags")
                }
                _resolve_name_placeholders(body)
                has_factory_name = kind == FACTORY or "/" in full_name  # Fabric's templates omit the factory prefix.
                factory_name = full_name.partition("/")[0] if has_factory_name else ""
                name = "" if kind == FACTORY else full_name.rpartition("/")[2]
                resource = Resource(kind, name, {"type": arm_type, **body}, self.file, is_deployed)
                yield DeployedResource(factory_name, resource)
            for child in get_objects(declaration, "resources"):
                yield from self._expand_declaration(child, evaluator, is_enabled, (arm_type, full_name))


def _create_nested_evaluator(deployment: JsonObject, outer: ArmEvaluator) -> ArmEvaluator:
    """Return the evaluator for the inline template of `deployment`, which has inner or outer expression scope."""
    template = get_object(deployment, "template")
    if get_text(deployment, "expressionEvaluationOptions", "scope").lower() == "inner":
        values = extract_parameter_values(outer.evaluate_with_budget(get_value(deployment, "parameters")))
        outer.budget.consume_bytes(1000)
        return ArmEvaluator(template, values, outer.redactor, outer.budget)
    template = {**outer.template, "resources": get_objects(template, "resources")}
    return ArmEvaluator(
        template, outer.parameter_values, outer.redactor, outer.budget, outer.value_cache, outer.loop_indexes
    )


def _substitute_parameter_names(name: str) -> str:
    """Replace each placeholder in `name` with the name of its parameter, because resource names must be literal."""
    return PLACEHOLDER_PATTERN.sub(lambda match: get_placeholder(match[0]).name, name)


def _resolve_name_placeholders(value: Json) -> None:
    """Apply `_substitute_parameter_names` in place to every key in `value`, and to the values of `_NAME_KEYS`."""
    if isinstance(value, list):
        for item in value:
            _resolve_name_placeholders(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(item, str):
                _resolve_name_placeholders(item)
            elif has_placeholders(item) and key.lower() in _NAME_KEYS:
                value[key] = _substitute_parameter_names(item)
        for key in [key for key in value if has_placeholders(key)]:
            value[_substitute_parameter_names(key)] = value.pop(key)
