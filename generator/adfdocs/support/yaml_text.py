"""Single-line YAML for the settings that findings suggest."""

import re

from adfdocs.model.json import Json

# The markers in a suggestion that the user must replace.
SUGGESTION_PLACEHOLDER_PATTERN = re.compile(r"<(?:URI or dataset|value|host|account|database|container)>")

_PLAIN_SCALAR_PATTERN = re.compile(r"[A-Za-z_][\w./-]*( [\w./-]+)*")
_YAML_KEYWORDS = frozenset(("y", "n", "yes", "no", "on", "off", "true", "false", "null"))


def format_yaml_value(value: Json) -> str:
    """Return `value`, made of mappings, lists and text, in flow style. Text is quoted unless it is safe without."""
    if isinstance(value, dict):
        entries = (f"{format_yaml_value(key)}: {format_yaml_value(item)}" for key, item in value.items())
        return f"{{{', '.join(entries)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(format_yaml_value, value))}]"
    text = str(value)
    is_plain = _PLAIN_SCALAR_PATTERN.fullmatch(text) and text.lower() not in _YAML_KEYWORDS
    if is_plain or SUGGESTION_PLACEHOLDER_PATTERN.fullmatch(text):
        return text
    return f'"{"".join(map(_escape_character, text))}"'


def _escape_character(character: str) -> str:
    if character in '"\\':
        return f"\\{character}"
    return character if character.isprintable() else f"\\U{ord(character):08x}"
