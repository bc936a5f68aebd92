"""The part of a URL's query string that selects the data."""

from urllib.parse import parse_qsl

from adfdocs.model.definitions import MASK
from adfdocs.model.placeholders import replace_placeholders_with_wildcards
from adfdocs.read.redaction.names import NameCategory, classify_name

# These parameters select a page of one result. The names are in lower case, without `$`, `_` and `-`.
_PAGING_PARAMETERS = frozenset(
    ("page", "pagenumber", "pagesize", "perpage", "offset", "limit", "skip", "top", "startat", "maxresults")
) | {"sysparmlimit", "sysparmoffset"}
_NAME_PUNCTUATION = str.maketrans("", "", "$_-")


def get_query_selector(query: str) -> str:
    """Return `?name=value&...` for the fixed parameters of `query`, sorted; empty if there are none.

    Paging parameters, credentials and values that are wholly unknown are omitted.
    """
    parameters = {
        f"{name}={value}".lower()
        for name, value in parse_qsl(replace_placeholders_with_wildcards(query))
        if value.strip("*") and MASK not in value and _is_selecting_parameter(name)
    }
    return f"?{'&'.join(sorted(parameters))}" if parameters else ""


def _is_selecting_parameter(name: str) -> bool:
    is_paging = name.lower().translate(_NAME_PUNCTUATION) in _PAGING_PARAMETERS
    return not is_paging and classify_name(name) not in (NameCategory.CREDENTIAL, NameCategory.AMBIGUOUS)
