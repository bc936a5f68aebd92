"""Numbers and dates that are stored as text, in the notation of the locale that exported them.

A cell keeps its spelling, because it may become part of a name. It is parsed only where a query compares or sorts it.
"""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache


class Notation(StrEnum):
    DECIMAL_POINT = "decimal_point"
    DECIMAL_COMMA = "decimal_comma"
    UNAMBIGUOUS_DATE = "unambiguous_date"  # The day and the month are identified by the value alone, as in ISO 8601.
    DAY_FIRST = "day_first"
    MONTH_FIRST = "month_first"

    @property
    def is_date(self) -> bool:
        return self not in _NUMBER_PATTERNS


def _compile_number_pattern(decimal_separator: str, group_separator: str) -> re.Pattern[str]:
    """Return the pattern of a number. Digits are grouped in threes, or in twos before the last group as in India."""
    separator = rf"[{group_separator}'’ \xa0\u202f]"
    grouped_digits = rf"[1-9]\d{{0,2}}(?:{separator}\d{{2,3}})*{separator}\d{{3}}"
    return re.compile(
        rf"(?P<sign>[-+−]?)(?=[{decimal_separator}]?\d)(?P<integer>0|[1-9]\d*|{grouped_digits}|)"
        rf"(?:[{decimal_separator}](?P<fraction>\d+))?(?P<exponent>[eE][-+]\d{{1,3}})?",
        re.A,
    )


_NUMBER_PATTERNS = frozendict(
    {
        Notation.DECIMAL_POINT: _compile_number_pattern(".", ","),
        Notation.DECIMAL_COMMA: _compile_number_pattern(",", "."),
    }
)
_DATE_PATTERN = re.compile(
    r"(?P<first>\d{4}|\d\d?)(?P<separator>[-/ ]|\. ?)(?P<second>\d\d?|[A-Za-z]{3})(?P=separator)"
    r"(?P<third>\d{4}|\d\d?)\.?"
    r"(?:(?:T|,?\s+)(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second_of_minute>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"\s*(?P<meridiem>[AaPp])?(?(meridiem)\.?\s?[Mm]\.?)\s*(?P<offset>Z|[-+]\d\d(?::?\d\d)?)?)?"
)
_COMPACT_DATE_PATTERN = re.compile(r"^(\d{4})(\d\d)(\d\d)(?!\d)")
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TWO_DIGIT_YEAR_CUTOFF = 49  # SQL Server's default: 49 is 2049, and 50 is 1950.
_MAX_TEXT_LENGTH = 60  # No number or date is longer.


@lru_cache(4096)
def parse_text(text: str, notation: Notation) -> float | str | None:
    """Return `text` as a number, or as a date in ISO 8601; None if it is not valid in `notation`."""
    if len(text) > _MAX_TEXT_LENGTH:
        return None
    if notation.is_date:
        return _parse_date(text, notation)
    if not (match := _NUMBER_PATTERNS[notation].fullmatch(text)):
        return None
    digits = re.sub(r"\D", "", match["integer"])
    magnitude = float(f"{digits or 0}.{match['fraction'] or 0}{match['exponent'] or ''}")
    return -magnitude if match["sign"] in ("-", "−") else magnitude


def parse_operand(value: str | float, notation: str) -> str | float:
    """Return the SQL `value` in a form that sorts correctly. Raise `ValueError` if it is not valid in `notation`.

    Besides cells, this receives the literals that they are compared with, such as `'20240131'` and `''`.
    """
    is_date = Notation(notation).is_date
    if not isinstance(value, str) or not any(map(str.isdigit, value)):
        return value
    parsed = parse_text(_COMPACT_DATE_PATTERN.sub(r"\1-\2-\3", value) if is_date else value, Notation(notation))
    if parsed is None:
        raise ValueError(f"the value is not valid in the notation {notation}")
    return parsed


def compare_texts(notation: Notation, left: str, right: str) -> int:
    """Return -1, 0 or 1 for the order of `left` and `right` in `notation`. Invalid text sorts first."""
    left_key, right_key = (
        (value is not None, value or 0) for value in (parse_text(left, notation), parse_text(right, notation))
    )
    return (left_key > right_key) - (left_key < right_key)


def is_date_text(text: str) -> bool:
    return text[:1].isdigit() and any(parse_text(text, order) for order in (Notation.DAY_FIRST, Notation.MONTH_FIRST))


def infer_notations(texts: Collection[str]) -> list[Notation]:
    """Return the notations in which all `texts` are valid. There are two only if they give different values."""
    valid = [notation for notation in Notation if all(parse_text(text, notation) is not None for text in texts)]
    if Notation.UNAMBIGUOUS_DATE in valid:  # Kept only if the values do not show the order of the file's other dates.
        return valid[1:] if len(valid) == 2 else valid[:1]
    if len(valid) > 1 and all(parse_text(text, valid[0]) == parse_text(text, valid[1]) for text in texts):
        return valid[:1]
    return valid


def _parse_date(text: str, notation: Notation) -> str | None:
    match = _DATE_PATTERN.fullmatch(text)
    if not match or not (date_fields := _parse_date_fields(match, notation)):
        return None
    hour = int(match["hour"] or 0)
    if meridiem := match["meridiem"]:
        hour = hour % 12 + (12 if meridiem in "Pp" else 0)
    time_text = f"{hour:02}:{match['minute'] or '00'}:{match['second_of_minute'] or '00'}.{match['fraction'] or 0}"
    year, month, day = date_fields
    try:
        value = datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}T{time_text}{match['offset'] or 'Z'}")
        return value.astimezone(UTC).replace(tzinfo=None).isoformat().removesuffix("T00:00:00")
    except ValueError, OverflowError:
        return None


def _parse_date_fields(match: re.Match[str], notation: Notation) -> tuple[int, int, int] | None:
    """Return the year, month and day of `match`, or None if `notation` does not determine them."""
    first, second, third = match["first"], match["second"].lower(), match["third"]
    has_month_name = second in _MONTH_NAMES
    if not has_month_name and (not second.isdigit() or match["separator"] == " "):
        return None
    middle = _MONTH_NAMES.index(second) + 1 if has_month_name else int(second)
    if len(first) == 4:
        return int(first), middle, int(third)
    year = int(third)
    if len(third) < 4:
        is_version_number = match["separator"] != "/" and len(first + second) < 4  # Such as 1.2.10.
        if len(third) == 1 or is_version_number:
            return None
        year += 2000 if year <= _TWO_DIGIT_YEAR_CUTOFF else 1900
    leading = int(first)
    if has_month_name or match["separator"][0] == "." or leading == middle:  # Locales with dots put the day first.
        return year, middle, leading
    if notation is Notation.UNAMBIGUOUS_DATE:
        return None if max(leading, middle) <= 12 else (year, min(leading, middle), max(leading, middle))
    return (year, middle, leading) if notation is Notation.DAY_FIRST else (year, leading, middle)
