"""Discovery of the external code that activities can run. `redact_sources` masks its credentials afterwards."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote

import msgspec

from adfdocs.model import limits
from adfdocs.model.catalog import Finding
from adfdocs.model.definitions import CodeFile, CodeLanguage, DefinitionKind, Factory, NotebookPlatform, iter_activities
from adfdocs.model.json import Json, JsonObject, get_objects, get_text
from adfdocs.model.progress import ProgressCallback
from adfdocs.read.code.databricks_archive import convert_archived_notebook, is_archived_notebook_name
from adfdocs.read.code.lake_database import iter_lake_statements
from adfdocs.read.code.notebooks import extract_notebook_code
from adfdocs.read.code.platforms import get_jupyter_platforms, get_source_platforms, has_source_header_bytes
from adfdocs.read.code.referenced_files import find_lookup_file_names, read_referenced_files
from adfdocs.read.code.sql_projects import SqlProjectIndex
from adfdocs.read.decoding import UnreadableContentError
from adfdocs.read.documents import DocumentReader
from adfdocs.read.files import InputFile
from adfdocs.read.resources import DATABASE, NOTEBOOK, Resource

_LANGUAGES_BY_SUFFIX: Mapping[str, CodeLanguage] = frozendict(
    {
        ".sql": "sql",
        **dict.fromkeys((".hql", ".hive", ".q"), "hive"),
        **dict.fromkeys((".ipynb", ".py", ".scala"), "notebook"),
        **dict.fromkeys((".dtsx", ".conmgr", ".params"), "ssis"),
    }
)
# By a substring of the activity types that run the language. SQL is always read, as it also defines tables and views.
_LANGUAGES_BY_KEYWORD: Mapping[str, CodeLanguage] = frozendict(
    notebook="notebook", spark="notebook", databricks="notebook", hive="hive", ssis="ssis"
)
_SYNAPSE_ONLY = frozenset[NotebookPlatform](("synapse",))
_FABRIC_ONLY = frozenset[NotebookPlatform](("fabric",))


class CodeReader:
    """Reads code, only in the languages that an activity of `factories` can run."""

    def __init__(self, factories: list[Factory], documents: DocumentReader) -> None:
        self.findings: list[Finding] = []
        self._factories = factories
        self._finder = documents.finder
        self._fabric_items = documents.fabric_items
        self._notebook_files = documents.notebook_files
        self._other_files = documents.other_files
        self._pipelines = [
            pipeline.properties
            for factory in factories
            for pipeline in factory.list_definitions(DefinitionKind.PIPELINE)
        ]
        activity_types = {
            get_text(activity, "type").lower()
            for pipeline in self._pipelines
            for activity in iter_activities(get_objects(pipeline, "activities"))
        }
        self._required_languages = {"sql"}
        for keyword, language in _LANGUAGES_BY_KEYWORD.items():
            if any(keyword in activity_type for activity_type in activity_types):
                self._required_languages.add(language)

    def read_files(self, files: list[InputFile], progress: ProgressCallback) -> list[CodeFile]:
        """Return the code in `files`, sorted by path. Call it after adding the workspaces' own code to `factories`."""
        projects = SqlProjectIndex(files, self._finder, self._fabric_items, self.findings)
        selected_files = [
            file
            for file in [*files, *self._iter_archive_entries(files, ".ispac", "ssis")]
            if _LANGUAGES_BY_SUFFIX.get(file.suffix) in self._required_languages
        ]
        code_files: list[CodeFile] = []
        modules: list[InputFile] = []
        for index, file in enumerate(sorted(selected_files, key=lambda file: file.display_path)):
            if index % 200 == 0:
                progress("Reading code", index, len(selected_files))
            if code_file := self._try_read(self._read_file, file):
                is_sql = code_file.language == "sql"
                code_files.append(projects.assign_project(code_file, file) if is_sql else code_file)
            elif file.suffix == ".py":
                modules.append(file)
        code_files += projects.iter_packaged_files()
        if "notebook" in self._required_languages:
            code_files += self._read_notebook_documents(files)
            code_files += self._read_referenced_files(modules, code_files)
        code_files += self._read_lookup_files({code_file.file for code_file in code_files})
        return sorted(code_files, key=lambda code_file: code_file.file)

    def _try_read(self, read_file: Callable[[InputFile], CodeFile | None], file: InputFile) -> CodeFile | None:
        """Return `read_file(file)`; if `file` is unreadable, add a finding and return None."""
        try:
            return read_file(file)
        except UnreadableContentError as error:
            self.findings.append(file.create_unreadable_finding(error))
            return None

    def _iter_archive_entries(
        self,
        files: list[InputFile],
        suffix: str,
        language: CodeLanguage,
        is_selected: Callable[[str], bool] | None = None,
    ) -> Iterator[InputFile]:
        """Yield the entries of the archives in `files` that have `suffix`, if their `language` is required."""
        for file in files:
            if file.suffix == suffix and language in self._required_languages:
                try:
                    yield from self._finder.list_archive(file, is_selected)
                except UnreadableContentError as error:
                    self.findings.append(file.create_unreadable_finding(error))

    def _read_file(self, file: InputFile) -> CodeFile | None:
        """Return the code of `file`, or None if it is a module or is in a language that is not required."""
        language = _LANGUAGES_BY_SUFFIX[file.suffix]
        is_fabric_notebook = file.stem.lower() == "notebook-content"
        name = self._fabric_items.get_item(file.directory).name if is_fabric_notebook else file.stem
        platforms = _FABRIC_ONLY if is_fabric_notebook else frozenset()
        if file.suffix == ".ipynb":
            return _create_jupyter_file(name, file, file.read_json(), platforms)
        if language == "notebook" and not is_fabric_notebook and not has_source_header_bytes(_peek_bytes(file)):
            return None
        text = file.read_text()
        if platforms := platforms or get_source_platforms(text):
            is_required = "notebook" in self._required_languages
            return CodeFile("notebook", name, file.display_path, text, platforms=platforms) if is_required else None
        if language == "notebook":
            return None
        return CodeFile(language, unquote(name) if language == "ssis" else name, file.display_path, text)

    def _read_notebook_documents(self, files: list[InputFile]) -> list[CodeFile]:
        """Return the notebooks in Databricks archives, and those in JSON files that are not part of a workspace."""
        entries = self._iter_archive_entries(files, ".dbc", "notebook", is_archived_notebook_name)
        notebooks = [self._try_read(_read_archived_notebook, entry) for entry in entries]
        notebooks += (self._try_read(_read_json_notebook, file) for file in self._notebook_files)
        return [notebook for notebook in notebooks if notebook]

    def _read_referenced_files(self, modules: list[InputFile], code_files: list[CodeFile]) -> list[CodeFile]:
        """Return those of `modules` and of the configuration files that the pipelines or the notebooks refer to."""
        workspace_files = (code_file for factory in self._factories for code_file in factory.code)
        notebooks = [code_file for code_file in (*code_files, *workspace_files) if code_file.language == "notebook"]
        triggers = [
            trigger.properties
            for factory in self._factories
            for trigger in factory.list_definitions(DefinitionKind.TRIGGER)
        ]
        return read_referenced_files(
            modules + self._other_files,
            msgspec.json.encode([self._pipelines, triggers]).decode(),
            notebooks,
            lambda file: self._try_read(_read_module, file) if file.suffix == ".py" else _read_configuration(file),
        )

    def _read_lookup_files(self, read_paths: set[str]) -> list[CodeFile]:
        """Return the JSON files that Lookup activities may read, except those whose path is in `read_paths`."""
        names = {*find_lookup_file_names(factory) for factory in self._factories}
        files = (file for file in self._other_files if names and file.name.lower() in names)
        return list(filter(None, (_read_configuration(file) for file in files if file.display_path not in read_paths)))

    def read_resources(self, resources: list[Resource]) -> list[CodeFile]:
        """Return the code in `resources`: the SQL scripts, notebooks and lake databases of a Synapse workspace."""
        code_files = []
        for resource in sorted(resources, key=lambda resource: (resource.kind, resource.name.lower())):
            file, properties = resource.file, resource.properties
            if resource.kind == DATABASE:
                for database, table_name, statement in iter_lake_statements(resource):
                    code_files.append(CodeFile("hive", table_name, file.display_path, statement, database))
            elif resource.kind != NOTEBOOK:
                query = get_text(properties, "content", "query").replace("\r\n", "\n")
                database = _get_script_database(properties)
                code_files.append(CodeFile("sql", resource.name, file.display_path, query, database))
            elif "notebook" in self._required_languages and get_objects(properties, "cells"):
                code_files.append(_create_jupyter_file(resource.name, file, properties, _SYNAPSE_ONLY))
        return code_files


def _get_script_database(properties: JsonObject) -> str:
    """Return the database that a Synapse SQL script connects to, or "" for `master` and the built-in pool."""
    json_path = "content", "currentConnection"
    database = get_text(properties, *json_path, "databaseName") or get_text(properties, *json_path, "name")
    return "" if database.lower() in ("master", "built-in") else database


def _peek_bytes(file: InputFile) -> bytes:
    """Return the content of `file`, or nothing if it is unreadable: that is reported only once it is referenced."""
    with suppress(UnreadableContentError):
        return file.read_bytes()
    return b""


def _create_jupyter_file(
    name: str, file: InputFile, notebook: Json, platforms: frozenset[NotebookPlatform] = frozenset()
) -> CodeFile:
    """Return the code of `notebook`. Unless `platforms` are specified, its metadata determines them."""
    text = extract_notebook_code(notebook)
    return CodeFile("notebook", name, file.display_path, text, platforms=platforms or get_jupyter_platforms(notebook))


def _read_archived_notebook(file: InputFile) -> CodeFile:
    document = file.read_json()
    return _create_jupyter_file(get_text(document, "name") or file.stem, file, convert_archived_notebook(document))


def _read_json_notebook(file: InputFile) -> CodeFile:
    document = file.read_json()
    return _create_jupyter_file(get_text(document, "name") or file.stem, file, document)


def _read_module(file: InputFile) -> CodeFile:
    return CodeFile("notebook", file.stem, file.display_path, file.read_text())


def _read_configuration(file: InputFile) -> CodeFile | None:
    """Return `file` as JSON text, or None if it is not one document of a size that a notebook can evaluate.

    Such a file, JSON Lines for example, is data, and the values that a notebook reads from it stay unknown.
    """
    with suppress(UnreadableContentError):
        if len(file.read_bytes()) <= limits.MAX_CONFIGURATION_BYTES:
            text = json.dumps(file.read_document(), ensure_ascii=False)
            return CodeFile("configuration", file.name, file.display_path, text)
    return None
