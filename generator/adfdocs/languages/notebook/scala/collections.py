"""The methods of Scala's strings, sequences and maps, in terms of the Python values that represent them."""

import re
from collections.abc import Callable

from adfdocs.languages.notebook import builtins
from adfdocs.languages.notebook.values import (
    UNCERTAINTY_MARKER,
    NativeFunction,
    OpaqueObject,
    PythonCall,
    Value,
    derive_unknown,
    is_known,
    is_uncertain_list,
    merge_values,
    to_text,
)

MethodHandler = Callable[[Value, PythonCall], Value]
_MARGIN = re.compile(r"(?m)^[ \t]*+\|")
_LITERAL_REGEX = re.compile(r"(?:[^\\.^$*+?()\[\]{}|]|\\\W)++")


def list_elements(collection: Value) -> Value:
    """Return `collection` as Scala iterates over it: a map yields pairs."""
    return [list(pair) for pair in collection.items()] if isinstance(collection, dict) else collection


def create_map(call: PythonCall) -> Value:
    return call.context.heap.add_container(builtins.call_dict(PythonCall(call.context, [call.arguments])))


def _call_builtin(name: str, call: PythonCall, *arguments: Value) -> Value:
    return builtins.BUILTIN_HANDLERS[name](PythonCall(call.context, list(arguments)))


def _map_elements(owner: Value, call: PythonCall) -> Value:
    """Apply `map` or `foreach`. The function may not run for an item of an unknown or uncertain collection."""
    elements = list_elements(owner)
    is_certain = isinstance(elements, list) and not is_uncertain_list(elements)
    call.context.conditional_depth += not is_certain
    try:
        results = _call_builtin("map", call, call.get_argument(0), elements)
    finally:
        call.context.conditional_depth -= not is_certain
    if not isinstance(results, list):
        return derive_unknown("map()", [OpaqueObject(), owner, results])
    return results if is_certain else [*results, UNCERTAINTY_MARKER]


def _fold_elements(owner: Value, call: PythonCall) -> Value:
    def apply_function(later_call: PythonCall) -> Value:
        function, initial_value, elements = later_call.get_argument(0), call.get_argument(0), list_elements(owner)
        if isinstance(elements, list):
            return (
                _call_builtin("functools.reduce", call, function, elements, initial_value)
                if elements
                else initial_value
            )
        item = derive_unknown("an item", [OpaqueObject(), owner])
        return merge_values(initial_value, call.context.call_function(function, [initial_value, item]))

    return NativeFunction(apply_function)


def _join_elements(owner: Value, call: PythonCall) -> Value:
    start, separator, end = map(to_text, call.arguments if len(call.arguments) == 3 else ["", call.get_text(0), ""])
    return start + to_text(builtins.call_str_method(separator, "join", PythonCall(call.context, [owner]))) + end


def _get_or_else(owner: Value, call: PythonCall) -> Value:
    """Apply `getOrElse` of a map, or of an `Option` or `Try`, which is represented by its content."""
    if isinstance(owner, dict) and len(call.arguments) == 2:
        is_missing = builtins.apply_binary_operator("in", call.arguments[0], owner) is False
        return call.arguments[1] if is_missing else builtins.get_item(owner, call.arguments[0])
    default = call.arguments[-1] if call.arguments else None
    return default if owner is None else owner if is_known(owner) else merge_values(owner, default)


def _compare_length(symbol: str) -> MethodHandler:
    return lambda owner, call: builtins.apply_binary_operator(symbol, _call_builtin("len", call, owner), 0)


def _create_range(end_offset: int) -> MethodHandler:
    return lambda owner, call: _call_builtin(
        "range", call, owner, builtins.apply_binary_operator("+", call.get_argument(0), end_offset)
    )


def _call_regex_method(python_name: str) -> MethodHandler:
    """Return the handler for a string method whose first argument is a regular expression without operators."""

    def handle_call(owner: Value, call: PythonCall) -> Value:
        pattern = call.get_text(0)
        if not isinstance(owner, str) or not _LITERAL_REGEX.fullmatch(pattern) or "$" in call.get_text(1):
            return derive_unknown(f"{python_name}()", [OpaqueObject(), owner])
        arguments = [re.sub(r"\\(.)", r"\1", pattern), *call.arguments[1 : 2 if python_name == "replace" else 1]]
        return builtins.call_str_method(owner, python_name, PythonCall(call.context, arguments))

    return handle_call


def _put_entry(owner: Value, call: PythonCall) -> Value:
    if isinstance(owner, dict):
        call.context.heap.set_entry(owner, builtins.to_dict_key(call.get_argument(0)), call.get_argument(1))


def _equals_ignoring_case(owner: Value, call: PythonCall) -> Value:
    return builtins.apply_binary_operator("==", to_text(owner).lower(), call.get_text(0).lower())


# Each key lists the methods that share a handler, separated by spaces.
_HANDLER_GROUPS: frozendict[str, MethodHandler] = frozendict(
    {
        "toList toSeq toArray toVector toIterator par": lambda owner, call: list_elements(owner),
        "toSet distinct": lambda owner, call: _call_builtin("set", call, owner),
        "toMap": lambda owner, call: _call_builtin("dict", call, owner),
        "toString": lambda owner, call: str(owner).lower() if isinstance(owner, bool) else to_text(owner),
        "toInt toLong": lambda owner, call: _call_builtin("int", call, owner),
        "toBoolean": lambda owner, call: builtins.apply_binary_operator("==", to_text(owner).lower(), "true"),
        "stripMargin": lambda owner, call: _MARGIN.sub("", to_text(owner)),
        "length size": lambda owner, call: _call_builtin("len", call, owner),
        "isEmpty": _compare_length("=="),
        "nonEmpty": _compare_length("!="),
        "head": lambda owner, call: builtins.get_item(owner, 0),
        "last": lambda owner, call: builtins.get_item(owner, -1),
        "tail": lambda owner, call: builtins.get_slice(owner, 1, None, None),
        "take": lambda owner, call: builtins.get_slice(owner, None, call.get_argument(0), None),
        "drop substring slice": lambda owner, call: builtins.get_slice(
            owner, call.get_argument(0), call.get_argument(1), None
        ),
        "contains": lambda owner, call: builtins.apply_binary_operator("in", call.get_argument(0), owner),
        "equals": lambda owner, call: builtins.apply_binary_operator("==", owner, call.get_argument(0)),
        "equalsIgnoreCase": _equals_ignoring_case,
        "concat": lambda owner, call: builtins.apply_binary_operator("+", owner, call.get_argument(0)),
        "format": lambda owner, call: builtins.apply_binary_operator("%", owner, call.arguments),
        "split": _call_regex_method("split"),
        "replaceAll": _call_regex_method("replace"),
        "map foreach": _map_elements,
        "filter": lambda owner, call: _call_builtin("filter", call, call.get_argument(0), list_elements(owner)),
        "reduce reduceLeft": lambda owner, call: _call_builtin("functools.reduce", call, call.get_argument(0), owner),
        "foldLeft": _fold_elements,
        "zip": lambda owner, call: _call_builtin("zip", call, owner, call.get_argument(0)),
        "mkString": _join_elements,
        "getOrElse": _get_or_else,
        "put setProperty update": _put_entry,
        "to": _create_range(1),
        "until": _create_range(0),
    }
)
COLLECTION_HANDLERS = frozendict(
    {name: handler for names, handler in _HANDLER_GROUPS.items() for name in names.split()}
)
# The Python method that is equivalent to each Scala method of a string, a sequence or a map.
PYTHON_METHOD_NAMES = frozendict(
    **{name: name for name in ("replace", "append", "keys", "values", "get")},
    trim="strip",
    toLowerCase="lower",
    toUpperCase="upper",
    startsWith="startswith",
    endsWith="endswith",
    stripPrefix="removeprefix",
    stripSuffix="removesuffix",
    indexOf="find",
    lastIndexOf="rfind",
    keySet="keys",
    getProperty="get",
)
