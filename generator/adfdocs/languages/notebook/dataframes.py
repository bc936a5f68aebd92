"""Spark DataFrames, modelled as relations. An unsupported method preserves table lineage but not column lineage."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import override

from msgspec.structs import replace

from adfdocs.languages.budget import ITEM_COST, REFERENCE_COST, STEP_COST, spend_work
from adfdocs.languages.notebook.columns import (
    ColumnExpression,
    get_aliases,
    parse_sql_expression,
    resolve_reference,
    to_column_expression,
)
from adfdocs.languages.notebook.schemas import describe_columns
from adfdocs.languages.notebook.unlisted_names import UNTRACED_COLUMNS, UnlistedName
from adfdocs.languages.notebook.values import (
    LENGTH_MARKER,
    BoundMethod,
    OpaqueObject,
    PythonCall,
    TableData,
    Value,
    derive_unknown,
    is_plain_data,
    strip_uncertainty_marker,
    to_text,
)
from adfdocs.languages.relation import Column, Relation, UnlistedColumns, create_computed_column, unite_sets
from adfdocs.model.placeholders import has_placeholders

# Method names, separated by spaces.
_LINEAGE_NEUTRAL_METHODS = (
    "cache checkpoint coalesce distinct fill fillna hint limit localCheckpoint offset persist repartition "
    "repartitionByRange replace sample sortWithinPartitions unpersist withWatermark"
)
_UNSUPPORTED_METHODS = (
    "collect count describe dtypes explain first foreach foreachPartition head isEmpty isStreaming mapInPandas "
    "pandas_api printSchema randomSplit rdd schema show stat summary tail take toJSON toLocalIterator toPandas "
    "to_pandas_on_spark display"
)
_VIEW_METHODS = (
    "createOrReplaceTempView createTempView registerTempTable createOrReplaceGlobalTempView createGlobalTempView"
)
_AGGREGATE_METHODS = ("sum", "avg", "mean", "min", "max")


@dataclass(eq=False)
class DataFrame(OpaqueObject):
    rows: Relation
    is_tabular = True

    def __post_init__(self) -> None:
        self.tables = self.rows.tables

    @override
    def get_attribute(self, name: str) -> Value:
        if name == "columns":
            spend_work(len(self.rows.columns) * REFERENCE_COST)
            names = [column.name for column in self.rows.columns]
            if not all(names) or not (names or self.rows.unlisted_columns):
                return TableData(self.tables, "a column's name")
            return [*names, UnlistedName(self.rows), LENGTH_MARKER] if self.rows.unlisted_columns else names
        if name in ("schema", "dtypes") and self.rows.unlisted_columns:
            return _PartialSchema(self) if name == "schema" else TableData(self.tables, "a column's name")
        if name in ("schema", "dtypes") and isinstance(names := self.get_attribute("columns"), list):
            data_type = derive_unknown("a data type")
            return describe_columns(self.rows.columns) if name == "schema" else [[item, data_type] for item in names]
        if name == "na":
            return _NaFunctions(self)
        return BoundMethod(self, name) if name in _METHOD_NAMES else self.get_item(name)

    @override
    def get_item(self, key: Value) -> Value:
        if isinstance(key, list):
            return DataFrame(_select_columns(self.rows, key))
        if isinstance(key, ColumnExpression):
            return DataFrame(_add_influences(self.rows, [key]))
        if isinstance(key, UnlistedName):
            return to_column_expression(key)
        if key == "*":
            return _AllColumns(self.rows)
        text = to_text(key)
        if isinstance(key, str) and (column := resolve_reference(self.rows, key)):
            return ColumnExpression(text, (column,), name=column.name, is_reference=True)
        return ColumnExpression(text, name=text, is_reference=True)

    @override
    def merge_value(self, other: Value) -> Value:
        if other is None:
            return self
        return _MergedDataFrame(self, other if isinstance(other, DataFrame) else DataFrame(to_relation(other)))

    @override
    def call_method(self, name: str, call: PythonCall) -> Value:
        if name == "transform":
            return call.context.call_function(call.get_argument(0, "func"), [self, *call.arguments[1:]], call.keywords)
        if name in ("groupBy", "groupby"):
            return GroupedData(self.rows, [_bind_value(value, self.rows) for value in call.flat_arguments])
        if name == "agg":
            return GroupedData(self.rows, []).call_method(name, call)
        if handler := _METHOD_HANDLERS.get(name):
            return DataFrame(handler(self.rows, call))
        return super().call_method(name, call)

    @override
    def get_description(self) -> str:
        return "a value read from a table"


class _MergedDataFrame(DataFrame):
    """The DataFrame of either of two branches. Many are reassigned before any use, so they are merged on demand."""

    def __init__(self, left: DataFrame, right: DataFrame) -> None:
        self.tables = unite_sets([left.tables, right.tables])
        self._branches = [left, right]  # Empty once `_rows` is set.
        self._rows = Relation()

    @property
    @override
    def rows(self) -> Relation:  # type: ignore[override]
        stack = [self]  # A loop creates a chain of merges that is too long for recursion.
        while self._branches:
            top = stack[-1]
            if pending := [item for item in top._branches if isinstance(item, _MergedDataFrame) and item._branches]:
                stack.append(pending[0])
            else:
                left, right = top._branches
                top._rows, top._branches = left.rows.merge_branch(right.rows), []
                stack.pop()
        return self._rows


@dataclass(eq=False)
class _AllColumns(OpaqueObject):
    """The value of `dataframe["*"]`."""

    rows: Relation
    is_tabular = True


@dataclass(eq=False)
class _PartialSchema(OpaqueObject):
    """The value of `dataframe.schema` if some columns are unlisted."""

    dataframe: DataFrame

    def __post_init__(self) -> None:
        self.tables = self.dataframe.tables

    @override
    def get_attribute(self, name: str) -> Value:
        return self.dataframe.get_attribute("columns") if name == "names" else super().get_attribute(name)

    @override
    def call_method(self, name: str, call: PythonCall) -> Value:
        return self.get_attribute("names") if name == "fieldNames" else super().call_method(name, call)


@dataclass(eq=False)
class _NaFunctions(OpaqueObject):
    """The value of `dataframe.na`."""

    dataframe: DataFrame

    @override
    def call_method(self, name: str, call: PythonCall) -> Value:
        return self.dataframe.call_method("dropna", call) if name == "drop" else self.dataframe


@dataclass(eq=False)
class GroupedData(OpaqueObject):
    rows: Relation
    keys: list[Column]
    is_pivoted: bool = False
    pivot_values: Value = None  # They name the aggregate columns; unless they are listed, they depend on the data.
    is_tabular = True

    @override
    def call_method(self, name: str, call: PythonCall) -> Value:
        if name == "pivot":
            rows = _add_influences(self.rows, [call.get_argument(0, "pivot_col")])
            return GroupedData(rows, self.keys, True, call.get_argument(1, "values"))
        if name == "count":
            aggregates = [Column("count", expression="count(*)")]
        elif name in _AGGREGATE_METHODS:
            aggregates = [self._aggregate_column(name, value) for value in call.flat_arguments]
        elif name != "agg":
            return TableData(self.rows.tables)
        elif isinstance(functions := call.get_argument(0), dict):
            aggregates = [self._aggregate_column(to_text(function), value) for value, function in functions.items()]
        else:
            aggregates = [_bind_value(value, self.rows) for value in call.flat_arguments]
        rows = self.rows.add_influences(self.keys)
        if not self.is_pivoted:
            return DataFrame(rows.select_columns(self.keys + aggregates))
        if not isinstance(self.pivot_values, list) or not is_plain_data(self.pivot_values):
            return DataFrame(replace(rows.select_columns(self.keys), unlisted_columns=(UNTRACED_COLUMNS,)))
        spend_work(len(self.pivot_values) * len(aggregates) * STEP_COST)
        pivoted_columns = [
            column.copy_with_name(f"{value}_{column.name or column.expression}" if len(aggregates) > 1 else str(value))
            for value in self.pivot_values
            for column in aggregates
        ]
        return DataFrame(rows.select_columns(self.keys + pivoted_columns))

    def _aggregate_column(self, function_name: str, argument: Value) -> Column:
        text = f"{function_name}({to_text(argument)})"
        return create_computed_column(text, text, [] if argument == "*" else [_bind_value(argument, self.rows)])


def to_relation(value: Value) -> Relation:
    """Return the rows of `value` if it is a DataFrame, else a relation with only its source tables."""
    if isinstance(value, DataFrame):
        return value.rows
    derived_value = derive_unknown("", [value])
    return Relation(tables=derived_value.tables) if isinstance(derived_value, OpaqueObject) else Relation()


def _bind_value(value: Value, rows: Relation) -> Column:
    """Return the column that `value`, a column name or expression, computes from `rows`."""
    return to_column_expression(value).bind_column(rows)


def _add_influences(rows: Relation, keys: list[Value]) -> Relation:
    """Return `rows` with `keys` recorded as filter, group or sort keys."""
    return rows.add_influences(_bind_value(key, rows) for key in keys)


def _select_columns(rows: Relation, projections: list[Value]) -> Relation:
    columns: list[Column] = []
    unlisted_groups: list[UnlistedColumns] = []
    for projection in strip_uncertainty_marker(projections):
        expression = to_column_expression(projection)
        if isinstance(projection, _AllColumns):
            columns += projection.rows.columns
            unlisted_groups += projection.rows.unlisted_columns
        elif expression.unlisted_name:
            unlisted_groups += expression.unlisted_name.select_groups(rows)
        elif any(isinstance(reference, UnlistedName) for reference in expression.inputs) and has_placeholders(
            expression.name
        ):
            unlisted_groups.append(UNTRACED_COLUMNS)
        elif expression.is_reference and expression.name == "*":
            qualifier = expression.text.rpartition(".")[0]
            alias = qualifier.strip("`").lower()
            if alias and alias not in get_aliases(rows):  # The fields of a struct.
                fields = _bind_value(qualifier, rows).fields
                columns += fields
                unlisted_groups += [] if fields else [UNTRACED_COLUMNS]
                continue
            columns += [column for column in rows.columns if not alias or alias in column.scopes]
            unlisted_groups += [group for group in rows.unlisted_columns if not alias or alias in group.scopes]
        else:
            columns += expression.bind_columns(rows)
    spend_work((len(columns) + len(unlisted_groups)) * ITEM_COST)
    return replace(rows, columns=tuple(columns), unlisted_columns=tuple(unlisted_groups))


def _select_sql_expressions(rows: Relation, call: PythonCall) -> Relation:
    return _select_columns(rows, [parse_sql_expression(to_text(text), call) for text in call.flat_arguments])


def _filter_rows(rows: Relation, call: PythonCall) -> Relation:
    condition = call.get_argument(0, "condition")
    return _add_influences(rows, [parse_sql_expression(condition, call) if isinstance(condition, str) else condition])


def _derive_columns(rows: Relation, expressions: Value) -> Relation:
    """Apply `withColumns`; `expressions` maps column names to column expressions."""
    if not isinstance(expressions, dict):
        return Relation(tables=rows.tables)
    expressions_by_name = {to_text(name): expression for name, expression in expressions.items()}
    return rows.derive_columns(
        expression.bind_column(rows, name) if isinstance(expression, ColumnExpression) else Column(name)
        for name, expression in expressions_by_name.items()
        if not has_placeholders(name)
    )


def _rename_columns(rows: Relation, new_names: Value) -> Relation:
    """Apply `withColumnsRenamed`; `new_names` maps old column names to new ones."""
    is_mapping = isinstance(new_names, dict)
    if not is_mapping or any(has_placeholders(to_text(name)) for pair in new_names.items() for name in pair):
        return Relation(tables=rows.tables, influences=rows.influences)
    for key, value in new_names.items():
        rows = rows.rename_column(str(key), str(value))
    return rows


def _rename_column(rows: Relation, call: PythonCall) -> Relation:
    """Apply `withColumnRenamed`."""
    old_name, new_name = call.get_argument(0, "existing"), call.get_argument(1, "new")
    if isinstance(old_name, UnlistedName):
        return rows if isinstance(new_name, UnlistedName) else replace(rows, unlisted_columns=(UNTRACED_COLUMNS,))
    return _rename_columns(rows, {to_text(old_name): to_text(new_name)})


def _drop_columns(rows: Relation, call: PythonCall) -> Relation:
    for argument in call.flat_arguments:
        expression = to_column_expression(argument)
        if expression.unlisted_name and expression.unlisted_name.rows is rows:
            rows = replace(rows, unlisted_columns=(UNTRACED_COLUMNS,))
            continue
        if not expression.is_reference or has_placeholders(expression.name):  # Any column may have been dropped.
            return Relation(tables=rows.tables, influences=rows.influences)
        column = expression.bind_column(rows)
        if isinstance(argument, str):
            rows = rows.drop_columns([argument])
        elif not column.origins:
            rows = rows.drop_columns([expression.name])
        else:
            rows = _drop_qualified_column(rows, column)
    return rows


def _drop_qualified_column(rows: Relation, target: Column) -> Relation:
    """Return `rows` without `target`, keeping a column of the same name from the other side of a join."""
    tables, name = {origin.table for origin in target.origins}, target.name.lower()
    columns = (column for column in rows.columns if column.name.lower() != name or column.origins != target.origins)
    unlisted_groups = (
        replace(group, excluded_names=group.excluded_names | {name}) if group.tables & tables else group
        for group in rows.unlisted_columns
    )
    return replace(rows, columns=tuple(columns), unlisted_columns=tuple(unlisted_groups))


def _join_rows(left: Relation, call: PythonCall) -> Relation:
    right = to_relation(call.get_argument(0, "other"))
    on_argument, join_type = call.get_argument(1, "on", default=[]), call.get_text(2, "how").lower()
    conditions = on_argument if isinstance(on_argument, list) else [on_argument]
    key_names = [condition for condition in conditions if isinstance(condition, str)]
    joined_rows = left.join_relation(right)
    keys = [_bind_value(name, side) for name in key_names for side in (left, right)]
    keys += [condition.bind_column(joined_rows) for condition in conditions if isinstance(condition, ColumnExpression)]
    if "semi" in join_type or "anti" in join_type:
        return left.add_influences(keys, [right])

    # A join by column name outputs each key once, from the side or sides whose rows are all preserved.
    if "right" in join_type:
        preserved_sides = [right]
    elif join_type == "outer" or "full" in join_type:
        preserved_sides = [left, right]
    else:
        preserved_sides = [left]
    aliases = get_aliases(joined_rows)
    key_columns = []
    for name in key_names:
        inputs = [_bind_value(name, side) for side in preserved_sides]
        key_column = (
            inputs[0] if len(inputs) == 1 else create_computed_column(name, f"coalesce({name}, {name})", inputs)
        )
        key_columns.append(replace(key_column, scopes=aliases))
    result = joined_rows.drop_columns(key_names).add_influences(keys)
    return replace(result, columns=(*key_columns, *result.columns))


def _union_by_position(left: Relation, call: PythonCall) -> Relation:
    """Apply `union`. Columns are matched only if both sides list all their columns, or both list the same names."""
    right = to_relation(call.get_argument(0, "other"))
    if not (left.unlisted_columns or right.unlisted_columns):
        return left.union_relation(right, by_name=False)
    if [column.name.lower() for column in left.columns] == [column.name.lower() for column in right.columns]:
        return left.union_relation(right, by_name=True)
    return left.add_influences(other_relations=[right])


def _union_by_name(left: Relation, call: PythonCall) -> Relation:
    return left.union_relation(to_relation(call.get_argument(0, "other")), by_name=True)


def _filter_by_relation(rows: Relation, call: PythonCall) -> Relation:
    """Apply `subtract` or `intersect`, whose argument filters `rows` but supplies no columns."""
    return rows.add_influences(other_relations=[to_relation(call.get_argument(0))])


def _rename_by_position(rows: Relation, call: PythonCall) -> Relation:
    """Apply `toDF`."""
    names = [to_text(name) for name in call.flat_arguments]
    if not names:
        return rows
    last_name = call.flat_arguments[-1]
    if isinstance(last_name, UnlistedName) and last_name.rows is rows and len(names) == len(rows.columns) + 1:
        columns = (column.copy_with_name(name) for column, name in zip(rows.columns, names, strict=False))
        return replace(rows.select_columns(columns), unlisted_columns=tuple(last_name.select_groups(rows)))
    if rows.unlisted_columns or len(names) != len(rows.columns):
        return rows.select_columns(Column(name) for name in names)
    return rows.select_columns(column.copy_with_name(name) for column, name in zip(rows.columns, names, strict=True))


def _unpivot_columns(rows: Relation, call: PythonCall) -> Relation:
    """Apply `unpivot` or `melt`. Without `values`, every column that is not among `ids` is unpivoted."""

    def bind_argument(index: int, name: str) -> list[Column]:
        argument = call.get_argument(index, name) or []
        return [_bind_value(value, rows) for value in (argument if isinstance(argument, list) else [argument])]

    keys = bind_argument(0, "ids")
    values = bind_argument(1, "values") or rows.drop_columns(key.name for key in keys).columns
    value_column = create_computed_column(call.get_text(3, "valueColumnName"), "unpivot()", values)
    return rows.select_columns([*keys, Column(call.get_text(2, "variableColumnName")), value_column])


def _filter_by_subset(rows: Relation, call: PythonCall) -> Relation:
    """Apply `dropDuplicates` or `dropna`, whose `subset` columns filter `rows`."""
    subset = call.keywords.get("subset", call.flat_arguments)
    names = subset if isinstance(subset, list) else [subset]
    return _add_influences(rows, [name for name in strip_uncertainty_marker(names) if name not in ("any", "all")])


def _set_alias(rows: Relation, call: PythonCall) -> Relation:
    return rows.add_scope(call.get_text(0, "alias"), replace_existing=True)


def _create_view(rows: Relation, call: PythonCall) -> Relation:
    call.context.platform.spark.register_temporary_view(call.get_text(0, "name"), rows)
    return rows


# Each key lists the methods that share a handler, separated by spaces.
_HANDLER_GROUPS: frozendict[str, Callable[[Relation, PythonCall], Relation]] = frozendict(
    {
        _LINEAGE_NEUTRAL_METHODS: lambda rows, call: rows,
        _VIEW_METHODS: _create_view,
        "select": lambda rows, call: _select_columns(rows, call.flat_arguments),
        "selectExpr": _select_sql_expressions,
        "filter where": _filter_rows,
        "orderBy sort": lambda rows, call: _add_influences(rows, call.flat_arguments),
        "dropDuplicates drop_duplicates dropna": _filter_by_subset,
        "withColumn": lambda rows, call: _derive_columns(
            rows, {call.get_text(0, "colName"): call.get_argument(1, "col")}
        ),
        "withColumns": lambda rows, call: _derive_columns(rows, call.get_argument(0)),
        "withColumnRenamed": _rename_column,
        "withColumnsRenamed": lambda rows, call: _rename_columns(rows, call.get_argument(0, "colsMap")),
        "drop": _drop_columns,
        "unpivot melt": _unpivot_columns,
        "toDF": _rename_by_position,
        "alias": _set_alias,
        "join crossJoin": _join_rows,
        "union unionAll": _union_by_position,
        "unionByName": _union_by_name,
        "subtract exceptAll intersect intersectAll": _filter_by_relation,
    }
)
_METHOD_HANDLERS = frozendict({name: handler for names, handler in _HANDLER_GROUPS.items() for name in names.split()})
# Any other attribute of a DataFrame is a column.
_METHOD_NAMES = frozenset([*_METHOD_HANDLERS, *_UNSUPPORTED_METHODS.split(), "transform", "groupBy", "groupby", "agg"])
