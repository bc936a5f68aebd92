"""A package's control flow: its containers, event handlers, tasks and child packages."""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import replace

from adfdocs.languages.effects import Effects
from adfdocs.languages.relation import Relation
from adfdocs.languages.ssis.dataflow import interpret_data_flow_task
from adfdocs.languages.ssis.document import Element
from adfdocs.languages.ssis.package import PackageContext, PackageHost, PackageOverrides, PackageSource, VariableScope
from adfdocs.languages.ssis.statements import replace_parameter_markers
from adfdocs.model import limits
from adfdocs.model.locations import Location
from adfdocs.model.placeholders import has_placeholders
from adfdocs.support.algorithms import sort_topologically

# Substrings of the types of unsupported tasks that may move data. Other unsupported tasks move none.
_OPAQUE_TASK_TYPES = (
    *("script", "executeprocess", "ftp", "transfer", "webservice", "xmltask", "hadoop", "azure", "flexiblefile"),
)


def interpret_package(source: PackageSource, host: PackageHost, overrides: PackageOverrides) -> Effects:
    """Interpret the package `source` and its child packages, and return their effects.

    The result excludes the effects that the SQL interpreters of `host` collect.
    """
    effects = Effects()
    queue, visited = [(source, overrides, 0)], set[object]()
    while queue:
        source, overrides, depth = queue.pop(0)
        context = PackageContext(source, host, overrides, effects)
        if depth > limits.MAX_CALL_DEPTH or len(visited) > limits.MAX_CHILD_EXECUTION_COUNT:
            message = (
                f"child packages exceed the limit of {limits.MAX_CALL_DEPTH} nesting levels or "
                f"{limits.MAX_CHILD_EXECUTION_COUNT:,} executions; the remaining packages are not analysed."
            )
            context.add_diagnostic("limit-reached", message)
            break
        if source.root.tag != "Executable":
            context.add_diagnostic("unparsed-code", "the file is encrypted or is not an SSIS package.")
        interpreter = _TaskInterpreter(context)
        interpreter.run_executable(source.root, ChainMap())
        for child, child_overrides in interpreter.child_executions:
            key = (child.root, tuple(child_overrides.values.items()))
            if key not in visited:
                visited.add(key)
                queue.append((child, child_overrides, depth + 1))
    return effects


class _TaskInterpreter:
    def __init__(self, context: PackageContext) -> None:
        self.context = context
        self.child_executions: list[tuple[PackageSource, PackageOverrides]] = []

    def run_executable(self, executable: Element, parent_scope: VariableScope) -> None:
        """Interpret `executable`, a package, container or task, and its descendants, unless it is disabled."""
        scope = self.context.create_scope(executable, parent_scope)
        dynamic_properties = self.context.evaluate_property_expressions(executable, scope)
        if dynamic_properties.get("Disable", executable["Disabled"]).lower() in ("true", "-1"):
            return
        task_type = (executable["CreationName"] + executable["ExecutableType"]).lower()
        if handler := _TASK_HANDLERS.get(executable.object_data.tag):
            handler(self, executable, executable.object_data.attributes | dynamic_properties, scope)
        elif any(substring in task_type for substring in _OPAQUE_TASK_TYPES):
            message = f"the task `{executable['ObjectName']}` may move data, but its type is not supported."
            self.context.add_diagnostic("unparsed-code", message)
        for child in (*_sort_by_precedence(executable), *executable.find_children("EventHandler")):
            self.run_executable(child, scope)

    def _run_data_flow_task(self, task: Element, settings: dict[str, str], scope: VariableScope) -> None:
        interpret_data_flow_task(self.context, task, scope)

    def _run_sql_task(self, task: Element, settings: dict[str, str], scope: VariableScope) -> None:
        text, source_type = settings.get("SqlStatementSource", ""), settings.get("SqlStmtSourceType")
        database = self.context.host.connect_database(self.context.resolve_manager(settings.get("Connection", "")))
        if source_type == "FileConnection" or database is None:
            message = f"the SQL of the task `{task['ObjectName']}` is in a file or has no database connection."
            self.context.add_diagnostic("unparsed-code", message)
            return
        if source_type == "Variable":
            text = str(self.context.get_variable(text, scope))
        arguments = {
            binding["ParameterName"]: str(self.context.get_variable(binding["DtsVariableName"], scope))
            for binding in task.object_data.find_children("ParameterBinding")
        }
        if settings.get("IsStoredProc", "").lower() == "true":
            database.call_procedure(text.strip(), arguments)
            return
        first_index = 0 if "0" in arguments else 1  # OLE DB numbers its parameters from 0, and ODBC from 1.
        variables = {}
        for name, value in arguments.items():
            is_index = name.isdecimal() and len(name) < 5
            variables[f"p{int(name) - first_index}" if is_index else name] = value
        database.record_reads(
            database.run_script(replace_parameter_markers(text, database.dialect), variables) or Relation()
        )

    def _run_bulk_insert_task(self, task: Element, settings: dict[str, str], scope: VariableScope) -> None:
        context = self.context
        source_file = context.host.resolve_file(context.resolve_manager(settings.get("SourceConnection", "")))
        database = context.host.connect_database(context.resolve_manager(settings.get("DestinationConnection", "")))
        if source_file and database:
            database.write_table(settings.get("DestinationTableName", ""), Relation(tables=frozenset([source_file])))
        else:
            message = f"the source or destination of the task `{task['ObjectName']}` could not be resolved."
            context.add_diagnostic("unparsed-code", message)

    def _run_file_system_task(self, task: Element, settings: dict[str, str], scope: VariableScope) -> None:
        source = self._resolve_task_path("Source", settings, scope)
        target = self._resolve_task_path("Destination", settings, scope)
        operation = settings.get("TaskOperationType", "CopyFile")
        if source and target and operation.startswith(("Copy", "Move", "Rename")):
            self.context.effects.add_write(target, Relation.scan_table(source))
        elif source and operation.startswith("Delete"):
            self.context.effects.clears.append(source)

    def _resolve_task_path(self, role: str, settings: dict[str, str], scope: VariableScope) -> Location | None:
        """Return the location of a File System task's `role`, which is "Source" or "Destination"."""
        reference = settings.get(f"Task{role}Path", "")
        if settings.get(f"TaskIs{role}Variable", "").lower() == "true":
            return self.context.host.resolve_file(None, str(self.context.get_variable(reference, scope)))
        return self.context.host.resolve_file(self.context.resolve_manager(reference)) if reference else None

    def _queue_child_package(self, task: Element, settings: dict[str, str], scope: VariableScope) -> None:
        """Add the package of the Execute Package task `task` to `child_executions`."""
        settings = {element.tag: element.text for element in task.object_data.children} | settings
        path = settings.get("PackageName")
        if not path:
            path = self.context.resolve_manager(settings.get("Connection", "")).settings.get("connectionstring", "")
        file_name = path.replace("/", "\\").rpartition("\\")[2]
        child = None if has_placeholders(file_name) else self.context.host.find_child_package(path, self.context.source)
        if child is None:
            reason = "is known only at run time" if has_placeholders(path) else "is not among the inputs"
            self.context.add_diagnostic("opaque-code", f"it runs the package `{path}`, which {reason}.")
            return
        overrides = self.context.overrides
        values = {name: value for name, value in overrides.values.items() if name.startswith("$project::")}
        for assignment in task.object_data.find_children("ParameterAssignment"):
            value = self.context.get_variable(assignment.find_child("BindedVariableOrParameterName").text, scope)
            values[f"$package::{assignment.find_child('ParameterName').text.lower()}"] = value
        self.child_executions.append((child, replace(overrides, values=values, managers=overrides.project_managers)))


def _sort_by_precedence(container: Element) -> list[Element]:
    """Return the tasks of `container` in an order that satisfies its precedence constraints."""
    tasks = container.find_children("Executable")
    indexes = {task["refId"]: str(index) for index, task in enumerate(tasks)}
    predecessors: dict[str | None, list[str]] = {}
    for constraint in container.find_children("PrecedenceConstraint"):
        if constraint["From"] in indexes:
            predecessors.setdefault(indexes.get(constraint["To"]), []).append(indexes[constraint["From"]])
    sorted_indexes = sort_topologically(map(str, range(len(tasks))), lambda index: predecessors.get(index, []))
    return [tasks[int(index)] for index in sorted_indexes]


_TaskHandler = Callable[[_TaskInterpreter, Element, dict[str, str], VariableScope], None]
# By the tag of the task's `object_data`, which, unlike the task's type, is the same in every SSIS version.
_TASK_HANDLERS: frozendict[str, _TaskHandler] = frozendict(
    pipeline=_TaskInterpreter._run_data_flow_task,
    SqlTaskData=_TaskInterpreter._run_sql_task,
    BulkInsertTaskData=_TaskInterpreter._run_bulk_insert_task,
    FileSystemData=_TaskInterpreter._run_file_system_task,
    ExecutePackageTask=_TaskInterpreter._queue_child_package,
)
