"""Tracing of credentials through the variables and parameters of SQL and notebooks."""

import keyword
import re
from collections import defaultdict
from collections.abc import Iterator

from adfdocs.read.redaction.arguments import split_arguments
from adfdocs.read.redaction.assignments import CREDENTIAL_KEYWORDS, create_assignment_finder, fold_ascii_case
from adfdocs.read.redaction.calls import (
    Signatures,
    find_literal_spans,
    get_callee_name,
    iter_library_arguments,
    iter_user_arguments,
)
from adfdocs.read.redaction.names import NameCategory, classify_name
from adfdocs.read.redaction.operands import (
    OPERAND,
    inline_format_arguments,
    normalize_operands,
    remove_conversions,
    replace_argument_reads,
)
from adfdocs.read.redaction.patterns import find_credentials, find_named_credentials
from adfdocs.read.redaction.result_literals import find_result_literals
from adfdocs.read.redaction.spans import Span
from adfdocs.read.redaction.tries import build_trie_pattern
from adfdocs.read.redaction.unpacking import find_unpacked_value, iter_assignments, split_sequence

# A name, and the variable that is passed for it: `password=x` or `"password": x`.
_PASSED_VARIABLE = re.compile(
    r"""(?<![\w.{}-])([\w.{}-]{1,120}+)(?:["']\s*[,:](?!\s*+\w++ *+=(?!=))|["']\]\s*=|\s*=)\s*(?:f["'])?\{?"""
    rf"""({OPERAND})(?![(.\["'])"""
)
_MEMBER = re.compile(r"""([\w.]++)\[["']?(\w++)["']?\]""")
_DICTIONARY_KEY = re.compile(r"""["'](\w++)["'] *+:""")
_PASSED_SQL_VARIABLE = re.compile(r"(?<!\w)(\w{1,80}+)\]?\s*+=\s*+@(\w++)(?!\s*\+)")
# A variable that is concatenated with string literals, or interpolated into one.
_EMBEDDED_VARIABLE = re.compile(
    rf"""["']\s*+(?:\+|\|\|)\s*+@?({OPERAND})(?![.(\[])(?:\s*+(?:\+|\|\|)\s*+[Nf]?["'])?"""
    rf"|\$?\{{({OPERAND})(?:![sr])?\}}|\$\((\w++)\)"
)
_COPIED_VARIABLE = re.compile(
    r"(?<![\w.])(\w++)(?: \w+\(\w+\))? *+= *+@?([A-Za-z_]\w*+)(?:\.encode\(\))?(?= *(?:;|$))", re.M
)
# The operand that an expression starts with, if the expression can evaluate to it.
_RESULT_OPERAND = re.compile(rf"({OPERAND})\s*+(?:$|[;#]|//|or\b|if\b)")
_SECRET_LOOKUP_ARGUMENTS = re.compile(r"(?:secrets\.get|[gG]et_?[sS]ecret\w*+)\(([^()]*+)")
_ROUTINE_HEADER = re.compile(r"(?:proc(?:edure)?|def)(?<!\wdef)\s+([\w.\[\]\"]++)\s*(\()?")
_PROCEDURE_BODY_START = re.compile(r"\bcreate\s|\bproc(?:edure)?\s|\bas\b(?!\s+(?:n?var)?char|\s+int)|\Z")
_CREDENTIAL_HINT = re.compile(
    build_trie_pattern((*CREDENTIAL_KEYWORDS, "://", "crypt", "bearer", "basic", " -p", "identified"))
)
_FILLER = "Z9"  # Repeated in place of a variable, so that the variable is found like a literal credential.


def find_credential_variables(text: str, is_sql: bool, signatures: Signatures = frozendict()) -> set[str]:
    """Return the lower-case names of the variables, widgets and options in `text` that are used as credentials.

    A member of a variable has a name such as `settings["p"]` or `sys.argv[1]`.
    """
    widgets_by_name: dict[str, str] = {}
    if not is_sql:
        text, widgets_by_name = replace_argument_reads(text)
    lines = "\n".join(_iter_credential_lines(text if is_sql else inline_format_arguments(text)))
    if not is_sql:
        lines = normalize_operands(lines)
    secret_names = {*re.findall(r"\w+", arguments) for arguments in _SECRET_LOOKUP_ARGUMENTS.findall(lines)}
    names = {
        variable
        for name, variable in _iter_pairs(_PASSED_SQL_VARIABLE if is_sql else _PASSED_VARIABLE, lines)
        if classify_name(name) is NameCategory.CREDENTIAL
        and not (is_sql and name.lower().endswith("key"))
        and not (variable in widgets_by_name and name in secret_names)
    }
    names.update(_iter_embedded_variables(lines))
    if not is_sql:
        targets = (assignment.target for assignment in iter_assignments(lines) if assignment.is_unpacked)
        names.update(name for name in targets if classify_name(name) is NameCategory.CREDENTIAL)
    for argument in iter_library_arguments(text, fold_ascii_case(text)):
        if match := re.fullmatch(
            r"(?:(?:F\.)?lit\(|@)(\w+)\)?" if is_sql else rf"(?:(?:F\.)?lit\()?({OPERAND})(?:\)|\.encode\(.*)?",
            argument.text,
        ):
            names.add(match[1])
    if signatures:
        arguments = iter_user_arguments(text, fold_ascii_case(text), signatures)
        names.update(name for argument in arguments if re.fullmatch(OPERAND, name := argument.text.removeprefix("@")))
    return _trace_sources(text, names, widgets_by_name) if names else names


def _iter_pairs(pattern: re.Pattern[str], text: str) -> Iterator[tuple[str, str]]:
    """Yield the target and the source that `pattern` matches, except in `u, p = a, b`, which does not assign a to p."""
    return ((match[1], match[2]) for match in pattern.finditer(text) if not find_unpacked_value(text, match.end(1)))


def _trace_sources(text: str, names: set[str], widgets_by_name: dict[str, str]) -> set[str]:
    """Return `names` and the names whose values `text` assigns to them, directly or not, in lower case."""
    sources_by_name = defaultdict(list)
    for name, source in _iter_pairs(_COPIED_VARIABLE, text):
        sources_by_name[name.lower()].append(source)
    for assignment in iter_assignments(text):
        if operand := _RESULT_OPERAND.match(remove_conversions(assignment.value.text[:200])):
            sources_by_name[assignment.target.lower()].append(operand[1])
    variables: set[str] = set()
    while names:
        name = names.pop()
        name = widgets_by_name.get(name, name)
        if name.lower() in variables or keyword.iskeyword(name) or classify_name(name) is NameCategory.HARMLESS:
            continue
        variables.add(name.lower())
        names.update(sources_by_name.get(name.lower(), ()))
        container, bracket, subscript = name.partition("[")
        if bracket:
            names.update(f"{alias}[{subscript}" for alias in sources_by_name[container.lower()] if "[" not in alias)
    return variables - {"self", "str", "null"}


def find_script_credentials(text: str) -> list[Span]:
    """Return the credentials in `text`, which may be inline SQL, including the values of its credential variables."""
    has_variables = "declare" in text.lower()
    variables = find_credential_variables(text, is_sql=True) if has_variables else set()
    return find_credentials(text) + find_variable_values(text, variables)


def find_variable_values(text: str, variables: set[str]) -> list[Span]:
    """Return the literals that `text` assigns to any of `variables`."""
    if not variables:
        return []
    spans = create_assignment_finder(*variables)(text)
    keys_by_container = defaultdict(set)
    for member in filter(None, map(_MEMBER.fullmatch, variables)):
        keys_by_container[member[1]].add(member[2])
    for target, _, value, is_unpacked in iter_assignments(text):
        keys = keys_by_container.get(target.lower())
        if value.text.startswith("{"):
            for item in split_arguments(text, value.start + 1)[0] if keys else ():
                if (key := _DICTIONARY_KEY.match(item.text)) and key[1].lower() in (keys or ()):
                    spans += find_result_literals(text, item.start + key.end(), item.start + len(item.text))
        elif target.lower() in variables and text.startswith(value.text, value.start):
            spans += find_result_literals(
                text, value.start, value.start + len(value.text) if is_unpacked else len(text)
            )
        elif keys:
            items = enumerate(split_sequence(text, value))
            spans += find_literal_spans(item for index, item in items if str(index) in keys)
    return spans


def iter_signatures(text: str, variables: set[str]) -> Iterator[tuple[str, dict[str, int]]]:
    """Yield each procedure or function in `text` with the positions of its parameters that are credentials.

    Those are the parameters with the name of a credential, and those in `variables`.
    """
    lowercase_text = fold_ascii_case(text)
    for header in _ROUTINE_HEADER.finditer(lowercase_text):
        body_start = None if header[2] else _PROCEDURE_BODY_START.search(lowercase_text, header.end())
        arguments, _ = split_arguments(text, header.end(), body_start.start() if body_start else None)
        names = [argument.keyword or "".join(re.findall(r"\w+", argument.text)[:1]) for argument in arguments]
        parameters = {
            name.lower(): position
            for position, name in enumerate(names)
            if name.lower() in variables or classify_name(name) is NameCategory.CREDENTIAL
        }
        if parameters:
            yield get_callee_name(header[1]), parameters


def _find_probe_spans(text: str) -> list[Span]:
    lowercase_text = fold_ascii_case(text)
    return find_named_credentials(text, lowercase_text) + find_literal_spans(
        iter_library_arguments(text, lowercase_text)
    )


def _iter_credential_lines(text: str) -> Iterator[str]:
    """Yield the lines of `text` that can pass a variable as a credential, with their continuation lines."""
    lowercase_text, offset = fold_ascii_case(text), 0
    while match := _CREDENTIAL_HINT.search(lowercase_text, offset):
        start = text.rfind("\n", offset, match.start()) + 1 or offset
        offset = text.find("\n", match.end()) + 1 or len(text)
        is_continued = text[start:offset].rstrip().endswith((",", "+", "\\"))
        if is_continued:
            offset = text.find("\n", offset) + 1 or len(text)
        yield text[start:offset]


def _iter_embedded_variables(text: str) -> Iterator[str]:
    """Yield the variables that are the whole of a credential in a string that `text` builds."""
    names_by_span = {}

    def replace_variable(match: re.Match[str]) -> str:
        is_last_operand = match[1] and match.end(1) == match.end()
        closing_quote = match[0][0] if is_last_operand else ""
        length = len(match[0]) - len(closing_quote)
        names_by_span[match.start(), match.start() + length] = match[match.lastindex or 0]
        return (_FILLER * length)[:length] + closing_quote

    # The first line prevents a single line of code from being parsed as a connection string.
    probe_text = _EMBEDDED_VARIABLE.sub(replace_variable, f"#\n{text}")
    for span in _find_probe_spans(probe_text) if names_by_span else ():
        if name := names_by_span.get((span.start, span.end)):
            yield name
