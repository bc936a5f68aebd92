"""The data behind search and the explorer, as small scripts that a browser loads on demand."""

from adfdocs.publish.browser.explorer import build_explorer_files
from adfdocs.publish.browser.search import UserPage, build_search_files

__all__ = ["UserPage", "build_explorer_files", "build_search_files"]
