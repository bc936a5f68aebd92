"""The `Build` items of a SQL project, which select the files that it compiles."""

from fnmatch import fnmatchcase
from urllib.parse import unquote
from xml.etree.ElementTree import Element


class BuildItems:
    """The `Include` and `Remove` paths of the project `root`. The last one that matches a file applies."""

    def __init__(self, root: Element) -> None:
        # The position of each rule and whether it includes, by lower-case path or pattern.
        self._rules: dict[str, tuple[int, bool]] = {}
        for position, item in enumerate(root.iterfind(".//{*}Build")):
            for path in (item.get("Include") or item.get("Remove", "")).split(";"):
                normalised_path = unquote(path.strip()).replace("\\", "/").removeprefix("./").lower()
                self._rules[normalised_path] = position, "Include" in item.attrib
        self._patterns = [path for path in self._rules if "*" in path or "?" in path]
        is_sdk_style = "Sdk" in root.attrib or root.find("{*}Sdk") is not None
        self._is_built_by_default = is_sdk_style or not any(is_included for _, is_included in self._rules.values())

    def is_built(self, relative_path: str) -> bool:
        """Return whether the project compiles the file at `relative_path` below its directory."""
        path = relative_path.lower()
        keys = [path, *(pattern for pattern in self._patterns if _is_matching_path(path, pattern))]
        return max(self._rules.get(key, (-1, self._is_built_by_default)) for key in keys)[1]


def _is_matching_path(path: str, pattern: str) -> bool:
    """Return whether `path` matches the MSBuild `pattern`, in which only `**` spans directories."""
    if "**" not in pattern and pattern.count("/") != path.count("/"):
        return False
    return fnmatchcase(path, pattern.replace("**/", "*").replace("[", "[[]"))
