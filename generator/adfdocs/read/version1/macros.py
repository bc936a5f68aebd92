"""Expansion of `$$Text.Format` and `partitionedBy` to text with a placeholder for each time slice component."""

import re

from adfdocs.model import limits
from adfdocs.model.json import Json, get_objects, get_text
from adfdocs.model.placeholders import Placeholder, PlaceholderKind, create_unknown, intern_placeholder

_FORMAT_CALL = re.compile(r"\s*(?:\$\$)?Text\.Format\s*\((.*)\)\s*", re.I | re.S)
_STRING_LITERAL = r"'(?:[^'\\]|\\.)*+'"
_SLICE_VARIABLE = re.compile(r"(?:Slice|Window)(?:Start|End)", re.I)
_FORMAT_FIELD = re.compile(r"\{\{|\}\}|\{(\d{1,4})(?:,[^:{}]*)?(?::([^{}]*))?\}")


def expand_macros(text: str) -> str:
    """Convert the version 1 string `text` to version 2: expand a `$$` macro, and escape `@` as a literal."""
    if text.startswith("$$") and (_FORMAT_CALL.fullmatch(text) or _SLICE_VARIABLE.search(text)):
        if len(text) <= limits.MAX_EXPRESSION_LENGTH:
            text = _evaluate_macro(text[2:], "", 0)
        else:
            text = create_unknown("Text.Format(…)")
    text = text.replace("@{", "@@{")
    return f"@{text}" if text.startswith("@") and not text.startswith("@@{") else text


def expand_partitions(path: str, type_properties: Json) -> str:
    """Replace each `{name}` in `path` that the `partitionedBy` of `type_properties` declares with a placeholder."""
    placeholders = {}
    for partition in get_objects(type_properties, "partitionedBy"):
        placeholders[get_text(partition, "name").lower()] = _create_time_placeholder(
            get_text(partition, "value", "date"), get_text(partition, "value", "format")
        )
    return re.sub(r"\{([^{}]+)\}", lambda match: placeholders.get(match[1].lower(), match[0]), path)


def _create_time_placeholder(expression: str, date_format: str) -> str:
    label = f"formatDateTime({expression}, '{date_format}')" if date_format else expression
    return intern_placeholder(Placeholder(PlaceholderKind.TIME, label))


def _evaluate_macro(code: str, date_format: str, depth: int) -> str:
    """Return the text of the expression `code`. `date_format` is the specifier of the enclosing format field."""
    code = code.strip()
    if re.fullmatch(_STRING_LITERAL, code, re.S):
        return re.sub(r"\\(['\\])", r"\1", code[1:-1])
    if re.fullmatch(r"-?\d+", code):
        return code
    if (call := _FORMAT_CALL.fullmatch(code)) and depth < limits.MAX_CODE_DEPTH:
        return _evaluate_format_call(_split_arguments(call[1]), depth + 1)
    # A placeholder's label is published without redaction, so it must not contain string literals.
    label = re.sub(_STRING_LITERAL, "…", code)[:200]
    if _SLICE_VARIABLE.search(code) and "'" not in label:
        return _create_time_placeholder(label, date_format)
    return create_unknown(re.split(r"[^\w.]", code)[0])


def _evaluate_format_call(arguments: list[str], depth: int) -> str:
    """Return the result of `Text.Format`, given the source code of its `arguments`."""
    remaining_length = limits.MAX_EXPRESSION_LENGTH
    value_cache: dict[str, str] = {}

    def substitute_field(field: re.Match[str]) -> str:
        nonlocal remaining_length
        if field[1] is None:  # An escaped brace.
            return field[0][0]
        argument_index = int(field[1]) + 1
        if argument_index >= len(arguments):
            return field[0]
        argument = arguments[argument_index]
        key = argument if _FORMAT_CALL.fullmatch(argument) else field[0]
        if key not in value_cache:
            value_cache[key] = _evaluate_macro(argument, field[2] or "", depth)
        remaining_length -= len(value_cache[key])
        return value_cache[key] if remaining_length > 0 else create_unknown("…")

    return _FORMAT_FIELD.sub(substitute_field, _evaluate_macro(arguments[0], "", depth))


def _split_arguments(code: str) -> list[str]:
    """Split the argument list `code` at its top-level commas."""
    # Hand-written queries often leave the quotes inside the format string unescaped.
    lenient_match = re.fullmatch(r"\s*'(.*)'((?:\s*,[^',]*+)++)", code, re.S)
    if lenient_match and not _has_valid_format_string(code):
        format_string = re.sub(r"\\?'", r"\\'", lenient_match[1])
        code = f"'{format_string}'{lenient_match[2]}"
    arguments = []
    start = depth = 0
    for token in re.finditer(rf"{_STRING_LITERAL}|[(),]", code, re.S):
        if token[0] == "(":
            depth += 1
        elif token[0] == ")":
            depth -= 1
        elif token[0] == "," and not depth:
            arguments.append(code[start : token.start()])
            start = token.end()
    return [*arguments, code[start:]]


def _has_valid_format_string(code: str) -> bool:
    """Return whether the first argument in `code` is a single string literal."""
    return re.match(rf"\s*{_STRING_LITERAL}\s*(,|$)", code, re.S) is not None
