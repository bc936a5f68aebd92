"""An index that finds the paths matched by a wildcard or a directory without testing every path."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import batched

from adfdocs.model.locations import DATE_STAR, DEEP_STAR

_KeyRange = tuple[list[str], int, int]  # A list of keys, with a start index and an exclusive end index.

_WILDCARD_PATTERN = re.compile(r"[*?]")
_ANY_WILDCARD_PATTERN = re.compile(f"[*?{DATE_STAR}{DEEP_STAR}]")
_WORD_PATTERN = re.compile(r"[\w*?]+")
_REGEX_BY_STAR = frozendict({"*": "[^/]*", DEEP_STAR: ".*", DATE_STAR: r"[\d*/_:. TZ=-]*"})
_STAR_PATTERN = re.compile(f"([{''.join(_REGEX_BY_STAR)}])")
# Only the last stars of a glob backtrack. Earlier ones commit to their shortest match, which bounds the matching time.
_MAX_BACKTRACKING_STAR_COUNT = 3
_MAX_PREFIX_CANDIDATE_COUNT = 20  # With more candidates than this, the word and name indexes are consulted too.


class PathIndex:
    """The keys of files, indexed by prefix, by file name and by word."""

    def __init__(self, keys: Iterator[str]) -> None:
        self._keys = sorted(keys)

    def find_by_prefix(self, prefix: str) -> list[str]:
        keys, start, end = _find_prefix_range(self._keys, prefix)
        return keys[start:end]

    def find_candidates(self, pattern: str, recursive: bool) -> list[str]:
        """Return a superset of the keys that `pattern` matches, excluding `pattern` itself.

        With `recursive`, the file name of `pattern` also applies in subdirectories.
        """
        literal_prefix = get_literal_prefix(pattern)
        if literal_prefix == pattern:
            prefix = f"{pattern}/"
        elif recursive:
            prefix = literal_prefix.rpartition("/")[0]
        else:
            prefix = literal_prefix
        ranges = [_find_prefix_range(self._keys, prefix)]
        if _get_range_size(ranges[0]) > _MAX_PREFIX_CANDIDATE_COUNT:
            for word in _split_words(pattern):
                if not _WILDCARD_PATTERN.search(word):
                    keys = self._keys_by_word.get(word, [])
                    ranges.append((keys, 0, len(keys)))
            if recursive:
                name_prefix = get_literal_prefix(_get_file_name(pattern))
                ranges.append(_find_prefix_range(self._keys_sorted_by_name, name_prefix, _get_file_name))
        keys, start, end = min(ranges, key=_get_range_size)
        return [key for key in keys[start:end] if key != pattern]

    @cached_property
    def _keys_sorted_by_name(self) -> list[str]:
        return sorted(self._keys, key=_get_file_name)

    @cached_property
    def _keys_by_word(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for key in self._keys:
            for word in set(_split_words(key.replace("*", "/"))):
                index[word].append(key)
        return index


def get_literal_prefix(pattern: str) -> str:
    """Return the part of `pattern` before its first wildcard."""
    return _WILDCARD_PATTERN.split(pattern, 1)[0]


def is_directory_path(path: str) -> bool:
    """Return whether the last segment of `path` has no extension, so that it may be a directory."""
    return "." not in _get_file_name(path)


def can_names_overlap(first: str, second: str) -> bool:
    """Return whether the literal starts and ends of two file name patterns allow one name to match both."""
    first_parts, second_parts = _ANY_WILDCARD_PATTERN.split(first), _ANY_WILDCARD_PATTERN.split(second)
    short_start, long_start = sorted((first_parts[0], second_parts[0]), key=len)
    short_end, long_end = sorted((first_parts[-1], second_parts[-1]), key=len)
    return long_start.startswith(short_start) and long_end.endswith(short_end)


def _find_prefix_range(keys: list[str], prefix: str, sort_key: Callable[[str], str] = str) -> _KeyRange:
    """Return the range of `keys` whose `sort_key` starts with `prefix`. `keys` must be sorted by `sort_key`."""
    return keys, bisect_left(keys, prefix, key=sort_key), bisect_left(keys, prefix + "\U0010ffff", key=sort_key)


def _get_range_size(key_range: _KeyRange) -> int:
    _, start, end = key_range
    return end - start


def _get_file_name(key: str) -> str:
    return key.rpartition("/")[2]


def _split_words(text: str) -> list[str]:
    """Split `text` at punctuation and underscores. Wildcards count as word characters."""
    return _WORD_PATTERN.findall(text.replace("_", "/"))


def match_glob(glob: str, recursive: bool | None, is_directory: bool, keys: list[str]) -> Iterator[str]:
    """Yield the `keys` that a reader of `glob` reads, possibly with duplicates.

    `recursive` is the reader's setting, or None if it has none; False restricts matches to files at the glob's depth.
    With `is_directory`, `glob` may name a directory, whose contents then match too.
    """
    directory, separator, name = glob.rpartition("/")
    directory_glob = directory.replace("*", DEEP_STAR) + separator
    if name.startswith("*"):
        name = DEEP_STAR + name[1:]
    depth = glob.count("/")
    variants = [(directory_glob + name, depth)]
    if is_directory:
        variants.append((f"{directory_glob}{name}/{DEEP_STAR}", depth + 1))
    elif recursive:
        variants.append((f"{directory_glob}{DEEP_STAR}/{name}", depth))
    for variant, expected_depth in variants:
        for key in filter(_compile_glob(variant).fullmatch, keys):
            # A directory that is only a date is omitted from the end of a path, so it does not count in a key.
            depths = range(key.count("/") - key.count("/*/"), key.count("/") + 1)
            if recursive is not False or (expected_depth in depths and not is_directory_path(key)):
                yield key


def _compile_glob(glob: str) -> re.Pattern[str]:
    prefix, *parts = _STAR_PATTERN.split(glob)
    segments = [(_REGEX_BY_STAR[star], _translate_literal(text)) for star, text in batched(parts, 2, strict=True)]
    atomic_regex = "".join(f"(?>{star}?{text})" for star, text in segments[:-_MAX_BACKTRACKING_STAR_COUNT])
    backtracking_regex = "".join(star + text for star, text in segments[-_MAX_BACKTRACKING_STAR_COUNT:])
    return re.compile(_translate_literal(prefix) + atomic_regex + backtracking_regex)


def _translate_literal(text: str) -> str:
    """Return a regular expression for `text`, in which `?` is the only wildcard."""
    return "[^/]".join(map(re.escape, text.split("?")))
