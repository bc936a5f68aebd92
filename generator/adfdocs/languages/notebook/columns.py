"""Spark column expressions. Each records the columns that it references until it is bound to a DataFrame's rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import override

from msgspec.structs import replace as replace_struct
lazy from sqlglot import exp, parse_one

from adfdocs.languages.budget import ITEM_COST, PARSE_COST, STEP_COST, spend_work
from adfdocs.languages.notebook.schemas import build_columns
from adfdocs.languages.notebook.unlisted_names import UnlistedName
from adfdocs.languages.notebook.values import OpaqueObject, PythonCall, Value, is_plain_data, to_text
from adfdocs.languages.relation import Column, Relation, create_computed_column
from adfdocs.model import limits
from adfdocs.model.placeholders import has_placeholders

# `name` or `alias.name`, a column that a DataFrame has already resolved, or each unlisted column in turn.
ColumnReference = str | Column | UnlistedName
MAX_EXPRESSION_TEXT_LENGTH = 600
_PARSER_START_COST = 50 * STEP_COST


def _split_names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The functions of `pyspark.sql.functions`, grouped by the arguments in which a string is a column name rather than a
# literal: all of them, all but the first, only the first, or none.
_ALL_COLUMN_FUNCTIONS = _split_names(
    "array array_except array_intersect array_union arrays_zip coalesce concat corr count_distinct countDistinct "
    "covar_pop covar_samp create_map date_diff datediff greatest hash ifnull least make_date map_concat max_by "
    "min_by months_between nanvl nullif nvl nvl2 pow power stack struct try_divide xxhash64"
)
_FIRST_LITERAL_FUNCTIONS = _split_names("concat_ws date_trunc format_string locate")
_FIRST_COLUMN_FUNCTIONS = _split_names(
    "abs add_months approx_count_distinct array_contains array_distinct array_join asc asc_nulls_first "
    "asc_nulls_last avg base64 bround ceil collect_list collect_set count crc32 cume_dist current_date "
    "current_timestamp date_add date_format date_sub day dayofmonth dayofweek dayofyear dense_rank desc "
    "desc_nulls_first desc_nulls_last element_at exp explode explode_outer first flatten floor format_number "
    "from_json from_unixtime from_utc_timestamp get_json_object hour initcap input_file_name instr isnan isnull lag "
    "last last_day lead length log lower lpad ltrim max md5 mean median min minute monotonically_increasing_id "
    "month ntile percent_rank percentile_approx posexplode quarter rank regexp_extract regexp_replace reverse round "
    "row_number rpad rtrim second sha1 sha2 size sort_array split sqrt stddev substring substring_index sum to_date "
    "to_json to_timestamp to_utc_timestamp translate trim trunc unbase64 unix_timestamp upper variance weekofyear year"
)
_ALL_LITERAL_FUNCTIONS = _split_names("lit when")
_PARSING_FUNCTIONS = _split_names("from_json from_csv from_xml")
_ELEMENT_FUNCTIONS = _split_names("explode explode_outer element_at collect_list collect_set first last")
_STRUCTURE_FUNCTIONS = (
    _PARSING_FUNCTIONS
    | _ELEMENT_FUNCTIONS
    | _split_names("struct inline inline_outer posexplode posexplode_outer json_tuple stack")
)
SPARK_FUNCTION_NAMES = (
    _STRUCTURE_FUNCTIONS
    | _ALL_COLUMN_FUNCTIONS
    | _FIRST_LITERAL_FUNCTIONS
    | _FIRST_COLUMN_FUNCTIONS
    | _ALL_LITERAL_FUNCTIONS
    | _split_names("col column expr udf broadcast")
)


@dataclass(eq=False)
class ColumnExpression(OpaqueObject):
    """A `pyspark.sql.Column`."""

    text: str
    inputs: tuple[ColumnReference, ...] = ()
    window_keys: tuple[ColumnReference, ...] = ()
    name: str = ""
    is_reference: bool = False  # True for a single column with no transformation.
    is_compound: bool = False  # True if `text` needs parentheses as an operand.
    schema: Value = None  # The declared type of a parsed value, each field of which depends on all the `inputs`.
    fields: tuple[ColumnExpression, ...] = ()  # Of a struct, or the columns that a generator such as `stack` returns.
    is_generator: bool = False  # True if a projection expands it to `fields`.
    operator: str = ""  # An operator symbol or `explode`, if the expression applies that to `operands`.
    operands: tuple[Value, ...] = ()
    unlisted_name: UnlistedName | None = None  # Set if it yields each unlisted column under its own name.
    element_source: ColumnExpression | None = None  # The array whose elements or `fields` this expression has.

    @property
    def operand_text(self) -> str:
        return f"({self.text})" if self.is_compound else self.text

    @override
    def get_item(self, key: Value) -> Value:
        subscript = to_literal_expression(key)
        if field := next((field for field in self.fields if field.name == key), None):
            return field
        result = _combine_expressions(f"{self.text}[{subscript.text}]", [self, subscript])
        return replace(result, element_source=self) if isinstance(key, int) else result

    @override
    def apply_operator(self, symbol: str, operands: list[Value]) -> Value:
        expressions = [to_literal_expression(operand) for operand in operands]
        texts = [expression.operand_text for expression in expressions]
        text = f" {symbol} ".join(texts) if len(texts) > 1 else symbol + texts[0]
        return replace(
            _combine_expressions(text, expressions), is_compound=True, operator=symbol, operands=tuple(operands)
        )

    @override
    def merge_value(self, other: Value) -> Value:
        if not isinstance(other, ColumnExpression):
            return self
        name = self.name if self.name == other.name else ""
        return replace(_combine_expressions(f"{self.text} | {other.text}", [self, other]), name=name)

    @override
    def call_method(self, name: str, call: PythonCall) -> Value:
        if name in ("alias", "name") and self.is_generator:
            return self._rename_fields([to_text(value) for value in call.flat_arguments])
        if name in ("alias", "name") and len(call.arguments) > 1:  # The key and the value of an exploded map.
            return replace(self, is_generator=True)._rename_fields([to_text(value) for value in call.arguments])
        if name in ("alias", "name"):
            alias = call.get_argument(0)
            keeps_name = isinstance(alias, UnlistedName) and alias in self.inputs
            return replace(self, name=call.get_text(0), unlisted_name=alias if keeps_name else None)
        window = call.get_argument(0, "window")
        if name == "over" and isinstance(window, WindowSpec):
            return replace(self, text=f"{self.text} over ({window.text})", window_keys=self.window_keys + window.keys)
        arguments = [to_literal_expression(value) for value in call.flat_arguments]
        result = _combine_expressions(f"{self.operand_text}.{name}({_join_expressions(arguments)})", [self, *arguments])
        return (
            replace(result, name=self.name, unlisted_name=self.unlisted_name)
            if name in ("cast", "astype", "try_cast")
            else result
        )

    def bind_column(self, rows: Relation, name: str = "") -> Column:
        """Return the column that this expression computes from `rows`; `name` overrides the expression's name."""
        name = name or self.name
        inputs = _resolve_references(self.inputs, rows)
        if self.is_reference and inputs:
            return inputs[0].copy_with_name(name)
        column = create_computed_column(name, self.text, inputs, _resolve_references(self.window_keys, rows))
        if self.element_source:
            fields = self.element_source.bind_column(rows).fields
        else:
            fields = tuple(field.bind_column(rows) for field in self.fields)
        fields = fields or build_columns(
            self.schema, lambda path: replace_struct(column, expression=f"{self.text}.{path}")
        )
        return replace_struct(column, fields=fields) if fields else column

    def bind_columns(self, rows: Relation) -> list[Column]:
        """Return the columns that this expression adds to a projection of `rows`."""
        column = self.bind_column(rows)
        return list(column.fields) if self.is_generator and column.fields else [column]

    def _rename_fields(self, names: list[str]) -> ColumnExpression:
        """Return this generator with its output columns called `names`."""
        source = replace(self, fields=(), is_generator=False, element_source=None)
        fields = self.fields if len(self.fields) == len(names) else [source] * len(names)
        renamed_fields = tuple(replace(field, name=name) for field, name in zip(fields, names, strict=True))
        return replace(self, name=names[0] if names else "", fields=renamed_fields, element_source=None)


@dataclass(eq=False)
class WindowSpec(OpaqueObject):
    keys: tuple[ColumnReference, ...] = ()  # Partition and sort keys.
    text: str = ""

    @override
    def call_method(self, name: str, call: PythonCall) -> Value:
        if name not in ("partitionBy", "orderBy"):
            return self
        keys = [to_column_expression(value) for value in call.flat_arguments]
        text = f"{self.text} {name.removesuffix('By')} by {_join_expressions(keys)}"
        return WindowSpec(self.keys + _combine_expressions("", keys).inputs, text.strip()[:MAX_EXPRESSION_TEXT_LENGTH])


@dataclass(eq=False)
class UserDefinedFunction(OpaqueObject):
    """A Spark UDF. Its result is assumed to depend only on its arguments."""

    name: str = "udf"

    @override
    def call_object(self, call: PythonCall) -> Value:
        first_argument = call.get_argument(0)
        if isinstance(first_argument, OpaqueObject) and not isinstance(first_argument, ColumnExpression):
            return UserDefinedFunction(first_argument.get_description())  # The UDF is applied as a decorator.
        return _build_function_call(self.name, [to_column_expression(value) for value in call.arguments])


def to_literal_expression(value: Value) -> ColumnExpression:
    """Return `value` as a column expression, treating a string as a literal."""
    if isinstance(value, ColumnExpression):
        return value
    if isinstance(value, str) and not has_placeholders(value):
        text = repr(value)
    else:
        text = to_text(value) if is_plain_data(value, allow_placeholders=True) else "…"
    return ColumnExpression(text[:MAX_EXPRESSION_TEXT_LENGTH])


def to_column_expression(value: Value) -> ColumnExpression:
    """Return `value` as a column expression, treating a string as a column name."""
    if isinstance(value, str):
        return ColumnExpression(value, (value,), name=_split_reference(value)[-1], is_reference=True)
    if isinstance(value, UnlistedName):
        return ColumnExpression("…", (value,), name=value.to_text(), unlisted_name=value)
    return to_literal_expression(value)


def call_spark_function(name: str, call: PythonCall) -> Value:
    """Return the result of the function `name` of `pyspark.sql.functions`."""
    first_argument = call.get_argument(0, "col", "str", "f")
    if name in ("col", "column"):
        return to_column_expression(first_argument)
    if name == "broadcast":
        return first_argument
    if name == "expr":
        return parse_sql_expression(call.get_text(0, "str"), call)
    if name in ("udf", "pandas_udf"):
        udf_name = first_argument.get_description() if isinstance(first_argument, OpaqueObject) else "udf"
        return UserDefinedFunction(udf_name)
    arguments = [
        to_column_expression(value) if _is_column_argument(name, index) else to_literal_expression(value)
        for index, value in enumerate(call.flat_arguments or call.keywords.values())
    ]
    if name == "count" and first_argument == "*":
        return ColumnExpression("count(*)")
    if name == "lit" and arguments:
        return arguments[0]
    expression = _build_function_call(name, arguments)
    if name in _PARSING_FUNCTIONS:
        return replace(expression, schema=call.get_argument(1, "schema"))
    literal_names = [value for value in call.flat_arguments[1:] if isinstance(value, str)]
    return _add_structure(name, expression, arguments, literal_names)


def _add_structure(
    name: str, expression: ColumnExpression, arguments: list[ColumnExpression], literal_names: list[str]
) -> ColumnExpression:
    """Return `expression`, a call of the function `name`, with the fields or output columns that it has.

    `literal_names` are the values of the string literals among `arguments[1:]`.
    """
    if not arguments:
        return expression
    if name == "struct":
        fields = [replace(item, name=item.name or f"col{number}") for number, item in enumerate(arguments, 1)]
        return expression if any(field.name == "*" for field in fields) else replace(expression, fields=tuple(fields))
    if name == "explode":
        expression = replace(expression, operator=name, operands=tuple(arguments))
    if name in _ELEMENT_FUNCTIONS:
        return replace(expression, element_source=arguments[0], name="col" if name.startswith("explode") else "")
    if name in ("inline", "inline_outer"):
        return replace(expression, element_source=arguments[0], is_generator=True)
    if name in ("posexplode", "posexplode_outer"):
        fields = [replace(expression, name="pos"), replace(expression, name="col", element_source=arguments[0])]
    elif name == "json_tuple":
        fields = [replace(expression, name=f"c{index}") for index in range(len(literal_names))]
    elif name == "stack" and arguments[0].text.isdecimal() and (row_count := int(arguments[0].text)):
        values = arguments[1:]
        width = -(-len(values) // row_count)
        fields = [
            replace(_build_function_call(name, values[index::width]), name=f"col{index}") for index in range(width)
        ]
    else:
        return expression
    return replace(expression, fields=tuple(fields), is_generator=True)


def _is_column_argument(function_name: str, index: int) -> bool:
    """Return whether `function_name` treats a string argument at `index` as a column name."""
    if function_name in _ALL_COLUMN_FUNCTIONS:
        return True
    if function_name in _FIRST_LITERAL_FUNCTIONS:
        return index > 0
    return index == 0 and function_name not in _ALL_LITERAL_FUNCTIONS


def parse_sql_expression(text: str, call: PythonCall) -> ColumnExpression:
    """Parse `text`, a Spark SQL expression as passed to `expr`, `selectExpr` or `where`."""
    if text.strip() == "*":
        return to_column_expression("*")
    spend_work(_PARSER_START_COST + len(text) * PARSE_COST)
    try:
        select = parse_one(f"SELECT {text[: limits.MAX_EXPRESSION_LENGTH]}", dialect="databricks")
        (projection,) = select.expressions
    except Exception:  # Malformed input makes sqlglot raise arbitrary exception types besides its own.
        projection = None
    if projection is None or projection.find(exp.Select):
        message = f"the input columns of the expression `{text[:80]}` could not be determined."
        call.context.add_diagnostic("unparsed-code", message)
        return ColumnExpression(text[:MAX_EXPRESSION_TEXT_LENGTH])
    if isinstance(projection, exp.Aliases):
        generator = replace(_convert_projection(projection.this), is_generator=True)
        return generator._rename_fields([alias.name for alias in projection.aliases])
    return _convert_projection(projection, None if projection.alias else text.strip())


def _convert_projection(projection: exp.Expr, display_text: str | None = None) -> ColumnExpression:
    """Return sqlglot's `projection` as a column expression; `display_text` defaults to its SQL without an alias."""
    inputs: list[str] = []
    window_keys: list[str] = []
    for column in projection.find_all(exp.Column):
        window = column.find_ancestor(exp.Window)
        is_window_key = window is not None and not any(node is column for node in window.this.walk())
        references = window_keys if is_window_key else inputs
        references.append(".".join(f"`{part.name}`" for part in column.parts))
    expression = projection.unalias()
    if isinstance(expression, exp.Column) and isinstance(expression.this, exp.Star):
        return to_column_expression(f"{expression.table}.*")
    display_text = display_text or expression.sql("databricks")
    result = ColumnExpression(
        display_text[:MAX_EXPRESSION_TEXT_LENGTH],
        tuple(inputs),
        tuple(window_keys),
        projection.output_name,
        is_reference=isinstance(expression, exp.Column),
    )
    function_name = display_text.partition("(")[0].strip().lower()
    if not isinstance(expression, exp.Func) or function_name not in _STRUCTURE_FUNCTIONS:
        return result
    spend_work(len(display_text) * PARSE_COST)
    operands = list(expression.iter_expressions())
    literals = [operand.name for operand in operands[1:] if operand.is_string]
    if function_name in _PARSING_FUNCTIONS:
        return replace(result, schema=literals[0] if literals else None)
    arguments = [
        replace(_convert_projection(operand.expression), name=operand.name)
        if isinstance(operand, exp.PropertyEQ)
        else _convert_projection(operand)
        for operand in operands
    ]
    result = _add_structure(function_name, result, arguments, literals)
    if not projection.alias:
        return result
    return result._rename_fields([projection.alias]) if result.is_generator else replace(result, name=projection.alias)


def _resolve_references(references: Iterable[ColumnReference], rows: Relation) -> list[Column]:
    """Return the columns of `rows` that `references` denote, skipping unresolved references."""
    columns: list[Column] = []
    for reference in references:
        spend_work()
        if isinstance(reference, Column):
            columns.append(reference)
        elif reference == "*":
            columns += rows.columns
        elif isinstance(reference, str) and (column := resolve_reference(rows, reference)) is not None:
            columns.append(column)
    return columns


def get_aliases(rows: Relation) -> frozenset[str]:
    """Return the lowercase aliases that may qualify a column of `rows`."""
    spend_work(len(rows.columns) + len(rows.unlisted_columns))
    return frozenset[str]().union(
        *(column.scopes for column in rows.columns), *(unlisted.scopes for unlisted in rows.unlisted_columns)
    )


def resolve_reference(rows: Relation, reference: str) -> Column | None:
    """Return the column of `rows` that `reference` denotes: `name`, `alias.name`, or a nested field of either."""
    if has_placeholders(reference):
        return None
    first_part, *field_path = _split_reference(reference)
    is_qualified = bool(field_path) and first_part.lower() in get_aliases(rows)
    column = rows.find_column(field_path.pop(0), first_part) if is_qualified else rows.find_column(first_part)
    while column and field_path and (field := _find_field(column, field_path[0])):
        column, field_path = field, field_path[1:]
    if column is None or not field_path:
        return column
    if column.expression:
        return replace_struct(column, fields=())
    origins = (origin._replace(column=".".join([origin.column, *field_path])) for origin in column.origins)
    return Column(field_path[-1], frozenset(origins))


def _find_field(column: Column, name: str) -> Column | None:
    spend_work(len(column.fields))
    return next((field for field in column.fields if field.name.lower() == name.lower()), None)


def _split_reference(reference: str) -> list[str]:
    """Split `reference` at the dots that are outside backticks."""
    parts = [""]
    for index, segment in enumerate(reference.split("`")):
        is_quoted = index % 2 == 1
        continuation, *new_parts = [segment] if is_quoted else segment.split(".")
        parts[-1] += continuation
        parts += new_parts
    return parts


def _join_expressions(expressions: list[ColumnExpression]) -> str:
    return ", ".join(expression.text for expression in expressions)


def _build_function_call(name: str, arguments: list[ColumnExpression]) -> ColumnExpression:
    return _combine_expressions(f"{name}({_join_expressions(arguments)})", arguments)


def _combine_expressions(text: str, operands: list[ColumnExpression]) -> ColumnExpression:
    """Return an expression that is displayed as `text` and has all the inputs and window keys of `operands`."""
    inputs = dict.fromkeys([*operand.inputs for operand in operands])
    window_keys = dict.fromkeys([*operand.window_keys for operand in operands])
    spend_work(STEP_COST + (len(inputs) + len(window_keys)) * ITEM_COST)
    if len(text) > MAX_EXPRESSION_TEXT_LENGTH:
        text = text[:MAX_EXPRESSION_TEXT_LENGTH] + "…"
    return ColumnExpression(text, tuple(inputs), tuple(window_keys))
