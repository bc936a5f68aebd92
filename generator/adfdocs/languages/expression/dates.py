"""The date functions, with .NET format strings. A function that reads the clock never has a known result."""

import calendar
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
lazy from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

lazy from tzlocal.windows_tz import win_tz

from adfdocs.languages.signatures import BuiltinFunction, Number, ParameterType
from adfdocs.model.errors import EvaluationError
from adfdocs.model.json import Json

_STANDARD_FORMATS = frozendict(
    {
        **dict.fromkeys("oO", "yyyy-MM-ddTHH:mm:ss.fffffffK"),
        **dict.fromkeys("rR", "ddd, dd MMM yyyy HH:mm:ss 'GMT'"),
        **dict.fromkeys("FU", "dddd, MMMM d, yyyy h:mm:ss tt"),
        **dict.fromkeys("mM", "MMMM d"),
        **dict.fromkeys("yY", "MMMM yyyy"),
        "f": "dddd, MMMM d, yyyy h:mm tt",
        "g": "M/d/yyyy h:mm tt",
        "G": "M/d/yyyy h:mm:ss tt",
        "t": "h:mm tt",
        "T": "h:mm:ss tt",
        "s": "yyyy-MM-ddTHH:mm:ss",
        "u": "yyyy-MM-dd HH:mm:ss'Z'",
        "d": "M/d/yyyy",
        "D": "dddd, MMMM d, yyyy",
    }
)
_SPECIFIER_PATTERN = re.compile(r"""'[^']*'|"[^"]*"|\\.|[%K'"\\]|\.?F+|([yMdHhmsftzg])\1*""")
_SEVENTH_FRACTION_DIGIT = re.compile(r"[.,]\d{6}(\d)")
_FIXED_LENGTH_UNITS = frozenset({"week", "day", "hour", "minute", "second", "millisecond", "microsecond"})
_MONTH_NAMES = "January February March April May June July August September October November December"
_DAY_NAMES = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"


def _parse_timestamp(text: str) -> datetime:
    """Parse `text` as ISO 8601 or as `MM/dd/yyyy [HH:mm:ss]`. A timestamp with an offset is converted to UTC."""
    try:
        timestamp = datetime.fromisoformat(text.strip())
    except ValueError:
        return datetime.strptime(text.strip(), "%m/%d/%Y %H:%M:%S" if ":" in text else "%m/%d/%Y")
    return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp


def _get_extra_ticks(text: str) -> int:
    """Return the seventh fractional digit of the timestamp `text`, which a `datetime` cannot store."""
    match = _SEVENTH_FRACTION_DIGIT.search(text)
    return int(match[1]) if match else 0


def _format_timestamp(timestamp: datetime, pattern: str, extra_ticks: int = 0) -> str:
    """Format `timestamp` with the .NET format string `pattern`; a single letter selects a standard en-US format."""
    if len(pattern) <= 1:
        if pattern not in _STANDARD_FORMATS:
            raise EvaluationError(f"unsupported standard format {pattern!r}")
        pattern = _STANDARD_FORMATS[pattern]
    return _SPECIFIER_PATTERN.sub(lambda match: _format_specifier(timestamp, extra_ticks, match[0]), pattern)


def _format_specifier(timestamp: datetime, extra_ticks: int, specifier: str) -> str:
    """Return the text for `specifier`, which is a run of one format letter, an escape or a quoted literal."""
    letter, width = specifier[0], len(specifier)
    if specifier in ("'", '"', "\\"):
        raise EvaluationError(f"unterminated literal or escape {specifier!r}")
    if letter in ".fF":
        return _format_fraction(f"{timestamp.microsecond:06}{extra_ticks}", specifier)
    if letter in "Md" and width > 2:
        name = _MONTH_NAMES.split()[timestamp.month - 1] if letter == "M" else _DAY_NAMES.split()[timestamp.weekday()]
        return name[:3] if width == 3 else name
    numbers = {
        "y": timestamp.year if width > 2 else timestamp.year % 100,
        "M": timestamp.month,
        "d": timestamp.day,
        "H": timestamp.hour,
        "h": timestamp.hour % 12 or 12,
        "m": timestamp.minute,
        "s": timestamp.second,
    }
    if letter in numbers:
        return str(numbers[letter]).zfill(width if letter == "y" else min(width, 2))
    texts = {
        "t": ("AM" if timestamp.hour < 12 else "PM")[:width],
        "g": "A.D.",
        "K": "Z" if timestamp.tzinfo else "",
        "z": "+00:00" if width > 2 else "+" + "0" * width,
        "\\": specifier[1:],
    }
    return texts.get(letter, specifier[1:-1])


def _format_fraction(digits: str, specifier: str) -> str:
    """Return the leading `digits` that `specifier` selects. `F` omits trailing zeros, and a point with no digits."""
    letters = specifier.removeprefix(".")
    if len(letters) > len(digits):
        raise EvaluationError(f"the format specifier {specifier!r} exceeds {len(digits)} digits")
    fraction = specifier.removesuffix(letters) + digits[: len(letters)]
    return fraction.rstrip("0").rstrip(".") if letters[0] == "F" else fraction


def _add_to_time(text: str, count: Number, unit: str, pattern: str = "o") -> str:
    """Add `count` of `unit` to the timestamp `text`. Adding months or years clamps the day to the end of the month."""
    timestamp, unit = _parse_timestamp(text), unit.lower()
    if unit in _FIXED_LENGTH_UNITS:
        return _format_timestamp(timestamp + timedelta(**{f"{unit}s": count}), pattern, _get_extra_ticks(text))
    if unit not in ("month", "year") or not isinstance(count, int):
        raise EvaluationError(f"cannot add {count} of the unit {unit!r}")
    month_count = count * (12 if unit == "year" else 1)
    year, month_index = divmod(timestamp.year * 12 + timestamp.month - 1 + month_count, 12)
    day = min(timestamp.day, calendar.monthrange(year, month_index + 1)[1])
    return _format_timestamp(
        timestamp.replace(year=year, month=month_index + 1, day=day), pattern, _get_extra_ticks(text)
    )


def _create_timestamp_function(implementation: Callable[..., str], *parameter_types: ParameterType) -> BuiltinFunction:
    """Return a function that takes a timestamp, then arguments of `parameter_types`, then an optional format."""
    return BuiltinFunction(implementation, str, *parameter_types, optional=(str,))


def _create_add_function(unit: str) -> BuiltinFunction:
    return _create_timestamp_function(lambda text, count, pattern="o": _add_to_time(text, count, unit, pattern), Number)


def _create_truncate_function(*fields: str) -> BuiltinFunction:
    """Return a function that resets `fields`, and all fields below the hour, of a timestamp to their minimum."""
    reset_fields = (*fields, "minute", "second", "microsecond")
    minimums: dict[str, Json] = {name: 1 if name == "day" else 0 for name in reset_fields}
    return _create_timestamp_function(
        lambda text, pattern="o": _format_timestamp(_parse_timestamp(text).replace(**minimums), pattern)
    )


def _normalize_zone_name(windows_name: str) -> str:
    """Return `windows_name` in lower case without spaces and punctuation, except for the sign of an offset."""
    return re.sub(r"[^\w+-]|-(?!\d)", "", windows_name).lower()


@cache
def _index_time_zones() -> dict[str, str]:
    """Return the IANA name of each time zone by its normalized Windows name."""
    return {_normalize_zone_name(windows_name): iana_name for windows_name, iana_name in win_tz.items()}


def _get_time_zone(windows_name: str) -> tzinfo:
    zone_key = _normalize_zone_name(windows_name)
    if zone_key == "utc":
        return UTC
    iana_name = _index_time_zones().get(zone_key)
    if iana_name is None:
        raise EvaluationError(f"unknown time zone {windows_name!r}")
    try:
        return ZoneInfo(iana_name)
    except (ZoneInfoNotFoundError, OSError) as error:
        raise EvaluationError(f"the time zone database has no entry for {windows_name!r}") from error


def _convert_time_zone(text: str, source_zone: str, target_zone: str, pattern: str = "o") -> str:
    """Convert the timestamp `text` to `target_zone`. `source_zone` applies only if `text` has no offset."""
    timestamp = _parse_timestamp(text)
    if not timestamp.tzinfo:
        timestamp = timestamp.replace(tzinfo=_get_time_zone(source_zone))
    timestamp = timestamp.astimezone(_get_time_zone(target_zone))
    return _format_timestamp(
        timestamp if timestamp.tzinfo is UTC else timestamp.replace(tzinfo=None), pattern, _get_extra_ticks(text)
    )


def _count_ticks(text: str) -> int:
    """Return the number of 100-nanosecond intervals from 0001-01-01 to the timestamp `text`."""
    microseconds = (_parse_timestamp(text).replace(tzinfo=None) - datetime.min) // timedelta(microseconds=1)
    return microseconds * 10 + _get_extra_ticks(text)


def _read_clock(*arguments: Json) -> Json:
    raise EvaluationError("the current time is known only at run time")


DATE_FUNCTIONS: Mapping[str, BuiltinFunction] = frozendict(
    {
        **{f"add{unit}s": _create_add_function(unit) for unit in ("day", "hour", "minute", "second")},
        **dict.fromkeys(("utcnow", "getfuturetime", "getpasttime"), BuiltinFunction(_read_clock, variadic=object)),
        "addtotime": _create_timestamp_function(_add_to_time, Number, str),
        "convertfromutc": _create_timestamp_function(
            lambda text, target_zone, pattern="o": _convert_time_zone(text, "UTC", target_zone, pattern), str
        ),
        "converttimezone": _create_timestamp_function(_convert_time_zone, str, str),
        "converttoutc": _create_timestamp_function(
            lambda text, source_zone, pattern="o": _convert_time_zone(text, source_zone, "UTC", pattern), str
        ),
        "dayofmonth": BuiltinFunction(lambda text: _parse_timestamp(text).day, str),
        "dayofweek": BuiltinFunction(lambda text: _parse_timestamp(text).isoweekday() % 7, str),
        "dayofyear": BuiltinFunction(lambda text: _parse_timestamp(text).timetuple().tm_yday, str),
        "formatdatetime": _create_timestamp_function(
            lambda text, pattern="o": _format_timestamp(_parse_timestamp(text), pattern, _get_extra_ticks(text))
        ),
        "startofday": _create_truncate_function("hour"),
        "startofhour": _create_truncate_function(),
        "startofmonth": _create_truncate_function("day", "hour"),
        "subtractfromtime": _create_timestamp_function(
            lambda text, count, unit, pattern="o": _add_to_time(text, -count, unit, pattern), Number, str
        ),
        "ticks": BuiltinFunction(_count_ticks, str),
    }
)
