"""The properties that are specific to the Lookup, Fuzzy Lookup and Term Lookup transformations."""

import re
from collections.abc import Collection, Mapping

from adfdocs.languages.relation import Column, create_computed_column
from adfdocs.languages.ssis.document import Element

_ESCAPED_CHARACTER_PATTERN = re.compile(r"_x([0-9A-Ca-c][0-9A-Fa-f]{3})_")  # Excludes surrogates.
_PARAMETERIZED_CACHE_TYPES = ("1", "2")  # Partial cache and no cache.
_TERM_SEARCH_COLUMN_TYPES = ("1", "2")  # Searched, and both searched and passed through.


def get_reference_table_name(settings: Mapping[str, str]) -> str:
    """Return the reference table of a Fuzzy Lookup or a Term Lookup, with `_xHHHH_` escapes decoded, or ""."""
    name = settings.get("ReferenceTableName") or settings.get("RefTermTable", "")
    return _ESCAPED_CHARACTER_PATTERN.sub(lambda match: chr(int(match[1], 16)), name)


def get_parameterized_query(settings: Mapping[str, str], dynamic_names: Collection[str]) -> str:
    """Return the query that a Lookup without a full cache runs for each row, or "".

    `dynamic_names` are the properties that expressions set. The saved `SqlCommandParam` embeds the saved
    `SqlCommand`, so it is stale if an expression sets only the latter.
    """
    is_stale = "SqlCommand" in dynamic_names and "SqlCommandParam" not in dynamic_names
    is_parameterized = settings.get("CacheType") in _PARAMETERIZED_CACHE_TYPES
    return settings.get("SqlCommandParam", "") if is_parameterized and not is_stale else ""


def is_term_search_column(element: Element) -> bool:
    """Return whether a Term Lookup searches the input column `element` for terms."""
    return element.get_property("InputColumnType") in _TERM_SEARCH_COLUMN_TYPES


def compute_term_column(element: Element, term: Column, input_columns: Mapping[Element, Column]) -> Column:
    """Return the Term or Frequency column, `element`, of a Term Lookup whose reference column is `term`."""
    if element["dataType"] != "i4" and element["name"] != "Frequency":
        return term
    searched_columns = [
        column for input_element, column in input_columns.items() if is_term_search_column(input_element)
    ]
    expression = f"count of {term.name} in {', '.join(column.name for column in searched_columns)}"
    return create_computed_column(element["name"], expression, [term, *searched_columns])
