"""Look-up of the code file that an activity refers to, and recording of that code's effects."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote

from adfdocs.languages.effects import Effects
from adfdocs.lineage.context.activity import ActivityContext
from adfdocs.lineage.context.config_snippets import format_lineage_snippet
from adfdocs.lineage.context.resolution import ResolutionContext
from adfdocs.model.definitions import CodeFile, DefinitionKind, Factory, NotebookPlatform, iter_activities
from adfdocs.model.errors import ParseError
from adfdocs.model.json import get_objects, get_text
from adfdocs.model.placeholders import find_placeholders, has_placeholders, render_placeholders
from adfdocs.support.algorithms import get_common_prefix_length
from adfdocs.support.paths import select_nearest
lazy from adfdocs.languages.sql.interpreter import SqlInterpreter

_CODE_SUFFIX_PATTERN = re.compile(
    r"(?:\.notebook/notebook-content)?\.(?:py|python|ipynb|scala|sql|r|json|dtsx|hql|hive|q)$"
)
_PLATFORMS_BY_ACTIVITY_TYPE: frozendict[str, NotebookPlatform] = frozendict(
    databricksnotebook="databricks",
    databrickssparkpython="databricks",
    synapsenotebook="synapse",
    tridentnotebook="fabric",
)


class CodeMatch(NamedTuple):
    code_file: CodeFile
    is_inferred: bool  # Whether only the file name matches the requested path, and not the directory.


def split_code_path(path: str) -> list[str]:
    """Return the lower-case, URL-decoded segments of `path`, without a code file's extension or a `.dbc` archive."""
    normalised_path = _CODE_SUFFIX_PATTERN.sub("", unquote(path).replace("\\", "/").strip().lower())
    return [segment for segment in normalised_path.split("/") if segment not in ("", ".") and segment[-4:] != ".dbc"]


def get_notebook_platform(context: ActivityContext) -> NotebookPlatform | None:
    """Return the platform on which the activity runs notebooks; None if it has no notebook format of its own."""
    return _PLATFORMS_BY_ACTIVITY_TYPE.get(get_text(context.activity, "type").lower())


class CodeIndex:
    """An index of the code files among the inputs.

    A deployed path and a repository path have different prefixes, so paths are compared by their suffixes.
    """

    def __init__(self, resolution: ResolutionContext) -> None:
        self._matched_code_files = resolution.matched_code_files
        self._files_by_name: defaultdict[tuple[str, str], list[CodeFile]] = defaultdict(list)  # With the language.
        self._workspace_files: dict[tuple[Factory, str, str], CodeFile] = {}  # By factory, language and name.
        # The segments of each directory that contains code, by language and directory name.
        self._directories_by_name: defaultdict[tuple[str, str], set[tuple[str, ...]]] = defaultdict(set)
        for code_file in resolution.sources.code:
            segments = split_code_path(code_file.file)
            # A directory of modules that are only imported is no evidence of where an activity's files are deployed.
            is_module = code_file.file.endswith(".py") and not code_file.platforms
            if len(segments) > 1 and not (
                is_module and tuple(segments[-2:]) not in resolution.get_service(_list_python_paths)
            ):
                self._directories_by_name[code_file.language, segments[-2]].add(tuple(segments[:-1]))
            for name in {code_file.name.lower(), *segments[-1:]}:
                self._files_by_name[code_file.language, name].append(code_file)
        for factory in resolution.sources.factories:
            for code_file in factory.code:
                self._workspace_files[factory, code_file.language, code_file.name.lower()] = code_file

    def find_by_name(self, language: str, name: str, platform: NotebookPlatform | None = None) -> list[CodeFile]:
        """Return the files called `name`, except those that were written for a platform other than `platform`."""
        return [file for file in self._files_by_name.get((language, name.lower()), ()) if file.can_run_on(platform)]

    def find_by_path(
        self,
        language: str,
        path: str,
        factory: Factory,
        caller_path: str = "",
        platform: NotebookPlatform | None = None,
    ) -> CodeMatch | None:
        """Return the file whose path shares the longest suffix with `path`, or None if there is no unique one.

        `caller_path` is the file of the calling code, against which a relative `path` is resolved. Among equally
        long suffixes, the file nearest to `caller_path`, or else to `factory`, is preferred.
        """
        code_match = self._match_path(language, path, factory, caller_path, platform)
        if code_match and language != "configuration":
            entry = render_placeholders(path), code_match.code_file.file
            self._matched_code_files.setdefault(factory.uri, set()).add(entry)
        return code_match

    def _match_path(
        self, language: str, path: str, factory: Factory, caller_path: str, platform: NotebookPlatform | None
    ) -> CodeMatch | None:
        if path.startswith("."):
            path = posixpath.normpath(f"{posixpath.dirname(caller_path)}/{path}")
        requested_segments = split_code_path(path)
        if not requested_segments:
            return None
        *requested_directories, name = requested_segments
        workspace_file = self._workspace_files.get((factory, language, name))
        if workspace_file and workspace_file.can_run_on(platform):
            return CodeMatch(workspace_file, False)

        caller_segments = split_code_path(caller_path or factory.root or "")
        files_by_rank = defaultdict(list)
        for code_file in self.find_by_name(language, name, platform):
            if code_file.file.lower().endswith((".conmgr", ".params")):
                continue
            segments = split_code_path(code_file.file)
            shared_directory_count = get_common_prefix_length(segments[-2::-1], requested_directories[::-1])
            proximity = get_common_prefix_length(segments, caller_segments)
            files_by_rank[shared_directory_count, proximity].append(code_file)
        if not files_by_rank:
            return None
        shared_directory_count, proximity = max(files_by_rank)
        best_file = _select_unique_file(files_by_rank[shared_directory_count, proximity])
        if best_file is None:
            return None
        is_name_only_match = bool(requested_directories) and shared_directory_count == 0
        if is_name_only_match and any(
            get_common_prefix_length(directory, caller_segments) >= proximity
            for directory in self._directories_by_name.get((language, requested_directories[-1]), ())
        ):
            return None  # The requested directory is among the inputs, at least as near, and does not contain the file.
        return CodeMatch(best_file, is_name_only_match)

    def find_module(self, name: str, caller_path: str, platform: NotebookPlatform | None) -> CodeFile | None:
        """Return the `.py` file that the code at `caller_path` imports as `name`, or None if there is no unique one.

        For an absolute `name`, the result is the nearest file whose path ends in it.
        """
        name_parts = [part for part in name.lower().split(".") if part]
        relative_level = len(name) - len(name.lstrip("."))
        if relative_level:
            name_parts = split_code_path(caller_path)[:-relative_level] + name_parts
        candidates = []
        for suffix in ([*name_parts, "__init__"], name_parts):
            for code_file in self.find_by_name("notebook", "".join(suffix[-1:]), platform):
                segments = split_code_path(code_file.file)
                is_importable = code_file.file.lower().endswith(".py") and code_file.file != caller_path
                if is_importable and (segments if relative_level else segments[-len(suffix) :]) == suffix:
                    candidates.append(code_file)
        candidates = select_nearest(candidates, caller_path, lambda code_file: code_file.file)
        min_depth = min((len(split_code_path(code_file.file)) for code_file in candidates), default=0)
        return _select_unique_file([file for file in candidates if len(split_code_path(file.file)) == min_depth])


def _list_python_paths(resolution: ResolutionContext) -> set[tuple[str, ...]]:
    """Return the last two segments of each literal path by which an activity runs a notebook or a Python file."""
    return {
        tuple(split_code_path(get_text(activity, "typeProperties", key))[-2:])
        for factory in resolution.sources.factories
        for pipeline in factory.list_definitions(DefinitionKind.PIPELINE)
        for activity in iter_activities(get_objects(pipeline.properties, "activities"))
        for key in ("pythonFile", "entryFilePath", "notebookPath")
    }


def _select_unique_file(code_files: list[CodeFile]) -> CodeFile | None:
    """Return one of `code_files` if they have the same content. A source file overrides its copy in an archive."""
    code_files = [code_file for code_file in code_files if ".dbc/" not in code_file.file.lower()] or code_files
    return code_files[0] if len({code_file.text for code_file in code_files}) == 1 else None


def find_code_file(context: ActivityContext, language: str, description: str, path: str) -> CodeMatch | None:
    """Return the code file at `path`, or report a finding that calls it `description` and return None."""
    code_index = context.resolution.get_service(CodeIndex)
    platform = get_notebook_platform(context)
    if code_match := code_index.find_by_path(language, path, context.factory, platform=platform):
        return code_match
    name = "".join(split_code_path(path)[-1:])
    if has_placeholders(name):
        context.report_unknown_value(f"The {description} to run", find_placeholders(path))
    if candidates := code_index.find_by_name(language, name, platform):
        candidate_paths = ", ".join(candidate.file for candidate in candidates[:3])
        reason = f"could not be matched to exactly one file (candidates: {candidate_paths})"
    elif has_placeholders(name):
        reason = "is known only at run time"
    else:
        reason = "is not among the inputs"
    message = f"The {description} `{path}` {reason}." if path else f"The activity specifies no {description}."
    _report_with_snippet(context, "opaque-code", message)
    return None


def report_parse_error(context: ActivityContext, code_file: CodeFile, error: ParseError) -> None:
    message = f"`{code_file.name}` could not be parsed: {error.reason}."
    _report_with_snippet(context, "unparsed-code", message, code_file.file, error.line)


def _report_with_snippet(
    context: ActivityContext, code: str, message: str, file: str | None = None, line: int | None = None
) -> None:
    """Report a finding that suggests a `lineage` entry for the activity."""
    context.report_finding(
        code, message, file=file, line=line, settings=format_lineage_snippet(context.owner.name, context.name)
    )


def record_code_effects(
    context: ActivityContext, code_match: CodeMatch, effects: Effects, interpreters: Iterable[SqlInterpreter]
) -> None:
    """Record the `effects` of the file in `code_match`, together with those of the SQL `interpreters` that it used."""
    code_file = code_match.code_file
    for interpreter in interpreters:
        effects.add_effects(interpreter.effects)
    if effects == Effects():
        message = f"No read or write was found in `{code_file.name}`."
        _report_with_snippet(context, "unresolved-activity", message, code_file.file)
    for diagnostic in effects.diagnostics:
        if not diagnostic.procedure:
            file = diagnostic.file or code_file.file
            _report_with_snippet(context, diagnostic.code, diagnostic.message, file, diagnostic.line)
    effects.diagnostics = [diagnostic for diagnostic in effects.diagnostics if diagnostic.procedure]
    if code_match.is_inferred:
        effects.writes = [write._replace(is_inferred=True) for write in effects.writes]
    context.record_effects(effects)
