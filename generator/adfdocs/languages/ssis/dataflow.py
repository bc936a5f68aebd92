"""Data Flow tasks. Components are identified by their inputs, outputs and properties, as class IDs vary by version."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from adfdocs.languages.relation import Column, Relation, create_computed_column, merge_columns
from adfdocs.languages.sql.interpreter import SqlInterpreter
from adfdocs.languages.ssis.document import Element
from adfdocs.languages.ssis.lookups import (
    compute_term_column,
    get_parameterized_query,
    get_reference_table_name,
    is_term_search_column,
)
from adfdocs.languages.ssis.package import ConnectionManager, PackageContext, VariableScope
from adfdocs.languages.ssis.statements import replace_parameter_markers
from adfdocs.model.locations import Location
from adfdocs.support.algorithms import sort_topologically

_COLUMN_ID_PATTERN = re.compile(r"#\{(.*?\.Columns\[.*?\])\}|#(\d+)")
_TABLE_PROPERTIES = ("OpenRowset", "TableOrViewName", "TableName", "BulkInsertTableName")
# Each tuple lists the properties whose values are the segments of a path.
_PATH_PROPERTIES = (
    ("Blob Container", "Blob Name"),
    ("Container", "BlobName"),
    ("FolderPath", "FileName"),
    ("XMLData",),
)
# By the `AggregationType` property.
_AGGREGATE_FUNCTIONS = frozendict(
    {"1": "count", "2": "count", "3": "count distinct", "4": "sum", "5": "avg", "6": "min", "7": "max"}
)
_GROUP_BY_AGGREGATION_TYPE = "0"


class _Stream(NamedTuple):
    """The data on one output of a component."""

    rows: Relation  # Only its tables and influences are used.
    columns: dict[str, Column]  # By lineage ID.


def interpret_data_flow_task(context: PackageContext, task: Element, scope: VariableScope) -> None:
    """Interpret the components of `task` in dependency order, and record their reads and writes in `context`."""
    pipeline = task.object_data
    components = {component.reference_id: component for component in pipeline.find_children("component")}
    component_ids_by_output = {
        output.reference_id: component_id
        for component_id, component in components.items()
        for output in component.find_children("output")
    }
    output_ids_by_input = {
        path["endId"]: path["startId"]
        for path in pipeline.find_children("path")
        if path["startId"] in component_ids_by_output
    }
    dynamic_properties = context.evaluate_property_expressions(task, scope)
    streams: dict[str, _Stream] = {}  # By output ID.

    def get_upstream_outputs(component_id: str) -> dict[Element, str]:
        """Return the ID of the output that is connected to each input of the component `component_id`."""
        return {
            input_element: output_ids_by_input[input_element.reference_id]
            for input_element in components[component_id].find_children("input")
            if input_element.reference_id in output_ids_by_input
        }

    def get_upstream_components(component_id: str) -> Iterable[str]:
        return (component_ids_by_output[output_id] for output_id in get_upstream_outputs(component_id).values())

    reader_counts = Counter(output_ids_by_input.values())
    for component_id in sort_topologically(components, get_upstream_components):
        inputs = {
            input_element: streams[output_id]
            for input_element, output_id in get_upstream_outputs(component_id).items()
            if output_id in streams
        }
        streams |= _Component(context, components[component_id], inputs, dynamic_properties, scope).compute_outputs()
        for output_id in get_upstream_outputs(component_id).values():
            reader_counts[output_id] -= 1
            if not reader_counts[output_id]:
                streams.pop(output_id, None)  # Each stream has all upstream columns, so keeping them is quadratic.


class _Component:
    """A source, transformation or destination. `dynamic_properties` are the task's evaluated property expressions."""

    def __init__(
        self,
        context: PackageContext,
        element: Element,
        inputs: dict[Element, _Stream],
        dynamic_properties: dict[str, str],
        scope: VariableScope,
    ) -> None:
        self.context, self.element, self.scope, self.inputs = context, element, scope, inputs
        self.settings = {name: setting.text.strip() for name, setting in element.custom_properties.items()}
        prefix = f"[{element['name']}].["  # The task names a component's property `[component].[property]`.
        dynamic_settings = {
            name[len(prefix) : -1]: value for name, value in dynamic_properties.items() if name.startswith(prefix)
        }
        self.settings |= dynamic_settings
        self.parameterized_query = get_parameterized_query(self.settings, dynamic_settings)
        self.input_rows = Relation().add_influences(other_relations=(stream.rows for stream in inputs.values()))
        self.upstream_columns = {**stream.columns for stream in inputs.values()}  # By lineage ID.
        # The upstream columns that the component uses, by `inputColumn` element.
        self.input_columns = {
            column_element: stream.columns.get(column_element["lineageId"], Column(column_element["cachedName"]))
            for input_element, stream in inputs.items()
            for column_element in input_element.find_children("inputColumn")
        }
        self.columns_by_id = self.upstream_columns | {
            column_element.reference_id: column for column_element, column in self.input_columns.items()
        }

    @property
    def is_script(self) -> bool:
        return "SourceCode" in self.settings

    def compute_outputs(self) -> dict[str, _Stream]:
        """Record the component's reads and writes, and return its streams by output ID."""
        outputs = self.element.find_children("output")
        if self.is_script:
            self._add_diagnostic("is a script, which is not analysed")
        if not self.element.find_children("input"):
            rows = self._read_source()
            return {output.reference_id: _Stream(rows, _map_source_columns(output, rows)) for output in outputs}
        is_destination = all(output["isErrorOut"] == "true" for output in outputs) or self._is_cache_transform()
        if self.inputs and is_destination and self.element.find_children("connection"):
            self._write_destination()
        reference_rows = None if is_destination else self._query_connection()
        return {output.reference_id: self._compute_output(output, reference_rows) for output in outputs}

    def _is_cache_transform(self) -> bool:
        """Return whether the component fills a cache. Unlike other destinations, it also passes on its input."""
        manager = None if "CacheType" in self.settings else self._resolve_manager()
        return manager is not None and manager.kind == "CACHE"

    def _add_diagnostic(self, problem: str) -> None:
        self.context.add_diagnostic("unparsed-code", f"the component `{self.element['name']}` {problem}.")

    def _resolve_manager(self) -> ConnectionManager | None:
        connection = self.element.find_child("connection")
        references = connection["connectionManagerRefId"], connection["connectionManagerID"]
        return self.context.resolve_manager(*references) if any(references) else None

    def _get_table_or_query(self, *, is_source: bool) -> tuple[str, str]:
        """Return a table name and a query, of which `AccessMode` selects one; the other is empty.

        The properties of the other access modes may contain stale values.
        """
        if reference_table_name := get_reference_table_name(self.settings):
            return reference_table_name, ""
        access_mode = self.settings.get("AccessMode")
        query = self.parameterized_query or self.settings.get("SqlCommand", "")
        if "OpenRowsetVariable" in self.settings and access_mode in ("1", "4"):
            return self._get_variable_setting("OpenRowsetVariable"), ""
        if is_source and access_mode == "3" and "SqlCommandVariable" in self.settings:
            return "", self._get_variable_setting("SqlCommandVariable")
        if access_mode == "2" or (is_source and access_mode in ("1", None) and query):
            return "", query
        return next(filter(None, map(self.settings.get, _TABLE_PROPERTIES)), ""), ""

    def _get_variable_setting(self, property_name: str) -> str:
        """Return the value of the variable whose name is in the property `property_name`."""
        return str(self.context.get_variable(self.settings[property_name], self.scope))

    def _resolve_file(self, manager: ConnectionManager | None) -> Location | None:
        paths = ("/".join(self.settings.get(name, "") for name in names).strip("/") for names in _PATH_PROPERTIES)
        return self.context.host.resolve_file(manager, next(filter(None, paths), ""))

    def _connect_database(self, manager: ConnectionManager | None) -> SqlInterpreter | None:
        return self.context.host.connect_database(manager) if manager else None

    def _read_source(self) -> Relation:
        manager = self._resolve_manager()
        table_name, query = self._get_table_or_query(is_source=True)
        if manager and manager.kind == "CACHE":
            if manager.name not in self.context.cached_rows:
                self._add_diagnostic("reads a cache that this package has not populated")
            return self.context.cached_rows.get(manager.name, Relation())
        if location := self._resolve_file(manager):
            rows = Relation.scan_table(location)
        elif (table_name or query) and (database := self._connect_database(manager)):
            if table_name:
                rows = database.read_table(table_name)
            else:
                rows = database.run_script(replace_parameter_markers(query, database.dialect)) or Relation()
        else:
            rows = Relation()
            if not self.is_script:
                self._add_diagnostic("reads from a source that could not be resolved")
        self.context.effects.reads += rows.get_sorted_tables()
        return rows

    def _list_external_columns(self) -> list[Element]:
        """Return the `externalMetadataColumn` elements of the inputs: destination columns or command parameters."""
        return [*input_element.find_children("externalMetadataColumn") for input_element in self.inputs]

    def _map_input_columns(self) -> list[Column]:
        """Return the input columns that are mapped to external or cache columns, under the names of those."""
        external_names = {element.reference_id: element["name"] for element in self._list_external_columns()}
        return [
            column.copy_with_name(name)
            for column_element, column in self.input_columns.items()
            if (
                name := external_names.get(column_element["externalMetadataColumnId"])
                or column_element.get_property("CacheColumnName")
            )
        ]

    def _write_destination(self) -> None:
        manager = self._resolve_manager()
        table_name, query = self._get_table_or_query(is_source=False)
        rows = self.input_rows.select_columns(self._map_input_columns())
        if manager and manager.kind == "CACHE":
            self.context.cached_rows[manager.name] = rows
        elif location := self._resolve_file(manager):
            self.context.effects.add_write(location, rows)
        elif table_name and (database := self._connect_database(manager)):
            database.write_table(table_name, rows)
        elif query and (location := self._resolve_query_table(manager, query)):
            self.context.effects.add_write(location, rows)
        elif not self.is_script:
            self._add_diagnostic("writes to a destination that could not be resolved")

    def _resolve_query_table(self, manager: ConnectionManager | None, query: str) -> Location | None:
        """Return the table that `query` selects from, or None unless there is exactly one."""
        database = self._connect_database(manager)
        rows = database.run_script(query) if database else None
        return next(iter(rows.tables)) if rows and len(rows.tables) == 1 else None

    def _query_connection(self) -> Relation | None:
        """Return the reference table of a Lookup or a Slowly Changing Dimension, or run an OLE DB Command."""
        if not self.inputs or not self.element.find_children("connection") or self.is_script:
            return None
        if "CommandTimeout" not in self.settings or "CurrentRowWhere" in self.settings or "CacheType" in self.settings:
            return self._read_source()
        if database := self._connect_database(self._resolve_manager()):
            command = replace_parameter_markers(self.settings.get("SqlCommand", ""), database.dialect)
            database.run_script(self._bind_parameters(database) + command)
        return None

    def _bind_parameters(self, database: SqlInterpreter) -> str:
        """Return T-SQL that assigns to each parameter of an OLE DB Command the input column that is mapped to it."""
        if database.dialect != "tsql":
            self._add_diagnostic("runs a command whose parameters are traced only in T-SQL")
            return ""
        names = [element["name"] for element in self._list_external_columns() if element["name"] != "@RETURN_VALUE"]
        columns = [
            column.copy_with_name(f"p{names.index(column.name)}")
            for column in self._map_input_columns()
            if column.name in names
        ]
        if not columns:
            return ""
        database.register_temporary_view("#input", self.input_rows.select_columns(columns))
        return f"SELECT {', '.join(f'@{column.name} = {column.name}' for column in columns)} FROM #input;\n"

    def _compute_output(self, output: Element, reference_rows: Relation | None) -> _Stream:
        """Return the stream on a transformation's `output`; `reference_rows` is a Lookup's reference table."""
        keys = self._get_referenced_columns(output)
        if self.parameterized_query:
            keys += self._get_referenced_columns(self.element)  # Those in `ParameterMap`.
        if term := self._find_term_column(reference_rows):
            keys.append(term)
        is_join = len(self.inputs) > 1
        for column_element, column in self.input_columns.items():
            if _is_key_column(column_element, is_join):
                keys.append(column)
            reference_name = column_element.get_property("JoinToReferenceColumn")
            if reference_name and reference_rows and (reference_key := reference_rows.find_column(reference_name)):
                keys.append(reference_key)

        columns: dict[str, Column] = {}
        if output["synchronousInputId"] not in ("", "0"):  # It passes on the input rows, and may modify their columns.
            columns |= self.upstream_columns
            if output["isErrorOut"] != "true":
                for column_element in filter(_is_modified_in_place, self.input_columns):
                    columns[column_element["lineageId"]] = self._compute_column(column_element, reference_rows)
        mapped_inputs = self._group_inputs_by_output_column()
        for column_element in output.find_children("outputColumn"):
            lineage_id = column_element["lineageId"]
            column = self._compute_column(column_element, reference_rows, mapped_inputs.get(lineage_id, []))
            columns[lineage_id] = column
            if column_element.get_property("AggregationType") == _GROUP_BY_AGGREGATION_TYPE:
                keys.append(column)
        return _Stream(self.input_rows.add_influences(keys, [reference_rows] if reference_rows else []), columns)

    def _find_term_column(self, reference_rows: Relation | None) -> Column | None:
        """Return the column of `reference_rows` that contains the terms, if the component is a Term Lookup."""
        name = self.settings.get("RefTermColumn")
        return reference_rows.find_column(name) if name and reference_rows else None

    def _group_inputs_by_output_column(self) -> dict[str, list[Column]]:
        """Return the input columns that reference each output column's ID, as in a Union All or an Unpivot."""
        inputs_by_id: dict[str, list[Column]] = {}
        for column_element, column in self.input_columns.items():
            for column_id in _find_column_ids(column_element):
                inputs_by_id.setdefault(column_id, []).append(column)
        return inputs_by_id

    def _get_referenced_columns(self, element: Element) -> list[Column]:
        column_ids = _find_column_ids(element)
        return [self.columns_by_id[column_id] for column_id in column_ids if column_id in self.columns_by_id]

    def _compute_column(
        self, element: Element, reference_rows: Relation | None, mapped_inputs: Iterable[Column] = ()
    ) -> Column:
        """Return the column that `element` defines from the columns that it references and `mapped_inputs`."""
        name = element["name"] or element["cachedName"]
        inputs = [*self._get_referenced_columns(element), *mapped_inputs]
        if reference_name := element.get_property("CopyFromReferenceColumn"):
            return (reference_rows and reference_rows.find_column(reference_name)) or Column(name)
        if not inputs and (term := self._find_term_column(reference_rows)) and not _is_error_column(element):
            return compute_term_column(element, term, self.input_columns)
        if function := _AGGREGATE_FUNCTIONS.get(element.get_property("AggregationType")):
            return create_computed_column(
                name, f"{function}({', '.join(column.name for column in inputs) or '*'})", inputs
            )
        if expression := element.get_property("FriendlyExpression"):
            return create_computed_column(name, expression.strip(), inputs)
        return replace(merge_columns(name, inputs), data_type=None)


def _map_source_columns(output: Element, rows: Relation) -> dict[str, Column]:
    """Return the column of `rows` for each column of a source's `output`, by lineage ID."""
    if output["isErrorOut"] == "true":
        return {}
    external_names = {
        element.reference_id: element["name"] for element in output.find_children("externalMetadataColumn")
    }
    columns = {}
    for element in output.find_children("outputColumn"):
        name = external_names.get(element["externalMetadataColumnId"], element["name"])
        columns[element["lineageId"]] = rows.find_column(name) or Column(name)
    return columns


def _find_column_ids(element: Element) -> list[str]:
    """Return the IDs of the columns that the custom properties of `element` reference."""
    column_ids = []
    for name, custom_property in element.custom_properties.items():
        if custom_property["containsID"] == "true" and name != "FriendlyExpression":
            text = custom_property.text.strip()
            matches = _COLUMN_ID_PATTERN.findall(f"#{text}" if text.isdecimal() else text)
            column_ids += [path or number for path, number in matches]
    return column_ids


def _is_key_column(element: Element, is_join: bool) -> bool:
    """Return whether the input column `element` is a lookup key, a sort key or, if `is_join`, a merge join key."""
    if element.get_property("JoinToReferenceColumn") or element.get_property("NewSortKeyPosition") not in ("", "0"):
        return True
    return is_term_search_column(element) or (is_join and element["cachedSortKeyPosition"] not in ("", "0"))


def _is_error_column(element: Element) -> bool:
    """Return whether `element` is the ErrorCode or ErrorColumn column of an error output."""
    return element["specialFlags"] not in ("", "0")


def _is_modified_in_place(element: Element) -> bool:
    return bool(element.get_property("FriendlyExpression") or element.get_property("CopyFromReferenceColumn"))
