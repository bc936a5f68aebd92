"""Finding the values of an activity that are credentials because of what the activity calls."""

from collections.abc import Collection, Iterator

import msgspec

from adfdocs.model.definitions import Definition
from adfdocs.model.json import Json, get_object, get_objects, get_text
from adfdocs.read.redaction.assignments import create_assignment_finder, fold_ascii_case
from adfdocs.read.redaction.calls import Signatures, find_literal_spans, get_callee_name, iter_user_arguments
from adfdocs.read.redaction.spans import Span, SpanFinder
from adfdocs.read.redaction.taint import JsonNode, JsonPath
from adfdocs.read.redaction.value_finders import find_credential_spans
from adfdocs.read.redaction.variables import find_credential_variables

_CALLEE_KEYS = (
    *("storedProcedureName", "sqlReaderStoredProcedureName", "sqlWriterStoredProcedureName"),
    *("notebookPath", "pythonFile", "entryFilePath"),
)
_ARGUMENT_KEYS = frozenset(("storedProcedureParameters", "baseParameters", "parameters", "arguments"))
_SQL_KEYS = frozenset(("scripts", "sqlReaderQuery", "query", "preCopyScript"))


def iter_credential_nodes(pipeline: Definition, signatures: Signatures) -> Iterator[tuple[JsonNode, SpanFinder]]:
    """Yield each value of `pipeline` that a callee in `signatures`, or Key Vault, receives as a credential."""
    encoded = b"" if signatures else msgspec.json.encode(pipeline.properties)
    if signatures or b"/secrets/" in encoded or b'"scripts"' in encoded:
        yield from _iter_credential_nodes(pipeline, pipeline.properties, (), signatures)


def _iter_credential_nodes(
    owner: Definition, container: Json, path: JsonPath, signatures: Signatures
) -> Iterator[tuple[JsonNode, SpanFinder]]:
    def find_call_spans(text: str) -> list[Span]:
        return find_literal_spans(iter_user_arguments(text, fold_ascii_case(text), signatures))

    for key, value in container.items() if isinstance(container, dict) else enumerate(container):
        if key == "scripts":
            yield from _iter_script_parameters(owner, value, (*path, key))
        if key in _SQL_KEYS:
            if signatures:
                yield JsonNode(owner, container, key, path), find_call_spans
        elif key == "body" and "/secrets/" in _get_text_or_expression(container, "url").lower():
            if isinstance(value, dict) and "value" in value and value.get("type") != "Expression":
                yield JsonNode(owner, value, "value", (*path, key)), find_credential_spans
            else:
                yield JsonNode(owner, container, key, path), create_assignment_finder("value")
        elif key in _ARGUMENT_KEYS:
            parameters = signatures.get(_get_callee(container), {}) if signatures else {}
            if parameters and isinstance(value, list):
                yield from _iter_command_arguments(JsonNode(owner, value, 0, (*path, key)), parameters)
            for name in get_object(container, key):
                if name.lower().removeprefix("@") in parameters:
                    yield JsonNode(owner, value, name, (*path, key)), find_credential_spans
        elif isinstance(value, dict | list) and key not in ("translator", "dependsOn", "policy", "inputs", "outputs"):
            yield from _iter_credential_nodes(owner, value, (*path, key), signatures)


def _iter_command_arguments(first_node: JsonNode, names: Collection[str]) -> Iterator[tuple[JsonNode, SpanFinder]]:
    """Yield each item of the command line at `first_node` whose position in `sys.argv` or option is in `names`."""
    is_option_value = False
    for index, argument in enumerate(first_node.container):
        option, separator, _ = argument.partition("=") if isinstance(argument, str) else ("", "", "")
        is_credential_option = option.startswith("-") and option.lstrip("-").replace("-", "_").lower() in names
        if is_option_value or f"sys.argv[{index + 1}]" in names or f"argv[{index + 1}]" in names:
            yield first_node._replace(key=index), find_credential_spans
        elif is_credential_option and separator:
            yield first_node._replace(key=index), _find_option_value
        is_option_value = is_credential_option and not separator


def _find_option_value(text: str) -> list[Span]:
    return [Span(text.find("=") + 1, len(text))]


def _iter_script_parameters(owner: Definition, scripts: Json, path: JsonPath) -> Iterator[tuple[JsonNode, SpanFinder]]:
    """Yield the value of each parameter that one of `scripts`, of a Script activity, uses as a credential."""
    for script_index, script in enumerate(scripts if isinstance(scripts, list) else ()):
        if parameters := get_objects(script, "parameters"):
            variables = find_credential_variables(_get_text_or_expression(script, "text"), is_sql=True)
            for index, parameter in enumerate(parameters):
                if get_text(parameter, "name").lower().removeprefix("@") in variables and "value" in parameter:
                    node = JsonNode(owner, parameter, "value", (*path, script_index, "parameters", index))
                    yield node, find_credential_spans


def _get_text_or_expression(container: Json, key: str) -> str:
    return get_text(container, key) or get_text(container, key, "value")


def _get_callee(container: Json) -> str:
    names = (_get_text_or_expression(container, key) for key in _CALLEE_KEYS)
    return get_callee_name(next(filter(None, names), "") or get_text(container, "notebook", "referenceName"))
