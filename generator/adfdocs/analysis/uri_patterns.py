"""Lookup in settings whose keys are URIs or URI patterns."""

import re
from collections.abc import Iterable, Mapping
from functools import cache

from adfdocs.support.wildcards import compile_wildcard_pattern


class UriPatternIndex[T]:
    """Values by URI or pattern. A pattern matches a column or activity only if it has `.column.` or `.activity.`."""

    def __init__(self, values: Mapping[str, T]) -> None:
        self._values_by_key = {key.lower(): value for key, value in values.items()}
        self._patterns = {key: compile_wildcard_pattern(key) for key in self._values_by_key if "*" in key}
        self._get_applicable_patterns = cache(self._select_applicable_patterns)

    def __bool__(self) -> bool:
        return bool(self._values_by_key)

    def find_values(self, uri: str) -> list[T]:
        """Return the values whose pattern matches `uri`, in configuration order, then the value whose key is `uri`."""
        patterns = self._get_applicable_patterns(".column." in uri, ".activity." in uri)
        values = [self._values_by_key[key] for key, pattern in patterns if key != uri and pattern.match(uri)]
        return [*values, self._values_by_key[uri]] if uri in self._values_by_key else values

    def find_unused_keys(self, uris: Iterable[str]) -> list[str]:
        """Return the keys that match none of `uris`."""
        known_uris = set(uris) if self else set()
        matched_keys = {key for key, pattern in self._patterns.items() if any(map(pattern.match, known_uris))}
        return [key for key in self._values_by_key if key not in known_uris and key not in matched_keys]

    def _select_applicable_patterns(self, is_column: bool, is_activity: bool) -> list[tuple[str, re.Pattern[str]]]:
        return [
            (key, pattern)
            for key, pattern in self._patterns.items()
            if (not is_column or ".column." in key) and (not is_activity or ".activity." in key)
        ]
