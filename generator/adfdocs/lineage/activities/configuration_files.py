"""Look-up of the configuration files among the inputs that a notebook lists or reads."""

import posixpath
import re
from collections import defaultdict

from adfdocs.lineage.activities.code_index import CodeIndex, CodeMatch
from adfdocs.lineage.context.resolution import ResolutionContext
from adfdocs.model.definitions import Factory
from adfdocs.model.placeholders import has_placeholders

_URL_PREFIX = re.compile(r"\w+://(?:([^@/]*)@)?[^/]*")
# Unrelated files often have these names, so the name alone does not identify a file.
_GENERIC_NAME = re.compile(
    r"(?:conf(?:ig(?:uration)?)?|settings|param(?:eter)?s|schema|metadata|manifest|model|data|package|index)\.\w+", re.I
)


class ConfigurationDirectories:
    """The directories among the inputs that contain configuration files."""

    def __init__(self, resolution: ResolutionContext) -> None:
        # The file names in each directory, by the directory's lower-case name and then by its lower-case path.
        self._file_names: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for code_file in resolution.sources.code:
            if code_file.language == "configuration":
                directory, name = posixpath.split(code_file.file)
                self._file_names[posixpath.basename(directory).lower()][f"/{directory.lower()}"].append(name)

    def list_file_names(self, url: str) -> list[str]:
        """Return the files of the only directory whose path ends in the whole path of `url` below its container.

        That path must have at least two segments, because unrelated directories often share one name.
        """
        url_prefix = _URL_PREFIX.match(url)
        segments = [segment for segment in url[url_prefix.end() :].lower().split("/") if segment] if url_prefix else []
        if len(segments) < 2:
            return []
        suffix = "/" + "/".join(segments)
        matches = [names for path, names in self._file_names.get(segments[-1], {}).items() if path.endswith(suffix)]
        return matches[0] if len(matches) == 1 else []


def find_configuration_file(code_index: CodeIndex, path: str, factory: Factory, caller_path: str) -> CodeMatch | None:
    """Return the JSON or YAML file that the notebook at `caller_path` reads as `path`, if exactly one fits."""
    if not path.lower().endswith((".json", ".yml", ".yaml")):
        return None
    if url_prefix := _URL_PREFIX.match(path):  # A repository may have a directory for each container.
        path = f"/{url_prefix[1] or ''}{path[url_prefix.end() :]}"
    directory, name = posixpath.split(path)
    if has_placeholders(posixpath.basename(directory) + name):
        return None
    if not directory or directory.startswith("."):
        code_match = code_index.find_by_path("configuration", f"./{path}", factory, caller_path)
        expected_path = posixpath.normpath(posixpath.join(posixpath.dirname(caller_path), path))
        return code_match if code_match and code_match.code_file.file.lower() == expected_path.lower() else None
    code_match = code_index.find_by_path("configuration", path, factory, caller_path)
    if code_match and code_match.is_inferred:
        is_unique = len({file.text for file in code_index.find_by_name("configuration", name)}) == 1
        return code_match if is_unique and not _GENERIC_NAME.fullmatch(name) else None
    return code_match
