"""The resources that no trigger leads to, in an order in which they can be deleted."""

from collections.abc import Iterator
from typing import NamedTuple

from adfdocs.model.catalog import Resource
from adfdocs.model.definitions import is_built_in
from adfdocs.model.graph import Graph
from adfdocs.support.algorithms import sort_topologically

_DELETABLE_TYPES = (
    "adf_pipeline",
    "adf_dataflow",
    "adf_power_query",
    "adf_dataset",
    "adf_linked_service",
    "adf_integration_runtime",
)


class CleanupPlan(NamedTuple):
    deletable: list[Resource]  # Each precedes all that it refers to.
    referenced: list[Resource]  # Not triggered, but a resource that stays refers to them, as an inactive activity can.


def plan_cleanup(graph: Graph) -> CleanupPlan:
    """Return the untriggered resources of each factory that has a triggered pipeline.

    A factory without one is started from outside, so nothing shows which of its resources are unused.
    """
    resources = graph.resources
    pipelines = (resource for resource in resources.values() if resource.type == "adf_pipeline")
    factory_uris = {pipeline.parent for pipeline in pipelines if pipeline.triggered}
    untriggered = sorted(
        (
            resource
            for resource in resources.values()
            if resource.type in _DELETABLE_TYPES
            and resource.parent in factory_uris
            and not (resource.triggered or is_built_in(resource.name))
        ),
        key=lambda resource: _DELETABLE_TYPES.index(resource.type),
    )
    untriggered_uris = {resource.uri for resource in untriggered}

    def iter_referrers(uri: str) -> Iterator[str]:
        for edge in graph.get_incoming_edges(uri, "uses", "triggers"):
            referrer = resources[edge.source]
            yield referrer.parent if referrer.type == "adf_activity" and referrer.parent else referrer.uri

    deletable_uris: dict[str, None] = {}
    ordered_uris = sort_topologically((resource.uri for resource in untriggered), iter_referrers)
    for uri in filter(untriggered_uris.__contains__, ordered_uris):
        if all(referrer == uri or referrer in deletable_uris for referrer in iter_referrers(uri)):
            deletable_uris[uri] = None
    referenced = [resource for resource in untriggered if resource.uri not in deletable_uris]
    return CleanupPlan([resources[uri] for uri in deletable_uris], referenced)
