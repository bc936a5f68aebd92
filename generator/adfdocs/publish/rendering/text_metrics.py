"""Label measurement and wrapping. No font is loaded, so a diagram is identical on every machine."""

import re
from functools import lru_cache

from adfdocs.model.page_urls import compute_short_hash

MAX_WRAPPED_LENGTH = 600  # Of longer text, only this many characters from its start and end are wrapped.

# In tenths of an em. The values slightly exceed those of Segoe UI, Helvetica and Arial.
_CHARACTER_WIDTHS: frozendict[str, float] = frozendict(
    {" .,:;'|!ijl": 3, '/\\()[]{}-*frtI"': 4, "ABCDGHKNOQRUVXY&": 7.4, "EFPSTZ#~": 6.7, "mMW%@": 9.4, "w": 7.8}
)
_DEFAULT_ASCII_WIDTH, _NON_ASCII_BYTE_WIDTH = 5.8, 3.8
_WORD = re.compile(r".+?(?:[ _./\\-]+|(?<=[a-z])(?=[A-Z])|$)")


def _estimate_byte_width(byte: int) -> int:
    """Return the width that one `byte` of UTF-8 adds to a text, in hundredths of an em."""
    default_width = _DEFAULT_ASCII_WIDTH if byte < 128 else _NON_ASCII_BYTE_WIDTH
    widths = (width for characters, width in _CHARACTER_WIDTHS.items() if chr(byte) in characters)
    return round(10 * next(widths, default_width))


_BYTE_WIDTHS = bytes(map(_estimate_byte_width, range(256)))


def measure_text(text: str, font_size: float) -> float:
    """Return the estimated width of `text`, in the unit of `font_size`."""
    return sum(text.encode().translate(_BYTE_WIDTHS)) * font_size / 100


@lru_cache(maxsize=4096)
def wrap_text(text: str, font_size: float, max_width: float, max_line_count: int) -> tuple[str, ...]:
    """Split `text` into at most `max_line_count` lines that are no wider than `max_width`.

    If more lines are needed, a hash of `text` replaces the middle ones, so that different labels stay distinct.
    """
    if measure_text(text, font_size) <= max_width:
        return (text,) if text else ()
    half_length = MAX_WRAPPED_LENGTH // 2
    clipped_text = text if len(text) < MAX_WRAPPED_LENGTH else text[:half_length] + text[-half_length:]
    lines, line_width = [""], 0.0
    for word in _WORD.findall(clipped_text):
        # A word that is wider than a line is broken between characters.
        segments = [word] if measure_text(word, font_size) <= max_width else word
        for segment in segments:
            segment_width = measure_text(segment, font_size)
            if line_width + segment_width > max_width:
                lines.append("")
                line_width = 0
            lines[-1] += segment
            line_width += segment_width
    if len(lines) <= max_line_count:
        return tuple(lines)
    trailing_count = (max_line_count - 1) // 2
    leading_count = max_line_count - 1 - trailing_count
    return (*lines[:leading_count], f"… {compute_short_hash(text, 3)} …", *lines[len(lines) - trailing_count :])
