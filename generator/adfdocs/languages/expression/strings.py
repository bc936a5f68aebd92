"""Case mapping and ordering of strings, as in .NET's invariant culture."""

import unicodedata
from collections.abc import Callable

# Whitespace, punctuation and symbols in collation order. All of them precede digits and letters.
_SYMBOL_ORDER = "\t\n\v\f\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_SYMBOL_WEIGHTS = frozendict({symbol: index - len(_SYMBOL_ORDER) for index, symbol in enumerate(_SYMBOL_ORDER)})


def convert_to_upper(text: str) -> str:
    return _map_case(text, str.upper)


def convert_to_lower(text: str) -> str:
    return _map_case(text, str.lower)


def _map_case(text: str, convert: Callable[[str], str]) -> str:
    """Apply `convert` to each character of `text` that it maps to a single character: `ß` does not become `SS`."""
    if text.isascii():
        return convert(text)
    return "".join(mapped if len(mapped := convert(character)) == 1 else character for character in text)


def get_collation_key(text: str) -> tuple[list[int], str, str]:
    """Return a key that orders `text` by base characters, then by accents, then with lower case first."""
    decomposed_text = unicodedata.normalize("NFD", text)
    folded_text = decomposed_text.casefold()
    base_characters = (character for character in folded_text if not unicodedata.combining(character))
    weights = [_SYMBOL_WEIGHTS.get(character, ord(character)) for character in base_characters]
    return weights, folded_text, decomposed_text.swapcase()
