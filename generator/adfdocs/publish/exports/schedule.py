"""The text and JSON output of `adfdocs schedule`."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby

from adfdocs.analysis.schedules import Firing
from adfdocs.model.graph import Graph
from adfdocs.model.json import JsonObject
from adfdocs.model.recurrence import WEEKDAY_NAMES
from adfdocs.publish.exports.findings import sanitize_log_text


def build_schedule_document(firings: Iterable[Firing], untimed_trigger_uris: list[str]) -> JsonObject:
    records = [{"at": f"{at:%Y-%m-%dT%H:%M:%SZ}", "trigger": trigger_uri} for at, trigger_uri in firings]
    return {"version": 1, "firings": records, "untimed_triggers": untimed_trigger_uris}


def iter_schedule_lines(firings: Iterable[Firing], untimed_trigger_uris: list[str], graph: Graph) -> Iterator[str]:
    """Yield `firings` by day, followed by the triggers whose firing times cannot be computed."""
    resources = graph.resources
    has_several_factories = sum(resource.type == "adf_factory" for resource in resources.values()) > 1

    @cache
    def describe_trigger(uri: str) -> str:
        trigger = resources[uri]
        prefix = f"{resources[trigger.parent].name} / " if has_several_factories and trigger.parent else ""
        pipelines = ", ".join(resources[edge.target].name for edge in graph.get_outgoing_edges(uri, "triggers"))
        state = " (stopped)" if trigger.inactive else ""
        return sanitize_log_text(f"{prefix}{trigger.name}{state} -> {pipelines or 'no pipeline'}")

    has_firings = False
    for day, day_firings in groupby(firings, lambda firing: firing.at.date()):
        has_firings = True
        yield f"{WEEKDAY_NAMES[day.weekday()]} {day} (UTC)"
        yield from (f"  {at:%H:%M}  {describe_trigger(uri)}" for at, uri in day_firings)
    if not has_firings:
        yield "No trigger fires on a schedule in this period."
    if untimed_trigger_uris:
        yield "Not timed"
    for uri in untimed_trigger_uris:
        schedule = details.schedule if (details := resources[uri].details) else None
        yield f"  {describe_trigger(uri)}: {sanitize_log_text(schedule.text if schedule else '')}"
