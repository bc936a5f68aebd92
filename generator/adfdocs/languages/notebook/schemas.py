"""Spark schemas, declared with `StructType`, as a DDL string or as JSON."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import override

lazy from sqlglot import exp

from adfdocs.languages.budget import PARSE_COST, STEP_COST, spend_work
from adfdocs.languages.notebook.values import OpaqueObject, PythonCall, Value, derive_unknown, is_plain_data
from adfdocs.languages.relation import Column, Origin, Relation
from adfdocs.model import limits

SPARK_TYPES_MODULE = "pyspark.sql.types"


@dataclass(eq=False)
class StructField(OpaqueObject):
    name: str
    data_type: Value = None
    truth_value = True

    @override
    def get_attribute(self, name: str) -> Value:
        if name == "dataType" and self.data_type is not None:
            return self.data_type
        return self.name if name == "name" else derive_unknown(name)


@dataclass(eq=False)
class StructType(OpaqueObject):
    """A schema. `fields` is usually a list of `StructField`, but may be any value that the code has passed."""

    fields: Value = field(default_factory=list)

    def get_known_fields(self) -> list[StructField] | None:
        """Return `fields` if their number and all their names are known."""
        if not isinstance(self.fields, list):
            return None
        spend_work(len(self.fields) * STEP_COST)
        is_known = all(isinstance(item, StructField) and is_plain_data(item.name) for item in self.fields)
        return self.fields if is_known else None

    @override
    def get_attribute(self, name: str) -> Value:
        if name == "names":
            fields = self.get_known_fields()
            return derive_unknown(name, [self, self.fields]) if fields is None else [item.name for item in fields]
        return self.fields if name == "fields" else super().get_attribute(name)

    @override
    def list_items(self) -> list[Value] | None:
        return self.get_known_fields()

    @override
    def get_item(self, key: Value) -> Value:
        matches = (item for item in self.get_known_fields() or () if item.name == key)
        return next(matches, None) or super().get_item(key)

    @override
    def call_method(self, name: str, call: PythonCall) -> Value:
        if name == "fieldNames":
            return self.get_attribute("names")
        if name != "add":
            return super().call_method(name, call)
        item = call.get_argument(0, "field")
        if isinstance(self.fields, list):
            call.context.heap.save_list(self.fields)
            self.fields.append(StructField(item, call.get_argument(1, "data_type")) if isinstance(item, str) else item)
        return self


@dataclass(eq=False)
class ArrayType(OpaqueObject):
    element_type: Value

    @override
    def get_attribute(self, name: str) -> Value:
        return self.element_type if name == "elementType" else super().get_attribute(name)


def get_schema_fields(schema: Value) -> list[StructField] | None:
    """Return the fields of `schema` or of its elements, if it is a known struct, array of structs or DDL string."""
    if isinstance(schema, str):
        schema = _parse_ddl(schema)
    while isinstance(schema, ArrayType):
        schema = schema.element_type
    return schema.get_known_fields() if isinstance(schema, StructType) else None


def build_columns(schema: Value, create_column: Callable[[str], Column], prefix: str = "") -> tuple[Column, ...]:
    """Return a column for each field of `schema`. `create_column` supplies its lineage, given its dotted path."""
    columns = []
    for item in get_schema_fields(schema) or ():
        path = prefix + item.name
        column = create_column(path)
        nested_schema = None if isinstance(item.data_type, str) and "<" not in item.data_type else item.data_type
        fields = build_columns(nested_schema, create_column, f"{path}.")
        columns.append(
            Column(item.name, column.origins, column.expression, influences=column.influences, fields=fields)
        )
    return tuple(columns)


def apply_read_schema(rows: Relation, schema: Value, *, is_positional: bool) -> Relation:
    """Return the `rows` of files with the columns of `schema`, if that is known.

    If `is_positional`, as for CSV, the files' own column names may differ, so the origins are inferred.
    """

    def create_column(path: str) -> Column:
        spend_work(len(rows.tables) * STEP_COST)
        return Column(path, frozenset(Origin(table, path, is_positional) for table in rows.tables))

    columns = () if rows.columns else build_columns(schema, create_column)
    return rows.select_columns(columns) if columns else rows


def describe_columns(columns: Iterable[Column]) -> StructType:
    """Return the schema of `columns`."""
    spend_work()
    return StructType(
        [StructField(column.name, describe_columns(column.fields) if column.fields else None) for column in columns]
    )


def _parse_ddl(text: str) -> Value:
    """Return the type that `text` declares, such as `a INT, b STRING` or `array<struct<a: int>>`; None if invalid."""
    if not is_plain_data(text) or len(text) > limits.MAX_EXPRESSION_LENGTH:
        return None
    spend_work(len(text) * PARSE_COST)
    is_type = "".join(text.lower().split()).startswith(("struct<", "array<"))
    try:
        data_type = exp.DataType.build(text if is_type else f"STRUCT<{text}>", dialect="databricks")
    except Exception:  # Malformed input makes sqlglot raise arbitrary exception types besides its own.
        return None
    return convert_sql_type(data_type)


def convert_sql_type(data_type: object) -> Value:
    """Return the struct or array that sqlglot's `data_type` describes, or None for any other type."""
    if not isinstance(data_type, exp.DataType) or not data_type.expressions:
        return None
    if data_type.is_type("array"):
        return ArrayType(convert_sql_type(data_type.expressions[0]))
    if data_type.is_type("struct") and all(isinstance(item, exp.ColumnDef) for item in data_type.expressions):
        return StructType([StructField(item.name, convert_sql_type(item.kind)) for item in data_type.expressions])
    return None


def _convert_json_type(document: Value) -> Value:
    """Return the type that `document` describes in the format of `StructType.jsonValue`."""
    spend_work()
    if isinstance(document, dict) and "elementType" in document:
        return ArrayType(_convert_json_type(document["elementType"]))
    items = document.get("fields") if isinstance(document, dict) else None
    if isinstance(items, list) and all(isinstance(item, dict) and isinstance(item.get("name"), str) for item in items):
        return StructType([StructField(item["name"], _convert_json_type(item.get("type"))) for item in items])
    return derive_unknown("a data type", [OpaqueObject(), document])


def _create_struct_type(call: PythonCall) -> Value:
    fields = call.get_argument(0, "fields") or []
    return StructType(call.context.heap.add_container(list(fields)) if isinstance(fields, list) else fields)


# By the name in `SPARK_TYPES_MODULE`.
TYPE_HANDLERS: frozendict[str, Callable[[PythonCall], Value]] = frozendict(
    {
        "StructType": _create_struct_type,
        "StructType.fromJson": lambda call: _convert_json_type(call.get_argument(0, "json")),
        "StructType.fromDDL": lambda call: _parse_ddl(call.get_text(0, "ddl")) or derive_unknown("a data type"),
        "StructField": lambda call: StructField(call.get_text(0, "name"), call.get_argument(1, "dataType")),
        "ArrayType": lambda call: ArrayType(call.get_argument(0, "elementType")),
    }
)
