"""Python's file objects and in-memory buffers, through which rows pass between pandas, drivers and storage clients."""

from dataclasses import dataclass
from typing import override

from adfdocs.languages.budget import spend_work
from adfdocs.languages.notebook.configuration import MOUNTED_PATH_PREFIXES
from adfdocs.languages.notebook.context import NotebookContext, normalize_local_path
from adfdocs.languages.notebook.dataframes import to_relation
from adfdocs.languages.notebook.storage import get_written_rows
from adfdocs.languages.notebook.values import OpaqueObject, PythonCall, TableData, Value, is_known, to_text
from adfdocs.languages.relation import Relation


@dataclass(eq=False)
class FileObject(OpaqueObject):
    """The result of `open`, or the content of that file. Access is recorded only where rows pass through it."""

    path: str
    is_tabular = True

    @override
    def call_method(self, name: str, call: PythonCall) -> Value:
        if name in ("write", "writelines") and (rows := to_relation(call.get_argument(0))).tables:
            write_stream(call.context, self, rows)
        return self if name == "read" else super().call_method(name, call)

    @override
    def get_description(self) -> str:
        return "open()"


class Buffer(TableData):
    """A `BytesIO` or `StringIO`."""


def open_file(call: PythonCall) -> Value:
    file = FileObject(call.get_text(0, "file"))
    if "w" not in call.get_text(1, "mode"):
        file.tables = call.context.local_files.get(normalize_local_path(file.path), Relation()).tables
    return file


def read_stream(context: NotebookContext, source: Value) -> Relation:
    """Return the rows of `source`, which is a path, a file object or data in memory."""
    if isinstance(source, OpaqueObject) and (source.tables or isinstance(source, TableData)):
        return to_relation(source)
    path = source.path if isinstance(source, FileObject) else to_text(source)
    if not path.startswith(MOUNTED_PATH_PREFIXES) and normalize_local_path(path) in context.local_files:
        return context.local_files[normalize_local_path(path)]
    if isinstance(source, FileObject) and not path.startswith(MOUNTED_PATH_PREFIXES):
        # The path is on the driver's disk, so its rows are known only if this notebook wrote them.
        rows = context.scan_path(path) or Relation()
        spend_work(len(context.effects.writes))
        return rows if any(write.target in rows.tables for write in context.effects.writes) else Relation()
    return context.read_path(path)


def write_stream(context: NotebookContext, target: Value, rows: Relation) -> None:
    """Write `rows` to `target`, which is a path, a file object or a buffer."""
    if isinstance(target, Buffer):
        target.tables |= rows.tables
    elif not isinstance(target, FileObject):
        context.write_path(to_text(target), rows)
    elif target.path.startswith(MOUNTED_PATH_PREFIXES):
        context.write_path(target.path, rows)
    else:
        target.tables |= rows.tables
        context.local_files[normalize_local_path(target.path)] = Relation(tables=target.tables)


def get_content_rows(context: NotebookContext, content: Value) -> Relation:
    """Return the rows in `content`, which is a file object or data. Add a diagnostic if their source is unknown."""
    if isinstance(content, FileObject):
        content = TableData(read_stream(context, content).tables)
    is_constant = is_known(content) and not isinstance(content, list)
    return to_relation(content) if is_constant else get_written_rows(content, context)
