"""Narrowing of an unknown name or attribute inside the branch where it equals a known string."""

import ast
from dataclasses import dataclass
from typing import NamedTuple, override

from adfdocs.languages.notebook.values import OpaqueObject, PythonCall, Value, derive_unknown

_CASE_METHODS = ("lower", "upper", "casefold")


class Equality(NamedTuple):
    """A test that compares `target`, possibly with its case converted, with the expression `other`."""

    target: ast.Name | ast.Attribute
    other: ast.expr
    ignores_case: bool


@dataclass(eq=False)
class CaseInsensitiveText(OpaqueObject):
    """The string `placeholder`, which equals `text` except for its case."""

    placeholder: str
    text: str
    truth_value = True

    @override
    def call_method(self, name: str, call: PythonCall) -> Value:
        return getattr(self.text, name)() if name in _CASE_METHODS else derive_unknown(f"{name}()", [self.placeholder])

    @override
    def to_text(self) -> str:
        return self.placeholder


def find_equalities(test: ast.expr, operator_type: type[ast.cmpop]) -> list[Equality]:
    """Return the ways to read `test` as a comparison by `operator_type` whose operands have no side effects."""
    if not (isinstance(test, ast.Compare) and len(test.ops) == 1 and isinstance(test.ops[0], operator_type)):
        return []
    equalities = []
    for operand, other in ((test.left, test.comparators[0]), (test.comparators[0], test.left)):
        target = _strip_case_conversion(operand)
        root = target.value if isinstance(target, ast.Attribute) else target
        if isinstance(target, (ast.Name, ast.Attribute)) and isinstance(root, ast.Name) and _is_pure(other):
            equalities.append(Equality(target, other, target is not operand))
    return equalities


def _strip_case_conversion(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _CASE_METHODS:
        return node.func.value
    return node


def _is_pure(node: ast.expr) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str)
    calls = (child for child in ast.walk(node) if isinstance(child, (ast.Call, ast.NamedExpr)))
    return all(_strip_case_conversion(call) is not call for call in calls)
