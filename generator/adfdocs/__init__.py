"""Static documentation and column lineage for Azure Data Factory.

The names in `__all__` are the public API, which `docs/api.md` describes. All submodules are internal.
"""

lazy from adfdocs.analysis.diff.compare import compare_catalogs
lazy from adfdocs.analysis.eql.evaluator import run_query
lazy from adfdocs.analysis.impact import get_impact
lazy from adfdocs.config import Settings, load_settings
lazy from adfdocs.loading.catalog import load_catalog
lazy from adfdocs.model.catalog import Catalog
lazy from adfdocs.model.errors import AdfdocsError
lazy from adfdocs.model.graph import Graph
lazy from adfdocs.model.serialization import parse_catalog

__all__ = [
    "AdfdocsError",
    "Catalog",
    "Graph",
    "Settings",
    "compare_catalogs",
    "get_impact",
    "load_catalog",
    "load_settings",
    "parse_catalog",
    "run_query",
]
