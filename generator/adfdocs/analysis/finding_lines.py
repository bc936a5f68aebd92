"""Line numbers for findings, determined by searching a resource's file for its name."""

import json
import re
from functools import cache, lru_cache, partial
from pathlib import Path

from msgspec.structs import replace

from adfdocs.model.catalog import Catalog, Finding, Resource
from adfdocs.read.decoding import UnreadableContentError, decode_text, read_bytes

_NAME_PROPERTY_PATTERN = re.compile(r'"name"\s*:\s*"((?:[^"\\\n]|\\.)*+)"', re.I)
_STRING_OR_BRACE_PATTERN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}]')
# These keys distinguish an activity from a user property or a mapped column of the same name.
_ACTIVITY_KEY_PATTERN = re.compile(r'"(?:typeProperties|dependsOn)"\s*:', re.I)


def find_repository_root(directory: Path) -> Path:
    """Return the root of the git repository that contains `directory`, or else the working directory."""
    directory = directory.resolve()
    return next((path for path in (directory, *directory.parents) if (path / ".git").exists()), Path.cwd())


def locate_findings(catalog: Catalog, base_directory: Path, root_directory: Path) -> list[Finding]:
    """Return the findings of `catalog` with their files and line numbers filled in.

    The paths in `catalog` are relative to `base_directory`; the returned ones are relative to `root_directory`.
    """
    load_file = lru_cache(maxsize=64)(lambda file: _SourceFile(base_directory / file))
    rebase_path = cache(partial(_rebase_path, base_directory, root_directory.resolve()))
    findings = []
    for finding in catalog.findings:
        resource = catalog.resources.get(finding.uri or "")
        parent = catalog.resources.get(resource.parent or "") if resource else None
        file = finding.file or (resource and resource.file) or (parent and parent.file) or None
        line = finding.line or None
        if line is None and file and resource:
            line = load_file(file).find_line_number(resource, parent)
        findings.append(replace(finding, file=rebase_path(file) if file else None, line=line))
    return findings


def _rebase_path(base_directory: Path, root_directory: Path, file: str) -> str:
    """Return `file` relative to `root_directory`, or as an absolute path if it is outside. A URL is unchanged."""
    if "://" in file:
        return file
    path = (base_directory / file).resolve()
    return (path.relative_to(root_directory) if path.is_relative_to(root_directory) else path).as_posix()


class _SourceFile:
    """The text of a file, with the offsets of its `name` properties."""

    def __init__(self, path: Path) -> None:
        try:
            self._text = decode_text(read_bytes(path))
        except UnreadableContentError:  # The file is in a zip archive or in Azure.
            self._text = ""
        self._offsets_by_name: dict[str, list[int]] = {}
        for match in _NAME_PROPERTY_PATTERN.finditer(self._text):
            self._offsets_by_name.setdefault(_parse_resource_name(match[1]), []).append(match.start())

    def find_line_number(self, resource: Resource, parent: Resource | None) -> int | None:
        """Return the 1-based line that defines `resource`, or else the first that mentions its name, or None."""
        offsets = self._offsets_by_name.get(resource.name.lower())
        if not offsets:
            mention = re.search(rf"(?<!\w){re.escape(resource.name)}(?!\w)", self._text, re.I)
            if mention is None:
                return None
            offset = mention.start()
        elif resource.type == "adf_activity" and parent:
            # In an ARM template, other pipelines may have activities of the same name, so search from `parent`.
            parent_offset = self._offsets_by_name.get(parent.name.lower(), [0])[0]
            offsets = sorted(offsets, key=lambda offset: (offset <= parent_offset, offset))
            offset = next(filter(self._is_activity_name, offsets), offsets[0])
        else:
            offset = offsets[0]
        return self._text.count("\n", 0, offset) + 1

    def _is_activity_name(self, offset: int) -> bool:
        """Return whether an activity's key follows the `name` property at `offset` in the same JSON object."""
        depth = 0
        for token in _STRING_OR_BRACE_PATTERN.finditer(self._text, offset):
            if token[0] == "{":
                depth += 1
            elif token[0] == "}":
                depth -= 1
            if depth < 0:
                break
            if depth == 0 and _ACTIVITY_KEY_PATTERN.match(self._text, token.start()):
                return True
        return False


def _parse_resource_name(raw_name: str) -> str:
    """Return the lower-case resource name in `raw_name`, the undecoded content of a JSON string.

    `Load`, `acme/Load` and `[concat(parameters('factoryName'), '/Load')]` all give `load`.
    """
    if "\\" in raw_name:
        try:
            raw_name = json.loads(f'"{raw_name}"')
        except ValueError:
            return ""
    return raw_name.removesuffix("')]").rpartition("/")[2].lower()
