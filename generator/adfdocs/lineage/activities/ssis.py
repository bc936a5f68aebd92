"""The Execute SSIS Package activity. Its package is among the inputs or embedded, and it may override values."""

import base64
import re
import zlib

from adfdocs.lineage.activities.code_index import CodeMatch, find_code_file, record_code_effects, report_parse_error
from adfdocs.lineage.context.activity import ActivityContext
from adfdocs.model import limits
from adfdocs.model.definitions import CodeFile
from adfdocs.model.errors import ParseError
from adfdocs.model.json import Json, get_object, get_objects, get_text, get_value
from adfdocs.model.placeholders import Cause, create_unknown
lazy from adfdocs.languages.ssis.package import PackageOverrides
lazy from adfdocs.languages.ssis.tasks import interpret_package
lazy from adfdocs.lineage.activities.ssis_host import PackageCache, SsisHost

_VARIABLE_PATH_PATTERN = re.compile(r"\.Variables\[([^\]]*)\]\.(?:Properties\[Value\]|Value)$", re.I)
_MANAGER_PATH_PATTERN = re.compile(r"\.Connections\[([^\]]*)\]\.(?:Properties\[)?(\w+)\]?$", re.I)
_GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS


def resolve_ssis_package(context: ActivityContext) -> None:
    package_location = get_value(context.type_properties, "packageLocation")
    location_properties = get_object(package_location, "typeProperties")
    raw_name = get_value(package_location, "packagePath") or get_value(location_properties, "packageName") or ""
    name = context.evaluate_text(raw_name)
    code_match: CodeMatch | None
    if embedded_package := _decode_embedded_package(context, name, location_properties):
        code_match = CodeMatch(embedded_package, False)
    else:
        code_match = find_code_file(context, "ssis", "SSIS package", name)
    if code_match is None:
        return
    try:
        package = context.resolution.get_service(PackageCache).parse_file(code_match.code_file)
    except ParseError as error:
        report_parse_error(context, code_match.code_file, error)
        return

    embedded_children = []
    for entry in get_objects(location_properties, "childPackages"):
        child_name = get_text(entry, "packageName") or get_text(entry, "packagePath")
        if child_package := _decode_embedded_package(context, child_name, entry):
            embedded_children.append(child_package)
    host = SsisHost(context, embedded_children)
    effects = interpret_package(package, host, _build_overrides(context))
    record_code_effects(context, code_match, effects, host.sql_interpreters)


def _decode_embedded_package(context: ActivityContext, name: str, parent: Json) -> CodeFile | None:
    """Return the `packageContent` of `parent` as a code file, or None if it is missing or cannot be decoded.

    The content is XML, which ADF Studio compresses with gzip and encodes as base64.
    """
    text = get_text(parent, "packageContent")
    if not text:
        return None
    if not text.lstrip("\ufeff \r\n").startswith("<"):
        try:
            content = zlib.decompressobj(_GZIP_WINDOW_BITS).decompress(base64.b64decode(text), limits.MAX_FILE_BYTES)
            text = content.decode("utf-8-sig")
        except ValueError, zlib.error:
            return None
    return CodeFile("ssis", name.removesuffix(".dtsx") or context.name, context.owner.file or "", text)


def _build_overrides(context: ActivityContext) -> PackageOverrides:
    """Return the parameters, variables and connection manager properties that the activity overrides."""
    type_properties = context.type_properties
    project_managers = _evaluate_manager_overrides(context, "projectConnectionManagers")
    package_managers = _evaluate_manager_overrides(context, "packageConnectionManagers")
    configuration_path = get_value(type_properties, "packageLocation", "typeProperties", "configurationPath")
    has_external_configuration = bool(configuration_path or get_value(type_properties, "environmentPath"))
    overrides = PackageOverrides({}, project_managers | package_managers, project_managers, has_external_configuration)
    for namespace in ("package", "project"):
        for name, entry in get_object(type_properties, f"{namespace}Parameters").items():
            overrides.values[f"${namespace}::{name.lower()}"] = _evaluate_override(context, entry)
    for property_path, entry in get_object(type_properties, "propertyOverrides").items():
        if match := _VARIABLE_PATH_PATTERN.search(property_path):
            variable_name = match[1] if "::" in match[1] else f"User::{match[1]}"
            overrides.values[variable_name.lower()] = _evaluate_override(context, entry)
        elif match := _MANAGER_PATH_PATTERN.search(property_path):
            manager_name, property_name = match[1].lower(), match[2].lower()
            overrides.managers.setdefault(manager_name, {})[property_name] = _evaluate_override(context, entry)
    return overrides


def _evaluate_manager_overrides(context: ActivityContext, key: str) -> dict[str, dict[str, str]]:
    """Return the values under `key` of the activity, by lower-case connection manager name and property name."""
    return {
        manager_name.lower(): {name.lower(): _evaluate_override(context, entry) for name, entry in properties.items()}
        for manager_name, properties in get_object(context.type_properties, key).items()
        if isinstance(properties, dict)
    }


def _evaluate_override(context: ActivityContext, entry: Json) -> str:
    """Return the value of `entry` as text, or a placeholder if it refers to a Key Vault secret."""
    raw_value = get_value(entry, "value")
    if secret_name := get_text(entry, "secretName") or get_text(raw_value, "secretName"):
        return create_unknown(secret_name, Cause.SECRET, secret_name)
    if get_text(raw_value, "type") == "SecureString":
        raw_value = get_value(raw_value, "value")
    return context.evaluate_text(raw_value)
