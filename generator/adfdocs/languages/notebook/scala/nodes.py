"""Construction of the Python syntax tree that stands for Scala code."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

INTRINSIC_PREFIX = "scala."  # No variable's name can start with it.
_REASSIGNMENT_COMMENT = "reassignment"


@dataclass(slots=True)
class Block:
    """A Scala expression that needs Python statements. Its value is that of its last expression statement."""

    statements: list[ast.stmt]


Node = ast.expr | Block


def call_intrinsic(name: str, *arguments: Node | str, keywords: Sequence[ast.keyword] = ()) -> ast.Call:
    """Return a call of the function `name` of the Scala runtime. A string among `arguments` is a constant."""
    nodes = [ast.Constant(item) if isinstance(item, str) else to_expression(item) for item in arguments]
    return ast.Call(ast.Name(INTRINSIC_PREFIX + name), nodes, list(keywords))


def create_reassignment(name: str, value: Node) -> ast.stmt:
    """Return an assignment to the `var` called `name`, which an enclosing function may have declared."""
    return ast.Assign([ast.Name(name)], to_expression(value), _REASSIGNMENT_COMMENT)


def iter_reassigned_names(statements: list[ast.stmt]) -> Iterator[str]:
    return (name for name, is_reassignment in _iter_assignments(statements) if is_reassignment)


def _iter_assignments(statements: list[ast.stmt]) -> Iterator[tuple[str, bool]]:
    """Yield each name that `statements` assign outside nested functions, and whether that is a reassignment."""
    stack: list[ast.AST] = list(statements)
    while stack:
        node = stack.pop()
        if isinstance(node, ast.Assign):
            names = (target.id for target in ast.walk(node.targets[0]) if isinstance(target, ast.Name))
            yield from ((name, node.type_comment == _REASSIGNMENT_COMMENT) for name in names)
        elif not isinstance(node, ast.expr):
            stack += ast.iter_child_nodes(node)


def create_function(parameters: ast.arguments, body: Node) -> ast.Lambda:
    """Return a function expression. Unlike Python's, its body is a list of statements."""
    statements = _add_returns(to_statements(body))
    assignments = list(_iter_assignments(statements))
    local_names = {name for name, is_reassignment in assignments if not is_reassignment}
    if outer_names := {name for name, _ in assignments} - local_names:
        statements.insert(0, ast.Nonlocal(sorted(outer_names)))
    return ast.Lambda(parameters, statements)  # type: ignore[arg-type]


def _add_returns(statements: list[ast.stmt]) -> list[ast.stmt]:
    """Return `statements` with a `return` in place of each expression that gives their value."""
    match last := statements[-1] if statements else None:
        case ast.Expr(value):
            statements[-1] = ast.copy_location(ast.Return(value), last)
        case ast.If():
            last.body, last.orelse = _add_returns(last.body), _add_returns(last.orelse)
        case ast.Try():
            last.body = _add_returns(last.body)
            for handler in last.handlers:
                handler.body = _add_returns(handler.body)
    return statements


def to_expression(node: Node) -> ast.expr:
    if not isinstance(node, Block):
        return node
    if len(node.statements) == 1 and isinstance(statement := node.statements[0], ast.Expr):
        return statement.value
    return ast.Call(create_function(ast.arguments(), node), [], [])


def to_statements(node: Node) -> list[ast.stmt]:
    """Return `node` as at least one statement."""
    return (node.statements or [ast.Pass()]) if isinstance(node, Block) else [ast.Expr(node)]


def set_missing_lines(statements: list[ast.stmt], line: int) -> list[ast.stmt]:
    """Assign `line` to each node in `statements` that has none, and return them."""
    stack: list[ast.AST] = list(statements)
    while stack:
        node = stack.pop()
        if not hasattr(node, "lineno"):
            node.lineno = line  # type: ignore[attr-defined]
            stack += ast.iter_child_nodes(node)
    return statements
