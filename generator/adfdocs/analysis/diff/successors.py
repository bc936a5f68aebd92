"""The tables that replace a table whose URI an upgrade changed."""

import re
from collections import defaultdict

from adfdocs.analysis.diff.catalog_index import get_edge_actors
from adfdocs.model.catalog import Catalog, Resource

# By the URI of an activity, or of a data flow that no activity runs: each old table's URI and its successors.
SuccessorsByActor = dict[str, dict[str, list[str]]]

_ACCESS_RELATIONSHIPS = ("reads", "defines", "clears")


def find_successors(old: Catalog, new: Catalog, affected_uris: set[str]) -> SuccessorsByActor:
    """Pair the tables that each actor no longer accesses with those that it accesses instead.

    An actor in `affected_uris` may have been pointed at another table, so its tables are paired only with parts of
    themselves, or as those of the unaffected actors are.
    """
    old_accesses, new_accesses = _index_accesses(old), _index_accesses(new)
    successors: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
    known_successors: defaultdict[str, set[str]] = defaultdict(set)
    for key in sorted(old_accesses, key=lambda key: key[0] in affected_uris):
        actor, current_uris = key[0], new_accesses.get(key, set())
        is_affected = actor in affected_uris
        lost_uris, gained_uris = old_accesses[key] - current_uris, sorted(current_uris - old_accesses[key])
        gained_by_container, gained_by_name = defaultdict(list), defaultdict(list)
        for uri in gained_uris:
            gained_by_name[_get_short_name(new.resources[uri])].append(uri)
            for separator in re.finditer("[/#?]", uri):
                gained_by_container[uri[: separator.start()]].append(uri)
        for uri in lost_uris:
            candidates = gained_by_container.get(uri, [])
            if not is_affected:
                candidates = candidates or gained_by_name.get(_get_short_name(old.resources[uri]), [])
                if len(lost_uris) == 1 and not candidates and (len(gained_uris) == 1 or old.resources[uri].dynamic):
                    candidates = gained_uris
                known_successors[uri].update(candidates)
            elif not candidates and uri not in new.resources and len(known_successors[uri]) == 1:
                candidates = list(known_successors[uri])
            if candidates:
                successors[actor][uri] = candidates
    return dict(successors)


def merge_successors(
    earlier: dict[str, list[str]], latest: SuccessorsByActor, catalog: Catalog
) -> dict[str, list[str]]:
    """Return the successors of each URI that `catalog` lacks, from the `earlier` upgrades and the `latest` one."""
    merged: defaultdict[str, set[str]] = defaultdict(set)
    for successors in latest.values():
        for uri, successor_uris in successors.items():
            if uri not in catalog.resources:
                merged[uri].update(successor_uris)
    followed = {uri: {*merged.get(each, [each]) for each in uris} for uri, uris in earlier.items()}
    # An earlier release may have put a value in a URI that is now recognised as a credential.
    credentials = [value.lower() for value in catalog.masked_values.values]
    return {
        uri: sorted(uris)
        for uri, uris in sorted((followed | merged).items())
        if not any(credential in uri for credential in credentials)
    }


def _index_accesses(catalog: Catalog) -> dict[tuple[str, str], set[str]]:
    """Return the tables that each actor accesses, by the actor's URI and the relationship."""
    accesses: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for edge in catalog.relationships:
        if edge.relationship in _ACCESS_RELATIONSHIPS:
            for actor in get_edge_actors(edge) or [edge.source]:
                accesses[actor, edge.relationship].add(edge.target)
    return accesses


def _get_short_name(table: Resource) -> str:
    return table.name.lower().rpartition("/")[2]
