"""The clients of the Azure Blob Storage and Data Lake Storage SDKs."""

import re
from dataclasses import dataclass
from functools import partial
from typing import override

from adfdocs.languages.notebook.builtins import CallHandler
from adfdocs.languages.notebook.file_objects import get_content_rows, write_stream
from adfdocs.languages.notebook.values import (
    UNCERTAINTY_MARKER,
    OpaqueObject,
    PythonCall,
    Value,
    derive_unknown,
    to_text,
)
from adfdocs.languages.relation import Relation
from adfdocs.model.placeholders import Placeholder, PlaceholderKind, intern_placeholder

_ENDPOINT_SETTING = re.compile(r"(?i)(?:^|;)\s*(?:BlobEndpoint|DfsEndpoint|url)=([^;]+)")
_ACCOUNT_SETTING = re.compile(r"(?i)(?:^|;)\s*AccountName=([^;]+)")
# For each class, the constructor's parameters that follow the account's URL and form the path.
_PATH_PARAMETERS_BY_CLASS: frozendict[str, tuple[str, ...]] = frozendict(
    {
        "blob.BlobServiceClient": (),
        "blob.ContainerClient": ("container_name",),
        "blob.BlobClient": ("container_name", "blob_name"),
        "filedatalake.DataLakeServiceClient": (),
        "filedatalake.FileSystemClient": ("file_system_name",),
        "filedatalake.DataLakeDirectoryClient": ("file_system_name", "directory_name"),
        "filedatalake.DataLakeFileClient": ("file_system_name", "file_path"),
    }
)
_PATH_KEYWORDS = ("container", "file_system", "directory", "sub_directory", "blob", "file", "file_path", "name")
_CHILD_METHOD = re.compile(r"(?:get|create)_(container|file_system|blob|file|directory|sub_directory)(?:_client)?")
_UPLOAD_METHODS = ("upload_blob", "upload_data", "append_data", "append_block", "upload_page")
_COPY_METHODS = ("start_copy_from_url", "upload_blob_from_url", "append_block_from_url")
_DELETE_METHODS = ("delete_blob", "delete_file", "delete_directory", "delete_sub_directory")
_UNSUPPORTED_METHODS = ("stage_block", "stage_block_from_url", "upload_pages_from_url", "delete_blobs")


@dataclass(eq=False)
class _Download(OpaqueObject):
    """A `StorageStreamDownloader`."""

    rows: Relation

    def __post_init__(self) -> None:
        self.tables = self.rows.tables

    @override
    def call_method(self, name: str, call: PythonCall) -> Value:
        if name in ("readinto", "download_to_stream"):
            write_stream(call.context, call.get_argument(0, "stream"), self.rows)
        return super().call_method(name, call)


@dataclass(eq=False)
class _ListedPath(OpaqueObject):
    """The properties of a listed blob or path. The clients accept them in place of `name`."""

    name: str

    @override
    def get_attribute(self, name: str) -> Value:
        return self.name if name == "name" else derive_unknown(name)

    @override
    def get_item(self, key: Value) -> Value:
        return self.get_attribute(to_text(key))

    @override
    def to_text(self) -> str:
        return self.name


@dataclass(eq=False)
class _StorageClient(OpaqueObject):
    """A client of an account, a container, a directory or a file."""

    account_url: str
    path: str = ""  # Starts with the container.
    is_file: bool = False
    truth_value = True

    @property
    def url(self) -> str:
        return f"{self.account_url}/{self.path}"

    def create_child(self, segments: list[Value], is_file: bool = False) -> _StorageClient:
        parts = [self.path, *(to_text(segment).strip("/") for segment in segments)]
        return _StorageClient(self.account_url, "/".join(filter(None, parts)), is_file)

    @override
    def get_attribute(self, name: str) -> Value:
        return self.url if name == "url" else super().get_attribute(name)

    @override
    def merge_value(self, other: Value) -> Value:
        return self if isinstance(other, _StorageClient) and other.url == self.url else super().merge_value(other)

    @override
    def call_method(self, name: str, call: PythonCall) -> Value:
        context = call.context
        if match := _CHILD_METHOD.fullmatch(name):
            has_container = not self.path and match[1] not in ("container", "file_system")
            segments = _get_path_arguments(call, 0 if self.is_file else 2 if has_container else 1)
            return self.create_child(segments, match[1] in ("blob", "file"))
        # The methods of a container or directory take the name of the file first.
        name_count = 0 if self.is_file else 1
        target = self.create_child(_get_path_arguments(call, name_count), is_file=True)
        if name in ("download_blob", "download_file", "query_blob", "query_file"):
            return _Download(context.read_path(target.url))
        if name in _UPLOAD_METHODS:
            context.write_path(target.url, get_content_rows(context, call.get_argument(name_count, "data", "page")))
            return target
        if name in ("rename_file", "rename_directory"):
            target = _StorageClient(self.account_url).create_child([call.get_text(0, "new_name")], self.is_file)
            context.write_path(target.url, context.read_path(self.url))
            return target
        if name in ("list_blobs", "walk_blobs", "list_blob_names", "get_paths"):
            return self._list_paths(name, call)
        if name in _COPY_METHODS:
            source_url = call.get_text(0, "source_url", "copy_source_url").partition("?")[0]
            context.write_path(self.url, context.read_path(source_url))
        elif name in _DELETE_METHODS:
            context.effects.clears += (context.scan_path(target.url) or Relation()).get_sorted_tables()
        elif name in _UNSUPPORTED_METHODS:
            context.add_diagnostic("unparsed-code", f"the storage client's method `{name}` is not supported.")
        return derive_unknown(f"{name}()")

    def _list_paths(self, method_name: str, call: PythonCall) -> list[Value]:
        """Return the result of a listing, whose names are relative to the container."""
        prefix = to_text(call.get_argument(0, "name_starts_with", "path") or self.path.partition("/")[2])
        if method_name == "get_paths" and prefix:
            prefix = prefix.strip("/") + "/"
        name = prefix + intern_placeholder(Placeholder(PlaceholderKind.FILE_NAME, "a listed file"))
        return [name if method_name == "list_blob_names" else _ListedPath(name), UNCERTAINTY_MARKER]


def _get_path_arguments(call: PythonCall, count: int) -> list[Value]:
    """Return the first `count` arguments of `call` that are parts of a path."""
    return [*call.arguments, *(call.keywords[name] for name in _PATH_KEYWORDS if name in call.keywords)][:count]


def _get_account_url(connection: str) -> str:
    """Return the account's URL in `connection`, a connection string or URL, without a shared access signature."""
    if match := _ENDPOINT_SETTING.search(connection):
        connection = match[1]
    elif match := _ACCOUNT_SETTING.search(connection):
        return f"https://{match[1]}.blob.core.windows.net"
    url = connection.partition("?")[0].rstrip("/")
    if "=" in url or not url:
        return to_text(derive_unknown("the storage account", [connection]))
    return url if "://" in url or "." not in url else f"https://{url}"


def _create_client(path_parameters: tuple[str, ...], is_file: bool, call: PythonCall) -> Value:
    account_url = _get_account_url(call.get_text(0, "account_url", "conn_str"))
    segments = [call.get_text(index, name) for index, name in enumerate(path_parameters, 1)]
    return _StorageClient(account_url).create_child(segments, is_file)


def _create_client_from_url(is_file: bool, call: PythonCall) -> Value:
    url = _get_account_url(call.get_text(0, "blob_url", "container_url"))
    scheme, separator, address = url.rpartition("://")
    host, _, path = address.partition("/")
    return _StorageClient(scheme + separator + host, path, is_file)


# By qualified name.
STORAGE_CLIENT_HANDLERS: frozendict[str, CallHandler] = frozendict(
    {
        f"azure.storage.{class_name.replace('.', variant)}{constructor}": partial(
            _create_client, parameters, class_name.endswith(("BlobClient", "FileClient"))
        )
        for class_name, parameters in _PATH_PARAMETERS_BY_CLASS.items()
        for variant in (".", ".aio.")
        for constructor in ("", ".from_connection_string")
    }
    | {
        "azure.storage.blob.BlobClient.from_blob_url": partial(_create_client_from_url, True),
        "azure.storage.blob.ContainerClient.from_container_url": partial(_create_client_from_url, False),
    }
)
