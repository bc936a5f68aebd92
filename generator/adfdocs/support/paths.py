"""Comparison and splitting of paths with forward slashes."""

from collections.abc import Callable, Sequence

from adfdocs.support.algorithms import get_common_prefix_length


def get_proximity(path: str, other_path: str) -> int:
    """Return the number of leading segments that `path` and `other_path` share, in any letter case."""
    return get_common_prefix_length(path.lower().split("/"), other_path.lower().split("/"))


def select_nearest[Item](items: Sequence[Item], origin_path: str, get_path: Callable[[Item], str]) -> list[Item]:
    """Return those of `items` whose path shares the most leading segments with `origin_path`."""
    proximities = [get_proximity(get_path(item), origin_path) for item in items]
    max_proximity = max(proximities, default=0)
    return [item for item, proximity in zip(items, proximities, strict=True) if proximity == max_proximity]


def split_data_path(path: str) -> tuple[str, str]:
    """Return the directory and the file name of `path`.

    Code does not state whether a path is a file, so the last segment is a file name only if it contains a dot.
    """
    directory, _, last_segment = path.rpartition("/")
    return (directory, last_segment) if "." in last_segment else (path, "")
