"""The data flow transformations. Each `trace_*` function returns the output rows of a step."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce

from msgspec.structs import replace

from adfdocs.languages.dataflow.column_tracer import DEFINING_STEP_PREFIX, ColumnTracer, create_declared_column
from adfdocs.languages.dataflow.columns import (
    OPAQUE_COLUMNS,
    ColumnIndex,
    create_nested_column,
    deduplicate_columns,
    get_field,
    has_undeclared_columns,
    mark_columns_undeclared,
    union_relations,
)
from adfdocs.languages.dataflow.constants import is_known
from adfdocs.languages.dataflow.lexer import quote_name
from adfdocs.languages.dataflow.mapping import trace_mapping
from adfdocs.languages.dataflow.step import StepContext
from adfdocs.languages.dataflow.syntax import Assignment, DataFlowCall, Declaration, Name, Node
from adfdocs.languages.relation import Column, Origin, Relation, create_computed_column

_NON_CONDITION_CLAUSES = frozenset({"partitionby", "mapcolumn", "output", "input"})  # Never a condition or a key.


def trace_source(step: StepContext) -> Relation:
    """Trace a `source`, or the `input` of a flowlet: apply the declared projection to the rows that were read."""
    rows, declarations = step.input_rows, step.statement.get_declarations("output")
    if declarations:
        column_index = ColumnIndex(rows)
        columns = [
            _apply_declaration(declaration, column_index.find_column(declaration.name) or Column(declaration.name))
            for declaration in declarations
        ]
        if len(rows.unlisted_columns) > 1 and not all(column_index.find_column(column.name) for column in declarations):
            step.warnings.append("it is unknown which of the query's tables contains each column")
        if step.evaluate_option("allowschemadrift", False) is False:
            rows = rows.select_columns(columns)
        else:
            rows = replace(rows, columns=tuple(deduplicate_columns([*columns, *rows.columns])))
    rows = mark_columns_undeclared(rows)
    url_column_name = step.evaluate_option("rowurlcolumn")
    if isinstance(url_column_name, str) and url_column_name and is_known(url_column_name):
        rows = rows.derive_columns([Column(url_column_name, expression="the name of the file", data_type="string")])
    scopes = {step.statement.name.lower(), DEFINING_STEP_PREFIX + step.statement.name}
    unlisted = tuple(replace(group, scopes=group.scopes | scopes) for group in rows.unlisted_columns)
    return replace(rows, columns=tuple(step.qualify_columns(rows.columns)), unlisted_columns=unlisted)


def _apply_declaration(declaration: Declaration, column: Column) -> Column:
    """Return `column` with the name, type and fields of `declaration`; each field has its own origin in `column`."""
    if declaration.fields:
        fields = (_apply_declaration(field, get_field(column, field.name)) for field in declaration.fields)
        return create_nested_column(declaration.name, fields, column.expression, declaration.type)
    return replace(column, name=declaration.name, data_type=declaration.type)


def trace_derive(step: StepContext) -> Relation:
    """Trace `derive`, or `parse` and `stringify`, whose assignments declare a type."""
    return _add_derived_columns(step, step.create_tracer(), frozenset())


def _add_derived_columns(step: StepContext, tracer: ColumnTracer, influences: frozenset[Origin]) -> Relation:
    """Return the input rows of `step` with the columns that it assigns, each of which gains `influences`."""
    mapping = trace_mapping(tracer, _get_mapping_entries(step), keep_unmatched=True)
    columns = mapping.columns
    if influences:
        columns = [replace(column, influences=column.influences | influences) for column in columns]
    rows = step.input_rows.derive_columns(step.qualify_columns(columns))
    if OPAQUE_COLUMNS in mapping.unlisted_columns and OPAQUE_COLUMNS not in rows.unlisted_columns:
        return replace(rows, unlisted_columns=(*rows.unlisted_columns, OPAQUE_COLUMNS))
    return rows


def trace_select(step: StepContext) -> Relation:
    """Trace `select`, flatten (`foldDown`), the `output` of a flowlet, or the mapping of a sink."""
    clauses = step.statement.get_clauses("mapcolumn")
    return apply_column_mapping(step, step.input_rows, clauses[0] if clauses else None)


def apply_column_mapping(step: StepContext, rows: Relation, clause: DataFlowCall | None) -> Relation:
    """Return `rows` mapped by the `mapColumn` `clause`. A missing or empty clause keeps every column."""
    skip_duplicate_inputs = step.evaluate_option("skipduplicatemapinputs")
    if clause is None or not clause.arguments:
        columns, unlisted = list(rows.columns), list(rows.unlisted_columns)
    else:
        tracer = step.create_tracer(rows)
        mapping = trace_mapping(tracer, clause.arguments, skip_mapped_inputs=skip_duplicate_inputs is True)
        columns, unlisted = mapping.columns, mapping.unlisted_columns
    if True in (step.evaluate_option("skipduplicatemapoutputs"), skip_duplicate_inputs):
        columns = deduplicate_columns(columns)
    return Relation(tuple(step.qualify_columns(columns)), rows.tables, rows.influences, tuple(dict.fromkeys(unlisted)))


def trace_row_operation(step: StepContext) -> Relation:
    """Trace `filter`, `sort` or `alterRow`: the columns are unchanged, and the expressions influence the rows."""
    return step.input_rows.add_influences(step.create_tracer().trace_nodes(_get_conditions(step)))


def trace_split(step: StepContext) -> list[Relation]:
    """Trace `split`. Unless `disjoint`, a row takes the first match, so a condition influences all later branches."""
    conditions = step.create_tracer().trace_nodes(_get_conditions(step))
    is_disjoint = step.evaluate_option("disjoint") is True
    branches, cumulative_rows = [], step.input_rows
    for condition in conditions:
        cumulative_rows = cumulative_rows.add_influences([condition])
        branches.append(step.input_rows.add_influences([condition]) if is_disjoint else cumulative_rows)
    default_branch_count = max(1, len(step.statement.branches) - len(branches))
    return branches + [cumulative_rows] * default_branch_count


def trace_join(step: StepContext) -> Relation:
    """Trace `join` or `lookup`."""
    rows = reduce(Relation.join_relation, step.inputs)
    rows = replace(rows, unlisted_columns=tuple(dict.fromkeys(rows.unlisted_columns)))
    return rows.add_influences(step.create_tracer(rows).trace_nodes(_get_conditions(step)))


def trace_exists(step: StepContext) -> Relation:
    return step.input_rows.add_influences(other_relations=[trace_join(step)])


def trace_assert(step: StepContext) -> Relation:
    """Trace `assert`, which flags rows. It reads a second stream only to test whether they exist there."""
    return trace_exists(step) if len(step.inputs) > 1 else step.input_rows


def trace_union(step: StepContext) -> Relation:
    by_name = step.evaluate_option("byname") is not False
    if not by_name and any(map(has_undeclared_columns, step.inputs)):
        step.warnings.append("the union by position includes columns that no source declares")
    return union_relations(step.inputs, by_name=by_name)


def trace_aggregate(step: StepContext) -> Relation:
    tracer = step.create_tracer()
    keys = trace_mapping(tracer, step.statement.get_clause_arguments("groupby"))
    aggregates = trace_mapping(tracer, _get_mapping_entries(step))
    columns = step.qualify_columns(deduplicate_columns(keys.columns + aggregates.columns))
    rows = step.input_rows.add_influences(keys.columns).select_columns(columns)
    return replace(rows, unlisted_columns=tuple(dict.fromkeys(keys.unlisted_columns + aggregates.unlisted_columns)))


def trace_window(step: StepContext) -> Relation:
    tracer = step.create_tracer()
    keys = _trace_keys(tracer, step.statement.get_clause_arguments("over", "asc", "desc"))
    return _add_derived_columns(step, tracer, create_computed_column("", "", (), keys).influences)


def trace_rank(step: StepContext) -> Relation:
    keys = step.create_tracer().trace_nodes(step.statement.get_clause_arguments("asc", "desc"))
    sort_texts = [text for text in step.statement.argument_texts if text.startswith(("asc", "desc"))]
    return _add_generated_columns(step, create_computed_column("", f"rank({', '.join(sort_texts)})", (), keys))


def trace_surrogate_key(step: StepContext) -> Relation:
    return _add_generated_columns(step, Column("", expression="surrogate key"))


def trace_external_call(step: StepContext) -> Relation:
    """Trace `call`. The response has no origins, but the request columns influence it, like the keys of a lookup."""
    request_columns = trace_select(step).columns
    rows = _add_generated_columns(
        step, create_computed_column("", "the answer of an external call", (), request_columns)
    )
    return (
        rows
        if step.statement.get_declarations("output")
        else replace(rows, unlisted_columns=(*rows.unlisted_columns, OPAQUE_COLUMNS))
    )


def _add_generated_columns(step: StepContext, value: Column) -> Relation:
    """Return the input rows of `step` with the columns of its `output` clause, each with the lineage of `value`."""
    columns = (create_declared_column(declaration, value) for declaration in step.statement.get_declarations("output"))
    return step.input_rows.derive_columns(step.qualify_columns(columns))


def trace_cast(step: StepContext) -> Relation:
    column_index, columns = ColumnIndex(step.input_rows), []
    for declaration in step.statement.get_declarations("output"):
        column = column_index.find_column(declaration.name) or Column(declaration.name)
        expression = f"cast({column.expression or quote_name(declaration.name)} as {declaration.type})"
        columns.append(replace(column, expression=expression, data_type=declaration.type))
    return step.input_rows.derive_columns(columns)


def trace_pivot(step: StepContext) -> Relation:
    tracer = step.create_tracer()
    group_columns = trace_mapping(tracer, step.statement.get_clause_arguments("groupby")).columns
    pivot_arguments = step.statement.get_clause_arguments("pivotby")  # The key, then optionally an array of its values.
    pivot_values = tracer.evaluate_constant(pivot_arguments[1]) if len(pivot_arguments) > 1 else None
    rows = step.input_rows.add_influences([*group_columns, *tracer.trace_nodes(pivot_arguments[:1])])
    if not (isinstance(pivot_values, list) and pivot_values and is_known(pivot_values)):
        step.warnings.append("the names of the pivoted columns depend on the data")
        return replace(rows.select_columns(step.qualify_columns(group_columns)), unlisted_columns=(OPAQUE_COLUMNS,))
    name_pattern = str(step.evaluate_option("columnnaming", "$N$V"))
    aggregates = trace_mapping(tracer, _get_mapping_entries(step)).columns
    pivoted_columns = []
    for value in pivot_values:
        value_text = "null" if value is None else str(value)
        for aggregate in aggregates:
            name = name_pattern.replace("$N", aggregate.name).replace("$V", value_text)
            pivoted_columns.append(aggregate.copy_with_name(name))
    return rows.select_columns(step.qualify_columns(group_columns + pivoted_columns))


def trace_unpivot(step: StepContext) -> Relation:
    key_columns = trace_mapping(step.create_tracer(), step.statement.get_clause_arguments("ungroupby")).columns
    key_names = {column.name.lower() for column in key_columns}
    unpivoted_columns = [column for column in step.input_rows.columns if column.name.lower() not in key_names]
    if has_undeclared_columns(step.input_rows):
        step.warnings.append("the unpivot includes columns that no source declares")
    output_columns = _create_unpivot_columns(step.statement.get_declarations("output"), unpivoted_columns)
    return step.input_rows.select_columns(step.qualify_columns([*key_columns, *output_columns]))


def _create_unpivot_columns(declarations: list[Declaration], unpivoted_columns: list[Column]) -> Iterator[Column]:
    """Yield the name column, which is the first of `declarations`, and then the value columns."""
    for index, declaration in enumerate(declarations):
        if index == 0:
            yield create_declared_column(declaration, Column("", expression="the name of the unpivoted column"))
            continue
        # If there are several value columns, each receives the inputs of its data type.
        is_only_value_column = len(declarations) == 2
        inputs = [
            column for column in unpivoted_columns if is_only_value_column or column.data_type == declaration.type
        ]
        input_names = ", ".join(quote_name(column.name) for column in inputs)
        yield create_declared_column(declaration, create_computed_column("", f"unpivot({input_names})", inputs))


def trace_sink(step: StepContext) -> Relation:
    """Return the rows that a sink writes. Without schema drift, only drifted columns in its `input` schema remain."""
    rows = trace_select(step)
    if step.evaluate_option("allowschemadrift") is False and (
        target_schema := step.statement.get_declarations("input")
    ):
        column_index = ColumnIndex(rows)
        drifted_columns = (column_index.find_drifted_column(declaration.name) for declaration in target_schema)
        rows = rows.select_columns([*rows.columns, *filter(None, drifted_columns)])
    return replace(rows, columns=tuple(deduplicate_columns(rows.columns)))


def _get_mapping_entries(step: StepContext) -> list[Node]:
    """Return the arguments of `step` that are assignments or `each` rules."""
    return [
        node
        for node in step.statement.arguments
        if isinstance(node, Assignment) or (isinstance(node, DataFlowCall) and node.name == "each")
    ]


def _get_conditions(step: StepContext) -> list[Node]:
    return [
        node
        for node in step.statement.arguments
        if not (isinstance(node, DataFlowCall) and node.name in _NON_CONDITION_CLAUSES)
    ]


def _trace_keys(tracer: ColumnTracer, nodes: Iterable[Node]) -> list[Column]:
    """Trace the keys in `nodes`, ignoring the alias in `alias = key`."""
    return tracer.trace_nodes(
        node.value if isinstance(node, Assignment) and type(node.target) is Name else node for node in nodes
    )


TRANSFORMATIONS: Mapping[str, Callable[[StepContext], Relation | list[Relation]]] = frozendict(
    {
        "source": trace_source,
        "input": trace_source,
        "derive": trace_derive,
        "parse": trace_derive,
        "stringify": trace_derive,
        "select": trace_select,
        "folddown": trace_select,
        "flatten": trace_select,
        "output": trace_select,
        "filter": trace_row_operation,
        "sort": trace_row_operation,
        "alterrow": trace_row_operation,
        "split": trace_split,
        "join": trace_join,
        "lookup": trace_join,
        "exists": trace_exists,
        "assert": trace_assert,
        "union": trace_union,
        "aggregate": trace_aggregate,
        "window": trace_window,
        "rank": trace_rank,
        "keygenerate": trace_surrogate_key,
        "call": trace_external_call,
        "cast": trace_cast,
        "pivot": trace_pivot,
        "unpivot": trace_unpivot,
        "sink": trace_sink,
    }
)
