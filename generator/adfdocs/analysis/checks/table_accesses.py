"""The table accesses of each activity of a call, where an Execute Pipeline activity has those of its callees."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from adfdocs.analysis.call_graph import CallGraph
from adfdocs.model import limits
from adfdocs.model.calls import Execution
from adfdocs.model.catalog import Resource
from adfdocs.model.control_flow import ControlFlow, get_activity_type, get_details, get_type_property, is_detached_call
from adfdocs.model.graph import Graph
from adfdocs.model.json import get_text


class Access(NamedTuple):
    """What one activity does to one table, as seen from a call that leads to it."""

    activity_uri: str
    reads: bool
    writes: bool
    clears: bool
    overwrites: bool
    is_partial: bool
    moves_data: bool  # The activity writes some table.
    guards: frozenset[str] = frozenset()  # The condition and branch of each If or Switch on the way.
    serial_pipelines: frozenset[str] = frozenset()  # The pipelines on the way that have one run at a time.
    is_detached: bool = False  # A call on the way does not wait for it.

    @property
    def modifies(self) -> bool:
        return self.writes or self.clears


type Accesses = dict[str, set[Access]]  # By table URI.


@dataclass(slots=True, eq=False)
class Site:
    """An activity of one call, or one of the pipelines that a trigger starts."""

    path: list[Resource]  # The activity's containers and the activity; empty for a pipeline.
    variants: list[Accesses] = field(default_factory=list)  # One for each distinct execution or callee.


class StepLimitError(Exception):
    pass


class AccessCollector:
    def __init__(self, graph: Graph, call_graph: CallGraph, control_flow: ControlFlow) -> None:
        self.contended_uris = _find_contended_tables(graph)  # Accesses to other tables are left out.
        self._graph = graph
        self._call_graph = call_graph
        self._control_flow = control_flow
        self._summaries: dict[int, Accesses] = {}  # By call index, including the accesses of callees.
        self._step_count = 0
        self._sites: dict[tuple[str, tuple[Execution | int, ...]], Site | None] = {}  # Calls share equal sites.

    def count_steps(self, count: int) -> None:
        self._step_count += count
        if self._step_count > limits.MAX_RACE_STEP_COUNT:
            raise StepLimitError

    def collect_sites(self, index: int) -> list[Site]:
        """Return the activities of the call `index` that can run and that access a table or call a pipeline.

        The sites of its callees must have been collected.
        """
        executions = self._graph.catalog.executions
        sources: dict[str, list[Execution | int]] = defaultdict(list)
        for position in self._call_graph.calls[index].executions:
            sources[executions[position].activity].append(executions[position])
        for activity_uri, callee in dict.fromkeys(self._call_graph.get_callees(index)):
            sources[activity_uri].append(callee)
        keys = [(uri, tuple(sources[uri])) for uri in sorted(sources)]
        self._sites |= {key: self._create_site(*key) for key in keys if key not in self._sites}
        sites = [site for key in keys if (site := self._sites[key])]
        summary: Accesses = defaultdict(set)
        for table_uri, accesses in (*variant.items() for site in sites for variant in site.variants):
            self.count_steps(len(accesses))
            summary[table_uri] |= accesses
        self._summaries[index] = summary
        return sites

    def _create_site(self, activity_uri: str, sources: tuple[Execution | int, ...]) -> Site | None:
        """Return the site for the executions and callee indexes in `sources`; None if it has no access to compare."""
        activity = self._graph.resources.get(activity_uri)
        if activity is None:
            return None
        path = self._control_flow.get_path(activity)
        variants = [
            self.get_call_accesses(source, path)
            if isinstance(source, int)
            else self._get_execution_accesses(source, path)
            for source in sources
        ]
        return Site(path, variants) if any(variants) and self._control_flow.can_run(activity) else None

    def _get_execution_accesses(self, execution: Execution, path: list[Resource]) -> Accesses:
        reads = () if any(map(is_polling, path)) else execution.reads
        uris = self.contended_uris.intersection((*reads, *execution.writes, *execution.clears))
        if not uris:
            return {}
        self.count_steps(len(uris))
        groups = reads, execution.writes, execution.clears, execution.overwrites, execution.partial_accesses
        read, written, cleared, overwritten, partial = map(set, groups)
        guards = _get_guards(path)
        return {
            uri: {
                Access(
                    execution.activity,
                    uri in read,
                    uri in written,
                    uri in cleared,
                    uri in overwritten,
                    uri in partial,
                    bool(written),
                    guards,
                )
            }
            for uri in uris
        }

    def get_call_accesses(self, index: int, path: list[Resource]) -> Accesses:
        """Return the accesses of the call `index` as its caller at `path` sees them; none for a recursive call."""
        summary = self._summaries.get(index, {})
        self.count_steps(sum(map(len, summary.values())))
        pipeline = self._graph.resources[self._call_graph.calls[index].pipeline]
        serial_pipelines = {pipeline.uri} if get_text(get_details(pipeline).definition, "concurrency") == "1" else set()
        guards, is_detached = _get_guards(path), bool(path) and is_detached_call(path[-1])
        if not (guards or serial_pipelines or is_detached):
            return summary
        return {
            uri: {
                access._replace(
                    guards=access.guards | guards,
                    serial_pipelines=access.serial_pipelines | serial_pipelines,
                    is_detached=access.is_detached or is_detached,
                )
                for access in accesses
            }
            for uri, accesses in summary.items()
        }


def is_polling(activity: Resource) -> bool:
    """Return whether `activity` waits for something that runs at the same time."""
    return get_activity_type(activity) in ("until", "validation")


def get_access_sort_key(access: Access) -> tuple[object, ...]:
    return *access[:7], sorted(access.guards), sorted(access.serial_pipelines), access.is_detached


def _find_contended_tables(graph: Graph) -> set[str]:
    """Return the tables of known name that are cleared or overwritten, or both written and read."""
    executions = graph.catalog.executions
    uris = {*execution.reads for execution in executions} & {*execution.writes for execution in executions}
    uris.update(*(*(execution.clears, execution.overwrites) for execution in executions))
    return {uri for uri in uris if uri in graph.resources and not graph.resources[uri].dynamic}


def _get_guards(path: list[Resource]) -> frozenset[str]:
    """Return a text for each branch on `path`, which is equal for the same branch of the same condition."""
    guards = set()
    for container, member in pairwise(path):
        if branch := get_details(member).branch:
            condition = get_type_property(container, "expression") or get_type_property(container, "on")
            guards.add(f"{container.parent} {condition} {branch}")
    return frozenset(guards)
