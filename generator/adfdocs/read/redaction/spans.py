"""The result type of every credential search: the spans of a text to mask."""

from collections.abc import Callable
from typing import NamedTuple


class Span(NamedTuple):
    start: int
    end: int
    is_secret: bool = True  # False if the span is masked only because it is not known to be harmless.


type SpanFinder = Callable[[str], list[Span]]

# Represents the unknown value of a subexpression in the surrounding text, like a placeholder character.
UNKNOWN_VALUE_MARKER = "\U0010fffd"
