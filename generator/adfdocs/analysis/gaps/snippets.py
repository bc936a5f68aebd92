"""Parsing and merging of the mkdocs.yml snippets that findings suggest."""

from collections.abc import Iterable
from functools import lru_cache

import yaml

from adfdocs.model.json import Json, JsonObject
from adfdocs.support.yaml_text import format_yaml_value


@lru_cache(maxsize=4096)
def parse_snippet(snippet: str | None) -> JsonObject:
    """Return the options in `snippet`, with every scalar as text. The caller must not modify the result.

    A snippet that is not a YAML mapping, as an edited catalog may contain, has no options.
    """
    try:
        options = yaml.load(snippet or "", yaml.CBaseLoader)
    except yaml.YAMLError:
        return {}
    return options if isinstance(options, dict) else {}


def merge_snippets(snippets: Iterable[str | None]) -> str | None:
    """Return one snippet that contains every entry of `snippets` and repeats no key, or None if they are empty."""
    distinct_snippets = list(dict.fromkeys(filter(None, snippets)))
    if len(distinct_snippets) == 1:
        return distinct_snippets[0]
    options: JsonObject = {}
    for snippet in distinct_snippets:
        _merge_into(options, parse_snippet(snippet))
    return format_snippet(options)


def format_snippet(options: JsonObject) -> str | None:
    """Return `options` as a snippet with one line for each entry, or None if there are none."""
    lines = []
    for name, value in options.items():
        if isinstance(value, dict):
            lines += [f"{name}:", *(f"  {_format_entry(key, item)}" for key, item in value.items())]
        else:
            lines.append(_format_entry(name, value))
    return "\n".join(lines) or None


def _merge_into(merged: JsonObject, options: JsonObject) -> None:
    for key, value in options.items():
        if isinstance(value, dict) and isinstance(merged.setdefault(key, {}), dict):
            _merge_into(merged[key], value)
        elif isinstance(value, list) and isinstance(merged.get(key), list):
            merged[key] = merged[key] + [item for item in value if item not in merged[key]]
        else:
            merged.setdefault(key, value)


def _format_entry(key: str, value: Json) -> str:
    """Return `key: value` on one line, with `value` in flow style."""
    return f"{format_yaml_value(key)}: {format_yaml_value(value)}"
