"""Resolution of an SSIS package's connection managers, paths and child packages against the inputs."""

import posixpath
import re
from collections import defaultdict
from contextlib import suppress

from adfdocs.languages.sql.interpreter import SqlInterpreter
from adfdocs.languages.ssis.document import Element, parse_document
from adfdocs.languages.ssis.package import ConnectionManager, PackageSource
from adfdocs.lineage.activities.code_index import CodeIndex, split_code_path
from adfdocs.lineage.context.activity import ActivityContext
from adfdocs.lineage.context.resolution import ResolutionContext
from adfdocs.lineage.sql.execution import open_sql_interpreter
from adfdocs.lineage.stores.addresses import parse_connection_string
from adfdocs.lineage.stores.store import Store
from adfdocs.model.definitions import CodeFile
from adfdocs.model.errors import ParseError
from adfdocs.model.locations import Location
from adfdocs.model.placeholders import has_placeholders, is_placeholder
from adfdocs.support.paths import split_data_path

# The equivalent linked service type for a keyword in a connection manager's kind, provider or driver. The first match
# applies.
_SERVICE_TYPES_BY_KEYWORD = frozendict(
    {
        "oracle": "Oracle",
        "oraoledb": "Oracle",
        "msdaora": "Oracle",
        "mysql": "MySql",
        "npgsql": "PostgreSql",
        "postgres": "PostgreSql",
        "db2": "Db2",
        "teradata": "Teradata",
        "snowflake": "Snowflake",
        "sql server": "SqlServer",
        "sqlncli": "SqlServer",
        "oledbsql": "SqlServer",
        "odbc": "Odbc",
    }
)
_FILE_MANAGER_KINDS = ("FLATFILE", "MULTIFLATFILE", "FILE", "MULTIFILE")
_FILE_PROVIDER_PATTERN = re.compile(r"microsoft\.(?:ace|jet)\.", re.I)
_UNC_PATH_PATTERN = re.compile(r"//([^/]+/[^/]+)(.*)", re.S)


class PackageCache:
    """The parsed SSIS packages and project files among the inputs."""

    def __init__(self, resolution: ResolutionContext) -> None:
        self._packages: dict[tuple[str, str, str], PackageSource] = {}
        self.project_files: defaultdict[str, list[CodeFile]] = defaultdict(list)  # By directory.
        for code_file in resolution.sources.code:
            if code_file.file.lower().endswith((".conmgr", ".params")):
                self.project_files[posixpath.dirname(code_file.file)].append(code_file)

    def parse_file(self, code_file: CodeFile) -> PackageSource:
        """Return the document in `code_file`, parsing it on the first call. Raise `ParseError` if it is invalid."""
        cache_key = code_file.name, code_file.file, code_file.text
        if cache_key not in self._packages:
            self._packages[cache_key] = PackageSource(code_file.name, code_file.file, parse_document(code_file.text))
        return self._packages[cache_key]


class SsisHost:
    """The environment of one Execute SSIS Package activity."""

    def __init__(self, context: ActivityContext, embedded_children: list[CodeFile]) -> None:
        self.context = context
        self.embedded_children = embedded_children
        self.package_cache = context.resolution.get_service(PackageCache)
        self._interpreters_by_store: dict[Store, SqlInterpreter] = {}

    @property
    def sql_interpreters(self) -> list[SqlInterpreter]:
        """One interpreter for each database that the package has connected to."""
        return list(self._interpreters_by_store.values())

    def connect_database(self, manager: ConnectionManager) -> SqlInterpreter | None:
        """Return the interpreter for the database of `manager`, or None if `manager` connects to a file."""
        connection_string = manager.settings.get("connectionstring", "")
        if manager.kind in _FILE_MANAGER_KINDS or _FILE_PROVIDER_PATTERN.search(connection_string):
            return None
        properties = {}
        if manager.has_reliable_address:
            properties["connectionString"] = connection_string
            if server := manager.settings.get("servername"):
                properties["server"] = server
            if database := manager.settings.get("initialcatalog"):
                properties["database"] = database
        store = self._resolve_store(manager.name, _detect_service_type(manager.kind, connection_string), properties)
        if store not in self._interpreters_by_store:
            self._interpreters_by_store[store] = open_sql_interpreter(self.context, store)
        return self._interpreters_by_store[store]

    def resolve_file(self, manager: ConnectionManager | None, path: str = "") -> Location | None:
        """Return the location of the file that `manager` connects to, or else of `path`; None if neither has one."""
        connection_string = manager.settings.get("connectionstring", "") if manager else ""
        if manager and "AZURESTORAGE" in manager.kind:
            properties = {"connectionString": connection_string, **manager.settings}
            return _resolve_path(self._resolve_store(manager.name, "AzureBlobStorage", properties), path)
        if manager and manager.kind in _FILE_MANAGER_KINDS:
            path = connection_string
        elif _FILE_PROVIDER_PATTERN.search(connection_string):
            path = parse_connection_string(connection_string).get("data source", "")
        if not path:
            return None
        path = path.replace("\\", "/")
        if match := _UNC_PATH_PATTERN.match(path):
            share, relative_path = match.groups()
            service_type = "AzureFileStorage" if ".file.core." in share else "FileServer"
            return _resolve_path(self._resolve_store(share, service_type, {"host": f"//{share}"}), relative_path)
        if has_placeholders(path[0]):
            return Location.from_path("file", path[0], "" if is_placeholder(path) else path[1:])
        return _resolve_path(self._resolve_store("SSIS runtime", "FileServer", {}), path)

    def _resolve_store(self, name: str, service_type: str, properties: dict[str, str]) -> Store:
        return self.context.resolution.linked_services.resolve_inline(
            self.context.factory, name, service_type, properties
        )

    def find_child_package(self, path: str, parent: PackageSource) -> PackageSource | None:
        """Return the child package that `parent` refers to as `path`, or None if it is missing or invalid."""
        code_file = self._find_child_file(path, parent)
        with suppress(ParseError):
            return self.package_cache.parse_file(code_file) if code_file else None
        return None

    def _find_child_file(self, path: str, parent: PackageSource) -> CodeFile | None:
        """Return the embedded package with the file name of `path`, or else the matching file among the inputs."""
        for code_file in self.embedded_children:
            if split_code_path(code_file.name)[-1:] == split_code_path(path)[-1:]:
                return code_file
        code_index = self.context.resolution.get_service(CodeIndex)
        code_match = code_index.find_by_path("ssis", path, self.context.factory, parent.file or "")
        return code_match.code_file if code_match else None

    def get_project_documents(self, package: PackageSource) -> list[Element]:
        """Return the root elements of the connection manager and parameter files in the directory of `package`."""
        documents = []
        for code_file in self.package_cache.project_files.get(posixpath.dirname(package.file or ""), []):
            with suppress(ParseError):  # The values of an invalid file appear as hidden addresses or placeholders.
                documents.append(self.package_cache.parse_file(code_file).root)
        return documents


def _detect_service_type(manager_kind: str, connection_string: str) -> str:
    """Return the linked service type that is equivalent to a connection manager; the default is SQL Server."""
    values = parse_connection_string(connection_string)
    search_text = f"{values.get('provider', '')} {values.get('driver', '')} {manager_kind}".lower()
    for keyword, service_type in _SERVICE_TYPES_BY_KEYWORD.items():
        if keyword in search_text:
            return service_type
    return "SqlServer"


def _resolve_path(store: Store, path: str) -> Location:
    return store.resolve_file(*split_data_path(path))
