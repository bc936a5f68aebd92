"""Execution of Python statements.

If a condition is known only at run time, every branch is executed and the variables that differ are merged.
"""

import ast
from collections.abc import Callable
from functools import lru_cache, partial, reduce
from typing import Any, cast

from adfdocs.languages.budget import ITEM_COST, spend_work
from adfdocs.languages.notebook import builtins
from adfdocs.languages.notebook.columns import UserDefinedFunction
from adfdocs.languages.notebook.context import Jump, NotebookContext
from adfdocs.languages.notebook.expressions import ExpressionEvaluator
from adfdocs.languages.notebook.heap import HeapChanges
from adfdocs.languages.notebook.libraries import Namespace, Symbol
from adfdocs.languages.notebook.narrowing import CaseInsensitiveText, find_equalities
from adfdocs.languages.notebook.recursion import ActiveCall, derive_recursive_result, enter_recursive_call
from adfdocs.languages.notebook.scopes import MethodKind, PythonClass, PythonFunction, PythonScope
from adfdocs.languages.notebook.unlisted_names import UnlistedName
from adfdocs.languages.notebook.values import (
    UNCERTAINTY_MARKER,
    OpaqueObject,
    Value,
    derive_unknown,
    evaluate_truth,
    is_plain_data,
    is_uncertain_list,
    merge_values,
)
from adfdocs.model import limits
from adfdocs.model.placeholders import is_placeholder

BranchCallback = Callable[[], object]
_METHOD_KINDS: frozendict[str, MethodKind] = frozendict(staticmethod="static", classmethod="class", property="property")
# The functions and methods that typically read a widget and convert its value.
_WIDGET_READ_FUNCTIONS = frozenset(
    ("get", "getArgument", "text", "strip", "lower", "upper", "split", "loads", "int", "str", "print")
)


def run_function_body(context: NotebookContext, function: PythonFunction, scope: PythonScope) -> Value:
    """Execute the body of `function` in `scope`, which contains its arguments, and return the merged return values."""
    active_calls = context.active_calls.setdefault(function.node, [])
    new_call = ActiveCall(dict(scope.variables), context.conditional_depth)
    call = enter_recursive_call(active_calls[-1], new_call) if active_calls else new_call
    if call is None:
        return derive_recursive_result(active_calls[-1], new_call)
    scope.update_variables(call.arguments)
    active_calls.append(call)
    caller_position = context.notebook, context.cell, context.line
    context.notebook, context.cell = function.definition_site
    body, interpreter = function.node.body, StatementInterpreter(context, scope)
    try:
        if not isinstance(body, list):
            return interpreter.evaluate_expression(body)
        interpreter.execute_block(body)
        scope.return_values.append(None)
    except Jump as jump:
        if jump.kind > Jump.RETURN and not scope.return_values:
            raise
    finally:
        active_calls.pop()
        context.notebook, context.cell, context.line = caller_position
    return reduce(merge_values, scope.return_values or [None])


class StatementInterpreter(ExpressionEvaluator):
    def __init__(self, context: NotebookContext, scope: PythonScope) -> None:
        super().__init__(context, scope, partial(run_function_body, context))

    def execute_block(self, statements: list[ast.stmt]) -> None:
        for index, statement in enumerate(statements):
            self.context.line = statement.lineno
            spend_work()
            if type(statement) is ast.If and _is_inequality_guard(statement):
                self._execute_if(ast.If(statement.test, statement.body, statements[index + 1 :]))
                return
            if isinstance(statement, (ast.Assign, ast.AnnAssign)) and (search := _get_search_call(statement)):
                if self._execute_search(statement, search, statements[index + 1 :]):
                    return
            elif handler := _STATEMENT_HANDLERS.get(type(statement)):
                handler(self, statement)

    def _execute_branches(self, *branches: BranchCallback, can_repeat: bool = False) -> None:
        """Execute each of `branches` from the same initial variables, and merge the resulting variables.

        If every branch raises a `Jump`, raise the one that unwinds the least. `can_repeat` states that the
        branch runs an unknown number of times, so the length of each list that it changes is unknown.
        """
        scope, context = self.scope, self.context
        changes_by_branch, jumps = [], []
        heap_changes = [HeapChanges()] if can_repeat else []
        for execute_branch in branches:
            context.conditional_depth += 1
            scope.begin_branch()
            context.heap.begin_branch()
            has_successor = True
            try:
                execute_branch()
            except Jump as jump:
                jumps.append(jump)
                has_successor = jump.kind <= Jump.BREAK
            finally:
                context.conditional_depth -= 1
                changes = scope.revert_branch()
                heap_changes.append(context.heap.revert_branch())
            if has_successor:
                changes_by_branch.append(changes)
        context.heap.merge_branches(heap_changes)
        values_by_name: dict[str, list[Value]] = {}
        for changes in changes_by_branch:
            for name, value in changes.items():
                values_by_name.setdefault(name, []).append(value)
        for name, values in values_by_name.items():
            spend_work(len(values) * ITEM_COST)
            if len(values) < len(changes_by_branch) and name in scope.variables:  # Some branch leaves it unchanged.
                values.insert(len(values) if name in changes_by_branch[0] else 0, scope.variables[name])
            scope.set_variable(name, reduce(merge_values, values))
        if len(jumps) == len(branches):
            raise min(jumps, key=lambda jump: jump.kind)

    def _execute_assignment(self, node: ast.Assign) -> None:
        value = self.evaluate_expression(node.value)
        for target in node.targets:
            self.assign_target(target, value)

    def _execute_search(self, node: ast.Assign | ast.AnnAssign, search: ast.Call, successors: list[ast.stmt]) -> bool:
        """Execute `node`, which assigns the result of `search`, a call of `next` for a generator expression.

        If only a few records can match, execute `successors` as one branch for each, and return True. This keeps the
        fields of each record together, such as a source and its target.
        """
        target = node.target if isinstance(node, ast.AnnAssign) else node.targets[0]
        candidates = self._evaluate_comprehension(cast("ast.GeneratorExp", search.args[0]), is_search=True)
        arguments = [self.context.heap.add_container(candidates), *self._evaluate_elements(search.args[1:])]
        records = builtins.list_items(arguments[0]) if is_uncertain_list(arguments[0]) else None
        has_few_records = records and len(records) <= limits.MAX_ALTERNATIVE_COUNT
        if not (records and has_few_records and all(isinstance(record, dict) for record in records)):
            self.assign_target(target, self.context.call_function(self.scope.get_variable("next"), arguments))
            return False

        def execute_successors(value: Value) -> None:
            self.assign_target(target, value)
            self.execute_block(successors)

        self._execute_branches(*(partial(execute_successors, value) for value in (*records, *arguments[1:])))
        return True

    def _execute_annotated_assignment(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign_target(node.target, self.evaluate_expression(node.value))

    def _execute_augmented_assignment(self, node: ast.AugAssign) -> None:
        left, right = self.evaluate_expression(node.target), self.evaluate_expression(node.value)
        self.assign_target(node.target, self._apply_operator(node.op, left, right))

    def _execute_if(self, node: ast.If) -> None:
        truth_value = evaluate_truth(self.evaluate_expression(node.test))
        if truth_value is None:
            self._execute_branches(
                partial(self._execute_narrowed, node.body, node.test, ast.Eq),
                partial(self._execute_narrowed, node.orelse, node.test, ast.NotEq),
            )
        else:
            self.execute_block(node.body if truth_value else node.orelse)

    def _execute_narrowed(self, body: list[ast.stmt], test: ast.expr, operator_type: type[ast.cmpop]) -> None:
        """Execute `body`, in which the operands of `test` are equal if it is a comparison by `operator_type`."""
        for target, other, ignores_case in find_equalities(test, operator_type) if body else ():
            placeholder, text = self.evaluate_expression(target), self.evaluate_expression(other)
            if is_placeholder(placeholder) and isinstance(text, str) and text and is_plain_data(text):
                narrowed_value = CaseInsensitiveText(placeholder, text) if ignores_case else text
                self.assign_target(target, narrowed_value)
                try:
                    self.execute_block(body)
                finally:
                    if self.evaluate_expression(target) is narrowed_value:
                        self.assign_target(target, placeholder)
                return
        self.execute_block(body)

    def _execute_match(self, node: ast.Match) -> None:
        subject = self.evaluate_expression(node.subject)
        branches: list[BranchCallback] = []
        for case in node.cases:
            pattern, match_result = case.pattern, None
            if isinstance(pattern, ast.MatchValue):
                match_result = self._apply_operator(ast.Eq(), subject, self.evaluate_expression(pattern.value))
            if match_result is not False:
                branches.append(partial(self.execute_block, case.body))
            is_irrefutable = isinstance(pattern, ast.MatchAs) and not pattern.pattern
            if not case.guard and (match_result is True or is_irrefutable):
                break
        else:
            branches.append(lambda: None)  # It is possible that no case matches.
        self._execute_branches(*branches)

    def _execute_for(self, node: ast.For) -> None:
        iterable = self.evaluate_expression(node.iter)
        items = builtins.list_items(iterable)
        if items is None:
            self.assign_target(node.target, derive_unknown("an item", [iterable]))
            self._execute_unbounded_loop(node)
            return
        is_uncertain = isinstance(iterable, list) and UNCERTAINTY_MARKER in iterable
        for item in items:
            spend_work()
            self.assign_target(node.target, item)
            if isinstance(item, UnlistedName):
                self._widen_counters(node)
                self._execute_branches(partial(self._execute_iteration, node.body), can_repeat=True)
            elif is_uncertain:
                self._execute_branches(partial(self._execute_iteration, node.body), lambda: None)
            elif not self._execute_iteration(node.body):
                return
        self.execute_block(node.orelse)

    def _execute_while(self, node: ast.While) -> None:
        if evaluate_truth(self.evaluate_expression(node.test)) is not False:
            self._execute_unbounded_loop(node)

    def _execute_unbounded_loop(self, loop: ast.For | ast.While) -> None:
        """Execute `loop`, whose iteration count is unknown, once, after widening its counters to unknown values."""
        self._widen_counters(loop)
        self._execute_branches(partial(self._execute_iteration, loop.body), lambda: None)
        self.execute_block(loop.orelse)

    def _widen_counters(self, loop: ast.For | ast.While) -> None:
        for counter in _find_counters(loop):
            spend_work()
            value = self.scope.get_variable(counter.id)
            self.assign_target(counter, derive_unknown(counter.id, [OpaqueObject(), value]))

    def _execute_iteration(self, body: list[ast.stmt]) -> bool:
        """Execute the loop body `body`, and return False if it ends with `break`."""
        try:
            self.execute_block(body)
        except Jump as jump:
            if jump.kind > Jump.BREAK:
                raise
            return jump.kind == Jump.CONTINUE
        return True

    def _execute_try(self, node: ast.Try) -> None:
        """Execute `node` with its handlers as branches, since a `try` often tests whether an object exists."""
        scope, body_jump = self.scope, None
        scope.begin_branch()
        try:
            self.execute_block(node.body + node.orelse)
        except Jump as jump:
            body_jump = jump
        finally:
            changes = scope.revert_branch()
        initial_flags = {name: value for name in changes if isinstance(value := scope.variables.get(name), bool)}
        scope.update_variables(changes)

        def complete_body() -> None:
            if body_jump:
                raise body_jump

        def execute_handler(handler: ast.ExceptHandler) -> None:
            scope.update_variables(initial_flags)  # The body may have failed before it set them.
            self.execute_block(handler.body)

        can_fail = (body_jump and body_jump.kind == Jump.RAISE) or not _is_widget_read(node)
        handlers = node.handlers if can_fail else []
        try:
            self._execute_branches(complete_body, *(partial(execute_handler, handler) for handler in handlers))
        finally:
            self.execute_block(node.finalbody)

    def _execute_with(self, node: ast.With) -> None:
        for item in node.items:
            value = self.evaluate_expression(item.context_expr)
            if item.optional_vars:
                self.assign_target(item.optional_vars, value)
        self.execute_block(node.body)

    def _execute_return(self, node: ast.Return) -> None:
        self.scope.return_values.append(self.evaluate_expression(node.value))
        raise Jump(Jump.RETURN)

    def _declare_outer_names(self, node: ast.Global | ast.Nonlocal) -> None:
        self.scope.outer_names.update(node.names)

    def _define_function(self, node: ast.FunctionDef) -> None:
        """Bind the function of `node`. Unknown decorators, such as those for logging and retries, are ignored."""
        function = self.create_function(node)
        decorators = _list_decorator_names(node)
        function.method_kind = next((_METHOD_KINDS[name] for name in decorators if name in _METHOD_KINDS), "instance")
        is_udf = any(name.endswith("udf") for name in decorators)
        self.scope.set_variable(node.name, UserDefinedFunction(node.name) if is_udf else function)

    def _define_class(self, node: ast.ClassDef) -> None:
        bases = [base for base in map(self.evaluate_expression, node.bases) if isinstance(base, PythonClass)]
        python_class = PythonClass({**base.attributes for base in reversed(bases)})
        python_class.base_class = bases[0] if bases else None
        python_class.field_names = [
            ast.unparse(statement.target) for statement in node.body if isinstance(statement, ast.AnnAssign)
        ]
        closure_scope = PythonScope({"__class__": python_class}, self.scope)
        body_scope = PythonScope({}, closure_scope)
        StatementInterpreter(self.context, body_scope).execute_block(node.body)
        for member in body_scope.variables.values():
            if isinstance(member, PythonFunction) and member.enclosing_scope is body_scope:
                member.enclosing_scope = closure_scope  # The class body's names are not visible in a method.
        python_class.attributes |= body_scope.variables
        self.scope.set_variable(node.name, python_class)

    def _import_module(self, name: str) -> Value:
        return self.context.load_module(self.context, name) or Symbol(name.lstrip("."))

    def _execute_import(self, node: ast.Import) -> None:
        for alias in node.names:
            module = self._import_module(alias.name)
            package, *submodules = alias.name.split(".")
            if not alias.asname and isinstance(module, Symbol):
                module = Symbol(package)
            elif not alias.asname:
                for name in reversed(submodules):
                    module = Namespace({name: module})
            self.scope.set_variable(alias.asname or package, module)

    def _execute_import_from(self, node: ast.ImportFrom) -> None:
        module_name = "." * node.level + (node.module or "")
        module = self._import_module(module_name)
        for alias in node.names:
            if alias.name == "*":
                self.scope.import_all(module)
                continue
            is_member = isinstance(module, Namespace) and alias.name in module.attributes
            submodule_name = f"{module_name}.{alias.name}" if node.module else module_name + alias.name
            submodule = None if is_member else self.context.load_module(self.context, submodule_name)
            self.scope.set_variable(alias.asname or alias.name, submodule or self._get_attribute(module, alias.name))


@lru_cache(maxsize=4096)
def _find_counters(loop: ast.For | ast.While) -> list[ast.Name]:
    """Return the targets of the augmented assignments to variables in `loop`."""
    nodes = ast.walk(loop)
    return [node.target for node in nodes if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name)]


@lru_cache(maxsize=4096)
def _list_decorator_names(function: ast.FunctionDef) -> list[str]:
    return [ast.unparse(getattr(decorator, "func", decorator)) for decorator in function.decorator_list]


@lru_cache(maxsize=4096)
def _is_widget_read(try_node: ast.Try) -> bool:
    """Return whether the body of `try_node` only reads widgets.

    Its handlers then assign defaults, which must not be merged with the value that the activity passes.
    """
    calls = (node for statement in try_node.body for node in ast.walk(statement) if isinstance(node, ast.Call))
    function_names = {getattr(call.func, "attr", None) or getattr(call.func, "id", "") for call in calls}
    return function_names <= _WIDGET_READ_FUNCTIONS


@lru_cache(maxsize=16384)
def _get_search_call(node: ast.Assign | ast.AnnAssign) -> ast.Call | None:
    """Return the value of `node` if it has one target and is like `next((x for x in items if ...), default)`."""
    match node.value:
        case ast.Call(ast.Name("next"), [ast.GeneratorExp(), *_]) if len(getattr(node, "targets", ())) <= 1:
            return node.value
    return None


@lru_cache(maxsize=16384)
def _is_inequality_guard(node: ast.If) -> bool:
    """Return whether `node` is like `if a != b: continue`, so that the statements after it run only if `a == b`."""
    is_guard = not node.orelse and isinstance(node.body[-1], (ast.Continue, ast.Return))
    return is_guard and bool(find_equalities(node.test, ast.NotEq))


def _create_jump_handler(kind: int) -> Callable[[StatementInterpreter, Any], None]:
    def raise_jump(interpreter: StatementInterpreter, node: ast.stmt) -> None:
        raise Jump(kind)

    return raise_jump


_STATEMENT_HANDLERS: frozendict[type, Callable[[StatementInterpreter, Any], Value]] = frozendict(
    {
        ast.Expr: lambda interpreter, node: interpreter.evaluate_expression(node.value),
        ast.Assign: StatementInterpreter._execute_assignment,
        ast.AnnAssign: StatementInterpreter._execute_annotated_assignment,
        ast.AugAssign: StatementInterpreter._execute_augmented_assignment,
        ast.If: StatementInterpreter._execute_if,
        ast.Match: StatementInterpreter._execute_match,
        ast.While: StatementInterpreter._execute_while,
        ast.Try: StatementInterpreter._execute_try,
        ast.Return: StatementInterpreter._execute_return,
        ast.ClassDef: StatementInterpreter._define_class,
        ast.Import: StatementInterpreter._execute_import,
        ast.ImportFrom: StatementInterpreter._execute_import_from,
        ast.Break: _create_jump_handler(Jump.BREAK),
        ast.Continue: _create_jump_handler(Jump.CONTINUE),
        ast.Raise: _create_jump_handler(Jump.RAISE),
        ast.For: StatementInterpreter._execute_for,
        ast.AsyncFor: StatementInterpreter._execute_for,
        ast.With: StatementInterpreter._execute_with,
        ast.AsyncWith: StatementInterpreter._execute_with,
        ast.FunctionDef: StatementInterpreter._define_function,
        ast.AsyncFunctionDef: StatementInterpreter._define_function,
        ast.Global: StatementInterpreter._declare_outer_names,
        ast.Nonlocal: StatementInterpreter._declare_outer_names,
    }
)
