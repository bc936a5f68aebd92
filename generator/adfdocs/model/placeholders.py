"""Placeholders for the parts of a value that are known only at run time.

A placeholder is one private-use character inside an ordinary string, so it passes unchanged through concatenation,
`replace`, `split`, JSON and every lexer. A string that consists of one placeholder is an unknown value of any type.
The character assigned to a placeholder depends on the order of evaluation: call `replace_placeholders_with_wildcards`
or `render_placeholders` before sorting or publishing text.
"""

import re
import threading
from enum import Enum
from typing import NamedTuple

import msgspec

from adfdocs.model.json import Json
from adfdocs.model.limits import MAX_ALTERNATIVE_COUNT


class PlaceholderKind(Enum):
    TIME = "time"  # Dates, run ids and similar: each run writes another slice of the same table.
    FILE_NAME = "file name"
    UNKNOWN = "unknown"


class Cause(Enum):
    """The origin of an unknown value, which determines the fix that a finding suggests."""

    RUN = "run"
    LOOKUP = "lookup"
    ACTIVITY = "activity"
    PARAMETER = "parameter"
    GLOBAL_PARAMETER = "global parameter"
    ARM_PARAMETER = "ARM parameter"
    SECRET = "secret"
    CODE = "code"  # A variable of SQL, a data flow or a notebook.
    LIMIT = "limit"


class Placeholder(NamedTuple):
    kind: PlaceholderKind
    expression: str  # Displayed instead of the value.
    cause: Cause = Cause.RUN
    name: str = ""  # The Lookup, activity or parameter that supplies the value.
    owner: str = ""  # The pipeline, dataset or linked service that contains `name`.
    alternatives: tuple[str, ...] = ()  # The code fragments between which an undecided `if` chooses.


PLACEHOLDER_CHARACTERS = "\U000f0000-\U0010fffd"  # For a character class of a regular expression.
PLACEHOLDER_PATTERN = re.compile(f"[{PLACEHOLDER_CHARACTERS}]")
_PLACEHOLDER_RUN = re.compile(f"[{PLACEHOLDER_CHARACTERS}]+")
_FIRST_CODE_POINT = 0xF0000
_POOL_CAPACITY = 0x10FFFD - _FIRST_CODE_POINT

# A process-wide intern pool. It only grows, so reads need no lock.
_pool_lock = threading.Lock()
_placeholders = [Placeholder(kind, "…") for kind in PlaceholderKind]
_characters = {placeholder: chr(_FIRST_CODE_POINT + index) for index, placeholder in enumerate(_placeholders)}


def intern_placeholder(placeholder: Placeholder) -> str:
    """Return the character for `placeholder`, or a generic one of the same kind if the pool is full."""
    if character := _characters.get(placeholder):
        return character
    with _pool_lock:
        if placeholder not in _characters:
            if len(_placeholders) >= _POOL_CAPACITY:
                return _characters[Placeholder(placeholder.kind, "…")]
            _placeholders.append(placeholder)
            _characters[placeholder] = chr(_FIRST_CODE_POINT + len(_placeholders) - 1)
        return _characters[placeholder]


def create_unknown(expression: str, cause: Cause = Cause.RUN, name: str = "", owner: str = "") -> str:
    """Return the placeholder character for the unknown value of `expression`."""
    return intern_placeholder(Placeholder(PlaceholderKind.UNKNOWN, expression, cause, name, owner))


def get_placeholder(character: str) -> Placeholder:
    """Return the placeholder that `character` represents, or a generic unknown if it was never interned."""
    index = ord(character) - _FIRST_CODE_POINT
    return _placeholders[index] if index < len(_placeholders) else Placeholder(PlaceholderKind.UNKNOWN, "…")


def is_placeholder(value: Json) -> bool:
    """Return whether `value` is entirely unknown, that is, exactly one placeholder."""
    return isinstance(value, str) and len(value) == 1 and value >= "\U000f0000"


def has_placeholders(text: str) -> bool:
    return not text.isascii() and PLACEHOLDER_PATTERN.search(text) is not None


def find_placeholders(text: str) -> list[Placeholder]:
    return [] if text.isascii() else [get_placeholder(character) for character in PLACEHOLDER_PATTERN.findall(text)]


def expand_alternatives(text: str) -> list[str]:
    """Return each variant of `text` that its placeholders' alternatives give.

    Expansion stops at `MAX_ALTERNATIVE_COUNT` variants, and the remaining placeholders stay in the text.
    """
    variants = [text]
    while len(variants) < MAX_ALTERNATIVE_COUNT and (character := _find_expandable_character(variants)):
        alternatives = get_placeholder(character).alternatives
        expanded = (variant.replace(character, alternative) for variant in variants for alternative in alternatives)
        variants = list(dict.fromkeys(expanded))
    return variants


def _find_expandable_character(texts: list[str]) -> str | None:
    characters = (*PLACEHOLDER_PATTERN.findall(text) for text in texts)
    return next((character for character in characters if get_placeholder(character).alternatives), None)


def strip_alternatives(text: str) -> str:
    """Return `text` with each placeholder replaced by an equal one that has no alternatives."""
    if text.isascii():
        return text
    return PLACEHOLDER_PATTERN.sub(
        lambda match: intern_placeholder(get_placeholder(match[0])._replace(alternatives=())), text
    )


def replace_placeholders_with_wildcards(text: str) -> str:
    """Return `text` with `*` for each run of placeholders: the form used in names."""
    # `str` converts a subclass, such as a quoted SQL name, which the JSON encoder would reject.
    return str(text if text.isascii() else _PLACEHOLDER_RUN.sub("*", text))


def render_placeholders(text: str) -> str:
    """Return `text` with `@{expression}` for each placeholder: the form used in code and messages."""
    if text.isascii():
        return text
    return PLACEHOLDER_PATTERN.sub(lambda match: _render_placeholder(get_placeholder(match[0])), text)


def _render_placeholder(placeholder: Placeholder) -> str:
    is_mask = placeholder.cause is Cause.SECRET and not placeholder.expression.strip("*")
    return placeholder.expression if is_mask else "@{" + placeholder.expression + "}"


def render_json_placeholders(value: Json) -> Json:
    """Return `value` with `render_placeholders` applied to every string."""
    encoded = msgspec.json.encode(value)
    if b"\xf3" not in encoded and b"\xf4" not in encoded:  # The possible first bytes of a placeholder in UTF-8.
        return value

    def render_escaped(match: re.Match[str]) -> str:
        return msgspec.json.encode(render_placeholders(match[0])).decode()[1:-1]

    return msgspec.json.decode(PLACEHOLDER_PATTERN.sub(render_escaped, encoded.decode()))
