"""Finding the values that an ADF expression uses in place of a credential: `coalesce(…parameters.password, '…')`."""

import re
from collections.abc import Iterator

from adfdocs.read.redaction.arguments import Argument, split_arguments
from adfdocs.read.redaction.names import NameCategory, classify_name, is_credential_cell
from adfdocs.read.redaction.spans import Span

_CHOICE_CALL = re.compile(r"\b(?:coalesce|if|string|trim)\s*+\(", re.I)
_REFERENCE_NAME = re.compile(
    r"(?:pipeline|dataset|linkedService|item|activity|variables)\b.*?(?<![\w-])([\w-]++)'?\s*+[)\]]?", re.I | re.S
)
_NAME = re.compile(r"[.']([\w-]++)")


def find_fallbacks(text: str) -> tuple[list[Span], list[str]]:
    """Return the literals and the references in `text` that are alternatives to a reference to a credential."""
    spans: list[Span] = []
    references: list[str] = []
    if not any(classify_name(name) is NameCategory.CREDENTIAL for name in _NAME.findall(text)):
        return spans, references
    visited_offsets: set[int] = set()
    for call in _CHOICE_CALL.finditer(text):
        results = list(_iter_results(text, call, visited_offsets))
        names = {result.text: match[1] for result in results if (match := _REFERENCE_NAME.fullmatch(result.text))}
        name = next((name for name in names.values() if classify_name(name) is NameCategory.CREDENTIAL), None)
        if name:
            literals = filter(None, (result.literal for result in results))
            spans += (span for span in literals if is_credential_cell(name, text[span.start : span.end]))
            references += (key for key, other in names.items() if classify_name(other) is NameCategory.UNKNOWN)
    return spans, references


def _iter_results(text: str, call: re.Match[str], visited_offsets: set[int]) -> Iterator[Argument]:
    """Yield the subexpressions that `call` can return, unless it was visited as the result of an enclosing call."""
    calls = [call]
    while calls:
        call = calls.pop()
        if call.end() in visited_offsets:
            continue
        visited_offsets.add(call.end())
        arguments, _ = split_arguments(text, call.end())
        for argument in arguments[1:] if call[0].lower().startswith("if") else arguments:
            if nested_call := _CHOICE_CALL.match(text, argument.start):
                calls.append(nested_call)
            else:
                yield argument
