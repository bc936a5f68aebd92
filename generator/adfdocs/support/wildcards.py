"""Wildcard patterns for names and URIs."""

import re
from fnmatch import translate


def compile_wildcard_pattern(pattern: str) -> re.Pattern[str]:
    """Compile `pattern` with `*` as the only wildcard, since names can contain brackets and question marks."""
    return re.compile(translate(re.sub(r"[\[?]", r"[\g<0>]", pattern)))
