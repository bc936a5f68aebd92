"""Resolution of a notebook's tables, paths, mount points and external databases on the platform that runs it."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import override
from urllib.parse import unquote

from adfdocs.languages.notebook.cells import Notebook, parse_notebook
from adfdocs.languages.notebook.interpreter import interpret_notebook
from adfdocs.languages.sql.definitions import SqlDefinition
from adfdocs.languages.sql.interpreter import SqlInterpreter
from adfdocs.languages.sql.library import find_object_names
from adfdocs.lineage.activities.code_index import CodeIndex, get_notebook_platform
from adfdocs.lineage.activities.configuration_files import ConfigurationDirectories, find_configuration_file
from adfdocs.lineage.activities.database_directories import (
    DatabaseDirectories,
    can_create_database,
    iter_database_paths,
)
from adfdocs.lineage.activities.default_lakehouse import resolve_default_lakehouse
from adfdocs.lineage.activities.lake_database import create_lake_store
from adfdocs.lineage.context.activity import ActivityContext
from adfdocs.lineage.context.resolution import ResolutionContext
from adfdocs.lineage.sql.execution import open_sql_interpreter
from adfdocs.lineage.stores.addresses import split_url
from adfdocs.lineage.stores.fabric import FabricStore, resolve_item_path
from adfdocs.lineage.stores.store import Store, resolve_url_location
from adfdocs.model.definitions import CodeFile, DefinitionKind
from adfdocs.model.errors import ParseError
from adfdocs.model.json import get_text
from adfdocs.model.locations import Location
from adfdocs.model.placeholders import find_placeholders, has_placeholders, replace_placeholders_with_wildcards
from adfdocs.support.paths import split_data_path

# The equivalent linked service type for a keyword in a JDBC URL scheme, a driver class or a format. The first match
# applies.
_SERVICE_TYPES_BY_KEYWORD = frozendict(
    sqldw="AzureSqlDW",
    sqlserver="SqlServer",
    postgres="PostgreSql",
    mysql="MySql",
    mariadb="MariaDB",
    oracle="Oracle",
    snowflake="Snowflake",
    redshift="AmazonRedshift",
    db2="Db2",
    teradata="Teradata",
    jdbc="Odbc",
)
_JSON_LINE_BREAK = re.compile(r'(?:\\r)?\\n(?:",\s*")?')  # In a string, or between the lines of a cell.
_ADDRESS_OPTIONS = ("host", "port", "database", "databasename", "user", "sfdatabase", "sfschema")
_CLUSTER_LOCAL_PATH_PATTERN = re.compile(r"file:|/(?:tmp|local_disk\d|databricks/driver)(?:/|$)")
_ONELAKE_URL_PATTERN = re.compile(r"(?:abfss://(?P<workspace>[^@/]*)@|https://)[\w-]*onelake\.[^/]*/(?P<path>.*)", re.I)


class NotebookCache:
    """The parsed notebooks among the inputs, and the mount points that they create."""

    def __init__(self, resolution: ResolutionContext) -> None:
        self._notebooks: dict[CodeFile, Notebook] = {}
        self.files_with_mounts = [
            code_file
            for code_file in resolution.sources.code
            if code_file.language == "notebook" and "mount" in code_file.text
        ]
        self.modules: dict[tuple[str, Notebook, str | None], Notebook | None] = {}  # By name, importer and platform.
        self.mount_urls: dict[str, dict[str, set[str]]] = {}  # By workspace address, then by mount point.
        # The objects that a notebook creates with its default arguments, by notebook and metastore.
        self.created_tables: dict[tuple[Notebook, Store], dict[tuple[str, Location], SqlDefinition]] = {}
        self._sources = resolution.sources

    @cached_property
    def files_by_created_name(self) -> dict[str, list[CodeFile]]:
        """The notebooks by the lower-case, unqualified name of each object that their text appears to create."""
        files_by_name = defaultdict(list)
        for code_file in (*self._sources.code, *(file for factory in self._sources.factories for file in factory.code)):
            if code_file.language == "notebook":
                for name in find_object_names(_JSON_LINE_BREAK.sub(" ", code_file.text)):
                    files_by_name[name].append(code_file)
        return files_by_name

    def parse_file(self, code_file: CodeFile) -> Notebook:
        """Return `code_file` as a notebook, parsing it on the first call. Raise `ParseError` if it is invalid."""
        if code_file not in self._notebooks:
            self._notebooks[code_file] = parse_notebook(code_file.name, code_file.file, code_file.text)
        return self._notebooks[code_file]


@dataclass(frozen=True, slots=True)
class _Metastore(Store):
    """The store of Spark tables. Spark SQL may also contain paths, which `path_resolver` resolves."""

    path_resolver: Callable[[str], Location | None] = field(default=resolve_url_location, compare=False)
    lakehouse: FabricStore | None = field(default=None, compare=False)  # Resolves the names of other Fabric items.

    @override
    def resolve_table(self, parts: Sequence[str]) -> Location:
        if self.lakehouse:
            return self.lakehouse.use_database(self.database).resolve_table(parts)
        return super().resolve_table(parts)

    @override
    def resolve_url(self, url: str) -> Location | None:
        return self.path_resolver(url)


class SparkPlatform:
    """The Databricks, Synapse, Fabric or HDInsight environment of one notebook activity."""

    def __init__(self, context: ActivityContext, entry_notebook: Notebook) -> None:
        self.context = context
        self.entry_notebook = entry_notebook
        self.activity_type = get_text(context.activity, "type").lower()
        self.is_databricks = self.activity_type.startswith("databricks")
        self.is_fabric = self.activity_type == "tridentnotebook"
        self.platform_name = get_notebook_platform(context)
        self.has_inferred_configuration = False  # Whether a configuration file was listed, or matched by name alone.
        self.has_unknown_mount = False  # Whether a finding about a mount point was reported on the activity.
        self.notebook_cache = context.resolution.get_service(NotebookCache)
        self.code_index = context.resolution.get_service(CodeIndex)
        self.store = store = self._resolve_metastore()
        self.mounts: dict[str, str] = {}  # The URL of each mount point that this activity creates.
        self._interpreters_by_store: dict[Store, SqlInterpreter] = {}
        metastore = _Metastore(
            store.connector,
            store.address,
            store.database,
            store.schema,
            "",
            store.unknowns,
            path_resolver=self.resolve_location,
            lakehouse=store if isinstance(store, FabricStore) else None,
        )
        self.spark = open_sql_interpreter(context, metastore, "databricks" if self.is_databricks else "spark")
        self._get_dataset_columns = self.spark.library.get_declared_columns
        self.spark.library = copy(self.spark.library)
        self.spark.library.get_declared_columns = self._find_declared_columns

    @property
    def sql_interpreters(self) -> list[SqlInterpreter]:
        """The Spark SQL interpreter, and one for each external database that the notebook has connected to."""
        return [self.spark, *self._interpreters_by_store.values()]

    def _resolve_metastore(self) -> Store:
        if self.activity_type == "synapsenotebook":
            return create_lake_store(self.context.factory)
        if not self.is_fabric:
            return self.context.resolve_connection(dataset_type="AzureDatabricks" if self.is_databricks else "Hive")
        return resolve_default_lakehouse(self.context, self.entry_notebook)

    def resolve_location(self, path: str) -> Location | None:
        """Return the location of `path`, or None if it is temporary storage on the cluster."""
        path = re.sub(r"^(?:dbfs:|/dbfs(?=/))", "", path.strip())
        if match := _ONELAKE_URL_PATTERN.match(path):
            onelake_path = (
                f"{match['workspace']}/{match['path']}" if match["workspace"] is not None else unquote(match["path"])
            )
            return self.context.resolution.fabric_items.resolve_onelake_path(onelake_path, self.entry_notebook.file)
        if location := resolve_url_location(path):
            return location
        if _CLUSTER_LOCAL_PATH_PATTERN.match(path):
            return None
        if has_placeholders(path[:1]):
            return _create_path_location("azure_storage", path[0], path[1:])
        if self.is_fabric:
            return resolve_item_path(self.store, path.removeprefix("/lakehouse/default/"))
        path = "/" + re.sub(r"^(?:synfs:|/synfs)/*(?:notebook/)?[^/]+", "", path).strip("/")
        if location := self._resolve_mounted_path(path):
            return location
        if self.is_databricks:
            return _create_path_location("dbfs", self.store.address, path)
        return _create_path_location("azure_storage", f"~{self.context.factory.name}.primary", path)

    def find_table_location(self, table_name: str) -> str | None:
        tables = self.spark.read_table(table_name).get_sorted_tables()
        match = self.spark.find_definition(tables[0]) if len(tables) == 1 else None
        return match and match.definition.external_path

    def find_connection(self, linked_service_name: str) -> Mapping[str, str]:
        factory, linked_services = self.context.factory, self.context.resolution.linked_services
        definition = factory.find_definition(DefinitionKind.LINKED_SERVICE, linked_service_name)
        if definition is None:
            return {}
        store = linked_services.resolve_by_name(factory, definition.name, {})
        if store.address.startswith("~"):
            return {}
        if store.technology == "azure_storage":
            service = "dfs" if definition.type == "AzureBlobFS" else "blob"
            return {"url": f"https://{store.address}.{service}.core.windows.net/"}
        if store.connector.content_kind == "tables":
            return {"server": store.address} | ({"database": store.database} if store.database else {})
        return {"url": f"https://{store.address}{store.base_path}"} if store.connector.content_kind == "urls" else {}

    def add_mount(self, mount_point: str, url: str) -> None:
        self.mounts[_normalise_mount_point(mount_point)] = url

    def _resolve_mounted_path(self, path: str) -> Location | None:
        """Return the location of `path` if it is below a known mount point. Report an unknown Databricks mount.

        In order of precedence, mount points come from the `connections` setting, this activity, and the notebooks
        that set up the workspace.
        """
        resolution = self.context.resolution
        is_databricks_mount = self.is_databricks and path.startswith("/mnt/")
        workspace_mounts = self._find_workspace_mounts() if is_databricks_mount else {}
        urls = workspace_mounts | self.mounts
        connection_keys = {}
        for key, connection in resolution.settings.connections.items():
            if key.startswith("/") and connection.host:
                configured_point = _normalise_mount_point(key)
                urls[configured_point] = connection.host
                connection_keys[configured_point] = key

        mount_point = max((point for point in urls if f"{path}/".startswith(f"{point}/")), key=len, default=None)
        if mount_point in connection_keys:
            resolution.linked_services.used_connection_keys.add(connection_keys[mount_point].lower())
        if mount_point and (location := resolve_url_location(urls[mount_point].rstrip("/") + path[len(mount_point) :])):
            return location
        if is_databricks_mount:
            self._report_unknown_mount("/".join(path.split("/")[:3]))
        return None

    def _report_unknown_mount(self, mount_point: str) -> None:
        if has_placeholders(mount_point):
            return
        self.has_unknown_mount = True
        self.context.report_finding(
            "hidden-address",
            f"No notebook among the inputs defines the mount point `{mount_point}`, so its files match no dataset.",
            settings=f"connections:\n  {mount_point}: {{host: 'abfss://<container>@<account>.dfs.core.windows.net'}}",
        )

    def _find_workspace_mounts(self) -> dict[str, str]:
        """Return the URL of each mount point that any notebook creates, since a mount persists in the workspace.

        A mount point is omitted if its URL is not fully known or differs between notebooks.
        """
        mounts_by_workspace = self.notebook_cache.mount_urls
        workspace = self.store.address
        if workspace not in mounts_by_workspace:
            mounts_by_workspace[workspace] = {}  # Prevents infinite recursion while the notebooks are interpreted.
            mount_urls: dict[str, set[str]] = {}
            for code_file in self.notebook_cache.files_with_mounts:
                if code_file.can_run_on(self.platform_name) and (notebook := self._try_parse_file(code_file)):
                    interpret_notebook(notebook, _MountFinder(self.context, notebook, mount_urls), {})
            mounts_by_workspace[workspace] = mount_urls
        return {
            mount_point: url
            for mount_point, (url, *other_urls) in mounts_by_workspace[workspace].items()
            if not other_urls and not has_placeholders(mount_point + url)
        }

    def connect_database(self, options: Mapping[str, str]) -> SqlInterpreter | None:
        """Return the interpreter for the database that a reader's or writer's `options` select, if they select one."""
        store = self._resolve_database(options)
        if store is None:
            return None
        if store not in self._interpreters_by_store:
            self._interpreters_by_store[store] = open_sql_interpreter(self.context, store)
        return self._interpreters_by_store[store]

    def _resolve_database(self, options: Mapping[str, str]) -> Store | None:
        linked_services, factory = self.context.resolution.linked_services, self.context.factory
        format_name = options.get("format", "")
        if format_name == "synapsesql":
            if self.is_fabric:
                return None
            pool_name = options.get("database") or options.get("dbtable", "").partition(".")[0]
            pool = linked_services.resolve_sql_pool(factory, pool_name)
            server = options.get("server")
            return Store.from_address("azure_synapse", server, pool.database) if server else pool
        if not any(keyword in format_name for keyword in _SERVICE_TYPES_BY_KEYWORD):
            return None

        url = options.get("url") or options.get("sfurl", "")
        search_text = f"{url.partition('//')[0]} {options.get('driver', '')} {format_name}".lower()
        service_type = next(value for keyword, value in _SERVICE_TYPES_BY_KEYWORD.items() if keyword in search_text)
        properties = {key.removeprefix("sf"): value for key, value in options.items() if key in _ADDRESS_OPTIONS}
        if service_type == "Oracle":
            properties["server"] = url.rpartition("@")[2]
        elif url and service_type == "Snowflake":
            properties["host"] = split_url(url).host
        elif url:
            properties["connectionString"] = url
        elif connection_string := options.get("connectionstring"):
            properties["connectionString"] = connection_string
        address = url or properties.get("host") or properties.get("connectionString", "")
        secret_name = next((placeholder.name for placeholder in find_placeholders(address) if placeholder.name), "")
        name = replace_placeholders_with_wildcards(secret_name) or f"{self.entry_notebook.name} {service_type}"
        store = linked_services.resolve_inline(factory, name, service_type, properties)
        return self.context.resolution.fabric_items.bind_store(store, self.entry_notebook.file)

    def find_notebook(self, path: str, caller: Notebook) -> Notebook | None:
        """Return the notebook that `caller` refers to as `path`, or None if it is missing or invalid."""
        code_match = self.code_index.find_by_path(
            "notebook", path, self.context.factory, caller.file, self.platform_name
        )
        return self._try_parse_file(code_match.code_file) if code_match else None

    def find_module(self, name: str, caller: Notebook) -> Notebook | None:
        """Return the `.py` file whose path ends in the dotted module `name`; of several, the nearest to `caller`."""
        modules = self.notebook_cache.modules
        key = name, caller, self.platform_name
        if key not in modules:
            code_file = self.code_index.find_module(name, caller.file, self.platform_name)
            modules[key] = self._try_parse_file(code_file) if code_file else None
        return modules[key]

    def find_configuration(self, path: str, caller: Notebook) -> str | None:
        code_match = find_configuration_file(self.code_index, path, self.context.factory, caller.file)
        self.has_inferred_configuration |= code_match is not None and code_match.is_inferred
        return code_match.code_file.text if code_match else None

    def list_configuration_files(self, directory: str) -> list[str]:
        names = self.context.resolution.get_service(ConfigurationDirectories).list_file_names(directory)
        self.has_inferred_configuration |= bool(names)
        return names

    def find_workspace_name(self) -> str | None:
        return self.context.factory.find_azure_name() if self.activity_type == "synapsenotebook" else None

    def inspect_sql(self, text: str) -> None:
        """Record the directory of each database that `text` creates."""
        for database, path in iter_database_paths(self.spark.substitute_variables(text)):
            directory = SparkPlatform.resolve_location(self, path)  # The finders override it to ignore paths.
            self.context.resolution.get_service(DatabaseDirectories).add_directory(self.store, database, directory)

    def find_database_directories(self) -> None:
        """Record the `LOCATION` of each database that any notebook creates, once for each metastore."""
        resolution, factory = self.context.resolution, self.context.factory
        directories = resolution.get_service(DatabaseDirectories)
        if self.is_fabric or self.store in directories.searched_metastores:
            return
        directories.searched_metastores.add(self.store)
        for code_file in (*factory.code, *resolution.sources.code):
            is_candidate = code_file.language == "notebook" and code_file.can_run_on(self.platform_name)
            if is_candidate and can_create_database(code_file.text) and (notebook := self._try_parse_file(code_file)):
                interpret_notebook(notebook, _DatabaseFinder(self.context, notebook, {}), {})

    def _find_declared_columns(self, table: Location) -> Sequence[str]:
        """Return the column names of `table` in other notebooks' CREATE TABLE statements, provided that they agree."""
        cache, column_lists = self.notebook_cache, set()
        for code_file in cache.files_by_created_name.get(table.name.lower(), ()):
            if code_file.can_run_on(self.platform_name) and (notebook := self._try_parse_file(code_file)):
                if (notebook, self.store) not in cache.created_tables:
                    finder = _TableFinder(self.context, notebook, {})
                    interpret_notebook(notebook, finder, {})
                    cache.created_tables[notebook, self.store] = finder.spark.created_objects
                if definition := cache.created_tables[notebook, self.store].get(("", table)):
                    column_lists.add(tuple(column.name for column in definition.columns))
        column_lists.discard(())
        return column_lists.pop() if len(column_lists) == 1 else self._get_dataset_columns(table)

    def _try_parse_file(self, code_file: CodeFile) -> Notebook | None:
        with suppress(ParseError):
            return self.notebook_cache.parse_file(code_file)
        return None


class _MountFinder(SparkPlatform):
    """A platform that adds the mounts of a notebook to `mount_urls` and ignores its paths and connections."""

    def __init__(self, context: ActivityContext, entry_notebook: Notebook, mount_urls: dict[str, set[str]]) -> None:
        super().__init__(context, entry_notebook)
        self.mount_urls = mount_urls

    @override
    def resolve_location(self, path: str) -> None:
        return None

    @override
    def connect_database(self, options: Mapping[str, str]) -> None:
        return None

    @override
    def add_mount(self, mount_point: str, url: str) -> None:
        self.mount_urls.setdefault(_normalise_mount_point(mount_point), set()).add(url.rstrip("/"))

    @override
    def inspect_sql(self, text: str) -> None:
        """Ignore `text`: its paths may be below mount points that have not been found yet."""


class _TableFinder(_MountFinder):
    """A platform whose Spark SQL interpreter collects the tables that a notebook creates."""

    @override
    def _find_declared_columns(self, table: Location) -> Sequence[str]:
        return ()


class _DatabaseFinder(_MountFinder):
    """A platform that collects the databases that a notebook creates, and reports no findings."""

    inspect_sql = SparkPlatform.inspect_sql

    @override
    def _report_unknown_mount(self, mount_point: str) -> None:
        pass


def _normalise_mount_point(path: str) -> str:
    return "/" + path.removeprefix("dbfs:").strip("/")


def _create_path_location(technology: str, address: str, path: str) -> Location:
    return Location.from_path(technology, address, *split_data_path(path))
