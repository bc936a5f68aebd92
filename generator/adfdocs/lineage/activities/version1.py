"""Lineage of ADF version 1, where every activity declares its input and output datasets regardless of its code."""

from adfdocs.languages.effects import Effects
from adfdocs.languages.relation import Relation
from adfdocs.lineage.context.activity import ActivityContext
from adfdocs.model.json import get_objects
from adfdocs.model.locations import Location


def record_declared_datasets(context: ActivityContext) -> None:
    """Record each of the activity's `inputs` as upstream of each of its `outputs`."""
    effects = Effects(reads=_resolve_dataset_locations(context, "inputs"))
    for target in _resolve_dataset_locations(context, "outputs"):
        effects.add_write(target, Relation(tables=frozenset(effects.reads)))
    context.record_effects(effects)


def _resolve_dataset_locations(context: ActivityContext, references_key: str) -> list[Location]:
    endpoints = (context.resolve_dataset(reference) for reference in get_objects(context.activity, references_key))
    return [endpoint.location for endpoint in endpoints if endpoint]
