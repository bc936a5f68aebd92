"""Keeps inputs and masked values out of what MkDocs publishes from `docs_dir`."""

from contextlib import suppress
from pathlib import Path

from mkdocs.structure.files import File, Files

from adfdocs.config import Settings
from adfdocs.model.catalog import Catalog
from adfdocs.model.definitions import MASK
from adfdocs.publish.watched_paths import list_watched_paths
from adfdocs.read.files import is_supported_file_name
from adfdocs.read.redaction.outputs import OutputRedactor

_IMAGE_SUFFIXES = frozenset((".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".ico"))


def remove_input_files(files: Files, settings: Settings, docs_directory: Path) -> None:
    """Remove from `files` what is under `docs_directory` and is an input of `settings`.

    An input directory inside `docs_directory` keeps only its pages and images. If an input contains all of
    `docs_directory`, only the file types that adfdocs reads are removed.
    """
    input_paths = {path.resolve() for path in list_watched_paths(settings)}
    if settings.history:
        input_paths.add(settings.resolve_path(settings.history).resolve())
    resolved_directory = docs_directory.resolve()
    enclosing_paths = input_paths & {resolved_directory, *resolved_directory.parents}

    def is_input(file: File) -> bool:
        if not file.abs_src_path or file.src_dir != str(docs_directory) or file.is_documentation_page():
            return False
        path = Path(file.abs_src_path).resolve()
        containing_paths = input_paths.intersection((path, *path.parents))
        if containing_paths - enclosing_paths:
            return path.suffix.lower() not in _IMAGE_SUFFIXES
        return bool(containing_paths) and is_supported_file_name(path.name)

    for file in list(filter(is_input, files)):
        files.remove(file)


def mask_user_pages(files: Files, catalog: Catalog) -> None:
    """Mask the distinctive masked values of `catalog` in the Markdown pages among `files`."""
    matcher = OutputRedactor(catalog.masked_values.values, catalog.resources.values()).name_matcher
    for file in files.documentation_pages() if matcher.values else ():
        with suppress(OSError, ValueError):  # MkDocs reports an unreadable page when it renders it.
            if matcher.find_spans(file.content_string):
                file.content_string = matcher.replace_matches(file.content_string, MASK)
