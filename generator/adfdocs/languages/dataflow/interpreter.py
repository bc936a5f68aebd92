"""The data flow interpreter, which traces rows from the sources of a flow to its sinks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from adfdocs.languages.budget import ITEM_COST, STEP_COST, WorkLimitError, spend_work
from adfdocs.languages.dataflow.column_tracer import CacheSink
from adfdocs.languages.dataflow.columns import (
    OPAQUE_COLUMNS,
    ColumnIndex,
    ColumnLimitError,
    check_column_count,
    flatten_columns,
)
from adfdocs.languages.dataflow.constants import ConstantEvaluator
from adfdocs.languages.dataflow.script import list_input_steps
from adfdocs.languages.dataflow.step import StepContext
from adfdocs.languages.dataflow.syntax import Literal, Script, Statement
from adfdocs.languages.dataflow.transformations import TRANSFORMATIONS, apply_column_mapping
from adfdocs.languages.effects import Diagnostic
from adfdocs.languages.relation import Relation
from adfdocs.model import limits

UNKNOWN_ROWS = Relation(unlisted_columns=(OPAQUE_COLUMNS,))


@dataclass(slots=True, eq=False)
class Flow:
    """A script bound to its external inputs. `sources` and `flowlets` are keyed by step name, in the script's case."""

    script: Script
    constants: ConstantEvaluator
    sources: dict[str, Relation] = field(default_factory=dict)
    flowlets: dict[str, Flow] = field(default_factory=dict)


class SinkWrite(NamedTuple):
    call_path: tuple[str, ...]  # The names of the steps that call the flowlets enclosing `sink`.
    sink: Statement
    rows: Relation


@dataclass(slots=True)
class FlowResult:
    sink_writes: list[SinkWrite] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    outputs: dict[str, Relation] = field(default_factory=dict)  # The `output` steps of a flowlet, by lower-case name.
    streams: dict[str, Relation] = field(default_factory=dict)  # By lower-case `step` or `step@branch`.


def trace_flow(flow: Flow, inputs: Sequence[Relation] = ()) -> FlowResult:
    """Trace every statement of `flow`, and return its sink writes, unread streams and diagnostics.

    `inputs` supply the `input` steps of a flowlet, or a sink without an input stream, such as that of a Power Query.
    """
    interpreter = _FlowInterpreter(flow, inputs)
    last_readers = {name: statement for statement in flow.script.statements for name in list_input_steps(statement)}
    for statement in flow.script.statements:
        interpreter.trace_statement(statement)
        for name in list_input_steps(statement):
            if last_readers[name] is statement:
                interpreter.release_streams(name)
    return interpreter.result


class _FlowInterpreter:
    def __init__(self, flow: Flow, inputs: Sequence[Relation]) -> None:
        self.flow = flow
        self.inputs = inputs
        diagnostics = [Diagnostic("unparsed-code", f"In the script, {error}.") for error in flow.script.errors]
        self.result = FlowResult(diagnostics=diagnostics)
        self.caches: dict[str, CacheSink] = {}
        self._stream_names: dict[str, list[str]] = {}  # By lower-case step name.
        input_steps = [statement for statement in flow.script.statements if statement.operation == "input"]
        input_steps.sort(key=_get_input_order)
        self.inputs_by_step = {statement.name: rows for statement, rows in zip(input_steps, inputs, strict=False)}

    def trace_statement(self, statement: Statement) -> None:
        step = StepContext(statement, self._resolve_inputs(statement), self.flow.constants, self.caches, [])
        try:
            with self.flow.constants.budget:
                outputs = self._apply_transformation(step)
                spend_work(STEP_COST + check_column_count(outputs[0].columns) * len(outputs) * ITEM_COST)
                self._complete_step(step, outputs)
        except RecursionError, ColumnLimitError:
            reason = f"is nested too deeply, or exceeds the limit of {limits.MAX_STEP_COLUMN_COUNT:,} columns"
            self._complete_step(step, [self._report_untraced_step(step, "limit-reached", reason)])
        except WorkLimitError:
            reason = "exceeds the work limit of one data flow"
            self._complete_step(step, [self._report_untraced_step(step, "limit-reached", reason)])

    def release_streams(self, step_name: str) -> None:
        """Remove the streams of `step_name`. Each has all columns, so keeping every step's would be quadratic."""
        for stream_name in self._stream_names.pop(step_name, ()):
            self.result.streams.pop(stream_name, None)

    def _complete_step(self, step: StepContext, outputs: list[Relation]) -> None:
        """Add the tables of the caches that `step` uses to its `outputs`, and record them and its warnings."""
        statement = step.statement
        if statement.cache_names:
            cached_rows = [self._resolve_stream(statement, name).select_columns(()) for name in statement.cache_names]
            outputs = [
                replace(rows, tables=rows.add_influences(other_relations=cached_rows).tables) for rows in outputs
            ]
        for warning in dict.fromkeys(step.warnings):
            self.result.diagnostics.append(Diagnostic("unknown-mapping", f"In step {statement.name}, {warning}."))
        self._record_outputs(step, outputs)

    def _resolve_inputs(self, statement: Statement) -> list[Relation]:
        if statement.inputs:
            return [self._resolve_stream(statement, name) for name in statement.inputs]
        if statement.operation == "sink" and self.inputs:
            return [self.inputs[0]]
        return [self.flow.sources.get(statement.name) or self.inputs_by_step.get(statement.name) or UNKNOWN_ROWS]

    def _resolve_stream(self, reader: Statement, name: str) -> Relation:
        """Return the rows of the stream `name`. If it is undefined, report `reader` and return `UNKNOWN_ROWS`."""
        rows = self.result.streams.get(name.lower())
        if rows is None and not reader.error:
            message = f"Step {reader.name} reads the stream {name}, which no earlier step defines."
            self.result.diagnostics.append(Diagnostic("unparsed-code", message))
        return rows or UNKNOWN_ROWS

    def _apply_transformation(self, step: StepContext) -> list[Relation]:
        """Return the rows of each output branch of `step`."""
        statement = step.statement
        if statement.error:
            return [self._report_untraced_step(step, "unparsed-code", f"could not be read: {statement.error}")]
        if statement.name in self.flow.flowlets:
            return self._trace_flowlet(step, self.flow.flowlets[statement.name])
        if statement.operation == "compose":
            return [self._report_untraced_step(step, "opaque-code", "calls a flowlet that is not among the inputs")]
        transformation = TRANSFORMATIONS.get(statement.operation.lower())
        if transformation is None:
            reason = f"uses the unsupported transformation {statement.operation}"
            return [self._report_untraced_step(step, "unparsed-code", reason)]
        spend_work(sum(len(rows.columns) for rows in step.inputs) * ITEM_COST)
        output = transformation(step)
        return output if isinstance(output, list) else [output]

    def _report_untraced_step(self, step: StepContext, code: str, reason: str) -> Relation:
        """Add a diagnostic for `step`, and return rows with unknown columns that keep its table lineage."""
        message = f"Step {step.statement.name} {reason}. Its columns are not traced."
        self.result.diagnostics.append(Diagnostic(code, message))
        return UNKNOWN_ROWS.add_influences(other_relations=step.inputs)

    def _trace_flowlet(self, step: StepContext, flowlet: Flow) -> list[Relation]:
        statement = step.statement
        clauses = iter(statement.get_clauses("mapcolumn"))
        inputs = [apply_column_mapping(step, rows, next(clauses, None)) for rows in step.inputs]
        flowlet_result = trace_flow(flowlet, inputs)
        for sink_write in flowlet_result.sink_writes:
            self.result.sink_writes.append(sink_write._replace(call_path=(statement.name, *sink_write.call_path)))
        for diagnostic in flowlet_result.diagnostics:
            message = f"In the flowlet that step {statement.name} calls: {diagnostic.message}"
            self.result.diagnostics.append(diagnostic._replace(message=message))
        flowlet_outputs = list(flowlet_result.outputs.values())
        branch_outputs = [flowlet_result.outputs.get(branch.lower()) for branch in statement.branches]
        if None in branch_outputs and len(branch_outputs) == len(flowlet_outputs):
            # The flowlet's outputs were renamed after the call was written, so match them by position.
            branch_outputs = list(flowlet_outputs)
        outputs = [rows or UNKNOWN_ROWS for rows in branch_outputs] or flowlet_outputs or [UNKNOWN_ROWS]
        return [replace(rows, columns=tuple(step.qualify_columns(rows.columns))) for rows in outputs]

    def _record_outputs(self, step: StepContext, outputs: list[Relation]) -> None:
        """Register `outputs` as the streams of `step`, and as a flowlet output, cache or sink write if it is one."""
        statement, name = step.statement, step.statement.name.lower()
        rows = outputs[0]
        self._register_stream(name, rows, name)
        for index, branch in enumerate(statement.branches):
            self._register_stream(f"{name}@{branch.lower()}", outputs[min(index, len(outputs) - 1)], name)
        if statement.operation == "output":
            self.result.outputs[name] = rows
        elif statement.operation == "sink" and _is_cache_sink(statement):
            column_index, key_names = ColumnIndex(rows), step.evaluate_option("keys")
            keys = [column_index.find_column(str(key)) for key in key_names] if isinstance(key_names, list) else []
            self.caches[name] = CacheSink(column_index, tuple(filter(None, keys)))
        elif statement.operation == "sink" and not statement.error and statement.name not in self.flow.flowlets:
            self.result.sink_writes.append(SinkWrite((), statement, _normalize_sink_rows(rows)))

    def _register_stream(self, stream_name: str, rows: Relation, step_name: str) -> None:
        # Add only the qualifiers that some expression uses; otherwise each column would accumulate every upstream step.
        for qualifier in self.flow.script.qualifiers.intersection((stream_name, step_name)):
            rows = rows.add_scope(qualifier)
        self.result.streams[stream_name] = rows
        self._stream_names.setdefault(step_name, []).append(stream_name)


def _get_input_order(statement: Statement) -> int:
    """Return the `order` option of a flowlet's `input` step, or 0 unless it is an integer literal."""
    order = statement.options.get("order")
    return order.value if isinstance(order, Literal) and isinstance(order.value, int) else 0


def _is_cache_sink(sink: Statement) -> bool:
    return sink.options.get("store") == Literal("cache")


def _normalize_sink_rows(rows: Relation) -> Relation:
    """Return `rows` as a table stores them: with structures flattened, and without scopes or opaque columns."""
    unlisted = tuple(
        dict.fromkeys(replace(group, scopes=frozenset()) for group in rows.unlisted_columns if group.tables)
    )
    return Relation(tuple(flatten_columns(rows.columns)), rows.tables, rows.influences, unlisted)
