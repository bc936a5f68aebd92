"""The Execute Data Flow activity: bind parameters, sources and flowlets, interpret the script, record the writes."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from adfdocs.languages.budget import WorkBudget
from adfdocs.languages.dataflow.constants import ConstantEvaluator
from adfdocs.languages.dataflow.interpreter import Flow, FlowResult, trace_flow
from adfdocs.languages.dataflow.syntax import Function, Literal, Statement
from adfdocs.languages.effects import Diagnostic, Effects
from adfdocs.lineage.activities.dataflow_definitions import (
    get_flow_script,
    get_step_entries,
    get_type_properties,
    parse_library_cached,
    parse_script_cached,
)
from adfdocs.lineage.activities.dataflow_endpoints import EndpointStep
from adfdocs.lineage.context.activity import ActivityContext
from adfdocs.lineage.context.resolution import ResolutionContext
from adfdocs.model import limits
from adfdocs.model.definitions import Definition, DefinitionKind
from adfdocs.model.json import Json, JsonObject, get_object, get_text, get_value
from adfdocs.model.limits import MAX_CALL_DEPTH
from adfdocs.model.placeholders import find_placeholders


def resolve_data_flow(context: ActivityContext) -> None:
    if definition := find_flow_definition(context):
        _resolve_definition(context, definition, get_value(context.type_properties, "dataflow"))


def resolve_unreferenced_data_flow(context: ActivityContext) -> None:
    """Resolve `context.owner`, a data flow that no activity runs, with its default parameter values.

    Flowlets and function libraries contribute lineage only through their callers.
    """
    flow_type = context.owner.type.lower()
    if flow_type == "udflibrary":
        _, errors = parse_library_cached(get_flow_script(context.owner))
        diagnostics = [Diagnostic("unparsed-code", f"A function could not be parsed: {error}.") for error in errors]
        context.record_effects(Effects(diagnostics=diagnostics), via=context.owner_uri)
    elif flow_type != "flowlet":
        _resolve_definition(context, context.owner, {})


def find_flow_definition(context: ActivityContext) -> Definition | None:
    """Return the data flow or Power Query that the activity runs. Report its name if that is dynamic."""
    name = context.evaluate_text(get_value(context.type_properties, "dataflow", "referenceName"))
    if placeholders := find_placeholders(name):
        context.report_unknown_value("The data flow", placeholders)
    return context.factory.find_definition(DefinitionKind.DATAFLOW, name)


def create_flow_context(context: ActivityContext, definition: Definition) -> ActivityContext:
    """Return a copy of `context` that attributes effects to the flow `definition` instead of the pipeline.

    This includes the effects of the SQL in the flow's sources and sinks.
    """
    return replace(context, via=context.factory.get_resource_uri(DefinitionKind.DATAFLOW, definition.name))


class _OutcomeCache(dict[Hashable, FlowResult]):
    """Interpreter results, shared by executions that are identical or differ only in their sink locations."""

    def __init__(self, resolution: ResolutionContext) -> None:
        super().__init__()


def _resolve_definition(context: ActivityContext, definition: Definition, reference: Json) -> None:
    """Record the effects of the data flow `definition` for the arguments in `reference`."""
    context = create_flow_context(context, definition)
    binder = _FlowBinder(context)
    raw_arguments = get_object(reference, "parameters")
    arguments = {name: context.evaluate_value(value) for name, value in raw_arguments.items()}
    flow = binder.bind_flow(definition, reference, arguments, ())
    outcomes = context.resolution.get_service(_OutcomeCache)
    cache_key = tuple(binder.cache_key_parts)
    outcome = outcomes.get(cache_key) or outcomes.setdefault(cache_key, trace_flow(flow))
    for call_path, sink, rows in outcome.sink_writes:
        binder.sinks[*call_path, sink.name].write_rows(rows)
    binder.effects.diagnostics += outcome.diagnostics
    context.record_effects(binder.effects)


@dataclass
class _FlowBinder:
    """Binds the parameters, sources, sinks and flowlets of one execution of a data flow."""

    context: ActivityContext
    effects: Effects = field(default_factory=Effects)
    sinks: dict[tuple[str, ...], EndpointStep] = field(default_factory=dict)  # By call path, then step name.
    cache_key_parts: list[Hashable] = field(default_factory=list)  # Everything that the outcome depends on.
    call_stack: list[Definition] = field(default_factory=list)
    budget: WorkBudget = field(default_factory=WorkBudget)
    flowlet_step_count: int = 0

    def bind_flow(
        self, definition: Definition, reference: Json, arguments: JsonObject, call_path: tuple[str, ...]
    ) -> Flow:
        """Return `definition` with `arguments`, its sources and its flowlets bound.

        `reference` contains the arguments of datasets and linked services, by stream name. `call_path` is the names
        of the flowlet steps that lead to `definition`.
        """
        script = parse_script_cached(get_flow_script(definition))
        entries = get_step_entries(definition)
        flow = Flow(script, ConstantEvaluator(self._load_library_functions(definition), self.budget))
        flow.constants.bind_parameters(script.parameters, arguments, definition.name)
        self.cache_key_parts += definition, repr(arguments)
        self.call_stack.append(definition)
        for statement in script.statements:
            if statement.error:
                continue
            entry = entries.get(statement.name.lower(), {})
            if statement.operation == "compose" or get_value(entry, "flowlet"):
                self._bind_flowlet(flow, statement, entry, reference, call_path)
            elif statement.operation in ("source", "sink"):
                step = EndpointStep(self.context, statement, entry, reference, flow.constants, self.effects)
                if statement.operation == "sink":
                    self.sinks[*call_path, statement.name] = step
                    continue
                rows = flow.sources[statement.name] = step.read_rows()
                tables = rows.get_sorted_tables()
                self.effects.reads += tables
                self.cache_key_parts += rows, tuple(table.unknowns for table in tables)
        self.call_stack.pop()
        return flow

    def _bind_flowlet(
        self, flow: Flow, statement: Statement, entry: JsonObject, caller_reference: Json, call_path: tuple[str, ...]
    ) -> None:
        """Bind the flowlet that `statement` calls and add it to `flow`, unless it is missing or exceeds a limit."""
        reference = get_object(entry, "flowlet")
        name = get_text(reference, "referenceName")
        composition = statement.options.get("composition")
        if not name and isinstance(composition, Literal):
            name = str(composition.value)
        flowlet = self.context.factory.find_definition(DefinitionKind.DATAFLOW, name)
        if flowlet is None:
            return
        self.flowlet_step_count += len(parse_script_cached(get_flow_script(flowlet)).statements) + 1
        if reason := self._get_limit_violation(flowlet):
            message = f"Step {statement.name} calls the flowlet {flowlet.name}, which was not interpreted: {reason}."
            self.effects.diagnostics.append(Diagnostic("limit-reached", message))
            return
        arguments = {
            key: flow.constants.resolve_flowlet_argument(self.context.evaluate_value(value))
            for key, value in get_object(reference, "parameters").items()
        }
        merged_reference = {}
        for key in ("datasetParameters", "linkedServiceParameters"):
            caller_arguments = get_object(caller_reference, key)
            step_arguments = get_object(caller_arguments, statement.name)
            merged_reference[key] = caller_arguments | get_object(reference, key) | step_arguments
        flowlet_path = (*call_path, statement.name)
        flow.flowlets[statement.name] = self.bind_flow(flowlet, merged_reference, arguments, flowlet_path)

    def _get_limit_violation(self, flowlet: Definition) -> str | None:
        """Return the reason why a call of `flowlet` is not allowed, or None if it is."""
        if flowlet in self.call_stack:
            return "the call is recursive"
        if self.flowlet_step_count > limits.MAX_FLOWLET_STEP_COUNT:
            return f"the flowlet step count exceeds the limit of {limits.MAX_FLOWLET_STEP_COUNT:,}"
        if len(self.call_stack) > MAX_CALL_DEPTH:
            return f"the call depth exceeds the limit of {MAX_CALL_DEPTH}"
        return None

    def _load_library_functions(self, definition: Definition) -> dict[str, Function]:
        """Return the functions of the libraries that `definition` refers to, by lower-case name."""
        references = get_value(get_type_properties(definition), "udfLibraries")
        if not isinstance(references, list):
            return {}
        functions_by_name: dict[str, Function] = {}
        for reference in references:
            name = reference if isinstance(reference, str) else get_text(reference, "referenceName")
            if library := self.context.factory.find_definition(DefinitionKind.DATAFLOW, name):
                functions, _ = parse_library_cached(get_flow_script(library))
                functions_by_name |= {function.name.lower(): function for function in functions}
        return functions_by_name
