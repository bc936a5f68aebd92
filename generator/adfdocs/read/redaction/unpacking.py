"""A tolerant parser for the assignments of Python, Scala and SQL, including tuple and chained assignments."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from adfdocs.read.redaction.arguments import Argument, split_arguments

_MAX_VALUE_LENGTH = 2000  # Characters. Bounds the work for each assignment.
_MAX_CHAIN_LENGTH = 8
_TARGET_LIST = r"[(\[]?((?:[\w.]++ *+, *+){0,20}+[\w.]++)[)\]]?(?: *+: *+[\w.\[\] |]{1,40}?)? *+=(?![=>]) *+"
_FIRST_TARGET_LIST = re.compile(rf"(?:^|; )[ \t]*+(?:(?i:set) @|va[lr] )?{_TARGET_LIST}", re.M)
_NEXT_TARGET_LIST = re.compile(_TARGET_LIST)
_SEQUENCE_VARIABLE = re.compile(r"([\w.]++)(?:\[(\d{0,3}):\d*\])? *+")
# The end of a line after which `a, b = c` continues the arguments of a call or a SELECT list.
_OPEN_LIST = re.compile(r"(?:[,(]|\b(?i:select|distinct|set))[ \t]*+(?:(?:#|--|//)[^\n]*+)?\s*+\Z")
_LINE = re.compile(r"""(?:\\\r?\n|"[^"\n]*+"|'[^'\n]*+'|[^\r\n;#])*+""")


class Assignment(NamedTuple):
    target: str
    target_end: int
    value: Argument  # An item of a sequence variable has a text such as `pair[1]`, which is not in the code.
    is_unpacked: bool


def iter_assignments(text: str) -> Iterator[Assignment]:
    """Yield each target in `text` with its value. `u, p = x = a, b` has three targets."""
    start = 0
    while match := _FIRST_TARGET_LIST.search(text, start):
        assignments, start = _parse_assignment(text, match)
        yield from assignments


def find_unpacked_value(text: str, target_end: int) -> Argument | None:
    """Return the value of the name that ends at `target_end`, if that name is one of several targets in a tuple."""
    is_in_list = "," in text[max(target_end - 200, 0) : target_end + 1].rpartition("\n")[2]
    return _index_unpacked_values(text).get(target_end) if is_in_list else None


@lru_cache(maxsize=2)
def _index_unpacked_values(text: str) -> dict[int, Argument]:
    return {item.target_end: item.value for item in iter_assignments(text) if item.is_unpacked}


def split_sequence(text: str, value: Argument) -> list[Argument]:
    """Return the items of `value`, a tuple or a list in `text`. Any other expression is its own only item."""
    items, _ = split_arguments(text, value.start, value.start + len(value.text))
    if len(items) == 1 and value.text.startswith(("(", "[")):
        items, _ = split_arguments(text, value.start + 1)
    return [item for item in items if item.text]


def _parse_assignment(text: str, first_match: re.Match[str]) -> tuple[list[Assignment], int]:
    """Return the assignments of the statement that starts with `first_match`, and the offset of its value."""
    matches = [first_match]
    while len(matches) < _MAX_CHAIN_LENGTH and (match := _NEXT_TARGET_LIST.match(text, matches[-1].end())):
        matches.append(match)
    start = matches[-1].end()
    line = _LINE.match(text, start, start + _MAX_VALUE_LENGTH)
    assert line
    value = Argument("", start, line[0])
    assignments: list[Assignment] = []
    for match in matches:
        targets = [(name[0], match.start(1) + name.end()) for name in re.finditer(r"[\w.]+", match[1])]
        if len(targets) > 1 and _OPEN_LIST.search(text, max(first_match.start() - 200, 0), first_match.start()):
            break
        items = [value] if len(targets) == 1 else _unpack_value(text, value, len(targets))
        assignments += (
            Assignment(*target, item, len(targets) > 1) for target, item in zip(targets, items, strict=False)
        )
    return assignments, start


def _unpack_value(text: str, value: Argument, target_count: int) -> list[Argument]:
    """Return the `target_count` items of `value`, or nothing if they are unknown."""
    if variable := _SEQUENCE_VARIABLE.fullmatch(value.text):
        offset = int(variable[2] or 0)
        return [value._replace(text=f"{variable[1]}[{offset + index}]") for index in range(target_count)]
    items = split_sequence(text, value)
    return items if len(items) == target_count and not any(item.keyword for item in items) else []
