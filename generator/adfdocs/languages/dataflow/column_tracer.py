"""Tracing of a data flow expression to the columns from which its value is computed."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from adfdocs.languages.dataflow.columns import (
    ColumnIndex,
    NestedColumn,
    create_nested_column,
    get_field,
    has_undeclared_columns,
    mark_origins_inferred,
    merge_nested_columns,
)
from adfdocs.languages.dataflow.constants import ConstantEvaluator, is_known
from adfdocs.languages.dataflow.functions import OPERATOR_FUNCTIONS, RESULT_TYPE_ARGUMENT_INDEXES, RESULT_TYPES
from adfdocs.languages.dataflow.lexer import END_TOKEN, quote_name, split_tokens, unquote_name
from adfdocs.languages.dataflow.parser import is_name, parse_expression
from adfdocs.languages.dataflow.syntax import (
    Assignment,
    CacheRead,
    DataFlowCall,
    Declaration,
    Literal,
    Name,
    Node,
    Operation,
    Path,
    TypedExpression,
    Variable,
)
from adfdocs.languages.relation import Column, Origin, Relation, create_computed_column
from adfdocs.model import limits
from adfdocs.model.errors import ParseError
from adfdocs.model.json import Json
from adfdocs.model.placeholders import render_placeholders

DEFINING_STEP_PREFIX = "@"  # In `Column.scopes`, precedes the name of the step that last assigned or renamed it.
# A value without origins. Every intermediate value has an empty expression until it is assigned to a column.
CONSTANT_COLUMN = Column("", expression="")
_LITERAL_COLUMNS: Mapping[type, Column] = frozendict(
    {str: replace(CONSTANT_COLUMN, data_type="string"), int: replace(CONSTANT_COLUMN, data_type="integer")}
)
_SINGLE_TERM_PATTERN = re.compile(r"[\w$]+(\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\))?|'[^']*+'|\{[^{}]*+\}")
# These return one of their arguments, or an array of them, so each field of the result keeps its origins.
_FIELD_PRESERVING_FUNCTIONS = frozenset(
    {"first", "last", "collect", "collectunique", "array", "at", "flatten", "distinct", "slice", "lag", "lead"}
    | {"coalesce", "iif", "iifnull", "case", "filter", "find", "sort", "union"}
)
_HIGHER_ORDER_FUNCTIONS = frozenset({"map", "mapindex", "mapif", "filter", "find", "contains", "reduce", "sort"})


class CacheSink(NamedTuple):
    column_index: ColumnIndex  # Over the cached rows.
    keys: tuple[Column, ...]


class ColumnTracer:
    """Traces the expressions of one step over its input `rows`.

    `report_warning` is called with the reason whenever a column cannot be resolved.
    """

    def __init__(
        self,
        rows: Relation,
        constants: ConstantEvaluator,
        caches: Mapping[str, CacheSink],
        report_warning: Callable[[str], None],
    ) -> None:
        self.rows = rows
        self.column_index = ColumnIndex(rows)
        self.constants = constants
        self.caches = caches
        self.report_warning = report_warning
        self.bound_columns: dict[str, Column] = {}  # `$$`, `#item`, locals, and `i1` in a user-defined function.
        self.rule_environment: dict[str, Json] = {}  # The attributes of the column that a rule matched.
        self.local_assignments: dict[str, Assignment] = {}
        self.expand_rule: Callable[[ColumnTracer, DataFlowCall], Iterable[Column]] = lambda tracer, call: ()
        self._definitions: dict[str, str] = {}  # The expression of each name that the current assignment refers to.
        self._in_progress: set[str] = set()  # The variables, functions and `expr()` texts being traced, against cycles.

    def trace_assignment(self, name: str, assignment: Assignment) -> Column:
        """Return the column `name` that `assignment` defines, with the expressions of earlier steps inlined."""
        outer_definitions, self._definitions = self._definitions, {}
        column = self.trace_node(assignment.value)
        definitions, self._definitions = self._definitions, outer_definitions
        outer_definitions.update(definitions)
        if column.expression != "":  # The value is a plain reference to a column or a field.
            return column.copy_with_name(name)
        return replace(column, name=name, expression=_inline_definitions(assignment.text, definitions))

    def trace_node(self, node: Node) -> Column:
        """Return a column with the origins, the influences and, if known, the data type of the value of `node`."""
        if isinstance(node, Name):
            return self._trace_name(node)
        if isinstance(node, Literal):
            return _LITERAL_COLUMNS.get(type(node.value), CONSTANT_COLUMN)
        if isinstance(node, DataFlowCall):
            return self._trace_call(node)
        if isinstance(node, Operation):
            operands, operator = self.trace_nodes(node.operands), node.operators[0]
            is_concatenation = operator == "+" and any(operand.data_type == "string" for operand in operands)
            data_type = "string" if is_concatenation else RESULT_TYPES.get(OPERATOR_FUNCTIONS[operator])
            return _combine_inputs(operands, data_type)
        if isinstance(node, Variable):
            return self._trace_variable(node.name)
        if isinstance(node, Path):
            return self._trace_path(node)
        if isinstance(node, TypedExpression):
            return create_declared_column(node.declaration, _combine_inputs([self.trace_node(node.value)]))
        if isinstance(node, CacheRead):
            return self._trace_cache_read(node)
        if isinstance(node, Assignment):
            return _combine_inputs(self.trace_nodes((node.target, node.value)))
        return CONSTANT_COLUMN

    def trace_nodes(self, nodes: Iterable[Node]) -> list[Column]:
        return [self.trace_node(node) for node in nodes]

    def evaluate_constant(self, node: Node) -> Json:
        """Return the constant value of `node`, which may refer to the column that the current rule matched."""
        return self.constants.evaluate_expression(node, self.rule_environment)

    def _trace_name(self, node: Name) -> Column:
        column = self.bound_columns.get(node.name) or self._resolve_column(node.name, node.stream)
        if column is CONSTANT_COLUMN and not self.rows.unlisted_columns and is_known(node.name):
            self.report_warning(f"no input column is named {node.name}")
        definition = _get_definition_text(column)
        if definition and definition.lower() != node.name.lower():
            self._definitions[node.name.lower()] = definition
        return column

    def _resolve_column(self, name: str, stream: str = "") -> Column:
        """Return the input column `name` of `stream`, or `CONSTANT_COLUMN` if it cannot be resolved."""
        if not is_known(name):
            self.report_warning(f"the column {render_placeholders(name)} is known only at run time")
            return CONSTANT_COLUMN
        column = self.column_index.find_column(name, stream)
        if not column and has_undeclared_columns(self.rows):
            self.report_warning(f"the input stream that contains the column {name} cannot be determined")
        return column or CONSTANT_COLUMN

    def _trace_variable(self, name: str) -> Column:
        column = self.bound_columns.get(name)
        has_definition = name in self.local_assignments or name in self.constants.parameter_expressions
        if column is None and has_definition and name not in self._in_progress:
            self._in_progress.add(name)
            if assignment := self.local_assignments.get(name):
                column = self.trace_assignment(name, assignment)
            else:
                column = _combine_inputs([self.trace_node(self.constants.parameter_expressions[name])])
            self._in_progress.remove(name)
            self.bound_columns[name] = column
        if column and name[0] != "#":
            definition = _get_definition_text(column) or (column.name and quote_name(column.name))
            if definition:
                self._definitions[name] = definition
        return column or CONSTANT_COLUMN

    def _trace_path(self, node: Path) -> Column:
        if isinstance(node.base, CacheRead):
            field_name = next((accessor for accessor in node.accessors if isinstance(accessor, str)), None)
            column = self._trace_cache_read(node.base, field_name)
        else:
            column = self.trace_node(node.base)
        for accessor in node.accessors:
            if isinstance(accessor, str):
                column = get_field(column, accessor)
            else:
                column = _add_inputs(column, [self.trace_node(accessor)])
        return column

    def _trace_cache_read(self, node: CacheRead, field_name: str | None = None) -> Column:
        """Return the structure that `node` reads from its cache sink, with only `field_name` if that is provided."""
        if node.sink not in self.caches:
            return CONSTANT_COLUMN
        column_index, cache_keys = self.caches[node.sink]
        cached_rows = column_index.rows
        keys = [*self.trace_nodes(node.keys), *cache_keys] if node.keys else ()
        influences = Relation(influences=cached_rows.influences).add_influences(keys).influences
        columns = cached_rows.columns if field_name is None else filter(None, [column_index.find_column(field_name)])
        fields = [replace(column, expression="", influences=column.influences | influences) for column in columns]
        return create_nested_column("", fields, "")

    def _trace_call(self, call: DataFlowCall) -> Column:
        name = call.name
        if name == "@":
            return create_nested_column("", self._trace_fields(call.arguments), "")
        if name in _LATE_BINDING_FUNCTIONS:
            return _LATE_BINDING_FUNCTIONS[name](self, *[self.evaluate_constant(node) for node in call.arguments[:2]])
        if name in self.constants.functions and name not in self._in_progress:
            return self._trace_user_function(call)
        if name in _HIGHER_ORDER_FUNCTIONS and len(call.arguments) > 1:
            return self._trace_higher_order_call(call)
        arguments = self.trace_nodes(call.arguments)
        if name in _FIELD_PRESERVING_FUNCTIONS:
            structures = [argument for argument in arguments if isinstance(argument, NestedColumn)]
            if structures:
                scalars = [argument for argument in arguments if not isinstance(argument, NestedColumn)]
                return replace(_add_inputs(merge_nested_columns("", structures), scalars), expression="")
        type_index = RESULT_TYPE_ARGUMENT_INDEXES.get(name, len(arguments))
        argument_type = arguments[type_index].data_type if type_index < len(arguments) else None
        return _combine_inputs(arguments, RESULT_TYPES.get(name) or argument_type)

    def _trace_fields(self, nodes: Iterable[Node]) -> Iterable[Column]:
        for node in nodes:
            if isinstance(node, Assignment) and isinstance(node.target, Name):
                yield self.trace_assignment(node.target.name, node)
            elif isinstance(node, DataFlowCall) and node.name == "each":
                yield from self.expand_rule(self, node)
            else:
                yield self.trace_node(node)

    def _trace_with_bindings(self, bindings: Mapping[str, Column], nodes: Iterable[Node]) -> list[Column]:
        outer_bindings = self.bound_columns
        self.bound_columns = {**outer_bindings, **bindings}
        columns = self.trace_nodes(nodes)
        self.bound_columns = outer_bindings
        return columns

    def _trace_user_function(self, call: DataFlowCall) -> Column:
        """Trace the body of the function that `call` names. User-defined functions in that body are not expanded."""
        function = self.constants.functions[call.name]
        arguments = {f"i{position}": column for position, column in enumerate(self.trace_nodes(call.arguments), 1)}
        outer_in_progress = self._in_progress
        self._in_progress = outer_in_progress | self.constants.functions.keys()
        results = self._trace_with_bindings(arguments, [function.body])
        self._in_progress = outer_in_progress
        return _combine_inputs(results, function.return_type)

    def _trace_higher_order_call(self, call: DataFlowCall) -> Column:
        items = self.trace_node(call.arguments[0])
        results = self._trace_with_bindings(dict.fromkeys(("#item", "#item1", "#item2"), items), call.arguments[1:])
        if call.name in _FIELD_PRESERVING_FUNCTIONS:
            return replace(_add_inputs(items, results), expression="")
        if isinstance(results[-1], NestedColumn):
            return replace(_add_inputs(results[-1], results[:-1]), expression="")
        inputs = results if isinstance(items, NestedColumn) else [items, *results]
        return _combine_inputs(inputs, RESULT_TYPES.get(call.name))

    def trace_by_name(self, name: Json = None, stream: Json = "") -> Column:
        """Trace `byName(name, stream)`."""
        if not isinstance(name, str):
            return CONSTANT_COLUMN
        if name.startswith("{") and name.endswith("}"):
            name = unquote_name(name)
        column = self._resolve_column(name, str(stream).lower())
        # A column that a declared projection omits may not exist, in which case `byName` returns null.
        is_drifted = (
            column.origins and not self.column_index.find_listed_column(name) and not has_undeclared_columns(self.rows)
        )
        return mark_origins_inferred(column) if is_drifted else column

    def trace_expression_text(self, text: Json = None, _: Json = None) -> Column:
        """Trace `expr(text)`."""
        if isinstance(text, str) and is_known(text) and text not in self._in_progress:
            with suppress(ParseError):
                node = parse_expression(text)
                self._in_progress.add(text)
                column = self.trace_node(node)
                self._in_progress.remove(text)
                return _combine_inputs([column])
        self.report_warning("the argument of expr() is known only at run time")
        return CONSTANT_COLUMN

    def trace_by_names(self, names: Json = None, stream: Json = "") -> Column:
        """Trace `byNames(names, stream)`."""
        name_list = names if isinstance(names, list) else [names]
        return _combine_inputs([self.trace_by_name(name, stream) for name in name_list])

    def trace_by_path(self, path: Json = None, stream: Json = "") -> Column:
        """Trace `byPath(path, stream)`. Array indexes in `path` are ignored."""
        if isinstance(path, str) and is_known(path):
            with suppress(ParseError):
                node = parse_expression(path)
                if isinstance(node, Path) and isinstance(node.base, Name):
                    keys = [key.value if isinstance(key, Literal) else key for key in node.accessors]
                    field_names = tuple(key for key in keys if isinstance(key, str))
                    return self._trace_path(Path(Name(node.base.name, str(stream).lower()), field_names))
        return self.trace_by_name(path, stream)

    def trace_by_position(self, position: Json = None, _: Json = None) -> Column:
        """Trace `byPosition(position)`, which is 1-based."""
        rows = self.rows
        if type(position) is int:
            if 0 < position <= len(rows.columns) and not has_undeclared_columns(rows):
                return rows.columns[position - 1]
            if not rows.columns and len(rows.unlisted_columns) == 1 and not rows.unlisted_columns[0].excluded_names:
                return Column("", frozenset(Origin(table, f"#{position}") for table in rows.unlisted_columns[0].tables))
        self.report_warning(f"the column at position {render_placeholders(str(position))} is known only at run time")
        return CONSTANT_COLUMN

    def trace_all_columns(self, stream: Json = "", _: Json = None) -> Column:
        """Trace `columns(stream)`."""
        if has_undeclared_columns(self.rows):
            self.report_warning("columns() includes columns that no source declares")
        columns = [column for column in self.rows.columns if not stream or str(stream).lower() in column.scopes]
        return _combine_inputs(columns)


_LATE_BINDING_FUNCTIONS: Mapping[str, Callable[..., Column]] = frozendict(
    {
        "byname": ColumnTracer.trace_by_name,
        "byorigin": ColumnTracer.trace_by_name,
        "bynames": ColumnTracer.trace_by_names,
        "byorigins": ColumnTracer.trace_by_names,
        "expr": ColumnTracer.trace_expression_text,
        "bypath": ColumnTracer.trace_by_path,
        "byposition": ColumnTracer.trace_by_position,
        "columns": ColumnTracer.trace_all_columns,
        "origincolumns": ColumnTracer.trace_all_columns,
    }
)


def create_declared_column(declaration: Declaration, value: Column) -> Column:
    """Return a column with the name, type and fields of `declaration`, each with the lineage of `value`."""
    if declaration.fields:
        fields = (create_declared_column(field, value) for field in declaration.fields)
        return create_nested_column(declaration.name, fields, value.expression, declaration.type)
    return Column(declaration.name, value.origins, value.expression, declaration.type, influences=value.influences)


def _get_definition_text(column: Column) -> str:
    """Return the expression of `column`, or the name of the one source column that it copies; otherwise empty."""
    if column.expression is None and len(column.origins) == 1 and not isinstance(column, NestedColumn):
        return quote_name(next(iter(column.origins)).column)
    return column.expression or ""


def _combine_inputs(inputs: Sequence[Column], data_type: str | None = None) -> Column:
    """Return an intermediate value of `data_type` with the origins and influences of all `inputs`."""
    variable_inputs = [column for column in inputs if column.origins or column.influences]
    if not variable_inputs:
        lineage = CONSTANT_COLUMN
    elif len(variable_inputs) == 1:
        lineage = variable_inputs[0]
    else:
        lineage = create_computed_column("", "", variable_inputs)
    return Column("", lineage.origins, "", data_type, influences=lineage.influences)


def _add_inputs(column: Column, inputs: Sequence[Column]) -> Column:
    """Return `column` with the origins and influences of `inputs` added to it and to each of its fields."""
    if not any(other.origins or other.influences for other in inputs):
        return column
    if isinstance(column, NestedColumn):
        fields = (_add_inputs(field, inputs) for field in column.fields)
        return create_nested_column(column.name, fields, "", column.data_type)
    return create_computed_column(column.name, "", [column, *inputs])


def _inline_definitions(text: str, definitions: Mapping[str, str]) -> str:
    """Substitute `definitions` for the names in `text`, so that the expression refers to source columns.

    For example, `upper(title)` becomes `upper(trim(title))`. Return `text` unchanged if the result is too long.
    """
    if not definitions:
        return text
    parts = split_tokens(text)
    for index in range(1, len(parts) - 1, 2):
        token, next_token = parts[index], parts[index + 2]
        previous_token = parts[index - 2] if index > 1 else ""
        name = unquote_name(token).lower() if is_name(token) else token.lower()
        if previous_token == ":":
            name = f":{name}"
        definition = definitions.get(name, "")
        if not 0 < len(definition) <= limits.MAX_INLINED_EXPRESSION_LENGTH:
            continue
        if previous_token in (".", "@") or next_token in ("(", "@", "=", "as"):
            continue  # The token is not an unqualified column reference.
        is_whole_argument = previous_token in ("", "(", ",") and next_token in (END_TOKEN, ")", ",")
        needs_parentheses = not is_whole_argument and not _SINGLE_TERM_PATTERN.fullmatch(definition)
        parts[index] = f"({definition})" if needs_parentheses else definition
        if previous_token == ":":
            parts[index - 2] = ""
    inlined_text = "".join(parts[:-1])
    return inlined_text if len(inlined_text) <= max(limits.MAX_INLINED_EXPRESSION_LENGTH, len(text)) else text
