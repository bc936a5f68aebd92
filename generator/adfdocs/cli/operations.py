"""Commands that answer what runs when."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from adfdocs.cli.catalogs import load_catalog_with_warning
from adfdocs.cli.options import add_settings_options, create_format_option, inputs_argument, resolve_settings
from adfdocs.cli.streams import print_message, write_json, write_lines
from adfdocs.model.errors import AdfdocsError
lazy from adfdocs import Graph
lazy from adfdocs.analysis.call_graph import REBUILD_NOTICE, CallGraph
lazy from adfdocs.analysis.clock import get_current_timestamp
lazy from adfdocs.analysis.impact import find_resource
lazy from adfdocs.analysis.rerun import RerunPlanner
lazy from adfdocs.analysis.schedules import FiringCalculator, get_midnight, get_recurrence, select_triggers
lazy from adfdocs.publish.exports.rerun import iter_rerun_lines
lazy from adfdocs.publish.exports.schedule import build_schedule_document, iter_schedule_lines


@click.command("schedule")
@inputs_argument
@click.option("--from", "first_day", type=click.DateTime(["%Y-%m-%d"]), metavar="DATE", help="Default: today, in UTC.")
@click.option("--days", "day_count", type=click.IntRange(1, 366), default=7, show_default=True)
@click.option(
    "--for", "identifier", metavar="URI", help="Only the triggers that run this pipeline or write this table."
)
@click.option("--stopped", "include_stopped", is_flag=True, help="Include stopped triggers.")
@create_format_option("text", "json")
@add_settings_options
def show_schedule(
    inputs: Sequence[str],
    sql_directories: Sequence[Path],
    config_file: Path | None,
    first_day: datetime | None,
    day_count: int,
    identifier: str | None,
    include_stopped: bool,
    output_format: str,
) -> None:
    """List the times at which triggers fire, in UTC."""
    if first_day and not 1900 <= first_day.year < 3000:
        raise click.BadParameter(f"the year must be from 1900 to 2999; got {first_day.year}.", param_hint="--from")
    start = (
        first_day.replace(tzinfo=UTC) if first_day else get_midnight(datetime.fromisoformat(get_current_timestamp()))
    )
    graph = Graph(load_catalog_with_warning(resolve_settings(inputs, sql_directories, config_file)))
    if identifier and graph.catalog.calls is None:
        print_message(f"warning: {REBUILD_NOTICE}")
    candidates = select_triggers(graph, identifier)
    triggers = [trigger for trigger in candidates if include_stopped or not trigger.inactive]
    if stopped_count := len(candidates) - len(triggers):
        print_message(f"Stopped triggers omitted: {stopped_count:,}. Add --stopped to include them.")
    uris = [trigger.uri for trigger in triggers]
    firings = FiringCalculator(graph).iter_firings(uris, start, start + timedelta(days=day_count))
    untimed_uris = [trigger.uri for trigger in triggers if get_recurrence(trigger) is None]
    if output_format == "json":
        write_json(build_schedule_document(firings, untimed_uris))
    else:
        write_lines(iter_schedule_lines(firings, untimed_uris, graph))


@click.command("rerun")
@click.argument("uri")
@inputs_argument
@create_format_option("text", "json")
@add_settings_options
def plan_rerun(
    uri: str, inputs: Sequence[str], sql_directories: Sequence[Path], config_file: Path | None, output_format: str
) -> None:
    """List the pipelines to run again, in order, once a table is correct.

    URI may also be a name that only one table has. A column stands for its table.
    """
    graph = Graph(load_catalog_with_warning(resolve_settings(inputs, sql_directories, config_file)))
    resource = find_resource(graph, uri)
    table = graph.resources[resource.parent] if resource.type == "column" and resource.parent else resource
    if table.type != "table":
        raise AdfdocsError(f"URI must name a table, file or column; {table.uri} has the type {table.type}.")
    call_graph = CallGraph(graph)
    if not call_graph.is_exact:
        print_message(f"warning: {REBUILD_NOTICE}")
    steps = RerunPlanner(graph, call_graph).plan_steps(table.uri)
    if output_format == "json":
        write_json({"version": 1, "steps": steps})
    else:
        write_lines(iter_rerun_lines(steps, graph))
