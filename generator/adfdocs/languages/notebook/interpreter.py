"""Interpretation of a notebook, cell by cell, including the notebooks and modules that it runs."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce

from adfdocs.languages.budget import WorkBudget, WorkLimitError, spend_work
from adfdocs.languages.effects import Effects
from adfdocs.languages.notebook.cells import Cell, Notebook
from adfdocs.languages.notebook.context import Jump, NotebookContext, Platform
from adfdocs.languages.notebook.libraries import KNOWN_LIBRARIES, Namespace, Symbol, run_spark_sql
from adfdocs.languages.notebook.scopes import PythonScope
from adfdocs.languages.notebook.statements import StatementInterpreter
from adfdocs.languages.notebook.values import Value, derive_unknown, merge_values, to_text
from adfdocs.model import limits
from adfdocs.model.errors import ParseError
from adfdocs.model.placeholders import has_placeholders
lazy from adfdocs.languages.notebook.scala.runtime import get_scala_scope, run_scala_cell

_RUN_COMMAND = re.compile(r"""\s*(?:-\w\s+)*(?:"([^"]*)"|'([^']*)'|([^\s{]+))(.*)""", re.S)
_RUN_ARGUMENT = re.compile(r"""\$(\w+)\s*=\s*(?:"([^"]*)"|(\S*))""")
_CREATE_WIDGET = re.compile(r"""(?i)\bCREATE\s+WIDGET\s+\w+\s+`?(\w+)`?\s+DEFAULT\s+["']([^"']*)["'][^;\n]*""")


def interpret_notebook(
    notebook: Notebook, platform: Platform, arguments: dict[str, Value], argv: Sequence[Value] = ()
) -> tuple[Effects, Value]:
    """Interpret `notebook` and return its effects and its exit value.

    `arguments` are the notebook's named parameters, and `argv` is the command line of a Python file. The result
    excludes the effects that the SQL interpreters of `platform` collect.
    """
    context = NotebookContext(platform, notebook, _run_child_notebook, _load_module, argv=[notebook.name, *argv])
    try:
        with WorkBudget():
            return context.effects, _run_notebook(context, notebook, arguments)
    except WorkLimitError:
        message = "the analysis exceeds the work limit of one activity; the remaining code is not analysed."
        context.add_diagnostic("limit-reached", message)
        return context.effects, derive_unknown("the notebook's result")


def _run_notebook(context: NotebookContext, notebook: Notebook, arguments: dict[str, Value]) -> Value:
    """Run `notebook` in a new global scope with `arguments` as its widgets, and return its exit value."""
    caller_state = context.widgets, context.exit_values
    context.widgets = {name: to_text(value) for name, value in arguments.items()}
    context.exit_values = []
    with suppress(Jump):
        _run_cells(context, notebook, PythonScope({"__name__": "__main__"}), arguments)
        context.exit_values.append(None)
    exit_value = reduce(merge_values, context.exit_values or [None])
    context.widgets, context.exit_values = caller_state
    return exit_value


@contextmanager
def _enter_notebook(context: NotebookContext, notebook: Notebook) -> Iterator[None]:
    caller_position = context.notebook, context.cell, context.line
    context.notebook = notebook
    context.call_depth += 1
    try:
        yield
    finally:
        context.notebook, context.cell, context.line = caller_position
        context.call_depth -= 1


def _run_cells(context: NotebookContext, notebook: Notebook, scope: PythonScope, arguments: dict[str, Value]) -> None:
    """Run the cells of `notebook` in `scope`.

    As in Synapse and Fabric, `arguments` are assigned after the parameters cell, or first if there is none.
    """
    if not any(cell.is_parameters_cell for cell in notebook.cells):
        scope.update_variables(arguments)
        if any(cell.language == "scala" for cell in notebook.cells):
            get_scala_scope(scope).update_variables(arguments)
    with _enter_notebook(context, notebook):
        for cell in notebook.cells:
            context.cell, context.line = cell, 1
            spend_work()
            try:
                _run_cell(context, cell, scope)
            except RecursionError:
                context.add_diagnostic("limit-reached", "the code is nested too deeply to analyse.")
            except Jump as jump:
                if jump.kind == Jump.RAISE:
                    message = "with these arguments the code raises an exception; the remaining code is not analysed."
                    context.add_diagnostic("unparsed-code", message)
                raise Jump(Jump.EXIT) from None
            if cell.is_parameters_cell:
                (get_scala_scope(scope) if cell.language == "scala" else scope).update_variables(arguments)


def _run_cell(context: NotebookContext, cell: Cell, scope: PythonScope) -> None:
    if cell.language == "python":
        if isinstance(cell.syntax_tree, ParseError):
            context.line = cell.syntax_tree.line
            context.add_diagnostic("unparsed-code", f"not valid Python: {cell.syntax_tree.reason}.")
        else:
            StatementInterpreter(context, scope).execute_block(cell.syntax_tree.body)
    elif cell.language == "scala":
        run_scala_cell(context, cell.text, scope)
    elif cell.language == "sql":
        for name, default in _CREATE_WIDGET.findall(cell.text):
            context.widgets.setdefault(name, default)
        scope.set_variable("_sqldf", run_spark_sql(context, _CREATE_WIDGET.sub("", cell.text)))
    elif cell.language == "run":
        _include_notebook(context, cell.text, scope)
    elif cell.language == "fs":
        command, *operands = [word for word in cell.text.split() if not word.startswith("-")] or [""]
        context.call_function(Symbol(f"dbutils.fs.{command}"), [operand.strip("\"'") for operand in operands])
    else:
        context.add_diagnostic("unparsed-code", f"{cell.language} cells are not supported.")


def _include_notebook(context: NotebookContext, command: str, scope: PythonScope) -> None:
    """Apply `%run command`, which runs another notebook in the caller's `scope`."""
    match = _RUN_COMMAND.match(command)
    if match is None:
        return
    path, argument_text = match[1] or match[2] or match[3] or "", match[4]
    if notebook := _find_notebook(context, path):
        arguments: Value = None
        with suppress(ValueError):
            arguments = json.loads(argument_text)
        context.widgets |= {name: quoted or unquoted for name, quoted, unquoted in _RUN_ARGUMENT.findall(argument_text)}
        _run_cells(context, notebook, scope, arguments if isinstance(arguments, dict) else {})


def _find_notebook(context: NotebookContext, path: str) -> Notebook | None:
    """Return the notebook at `path`; add a diagnostic and return None if it cannot be run."""
    if context.call_depth > limits.MAX_NOTEBOOK_CALL_DEPTH:
        message = f"notebook calls are nested too deeply; the depth limit is {limits.MAX_NOTEBOOK_CALL_DEPTH}."
        context.add_diagnostic("limit-reached", message)
        return None
    notebook = context.platform.find_notebook(path, context.notebook)
    if notebook is None:
        reason = "is known only at run time" if has_placeholders(path) else "is not among the inputs"
        context.add_diagnostic("opaque-code", f"it runs the notebook `{path}`, which {reason}.")
    return notebook


def _run_child_notebook(context: NotebookContext, path: str, arguments: Value) -> Value:
    """Apply `dbutils.notebook.run`, which shares no variables with the caller, and return the exit value."""
    notebook = _find_notebook(context, path)
    if notebook and not isinstance(arguments, dict | None):
        context.add_diagnostic("unparsed-code", f"the arguments for `{path}` are unknown, so it is not analysed.")
    elif notebook:
        return _run_notebook(context, notebook, {to_text(name): value for name, value in (arguments or {}).items()})
    return derive_unknown("the notebook's result")


def _load_module(context: NotebookContext, name: str) -> Value:
    """Return the namespace of the module `name`, running it on first import; None if it is not among the inputs."""
    is_library = name.partition(".")[0] in KNOWN_LIBRARIES
    module = None if is_library else context.platform.find_module(name, context.notebook)
    if module is None:
        return None
    if module.file not in context.modules:
        scope = PythonScope({"__name__": name})
        context.modules[module.file] = Namespace(scope.variables)
        with suppress(Jump):
            _run_cells(context, module, scope, {})
    return context.modules[module.file]
