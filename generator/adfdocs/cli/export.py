"""The `export` command."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from adfdocs.cli.catalogs import load_catalog_with_warning, run_query_with_warnings
from adfdocs.cli.options import (
    add_settings_options,
    create_argument_settings,
    create_output_option,
    inputs_argument,
    resolve_settings,
)
from adfdocs.cli.streams import write_bytes
from adfdocs.model.catalog import Catalog
from adfdocs.model.errors import AdfdocsError
lazy from adfdocs.analysis.eql.parser import parse_query
lazy from adfdocs.loading.output_guard import check_output_path
lazy from adfdocs.model.serialization import serialize_catalog
lazy from adfdocs.publish.exports.dot import export_lineage_dot
lazy from adfdocs.publish.exports.end_to_end import export_end_to_end_csv, export_end_to_end_xlsx
lazy from adfdocs.publish.exports.mappings import export_mappings_csv, export_mappings_xlsx
lazy from adfdocs.publish.exports.openlineage import export_openlineage_events
lazy from adfdocs.publish.exports.schema import generate_catalog_schema

_FORMATS_BY_SUFFIX = frozendict({".csv": "csv", ".xlsx": "xlsx", ".dot": "dot", ".gv": "dot"})


@click.command("export")
@inputs_argument
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["json", "csv", "xlsx", "openlineage", "dot"]),
    help="Default: inferred from the extension of --output, otherwise json.",
)
@create_output_option("FILE", "Output file. Default: standard output.")
@click.option("--where", "query", metavar="EQL", help="For csv and xlsx: only the rows whose target meets the query.")
@click.option("--end-to-end", is_flag=True, help="For csv and xlsx: a row for each original source and final target.")
@click.option("--schema", is_flag=True, help="Write the JSON Schema of the json format instead.")
@add_settings_options
def export_catalog(
    inputs: Sequence[str],
    sql_directories: Sequence[Path],
    config_file: Path | None,
    output_format: str | None,
    output_path: Path | None,
    query: str | None,
    end_to_end: bool,
    schema: bool,
) -> None:
    """Export the catalog or its lineage in a machine-readable format."""
    suffix = output_path.suffix.lower() if output_path else ""
    output_format = "json" if schema else output_format or _FORMATS_BY_SUFFIX.get(suffix, "json")
    if (query is not None or end_to_end) and output_format not in ("csv", "xlsx"):
        raise AdfdocsError(f"--where and --end-to-end require --format csv or xlsx; the format is {output_format}.")
    if output_path:
        check_output_path(output_path, "export", create_argument_settings(inputs, sql_directories), config_file)
    if schema:
        write_bytes([generate_catalog_schema()], output_path)
        return
    if output_format == "xlsx" and not output_path and sys.stdout.isatty():
        raise AdfdocsError("The xlsx format cannot be written to a terminal. Specify a file with --output.")
    condition = None if query is None else parse_query(query)
    catalog = load_catalog_with_warning(resolve_settings(inputs, sql_directories, config_file))
    target_uris = {resource.uri for resource in run_query_with_warnings(catalog, condition)} if condition else None
    write_bytes(_encode_catalog(catalog, output_format, target_uris, end_to_end), output_path)


def _encode_catalog(
    catalog: Catalog, output_format: str, target_uris: set[str] | None, end_to_end: bool
) -> Iterable[bytes]:
    match output_format:
        case "csv":
            return (export_end_to_end_csv if end_to_end else export_mappings_csv)(catalog, target_uris)
        case "xlsx":
            return (export_end_to_end_xlsx if end_to_end else export_mappings_xlsx)(catalog, target_uris)
        case "openlineage":
            return export_openlineage_events(catalog)
        case "dot":
            return export_lineage_dot(catalog)
    return serialize_catalog(catalog)
