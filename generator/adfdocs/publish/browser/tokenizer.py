"""Tokenization for the search index. `search/words.js` must normalize a query in the same way."""

import re
import unicodedata

_WORD = re.compile(r"[^\W_]+")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def normalize_text(text: str) -> str:
    """Return `text` in lower case and without accents."""
    if text.isascii():
        return text.lower()
    letters = (letter for letter in unicodedata.normalize("NFKD", text) if unicodedata.category(letter)[0] != "M")
    return "".join(letters).lower().replace("\N{GREEK SMALL LETTER FINAL SIGMA}", "\N{GREEK SMALL LETTER SIGMA}")


def split_words(text: str) -> list[str]:
    return _WORD.findall(normalize_text(text))


def split_name(name: str) -> tuple[str, set[str]]:
    """Return `name` without separators, and its parts: `pl_LoadOrders` has pl, loadorders, load and orders."""
    words = split_words(name)
    joined_name, parts = "".join(words), set(words)
    if not name.islower() and not name.isupper():
        parts.update(split_words(_CAMEL_CASE_BOUNDARY.sub(" ", name)))
    parts.discard(joined_name)
    return joined_name, parts
