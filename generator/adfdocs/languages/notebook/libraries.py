"""Models of the libraries that notebooks use, by qualified name: Spark, platform utilities, pandas and dates."""

import json
import re
import sys
from dataclasses import dataclass, field
from itertools import pairwise
from typing import override

from adfdocs.languages.budget import PARSE_COST, STEP_COST, spend_work
from adfdocs.languages.notebook import builtins
from adfdocs.languages.notebook.builtins import CallHandler
from adfdocs.languages.notebook.columns import WindowSpec, call_spark_function
from adfdocs.languages.notebook.configuration import call_configuration_function, find_configuration_tables
from adfdocs.languages.notebook.context import Jump, NotebookContext
from adfdocs.languages.notebook.database_drivers import DRIVER_HANDLERS, connect_jdbc, try_write_sql
from adfdocs.languages.notebook.dataframes import DataFrame, to_relation
from adfdocs.languages.notebook.duckdb_sessions import DUCKDB_HANDLERS
from adfdocs.languages.notebook.file_objects import Buffer, open_file, read_stream, write_stream
from adfdocs.languages.notebook.reflection import REFLECTION_HANDLERS
from adfdocs.languages.notebook.regexes import REGEX_FLAGS, REGEX_HANDLERS
from adfdocs.languages.notebook.schemas import SPARK_TYPES_MODULE, TYPE_HANDLERS, build_columns
from adfdocs.languages.notebook.storage import DataFrameReader, DeltaTable, get_written_rows
from adfdocs.languages.notebook.storage_clients import STORAGE_CLIENT_HANDLERS
from adfdocs.languages.notebook.table_details import try_describe_table
from adfdocs.languages.notebook.values import (
    UNCERTAINTY_MARKER,
    OpaqueObject,
    PythonCall,
    TableData,
    Value,
    create_time_placeholder,
    derive_unknown,
    to_text,
)
from adfdocs.languages.relation import Column, Relation
from adfdocs.model.placeholders import Cause, Placeholder, PlaceholderKind, create_unknown, intern_placeholder

MAX_SYMBOL_PATH_LENGTH = 200
SPARK_FUNCTIONS_MODULE = "pyspark.sql.functions"
# The canonical path of each alias.
_CANONICAL_PATHS = frozendict(
    {
        **dict.fromkeys(
            ("mssparkutils", "notebookutils", "dbutils.mssparkutils", "databricks.sdk.runtime.dbutils"), "dbutils"
        ),
        **dict.fromkeys(("sqlContext", "pyspark.sql.SparkSession", "databricks.sdk.runtime.spark"), "spark"),
        **dict.fromkeys(("pyspark.sql.session.SparkSession", "databricks.connect.DatabricksSession"), "spark"),
        **dict.fromkeys(("delta.tables.DeltaTable", "delta.DeltaTable"), "DeltaTable"),
        **dict.fromkeys(("pyspark.sql.window.Window", "pyspark.sql.Window"), "Window"),
        **dict.fromkeys(("pyspark.sql.DataFrame", "pyspark.sql.dataframe.DataFrame"), "DataFrame"),
        **dict.fromkeys(
            ("spark.builder", "spark.sparkSession", "spark.getOrCreate", "spark.getActiveSession"), "spark"
        ),
        **dict.fromkeys(("spark.appName", "spark.config", "spark.master", "spark.enableHiveSupport"), "spark"),
        "pyspark.dbutils.DBUtils": "dbutils",
        "pyspark.pandas": "pandas",
        "getArgument": "dbutils.widgets.get",
    }
)
# Modules whose functions return a date or another value that changes with each run.
_TIME_MODULES = ("datetime", "time", "dateutil", "pendulum", "uuid", "pytz", "calendar")
# Modules and functions that do not persist a DataFrame that is passed to them.
KNOWN_LIBRARIES = {
    *sys.stdlib_module_names,
    *dir(sys.modules["builtins"]),
    *("display", "displayHTML", "spark", "sc", "dbutils", "pyspark", "pandas", "numpy", "scipy", "sklearn", "xgboost"),
    *("IPython", "matplotlib", "seaborn", "plotly", "mlflow", "DeltaTable", "delta"),
}
_PANDAS_FORMATS = ("csv", "parquet", "json", "excel", "delta", "orc", "xml", "feather")
_UNSUPPORTED_WRITE_METHODS = (
    *("to_sql", "saveAsTable", "insertInto", "executemany", "executeUpdate", "prepareCall", "upload_blob"),
    *("upload_data", "append_data", "upload_file", "put_object", "upsert_item", "create_item", "write_pandas"),
)
# A qualifier without a name, as `f"FROM sales.{name} WHERE ..."` gives if `name` is empty.
_EMPTY_TABLE_NAME = re.compile(r"(?i)\b(?:TABLE|VIEW|EXISTS|INTO|OVERWRITE|UPDATE|FROM|JOIN)\s++(?:[\w`]++\.)++(?=\s)")
_WIDGET_TYPES = ("text", "dropdown", "combobox", "multiselect")


@dataclass(eq=False)
class Symbol(OpaqueObject):
    """An imported or undefined name, identified by its dotted `path`."""

    path: str

    def __post_init__(self) -> None:
        self.path = _CANONICAL_PATHS.get(self.path, self.path)

    @override
    def get_attribute(self, name: str) -> Value:
        if self.path == "spark" and name in ("read", "readStream"):
            return DataFrameReader()
        if self.path == "Window":
            return WindowSpec().get_attribute(name)
        if (flag := REGEX_FLAGS.get(f"{self.path}.{name}")) is not None:
            return flag
        return Symbol(f"{self.path}.{name}"[:MAX_SYMBOL_PATH_LENGTH])

    @override
    def get_description(self) -> str:
        return self.path

    @override
    def call_object(self, call: PythonCall) -> Value:
        if (content := call_configuration_function(self.path, call)) is not None:
            return content
        if handler := _CALL_HANDLERS.get(self.path):
            return handler(call)
        module, _, name = self.path.rpartition(".")
        package = self.path.partition(".")[0]
        if self.path.endswith("DriverManager.getConnection"):
            return connect_jdbc(call)
        if module == SPARK_FUNCTIONS_MODULE:
            return call_spark_function(name, call)
        if module == "DataFrame" and isinstance(dataframe := call.get_argument(0), DataFrame):
            return dataframe.call_method(name, PythonCall(call.context, call.arguments[1:], call.keywords))
        if package in _TIME_MODULES:
            current_time = create_time_placeholder(f"{name}()")
            return builtins.format_value(current_time, call.get_text(0) if self.path == "time.strftime" else "")
        if package not in KNOWN_LIBRARIES and any(map(_can_access_data, call.all_arguments)):
            message = (
                f"it passes a DataFrame or the Spark session to `{self.path}`, whose code is not among the inputs."
            )
            call.context.add_diagnostic("opaque-code", message)
            return derive_unknown(f"{self.path}()")
        return call_unknown_method(self, name or package, call)


def _can_access_data(value: Value) -> bool:
    return isinstance(value, DataFrame) or (isinstance(value, Symbol) and value.path == "spark")


def call_unknown_method(owner: Value, name: str, call: PythonCall) -> Value:
    """Return the unknown result of the method `name` of `owner`, whose type is not modelled.

    Record a pandas file write, and add a diagnostic for any other call that may write data.
    """
    context, first_argument = call.context, call.get_argument(0, "path", "path_or_buf", "excel_writer")
    if name.startswith("to_") and name.removeprefix("to_") in _PANDAS_FORMATS and first_argument is not None:
        write_stream(context, first_argument, get_written_rows(owner, context))
    elif name == "to_sql" and try_write_sql(owner, call):
        return None
    elif name in _UNSUPPORTED_WRITE_METHODS or (name in ("execute", "sql") and isinstance(first_argument, str)):
        message = f"the call of `{name}` is not analysed, because its connection could not be determined."
        context.add_diagnostic("unparsed-code", message)
    for argument in call.all_arguments:
        if isinstance(argument, OpaqueObject) and argument.can_write:
            message = f"the callback `{argument.get_description()}` that is passed to `{name}` is not analysed."
            context.add_diagnostic("unparsed-code", message)
    description = f"{owner.path if isinstance(owner, Symbol) else name}()"
    return derive_unknown(description, [OpaqueObject(), owner, *call.all_arguments])


@dataclass(eq=False)
class Namespace(OpaqueObject):
    """An object that consists only of its attributes, such as a module."""

    attributes: dict[str, Value] = field(default_factory=dict)

    @override
    def get_attribute(self, name: str) -> Value:
        return self.attributes[name] if name in self.attributes else derive_unknown(name)

    @override
    def has_attribute(self, name: str) -> bool:
        return name in self.attributes


class _ThreadPool(OpaqueObject):
    """A thread pool, whose tasks are interpreted sequentially."""

    @override
    def call_method(self, name: str, call: PythonCall) -> Value:
        if name == "submit" and call.arguments:
            result = call.context.call_function(call.arguments[0], call.arguments[1:], call.keywords)
            return derive_unknown("a future", [OpaqueObject(), result])
        return builtins.call_map(call) if name in ("map", "imap") else derive_unknown(f"{name}()")


class _ArgumentParser(OpaqueObject):
    def __init__(self) -> None:
        self.declarations: list[PythonCall] = []  # The calls of `add_argument`.

    @override
    def call_method(self, name: str, call: PythonCall) -> Value:
        if name == "add_argument" and call.arguments:
            self.declarations.append(call)
        if name not in ("parse_args", "parse_known_args"):
            return self
        namespace = self._parse_arguments(call.context.argv[1:])
        return namespace if name == "parse_args" else [namespace, []]

    def _parse_arguments(self, argv: list[Value]) -> Namespace:
        """Return the declared arguments' values in `argv`; one declared with `action` or `nargs` is unknown."""
        tokens = [*_split_option(to_text(argument)) for argument in argv]
        next_tokens = dict(pairwise(tokens))
        positional_values = (
            token
            for previous_token, token in pairwise(["", *tokens])
            if not previous_token.startswith("-") and not token.startswith("-")
        )
        namespace = Namespace()
        for declaration in self.declarations:
            flags = [to_text(flag) for flag in declaration.arguments]
            name = to_text(declaration.keywords.get("dest") or max(flags, key=len).lstrip("-").replace("-", "_"))
            if declaration.keywords.keys() & {"action", "nargs"}:
                namespace.attributes[name] = derive_unknown(name)
                continue
            option_values = (next_tokens[flag] for flag in flags if flag in next_tokens)
            values = option_values if flags[0].startswith("-") else positional_values
            namespace.attributes[name] = next(values, declaration.keywords.get("default"))
        return namespace


def _split_option(argument: str) -> list[str]:
    """Split `--name=value` into its name and value."""
    return argument.split("=", 1) if argument.startswith("--") else [argument]


def run_spark_sql(context: NotebookContext, text: str, parameters: Value = None) -> DataFrame:
    """Interpret the Spark SQL in `text`, whose variables are the Spark settings, the widgets and `parameters`."""
    text = _EMPTY_TABLE_NAME.sub(rf"\g<0>{create_unknown('table name', Cause.CODE)}", text)
    variables = context.spark_settings | context.widgets | (parameters if isinstance(parameters, dict) else {})
    text_variables = {to_text(name): to_text(value) for name, value in variables.items()}
    spend_work((len(text) + len(variables)) * PARSE_COST)
    rows = context.platform.spark.run_script(text, text_variables)
    context.platform.inspect_sql(text)
    return DataFrame(context.record_read(rows or Relation()))


def _call_spark_sql(call: PythonCall) -> Value:
    text = call.get_text(0, "sqlQuery")
    for name, value in call.keywords.items():  # As in `spark.sql("SELECT * FROM {rows}", rows=dataframe)`.
        if isinstance(value, DataFrame):
            call.context.platform.spark.register_temporary_view(f"_{name}_", value.rows)
            text = text.replace(f"{{{name}}}", f"_{name}_")
        else:
            text = text.replace(f"{{{name}}}", create_unknown(name, Cause.CODE))
    return try_describe_table(call.context, text) or run_spark_sql(call.context, text, call.get_argument(1, "args"))


def _create_dataframe(call: PythonCall) -> Value:
    data, schema = call.get_argument(0, "data"), call.get_argument(1, "schema")
    tables = find_configuration_tables(call.context, data)
    rows = to_relation(TableData(tables) if tables else data)
    if isinstance(schema, list):
        return DataFrame(rows.select_columns(Column(to_text(name)) for name in schema))
    columns = build_columns(schema, Column)
    return DataFrame(rows.select_columns(columns) if columns else rows)


def _convert_to_delta(call: PythonCall) -> Value:
    """Apply `convertToDelta`, which reads a table or Parquet files and leaves the rows where they are."""
    identifier = call.get_text(1, "identifier")
    is_path = identifier.lower().startswith("parquet.`")
    table = DeltaTable(identifier.split("`")[1] if is_path else identifier, is_path, call.context)
    call.context.record_read(table.get_rows())
    return table


def _declare_widget(call: PythonCall) -> Value:
    call.context.widgets.setdefault(call.get_text(0, "name"), call.get_argument(1, "defaultValue", default=""))


def _get_widget(call: PythonCall) -> Value:
    name = call.get_text(0, "name")
    default = call.get_argument(1, default=create_unknown(f"the widget {name}", Cause.CODE))
    return call.context.widgets.get(name, default)


def _set_spark_setting(call: PythonCall) -> Value:
    call.context.heap.set_entry(call.context.spark_settings, call.get_text(0, "key"), call.get_argument(1, "value"))


def _get_spark_setting(call: PythonCall) -> Value:
    name = call.get_text(0, "key")
    return call.context.spark_settings.get(name, create_unknown(f"the Spark setting {name}", Cause.CODE))


def _get_secret(call: PythonCall) -> Value:
    name = call.get_text(1, "key", "secret")
    return create_unknown(f"the secret {name}", Cause.SECRET, name)


def _get_connection_string(call: PythonCall) -> Value:
    """Apply `getFullConnectionString`. The result has the address of the linked service, and no credential."""
    connection = call.context.platform.find_connection(call.get_text(0, "linkedService"))
    parts = [f"{key}={value};" for key, value in connection.items()]
    return "".join(parts) or derive_unknown("dbutils.credentials.getFullConnectionString()", call.all_arguments)


def _get_connection_properties(call: PythonCall) -> Value:
    """Apply `getPropertiesAll`, which returns a JSON object."""
    connection = call.context.platform.find_connection(call.get_text(0, "linkedService"))
    unknown = derive_unknown("dbutils.credentials.getPropertiesAll()", call.all_arguments)
    properties = {
        **dict.fromkeys(("AuthType", "AuthKey", "Id", "Type"), unknown),
        "Endpoint": connection.get("url") or connection.get("server") or unknown,
        "Database": connection.get("database", unknown),
    }
    return json.dumps(properties, ensure_ascii=False)


def _exit_notebook(call: PythonCall) -> Value:
    call.context.exit_values.append(call.get_argument(0, "value"))
    raise Jump(Jump.EXIT)


def _run_notebook(call: PythonCall) -> Value:
    arguments = call.get_argument(2, "arguments", "parameters", default={})
    return call.context.run_notebook(call.context, call.get_text(0, "path"), arguments)


def _run_multiple_notebooks(call: PythonCall) -> Value:
    """Apply `runMultiple`, whose argument is a list of paths or a DAG of activities."""
    dag = call.get_argument(0, "dag")
    activities = builtins.list_items(dag.get("activities") if isinstance(dag, dict) else dag)
    for activity in [dag] if activities is None else activities:
        if isinstance(activity, dict):
            path, arguments = activity.get("path", activity.get("name")), activity.get("args", {})
        else:
            path, arguments = activity, {}
        call.context.run_notebook(call.context, to_text(path), arguments)
    return derive_unknown("runMultiple()")


def _copy_path(call: PythonCall) -> Value:
    target_path, source_path = call.get_text(1, "to", "dest"), call.get_text(0, "from_", "src", "source")
    call.context.write_path(target_path, call.context.read_path(source_path))


def _list_files(call: PythonCall) -> Value:
    file_name = intern_placeholder(Placeholder(PlaceholderKind.FILE_NAME, "a listed file"))
    directory = call.get_text(0, "dir").rstrip("/")
    names = call.context.platform.list_configuration_files(directory) or [file_name]
    spend_work(len(names) * STEP_COST)
    entries = (call.context.heap.add_container({"name": name, "path": f"{directory}/{name}"}) for name in names)
    return [*map(Namespace, entries), UNCERTAINTY_MARKER]


def _get_workspace_name(call: PythonCall) -> Value:
    return call.context.platform.find_workspace_name() or derive_unknown("dbutils.env.getWorkspaceName()")


def _remove_path(call: PythonCall) -> Value:
    if rows := call.context.scan_path(call.get_text(0, "dir")):
        call.context.effects.clears += rows.get_sorted_tables()


def _write_file(call: PythonCall) -> Value:
    call.context.write_path(call.get_text(0, "file"), to_relation(call.get_argument(1, "contents")))


def _mount_storage(call: PythonCall) -> Value:
    call.context.platform.add_mount(call.get_text(1, "mount_point"), call.get_text(0, "source"))


def _read_pandas_file(call: PythonCall) -> Value:
    source = call.get_argument(0, "path", "filepath_or_buffer", "io")
    return TableData(read_stream(call.context, source).tables)


def _run_thread(call: PythonCall) -> Value:
    """Call the target of a `threading.Thread` at the point of its construction."""
    arguments, keywords = builtins.list_items(call.keywords.get("args", [])), call.keywords.get("kwargs", {})
    if arguments is None or not isinstance(keywords, dict):
        keywords = {"**": keywords}
    call.context.call_function(call.keywords.get("target"), arguments or [], keywords)
    return derive_unknown("a thread")


# Each key lists the qualified names that share a handler, separated by spaces.
_HANDLER_GROUPS: frozendict[str, CallHandler] = frozendict(
    {
        "spark": lambda call: Symbol("spark"),
        "dbutils": lambda call: Symbol("dbutils"),
        "spark.sql sql": _call_spark_sql,
        "spark.table table": lambda call: DataFrameReader().call_method("table", call),
        "spark.createDataFrame": _create_dataframe,
        "spark.range": lambda call: DataFrame(Relation((Column("id"),))),
        "spark.conf.set": _set_spark_setting,
        "spark.conf.get": _get_spark_setting,
        "spark.catalog.setCurrentDatabase": lambda call: run_spark_sql(call.context, f"USE {call.get_text(0)}"),
        "spark.catalog.setCurrentCatalog": lambda call: run_spark_sql(call.context, f"USE CATALOG {call.get_text(0)}"),
        "DeltaTable.forPath": lambda call: DeltaTable(call.get_text(1, "path"), True, call.context),
        "DeltaTable.convertToDelta": _convert_to_delta,
        "DeltaTable.forName": lambda call: DeltaTable(call.get_text(1, "tableOrViewName"), False, call.context),
        " ".join(f"dbutils.widgets.{widget_type}" for widget_type in _WIDGET_TYPES): _declare_widget,
        "dbutils.widgets.get dbutils.widgets.getArgument": _get_widget,
        "dbutils.widgets.getAll": lambda call: dict(call.context.widgets),
        "dbutils.secrets.get dbutils.credentials.getSecret dbutils.credentials.getSecretWithLS": _get_secret,
        "dbutils.credentials.getFullConnectionString": _get_connection_string,
        "dbutils.credentials.getPropertiesAll": _get_connection_properties,
        "dbutils.notebook.exit sys.exit exit quit": _exit_notebook,
        "dbutils.notebook.run": _run_notebook,
        "dbutils.notebook.runMultiple": _run_multiple_notebooks,
        "dbutils.fs.cp dbutils.fs.mv dbutils.fs.fastcp": _copy_path,
        "dbutils.env.getWorkspaceName": _get_workspace_name,
        "dbutils.fs.ls": _list_files,
        "dbutils.fs.rm": _remove_path,
        "dbutils.fs.put": _write_file,
        "dbutils.fs.mount": _mount_storage,
        "threading.Thread": _run_thread,
        "io.StringIO io.BytesIO": lambda call: Buffer(to_relation(call.arguments).tables),
        "open": open_file,
        "pandas.ExcelWriter pandas.ExcelFile": lambda call: call.get_argument(0, "path", "path_or_buffer"),
        "argparse.ArgumentParser": lambda call: _ArgumentParser(),
        "concurrent.futures.ThreadPoolExecutor multiprocessing.pool.ThreadPool": lambda call: _ThreadPool(),
        " ".join(f"pandas.read_{file_format}" for file_format in _PANDAS_FORMATS): _read_pandas_file,
    }
)
_CALL_HANDLERS = (
    builtins.BUILTIN_HANDLERS
    | REGEX_HANDLERS
    | DRIVER_HANDLERS
    | DUCKDB_HANDLERS
    | STORAGE_CLIENT_HANDLERS
    | REFLECTION_HANDLERS
    | {f"{SPARK_TYPES_MODULE}.{name}": handler for name, handler in TYPE_HANDLERS.items()}
    | {name: handler for names, handler in _HANDLER_GROUPS.items() for name in names.split()}
)
