"""Regular expressions for sets of literal strings, whose cost at each offset does not grow with the set."""

import re
from collections.abc import Iterable
from itertools import groupby


def build_trie_pattern(literals: Iterable[str]) -> str:
    """Return a regular expression that matches any of `literals`, which must not be empty, preferring the longest."""
    sorted_literals = sorted(set(literals))
    branches = [
        re.escape(character) + build_trie_pattern(literal[1:] for literal in group) if character else ""
        for character, group in groupby(sorted_literals, key=lambda literal: literal[:1])
    ]
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(reversed(branches))})"
