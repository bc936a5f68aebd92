"""The built-in functions that inspect objects and evaluate text: `getattr`, `isinstance`, `eval` and others."""

import ast
import warnings

from adfdocs.languages.budget import PARSE_COST, spend_work
from adfdocs.languages.notebook.builtins import CallHandler, try_builtin
from adfdocs.languages.notebook.values import (
    SCALAR_TYPES,
    OpaqueObject,
    PythonCall,
    Value,
    derive_unknown,
    is_known,
    is_plain_data,
)
from adfdocs.model import limits

# Lists, tuples and sets have one representation, so a list is known only not to be of any other type.
_BUILTIN_TYPES = frozendict(str=str, dict=dict, int=int, float=float, bool=bool, list=list, tuple=list, set=list)


def _call_isinstance(call: PythonCall) -> Value:
    value, types = call.get_argument(0), call.get_argument(1)
    results = [_is_instance(value, item) for item in (types if isinstance(types, list) else [types])]
    if True in results:
        return True
    return derive_unknown("a condition") if None in results else False


def _is_instance(value: Value, expected_type: Value) -> bool | None:
    """Return `isinstance(value, expected_type)`, or None if that is unknown."""
    name = expected_type.get_description() if isinstance(expected_type, OpaqueObject) else ""
    if isinstance(value, OpaqueObject):
        return value.is_instance(expected_type)
    if not is_known(value) or name not in _BUILTIN_TYPES:
        return None
    return None if isinstance(value, list) and name in ("tuple", "set") else isinstance(value, _BUILTIN_TYPES[name])


def _call_getattr(call: PythonCall) -> Value:
    owner, name = call.get_argument(0), call.get_argument(1)
    if not isinstance(owner, OpaqueObject) or not isinstance(name, str) or not is_plain_data(name):
        return derive_unknown("getattr()", [OpaqueObject(), *call.all_arguments])
    if len(call.arguments) > 2 and not owner.has_attribute(name):
        return derive_unknown("getattr()", [OpaqueObject(), *call.all_arguments])
    return owner.get_attribute(name)


def _call_hasattr(call: PythonCall) -> Value:
    owner, name = call.get_argument(0), call.get_text(1)
    return (isinstance(owner, OpaqueObject) and owner.has_attribute(name)) or derive_unknown("a condition")


def _evaluate_literal(call: PythonCall) -> Value:
    """Apply `eval` or `ast.literal_eval` if the text is a literal. Other code is never evaluated."""
    text = call.get_argument(0)
    if not isinstance(text, str) or not is_known(text) or len(text) > limits.MAX_EXPRESSION_LENGTH:
        return derive_unknown("eval()", call.all_arguments)
    spend_work(len(text) * PARSE_COST)
    try:
        with warnings.catch_warnings(action="ignore"):
            return try_builtin(
                "eval()", lambda source: _convert_literal(ast.literal_eval(source)), text, allow_placeholders=True
            )
    except SyntaxError, MemoryError:
        return derive_unknown("eval()", call.all_arguments)


def _convert_literal(value: object) -> Value:
    if isinstance(value, dict):
        return {
            key if isinstance(key, SCALAR_TYPES) else str(key): _convert_literal(item) for key, item in value.items()
        }
    if isinstance(value, (list, tuple, set)):
        return [_convert_literal(item) for item in (sorted(value, key=repr) if isinstance(value, set) else value)]
    return value if isinstance(value, SCALAR_TYPES) else derive_unknown("a constant")


REFLECTION_HANDLERS: frozendict[str, CallHandler] = frozendict(
    {
        "isinstance": _call_isinstance,
        "getattr": _call_getattr,
        "hasattr": _call_hasattr,
        "eval": _evaluate_literal,
        "ast.literal_eval": _evaluate_literal,
    }
)
