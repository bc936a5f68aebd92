"""Fragments: the resources of a factory from one directory, template or crawl, before merging and naming."""

import re
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from adfdocs.model.catalog import Finding
from adfdocs.model.definitions import Definition, DefinitionKind, Factory
from adfdocs.model.json import JsonObject, get_object, get_text, get_value
from adfdocs.read.resources import (
    DATABASE,
    FACTORY,
    GLOBALS,
    NOTEBOOK,
    SCRIPT,
    UNSUPPORTED_KINDS,
    Resource,
    create_unsupported_finding,
)

_FACTORY_ID = re.compile(
    r"/subscriptions/([\w-]+)/resourcegroups/[^/]+/providers/"
    r"microsoft\.(?:datafactory/(?:data)?factories|synapse/workspaces)/([^/]+)",
    re.I,
)


class InputForm(IntEnum):
    """The origin of a fragment. If two fragments define the same resource, the lower value takes precedence."""

    GIT = 0
    LOOSE = 1
    LIVE = 2
    TEMPLATE = 3


class FactoryId(NamedTuple):
    arm_id: str
    subscription: str
    name: str


@dataclass(slots=True, eq=False)
class Fragment:
    path: str  # The absolute path of its directory or template.
    form: InputForm
    factory: Factory
    findings: list[Finding] = field(default_factory=list)
    # For each duplicate name: the retained definition, and the file of the discarded one.
    duplicates: list[tuple[Definition, str | None]] = field(default_factory=list)
    code_resources: list[Resource] = field(default_factory=list)  # Unparsed notebooks, scripts and lake databases.
    factory_resources: list[Resource] = field(default_factory=list)  # Of kind `FACTORY`; the first is the default.
    superseded_code_resources: list[Resource] = field(default_factory=list)  # Only searched for credentials.
    _applied_factory_resource: Resource | None = None

    def set_name(self, name: str) -> None:
        """Set the factory's Azure name, and apply the factory resource called `name` if there is one.

        A directory that has been connected to several factories contains a factory resource for each.
        """
        self.factory.name = name
        self.factory.has_azure_name = True
        for resource in self.factory_resources[1:]:
            if resource.name.lower() == name.lower():
                self.factory.global_parameters = {}
                self._apply_factory_resource(resource)

    def add_resources(self, resources: list[Resource]) -> None:
        """Add `resources`. Among duplicates, the one whose file name matches its resource name is retained."""
        for resource in sorted(resources, key=_get_precedence_key):
            self._add_resource(resource)
        self._apply_factory_id(resources)

    def _apply_factory_id(self, resources: list[Resource]) -> None:
        """Set the factory's ARM ID, subscription and name if the IDs of `resources` identify exactly one factory."""
        factory = self.factory
        unique_ids = {
            factory_id.arm_id.lower(): factory_id for factory_id in map(parse_factory_id, resources) if factory_id
        }
        candidates = list(unique_ids.values())
        if factory.has_azure_name:  # A resource that was copied from another factory still has that factory's ID.
            candidates = [candidate for candidate in candidates if candidate.name.lower() == factory.name.lower()]
        if len(candidates) == 1:
            factory.native_id = candidates[0].arm_id
            factory.subscription = candidates[0].subscription
            self.set_name(factory.name if factory.has_azure_name else candidates[0].name)

    def _add_resource(self, resource: Resource) -> None:
        factory = self.factory
        if "synapse" in get_text(resource.body, "type").lower():
            factory.flavour = "synapse"
        if isinstance(resource.kind, DefinitionKind):
            definition = Definition(resource.kind, resource.name, resource.properties, resource.file.display_path)
            retained = factory.definitions.setdefault((resource.kind, resource.name.lower()), definition)
            if retained is not definition:
                self.duplicates.append((retained, definition.file))
                factory.superseded.append(Factory("", definitions={(resource.kind, resource.name.lower()): definition}))
        elif resource.kind == FACTORY:
            self.factory_resources.append(resource)
            if len(self.factory_resources) == 1:
                self._apply_factory_resource(resource)
        elif resource.kind == GLOBALS:
            self.add_global_parameters(resource.properties)
        elif resource.kind in (NOTEBOOK, SCRIPT, DATABASE):
            self.code_resources.append(resource)
        elif resource.kind in UNSUPPORTED_KINDS:
            self.findings.append(
                create_unsupported_finding(resource.kind, resource.name, file=resource.file.display_path)
            )

    def add_global_parameters(self, declarations: JsonObject) -> None:
        """Add the values in `declarations` to the factory, without overwriting existing global parameters."""
        for name, declaration in declarations.items():
            # A SecureString keeps its wrapper object, by which redaction recognises it.
            is_secure = get_text(declaration, "type").lower() == "securestring"
            value = declaration if is_secure else get_value(declaration, "value")
            self.factory.global_parameters.setdefault(name, value)

    def list_unused_factory_resources(self) -> list[Factory]:
        """Return the properties and global parameters of each factory resource that was not applied."""
        factories = []
        for resource in self.factory_resources:
            if resource is not self._applied_factory_resource:
                fragment = Fragment(self.path, self.form, Factory("", root=resource.file.display_path))
                fragment._apply_factory_resource(resource)
                factories.append(fragment.factory)
        return factories

    def _apply_factory_resource(self, resource: Resource) -> None:
        self._applied_factory_resource = resource
        if resource.name and not self.factory.has_azure_name:
            self.set_name(resource.name)
        self.add_global_parameters(get_object(resource.properties, "globalParameters"))
        properties = {key: value for key, value in resource.properties.items() if key.lower() != "globalparameters"}
        envelope = {key: value for key in ("location", "tags") if (value := get_value(resource.body, key))}
        self.factory.properties = properties | envelope


def _get_precedence_key(resource: Resource) -> tuple[bool, str]:
    return resource.name.lower() != resource.file.stem.lower(), resource.file.display_path


def parse_factory_id(resource: Resource) -> FactoryId | None:
    """Return the factory part of the ARM ID of `resource`, or None if it has no such ID."""
    match = _FACTORY_ID.match(get_text(resource.body, "id"))
    return FactoryId(match[0], match[1], match[2]) if match else None
