"""The methods of lists, sets and dicts."""

from adfdocs.languages.budget import ITEM_COST, spend_work
from adfdocs.languages.notebook.builtins import call_dict, call_sorted, list_items, to_dict_key, try_builtin
from adfdocs.languages.notebook.values import (
    LIST_MARKERS,
    SCALAR_TYPES,
    UNCERTAINTY_MARKER,
    OpaqueObject,
    PythonCall,
    Value,
    derive_unknown,
    is_plain_data,
    is_uncertain_list,
)
from adfdocs.model import limits

_ADDING_METHODS = ("append", "add", "extend", "update", "insert")
_REMOVING_METHODS = ("pop", "clear", "remove", "discard")


def call_list_method(items: list[Value], name: str, call: PythonCall) -> Value:
    """Apply the list or set method `name` to `items` in place, and return its result."""
    if name == "copy":
        return call.context.heap.add_container(list(items))
    if name in ("index", "count"):
        return try_builtin(f"{name}()", getattr(list, name), items, *call.arguments)
    if name not in (*_ADDING_METHODS, *_REMOVING_METHODS, "sort", "reverse"):
        return derive_unknown(f"{name}()", [OpaqueObject(), items])
    call.context.heap.save_list(items)
    if name in _REMOVING_METHODS:
        return _remove_items(items, name, call)
    if name in _ADDING_METHODS:
        _add_items(items, name, call)
    elif name == "reverse":
        spend_work(len(items))
        items.reverse()
    else:
        sorted_items = call_sorted(PythonCall(call.context, [items], call.keywords))
        items[:] = sorted_items if isinstance(sorted_items, list) else [*items, UNCERTAINTY_MARKER]
    return None


def _add_items(items: list[Value], name: str, call: PythonCall) -> None:
    argument, index = call.get_argument(1 if name == "insert" else 0), call.get_argument(0)
    new_items = [argument]
    if name in ("extend", "update"):
        known_items = list(argument) if isinstance(argument, list) else list_items(argument)
        new_items = [derive_unknown("an item", [argument]), UNCERTAINTY_MARKER] if known_items is None else known_items
    if name in ("add", "update"):
        spend_work(len(items) * len(new_items) // 4)
        new_items = [item for item in new_items if not (isinstance(item, SCALAR_TYPES) and item in items)]
    if len(items) + len(new_items) > limits.MAX_NOTEBOOK_ITEM_COUNT:
        items[:] = [derive_unknown("a long value", [OpaqueObject(), items, new_items]), UNCERTAINTY_MARKER]
    elif name != "insert":
        items += new_items
    elif isinstance(index, int):
        items.insert(max(-len(items), min(index, len(items))), argument)
    else:
        items += argument, UNCERTAINTY_MARKER


def _remove_items(items: list[Value], name: str, call: PythonCall) -> Value:
    argument = call.get_argument(0, default=-1)
    spend_work(len(items) // 4)
    if name == "clear":
        items.clear()
        return None
    if name == "pop" and isinstance(argument, int) and -len(items) <= argument < len(items):
        if not is_uncertain_list(items):
            return items.pop(argument)
    elif name != "pop" and isinstance(argument, SCALAR_TYPES) and is_plain_data(argument):
        if argument in items:
            items.remove(argument)
            return None
        if is_plain_data([item for item in items if item not in LIST_MARKERS]):
            return None
    if UNCERTAINTY_MARKER not in items:
        items.append(UNCERTAINTY_MARKER)
    return derive_unknown(f"{name}()", [OpaqueObject(), items])


def call_dict_method(mapping: dict[Value, Value], name: str, call: PythonCall) -> Value:
    """Apply the dict method `name` to `mapping` in place, and return its result."""
    key, heap = call.get_argument(0), call.context.heap
    if name in ("get", "pop", "setdefault") and isinstance(key, SCALAR_TYPES) and _is_lookup_known(mapping, key):
        result = mapping.get(key, call.get_argument(1, "default"))
        if name == "setdefault":
            heap.set_entry(mapping, key, result)
        elif name == "pop":
            heap.remove_entry(mapping, key)
        return result
    if name == "update":
        for new_key, value in call_dict(call).items():
            spend_work()
            heap.set_entry(mapping, to_dict_key(new_key), value)
        return None
    if name == "items":
        spend_work(len(mapping) * ITEM_COST)
        return [list(pair) for pair in mapping.items()]
    if name in ("keys", "values"):
        return list(mapping if name == "keys" else mapping.values())
    if name == "copy":
        return heap.add_container(dict(mapping))
    return derive_unknown(f"{name}()", [OpaqueObject(), key, mapping])


def _is_lookup_known(mapping: dict[Value, Value], key: Value) -> bool:
    return is_plain_data(key) and (key in mapping or is_plain_data(list(mapping)))
