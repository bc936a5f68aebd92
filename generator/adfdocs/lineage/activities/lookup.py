"""The Lookup activity. The tables that it reads are control-flow dependencies and are upstream of no table."""

from adfdocs.languages.effects import Effects
from adfdocs.lineage.activities.lookup_output import compute_lookup_output
from adfdocs.lineage.activities.sources import read_source, resolve_endpoint
from adfdocs.lineage.context.activity import ActivityContext
from adfdocs.model.json import Json, get_object, get_value


def resolve_lookup(context: ActivityContext) -> Json:
    type_properties = context.type_properties
    raw_source = get_object(type_properties, "source")
    endpoint = resolve_endpoint(context, get_value(type_properties, "dataset"), type_properties, raw_source)
    source = context.evaluate_sql_properties(raw_source)
    if endpoint:
        context.record_effects(Effects(reads=read_source(context, endpoint, source).get_sorted_tables()))
    return compute_lookup_output(context, endpoint, source)
