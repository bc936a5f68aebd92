"""Finding credentials in code that reach a credential name through an expression, a tuple or a column alias."""

import re
from collections.abc import Iterator

from adfdocs.read.redaction.assignments import CREDENTIAL_KEYWORDS, NAME_CHARACTERS
from adfdocs.read.redaction.names import NameCategory, classify_name, is_credential_cell
from adfdocs.read.redaction.result_literals import find_result_literals
from adfdocs.read.redaction.spans import Span
from adfdocs.read.redaction.tries import build_trie_pattern
from adfdocs.read.redaction.unpacking import find_unpacked_value

_MAX_PREFIX_LENGTH = 400  # Characters before a name that are searched for its aliased expression.
_CANDIDATE_NAME = re.compile(rf"{build_trie_pattern(CREDENTIAL_KEYWORDS)}\w{{0,80}}+")
# `find_assigned_credentials` decides on a value that is one literal, because it can tell a column mapping.
_SINGLE_LITERAL = re.compile(r""" *+N?(?:'[^'\n]*+'|"[^"\n]*+")(?! if )""")
_DICTIONARY = re.compile(r""" *+\{(?!\s*+["'](?:dev|test|qa|uat|prod|prd))""", re.I)  # Other than by environment.
_OPERATOR = re.compile(
    r"""\]?(?: *+: *+[\w.\[\] |]{1,40}?| (?:as )?\w++ ?\(\w+\))? *+=(?![=>])|["'](?:\] *+=(?!=)| *+:)""", re.I
)
_COLUMN_ARGUMENT = re.compile(r"""["'] *+,""")
_CREDENTIAL_PAIR = re.compile(r""" *+= *+[(\[]\s*+["'][^"'\n]++["'],\s*+["']([^"'\s]{6,}+)["']\s*+[)\]]""")
# Matched in the reversed text before a name: `AS` or `.alias(`, then a CASE expression, a call or a literal.
_REVERSED_ALIASED_EXPRESSION = re.compile(
    r"""(?:["']\(saila\.|[\["`]?\s++sa\s++|\[? ++(?='[^'\s]++'n?\s++(?:,|tceles)))"""
    r"""(dne\s.*?\sesac\b|\)(?:[^()]|\)[^()]*+\()*+\(\w++|'[^'\s]++')""",
    re.S,
)


def find_computed_credentials(text: str, lowercase_text: str) -> Iterator[Span]:
    """Yield literals such as those in `password = x or "…"`, `user, pw = "etl", "…"` and `ISNULL(a, '…') AS pwd`."""
    if "'" not in text and '"' not in text:
        return
    for match in _CANDIDATE_NAME.finditer(lowercase_text):
        start, end = match.span()
        prefix = text[max(start - _MAX_PREFIX_LENGTH, 0) : start]
        start -= len(prefix) - len(prefix.rstrip(NAME_CHARACTERS))
        name = re.sub(r"(?i)(?<=password)s$", "", text[start:end])
        if classify_name(name) is NameCategory.CREDENTIAL:
            for span in _iter_value_spans(text, lowercase_text, start, end):
                if is_credential_cell(name, text[span.start : span.end]):
                    yield span


def _iter_value_spans(text: str, lowercase_text: str, start: int, end: int) -> Iterator[Span]:
    """Yield the literals that the name `text[start:end]` can receive."""
    prefix = lowercase_text[max(start - _MAX_PREFIX_LENGTH, 0) : start]
    if item := find_unpacked_value(text, end):
        if text.startswith(item.text, item.start):
            yield from find_result_literals(text, item.start, item.start + len(item.text))
        return
    is_new_column = prefix[:-1].endswith("withcolumn(")
    if "cred" in lowercase_text[start:end] and (pair := _CREDENTIAL_PAIR.match(text, end)):
        yield Span(*pair.span(1))
    elif operator := (_COLUMN_ARGUMENT if is_new_column else _OPERATOR).match(text, end):
        is_single_literal = not operator[0].startswith(":") and _SINGLE_LITERAL.match(text, operator.end())
        if not is_single_literal and not _DICTIONARY.match(text, operator.end()):
            yield from find_result_literals(text, operator.end(), len(text))
    elif alias := _REVERSED_ALIASED_EXPRESSION.match(prefix[::-1]):
        yield from find_result_literals(text, start - alias.end(1), start - alias.start(1))
