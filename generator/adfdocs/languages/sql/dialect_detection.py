"""Detection of the dialects that a `.sql` file can be written in, from syntax that only some dialects accept."""

import re
from functools import lru_cache
from typing import NamedTuple

from adfdocs.languages.sql.syntax.lexer import SPARK_DIALECTS
from adfdocs.model.definitions import CodeFile

_TSQL_ONLY_PATTERN = re.compile(r"^[ \t]*GO[ \t\r]*$|\]\.\[|\bSET\s+NOCOUNT\b", re.I | re.M)
_NON_TSQL_PATTERN = re.compile(r"^[ \t]*(?:CREATE\s+OR\s+REPLACE|DELIMITER)\b", re.I | re.M)
_COMMENT_OR_STRING = re.compile(r"--[^\n]*+|/\*.*?(?:\*/|\Z)|'[^']*+'?", re.S)


class _DialectMarker(NamedTuple):
    keywords: tuple[str, ...]  # In lower case.
    dialects: frozenset[str]
    suffix_pattern: str = r"\b"  # What must follow a keyword.


_DIALECT_MARKERS = (
    _DialectMarker(("uniqueidentifier", "datetime2", "datetimeoffset", "openrowset"), frozenset(["tsql"])),
    _DialectMarker(("timestamp_ntz", "timestamp_ltz"), SPARK_DIALECTS | {"snowflake"}),
    _DialectMarker(("use warehouse", "use role"), frozenset(["snowflake"]), r"[ \t]+\w+[ \t]*;"),
    _DialectMarker(("varchar2",), frozenset(["oracle", "snowflake"])),
    _DialectMarker(("jsonb", "bigserial", "plpgsql"), frozenset(["postgres", "redshift"])),
    _DialectMarker(("auto_increment", "innodb"), frozenset(["mysql"])),
    _DialectMarker(
        ("using delta", "using parquet"), SPARK_DIALECTS, r"\s*+(?:;|\Z|(?:location|partitioned|tblproperties)\b)"
    ),
)


def is_compatible_with_dialect(file: CodeFile, dialect: str) -> bool:
    """Return whether `file` can be a script for a store of `dialect`, which is empty if it is unknown."""
    incompatible_syntax = _NON_TSQL_PATTERN if dialect == "tsql" else _TSQL_ONLY_PATTERN
    if incompatible_syntax.search(file.text):
        return False
    marked_dialects = _find_marked_dialects(file.text)
    return not dialect or not marked_dialects or dialect in marked_dialects


@lru_cache(maxsize=512)
def _find_marked_dialects(text: str) -> frozenset[str]:
    """Return the dialects of each marker that `text` contains outside comments and string literals."""
    text = text.lower()
    markers = [marker for marker in _DIALECT_MARKERS if any(keyword in text for keyword in marker.keywords)]
    code = _COMMENT_OR_STRING.sub(" ", text) if markers else ""
    return frozenset(
        dialect
        for marker in markers
        if re.search(rf"""(?<![\w.@\["`])(?:{"|".join(marker.keywords)}){marker.suffix_pattern}""", code)
        for dialect in marker.dialects
    )
