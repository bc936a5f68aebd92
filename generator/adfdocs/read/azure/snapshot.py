"""Snapshots: crawled factories stored as git-mode directories, plus files for the data that git mode cannot store."""

import re
from collections.abc import Callable
from pathlib import Path

import msgspec

from adfdocs.model.catalog import Finding
from adfdocs.model.definitions import Definition, DefinitionKind, Factory, Sources
from adfdocs.model.errors import AdfdocsError
from adfdocs.model.findings import FINDING_RULES, create_finding
from adfdocs.model.json import Json, JsonObject, get_value
from adfdocs.model.page_urls import build_file_name
from adfdocs.model.runs import PipelineRun
from adfdocs.read.decoding import UnreadableContentError, parse_json, read_bytes

SNAPSHOT_FORMAT_VERSION = 1
SNAPSHOT_MARKER_FILE = ".adfdocs-snapshot"
CRAWL_FILE = "crawl.json"
RUNS_FILE = "runs.json"

# The directory of each kind in ADF's git mode. With an `s` appended, it is the collection name in Azure's API.
DIRECTORY_NAMES = frozendict(
    {
        DefinitionKind.PIPELINE: "pipeline",
        DefinitionKind.DATASET: "dataset",
        DefinitionKind.DATAFLOW: "dataflow",
        DefinitionKind.LINKED_SERVICE: "linkedService",
        DefinitionKind.TRIGGER: "trigger",
        DefinitionKind.INTEGRATION_RUNTIME: "integrationRuntime",
    }
)

_FACTORY_RESOURCE_TYPE = "Microsoft.DataFactory/factories"
_PORTABLE_FILE_NAME = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)\w([\w -]{0,62}\w)?", re.A | re.I)
_PARAMETER_TYPE_NAMES = frozendict({bool: "bool", int: "int", float: "float", list: "array", dict: "object"})

# Returns the content of the named file in a factory's directory, or None if the file does not exist.
type FileLoader = Callable[[str], bytes | None]


class _CrawlMetadata(msgspec.Struct, omit_defaults=True):
    """The content of `CRAWL_FILE`. The field names are part of the snapshot format."""

    format: int
    # The JSON paths of redacted credentials, by definition. A mask alone does not prove that one was there.
    secrets: dict[str, list[str]] = {}
    partial: bool = False  # ADF Studio folders were excluded, so references may have no target.
    findings: list[tuple[str, str]] = []  # The code and message of each finding about the factory itself.


def write_snapshot(sources: Sources, output_directory: Path) -> None:
    """Write the factories of `sources` to the empty `output_directory`. Their run history must already be pruned."""
    for factory in sources.factories:
        root = output_directory / _get_portable_name(factory.name)
        if root.exists():
            root = output_directory / build_file_name(factory.name, factory.uri)
        _write_json(root / "factory" / f"{_get_portable_name(factory.name)}.json", _build_factory_resource(factory))
        secret_paths = {}
        for definition in factory.definitions.values():
            directory_name = DIRECTORY_NAMES[definition.kind]
            resource = {
                "name": definition.name,
                "type": f"{_FACTORY_RESOURCE_TYPE}/{directory_name}s",
                "properties": definition.properties,
            }
            _write_json(root / directory_name / f"{_get_portable_name(definition.name)}.json", resource)
            if definition.secret_paths:
                secret_paths[_get_definition_key(definition)] = definition.secret_paths
        metadata = _CrawlMetadata(
            format=SNAPSHOT_FORMAT_VERSION,
            secrets=dict(sorted(secret_paths.items())),
            partial=not factory.is_complete,
            findings=[(finding.code, finding.message) for finding in sources.findings if finding.uri == factory.uri],
        )
        _write_json(root / CRAWL_FILE, metadata)
        if factory.runs:
            (root / RUNS_FILE).write_bytes(b"[\n" + b",\n".join(map(msgspec.json.encode, factory.runs)) + b"\n]\n")


def restore_snapshot_data(factory: Factory, root: Path, load_file: FileLoader | None = None) -> list[Finding]:
    """Add the crawl metadata and run history in the directory `root` to `factory`, which was read from there.

    Return the stored findings and one for each unreadable file. Do nothing if `root` is not a snapshot.
    `load_file` replaces reading from the file system.
    """
    load_file = load_file or _create_file_loader(root)
    try:
        document = parse_json(load_file(CRAWL_FILE) or b"{}")
        version = get_value(document, "format")
        if type(version) is not int:
            return []
        if version > SNAPSHOT_FORMAT_VERSION:
            raise AdfdocsError(
                f"The snapshot {root} has format version {version}, but this release supports up to "
                f"{SNAPSHOT_FORMAT_VERSION}. Upgrade adfdocs."
            )
        metadata = _convert_json(document, _CrawlMetadata)
    except UnreadableContentError as error:
        return [_create_unreadable_finding(error, factory, CRAWL_FILE)]
    if metadata.partial:
        factory.is_complete = False
    for definition in factory.definitions.values():
        definition.secret_paths = definition.secret_paths or metadata.secrets.get(_get_definition_key(definition), [])
    findings = [
        create_finding(code, message, uri=factory.uri) for code, message in metadata.findings if code in FINDING_RULES
    ]
    try:
        factory.runs = read_runs(root, load_file)
    except UnreadableContentError as error:
        findings.append(_create_unreadable_finding(error, factory, RUNS_FILE))
    return findings


def read_runs(root: Path, load_file: FileLoader | None = None) -> list[PipelineRun]:
    """Return the runs stored in the factory directory `root`; an empty list if it has no `RUNS_FILE`."""
    load_file = load_file or _create_file_loader(root)
    content = load_file(RUNS_FILE)
    return [] if content is None else _convert_json(parse_json(content), list[PipelineRun])


def _create_file_loader(root: Path) -> FileLoader:
    return lambda file_name: read_bytes(root / file_name) if (root / file_name).is_file() else None


def _convert_json[T](document: Json, target_type: type[T]) -> T:
    try:
        return msgspec.convert(document, target_type)
    except msgspec.ValidationError as error:
        raise UnreadableContentError(f"it does not match the format that `adfdocs crawl` writes ({error})") from error


def _create_unreadable_finding(error: UnreadableContentError, factory: Factory, file_name: str) -> Finding:
    file = f"{factory.root or factory.name}/{file_name}"
    return create_finding(
        "unreadable-file", error.format_message(file), file=file, line=error.line, fix="Crawl the factory again."
    )


def _get_definition_key(definition: Definition) -> str:
    """Return the key of `definition` in `_CrawlMetadata.secrets`."""
    return f"{DIRECTORY_NAMES[definition.kind]}/{definition.name}"


def _get_portable_name(name: str) -> str:
    """Return `name` if every file system accepts it, and otherwise a simplified name with a hash."""
    return name if _PORTABLE_FILE_NAME.fullmatch(name) else build_file_name(name, name.lower())


def _build_factory_resource(factory: Factory) -> JsonObject:
    """Return the JSON of the resource of `factory` itself, as git mode stores it under `factory/`."""
    properties = dict(factory.properties)
    top_level_fields: JsonObject = {key: properties.pop(key) for key in ("location", "tags") if key in properties}
    properties["globalParameters"] = {
        name: {"type": _PARAMETER_TYPE_NAMES.get(type(value), "string"), "value": value}
        for name, value in sorted(factory.global_parameters.items())
    }
    return {
        "name": factory.name,
        "id": factory.native_id,
        "type": _FACTORY_RESOURCE_TYPE,
        **top_level_fields,
        "properties": properties,
    }


def _write_json(file: Path, value: object) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
