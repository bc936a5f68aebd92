"""Static analysis of the references that an activity's lineage can depend on.

Frameworks pass a name, a run ID or a message through every pipeline to a logging statement. Leaving such values
unbound lets thousands of calls share one call context.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from adfdocs.languages.expression.evaluator import find_json_references, find_tree_references, is_expression_wrapper
from adfdocs.languages.expression.syntax import (
    Constant,
    ExpressionCall,
    Interpolation,
    Node,
    Reference,
    parse_expression,
)
from adfdocs.model.activities import SQL_QUERY_KEYS
from adfdocs.model.errors import ParseError
from adfdocs.model.json import Json, JsonObject, get_object, get_objects, get_text, get_value

_SQL_KEYS = (*map(str.lower, SQL_QUERY_KEYS), "precopyscript")
_CODE_ARGUMENT_KEYS = ("storedprocedureparameters", "baseparameters")
_SLOT_CHARACTER = "\0"  # Marks a slot: the position of an interpolated expression in a SQL template.
# Matches SQL in which a string literal may contain code, or the name of a table or file.
_SIGNIFICANT_LITERAL_PATTERN = re.compile(
    r"sp_\w+|exec(?:ute)?\s*(?:[('@]|immediate|format)"
    r"|\b(?:openquery|table|cluster|database)\s*\(\s*[\w$]*[',]"
    r"|\b(?:copy|bulk|unload|location|openrowset|identifier|inpath|declare|directory)\b"
    r"|\b(?:from|into|join)\s*'|^\s*[^\w\s(;/-]",
    re.IGNORECASE,
)
_SYSTEM_PROCEDURE_PATTERN = re.compile(r"\bsp_(?:execute|rename|msforeach|')", re.IGNORECASE)
_PROCEDURE_CALL_PATTERN = re.compile(r"\b(?:exec|execute|call)\b", re.IGNORECASE)
_FROM_PATTERN = re.compile(r"\bfrom\b", re.IGNORECASE)
_SQL_TOKEN_PATTERN = re.compile(
    r"(?P<literal_or_comment>'[^']*'|--[^\n]*|/\*.*?(?:\*/|\Z))|(?P<values>\bvalues\b)|(?P<where>\bwhere\b)"
    r"|(?P<clause>;|\b(?:select|insert|update|delete|merge|from|set|truncate|exec|execute|call)\b)"
    r"|(?P<operand>[=<>]\s*\0)|\0",
    re.IGNORECASE | re.DOTALL,
)


class AvailableInputs(NamedTuple):
    """What the inputs and settings provide in addition to ADF definitions."""

    has_code: bool  # Procedures or notebooks, whose behaviour may depend on arguments.
    has_rows: bool  # Rows that a Lookup's filter may select from.
    settings_references: set[Reference]  # References in the `lineage` setting, which may apply to any activity.


class Dependencies(NamedTuple):
    lineage: set[Reference]  # The references that the activity's lineage depends on.
    output: set[Reference]  # Additional references that its output depends on.


def get_activity_dependencies(activity: JsonObject, has_resolver: bool, inputs: AvailableInputs) -> Dependencies:
    """Return the dependencies of `activity`. Without `has_resolver`, only its declared lineage is considered."""
    user_properties = get_objects(activity, "userProperties")
    declarations = [entry for entry in user_properties if get_text(entry, "name").lower().startswith("adfdocs")]
    dependencies = Dependencies(find_json_references(declarations) | inputs.settings_references, set())
    if not has_resolver:
        return dependencies
    top_level_values = [
        value for key, value in activity.items() if key.lower() not in ("userproperties", "typeproperties")
    ]
    dependencies.lineage.update(find_json_references(top_level_values))
    runs_notebook = get_value(activity, "typeProperties", "notebook") is not None
    properties = list(_flatten_type_properties(get_object(activity, "typeProperties")))
    are_arguments_relevant = inputs.has_code or any(_can_be_system_procedure(key, value) for key, value in properties)
    for key, raw_value in properties:
        if key == "scripts" and isinstance(raw_value, list):
            for script in raw_value:
                raw_sql = get_value(script, "text") or script
                _add_sql_dependencies(
                    raw_sql, find_json_references(get_value(script, "parameters")), inputs, dependencies
                )
        elif key in _SQL_KEYS:
            _add_sql_dependencies(raw_value, set(), inputs, dependencies)
        else:
            is_code_argument = key in _CODE_ARGUMENT_KEYS or (key == "parameters" and runs_notebook)
            if are_arguments_relevant or not is_code_argument:
                dependencies.lineage.update(find_json_references(raw_value))
    return dependencies


def _can_be_system_procedure(key: str, raw_value: Json) -> bool:
    """Return whether the property `key` may name a system procedure such as `sp_executesql`.

    These take code as an argument, and are interpreted although no file defines them.
    """
    return key.endswith("storedprocedurename") and _SYSTEM_PROCEDURE_PATTERN.search(str(raw_value)) is not None


def _flatten_type_properties(type_properties: JsonObject) -> Iterator[tuple[str, Json]]:
    """Yield each lower-case key and its value, replacing `source` and `sink` with their own entries."""
    for key, raw_value in type_properties.items():
        if key.lower() in ("source", "sink") and isinstance(raw_value, dict):
            yield from ((nested_key.lower(), value) for nested_key, value in raw_value.items())
        else:
            yield key.lower(), raw_value


def _add_sql_dependencies(
    raw_sql: Json, parameter_references: set[Reference], inputs: AvailableInputs, dependencies: Dependencies
) -> None:
    """Add the references in `raw_sql` to `dependencies`. One that only supplies a value cannot affect lineage.

    `parameter_references` are the references in the statement's bind parameters.
    """
    expression = (
        get_value(raw_sql, "value") if isinstance(raw_sql, dict) and is_expression_wrapper(raw_sql) else raw_sql
    )
    try:
        parts = list(_flatten_concatenation(parse_expression(expression))) if isinstance(expression, str) else []
    except ParseError:
        return
    slots = [part for part in parts if not isinstance(part, Constant)]
    if parts and not slots and not parameter_references:
        return
    template = "".join(
        str(part.value).replace(_SLOT_CHARACTER, "") if isinstance(part, Constant) else _SLOT_CHARACTER
        for part in parts
    )
    if (
        not template.strip()
        or _SIGNIFICANT_LITERAL_PATTERN.search(template)
        or (inputs.has_code and _PROCEDURE_CALL_PATTERN.search(template))
    ):
        dependencies.lineage.update(find_json_references(raw_sql), parameter_references)
        return
    # Values affect the output only if the output can be computed; otherwise their references are discarded.
    can_compute_output = inputs.has_rows or not _FROM_PATTERN.search(template)
    value_references = dependencies.output if can_compute_output else set()
    value_references.update(parameter_references)
    for slot, is_value in zip(slots, _classify_slots(template), strict=True):
        target_set = value_references if is_value else dependencies.lineage
        target_set.update(find_tree_references(slot))


def _flatten_concatenation(node: Node) -> Iterator[Node]:
    """Yield the operands of the string interpolations and `concat` calls in `node`, from left to right."""
    if isinstance(node, Interpolation):
        for part in node.parts:
            yield from _flatten_concatenation(part)
    elif isinstance(node, ExpressionCall) and node.function == "concat":
        for argument in node.arguments:
            yield from _flatten_concatenation(argument)
    else:
        yield node


def _classify_slots(template: str) -> Iterator[bool]:
    """Yield, for each slot in `template`, whether it is only a value.

    A value is a slot in a string literal, a comment or a VALUES list, or the right operand of a comparison in WHERE.
    """
    clause = None
    for token in _SQL_TOKEN_PATTERN.finditer(template):
        kind = token.lastgroup
        if kind in ("values", "where", "clause"):
            clause = kind
        else:
            is_value = kind == "literal_or_comment" or clause == "values" or (kind == "operand" and clause == "where")
            yield from [is_value] * token[0].count(_SLOT_CHARACTER)
