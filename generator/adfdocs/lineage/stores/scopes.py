"""Expression scopes: the parameters, variables and outputs of a pipeline, or the parameters of one definition."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import override

import msgspec

from adfdocs.languages.expression.evaluator import evaluate_json
from adfdocs.languages.expression.syntax import Reference
from adfdocs.languages.expression.values import PartialList
from adfdocs.model.definitions import MASK, Definition, Factory
from adfdocs.model.json import Json, JsonObject, get_object, get_text, get_value
from adfdocs.model.placeholders import Cause, Placeholder, PlaceholderKind, create_unknown, intern_placeholder

# The system variables that differ with every run, and that are therefore treated as times.
_PER_RUN_SYSTEM_VARIABLES = ("runid", "groupid", "triggertime", "triggerid", "triggeredbypipelinerunid")
_PYTHON_TYPES: frozendict[str, type] = frozendict(array=list, object=dict, int=int, bool=bool, float=float)


class Provenance(IntEnum):
    """The source of a value.

    Only passed values may eliminate a branch, because the others differ between deployment environments.
    """

    LITERAL = 0
    PASSED = 1
    ASSUMED = 2


@dataclass(slots=True, eq=False)
class Binding:
    """A value with its provenance."""

    value: Json
    provenance: Provenance
    _key: Hashable = field(default=None, init=False, repr=False)

    @property
    def key(self) -> Hashable:
        """A key that is equal for equal bindings. It is cached, because `value` may contain thousands of rows."""
        if self._key is None:
            content = self.value if isinstance(self.value, str) else msgspec.json.encode(self.value)
            self._key = content, self.provenance, isinstance(self.value, PartialList)
        return self._key

    @override
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Binding) and self.key == other.key

    @override
    def __hash__(self) -> int:
        return hash(self.key)


class PipelineScope:
    """The scope of an activity's expressions. If `is_strict` is true, assumed values evaluate to placeholders."""

    def __init__(
        self,
        factory: Factory,
        pipeline: Definition | None,
        bindings: Mapping[Reference, Binding],
        is_strict: bool = False,
    ) -> None:
        self.factory = factory
        self.pipeline = pipeline
        self.bindings = bindings
        self.is_strict = is_strict
        self.provenance = Provenance.LITERAL  # The maximum over all values that have been read.

    def resolve_reference(self, reference: Reference, text: str) -> Json:
        """Return the value of `reference`, or a placeholder that is rendered as `text`."""
        binding = self.bindings.get(reference) or self._get_implicit_binding(reference, text)
        if self.is_strict and binding.provenance is Provenance.ASSUMED:
            return create_unknown(text)
        if binding.provenance > self.provenance:
            self.provenance = binding.provenance
        return binding.value

    def _get_implicit_binding(self, reference: Reference, text: str) -> Binding:
        """Return the binding of a global parameter, library variable or system variable, or else of a placeholder."""
        root, name = reference
        if root == "global":
            return Binding(_get_global_parameter(self.factory, name, text), Provenance.ASSUMED)
        if root == "library" and self.pipeline:
            default = get_value(self.pipeline.properties, "libraryVariables", name, "defaultValue")
            if default is None:
                default = create_unknown(text, Cause.GLOBAL_PARAMETER, name)
            return Binding(_get_global_parameter(self.factory, name, text, default), Provenance.ASSUMED)
        if root == "system" and name == "pipeline" and self.pipeline:
            return Binding(self.pipeline.name, Provenance.LITERAL)
        if root == "system" and name == "datafactory":
            value = self.factory.find_azure_name() or create_unknown(text, Cause.GLOBAL_PARAMETER)
            return Binding(value, Provenance.ASSUMED)
        is_per_run = root == "system" and name in _PER_RUN_SYSTEM_VARIABLES
        kind = PlaceholderKind.TIME if is_per_run else PlaceholderKind.UNKNOWN
        return Binding(intern_placeholder(Placeholder(kind, text)), Provenance.LITERAL)


class DefinitionScope:
    """The scope of a dataset or linked service: `arguments`, and the defaults of its other parameters."""

    def __init__(self, factory: Factory, definition: Definition, arguments: JsonObject) -> None:
        self.factory = factory
        self.definition = definition
        self.arguments = {name.lower(): value for name, value in arguments.items()}

    def resolve_reference(self, reference: Reference, text: str) -> Json:
        """Return the value of `reference`, or a placeholder that is rendered as `text`."""
        root, name = reference
        if root not in ("own", "parameter"):
            return PipelineScope(self.factory, None, {}).resolve_reference(reference, text)
        if name in self.arguments:
            return replace_masks_with_placeholders(self.arguments[name], text)
        return get_parameter_default(self.factory, self.definition, name, text)


def get_parameter_default(factory: Factory, definition: Definition, name: str, text: str) -> Json:
    """Return the default of the parameter `name` (lower case) of `definition`, or a placeholder rendered as `text`."""
    declarations = get_object(definition.properties, "parameters")
    declared_name = next((key for key in declarations if key.lower() == name), name)
    value = evaluate_default_value(factory, declarations.get(declared_name), text)
    return create_unknown(text, Cause.PARAMETER, declared_name, definition.name) if value is None else value


def evaluate_default_value(factory: Factory, declaration: Json, text: str) -> Json:
    """Return the `defaultValue` of `declaration`, converted to its declared type; None if there is none."""
    value = replace_masks_with_placeholders(get_value(declaration, "defaultValue"), text)
    if isinstance(value, str):
        # Whether or not ADF evaluates an expression in a default, its source text is not a table name or a path.
        value = evaluate_json(value, PipelineScope(factory, None, {}))
    return convert_to_declared_type(value, get_text(declaration, "type"))


def _get_global_parameter(factory: Factory, name: str, text: str, default: Json = None) -> Json:
    """Return the global parameter `name`, else `default`, else a placeholder. An empty `name` selects all of them."""
    value = get_value(factory.global_parameters, name) if name else factory.global_parameters
    if value is None:
        value = default
    if value is None:
        return create_unknown(text, Cause.GLOBAL_PARAMETER, text.rpartition(".")[2])
    return replace_masks_with_placeholders(value, text)


def replace_masks_with_placeholders(value: Json, text: str) -> Json:
    """Return `value` with each credential mask replaced by a placeholder that is rendered as `text`.

    A redacted credential is an unknown value, not a string of asterisks. A SecureString is unwrapped first.
    """
    if isinstance(value, dict) and get_text(value, "type").lower() == "securestring":
        value = get_value(value, "value")
    if isinstance(value, str) and MASK in value:
        return value.replace(MASK, create_unknown(text, Cause.SECRET))
    return value


def convert_to_declared_type(value: Json, declared_type: str) -> Json:
    """Convert the string `value` to a parameter's `declared_type`, as ADF does; return it unchanged if that fails."""
    python_type = _PYTHON_TYPES.get(declared_type.lower())
    if python_type is None or not isinstance(value, str):
        return value
    try:
        return msgspec.json.decode(value.lower() if python_type is bool else value, type=python_type)
    except ValueError, RecursionError:
        return value
