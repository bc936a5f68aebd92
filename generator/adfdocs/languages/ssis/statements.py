"""The `?` parameter markers in a package's SQL statements."""

import re
from itertools import count

# Group 1 is a marker. The other alternatives skip strings, quoted identifiers and comments.
_MARKER_PATTERN = re.compile(r"""'[^']*'|"[^"]*"|\[[^\]\n]{0,260}\]|--[^\n]*|/\*.*?(?:\*/|\Z)|(\?)""", re.S)


def replace_parameter_markers(text: str, dialect: str) -> str:
    """Return `text` with each `?` replaced by a variable `@p0`, `@p1` and so on, if `dialect` is T-SQL."""
    if dialect != "tsql":
        return text
    indexes = count()
    return _MARKER_PATTERN.sub(lambda match: f"@p{next(indexes)}" if match[1] else match[0], text)
