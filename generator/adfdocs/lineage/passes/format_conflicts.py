"""Detection of directories that are written in one file format and read in another."""

from collections.abc import Iterator
from itertools import product

from adfdocs.lineage.context.catalog_builder import CatalogBuilder
from adfdocs.lineage.passes.path_index import is_directory_path
from adfdocs.lineage.stores.file_formats import are_formats_compatible


def iter_conflicting_formats(builder: CatalogBuilder) -> Iterator[tuple[str, str]]:
    """Yield the key of a directory in `builder` and each format whose files there need a table of their own.

    The directory's own key is left to the readers and writers of any format, or else to one format that is written.
    """
    for key, table in builder.tables.items():
        location = table.location
        if not table.write_patterns or location.is_dynamic or not is_directory_path(location.path):
            continue
        written_formats = {writer.file_format for writer in table.write_patterns}
        read_formats = {reader.file_format for reader in table.read_patterns}
        if not all(are_formats_compatible(*pair) for pair in product(written_formats, read_formats)):
            formats = written_formats | read_formats
            main_format = "" if "" in formats else min(written_formats & read_formats or written_formats)
            yield from ((key, file_format) for file_format in formats - {main_format})
