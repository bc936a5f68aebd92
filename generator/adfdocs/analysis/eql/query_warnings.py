"""Warnings about conditions that are valid, but probably not what their author meant."""

from collections.abc import Iterator
from typing import get_args

from adfdocs.analysis.eql.evaluator import BOOLEAN_PROPERTY_NAMES, PROPERTY_NAMES, compile_value_test
from adfdocs.analysis.eql.syntax import Condition, LogicalCondition, Negation, PropertyCondition, RelationCondition
from adfdocs.config import suggest_correction
from adfdocs.model.catalog import Catalog, ResourceType
from adfdocs.model.findings import FINDING_RULES

_ENUMERATIONS: frozendict[str, tuple[str, ...]] = frozendict(
    dict.fromkeys(BOOLEAN_PROPERTY_NAMES, ("true", "false")),
    type=get_args(ResourceType),
    defined_by=("adf",),
    finding=tuple(FINDING_RULES),
)
# The properties that a catalog without a call graph does not store.
_UNSTORED_PROPERTY_NAMES = ("triggered", "live", "owner", "tags")


def list_query_warnings(condition: Condition, catalog: Catalog) -> list[str]:
    """Return a warning for each property or value in `condition` that no resource of `catalog` can have."""
    return list(dict.fromkeys(_iter_warnings(condition, catalog)))


def _iter_warnings(condition: Condition | None, catalog: Catalog) -> Iterator[str]:
    match condition:
        case PropertyCondition(name) if name not in PROPERTY_NAMES:
            yield f"no resource has a property {name!r}.{suggest_correction(name, PROPERTY_NAMES)}"
        case PropertyCondition(name) if name in _UNSTORED_PROPERTY_NAMES and catalog.calls is None:
            yield f"the catalog was saved by an earlier release, without the property {name!r}. Rebuild it."
        case PropertyCondition("tags"):
            tags = {*resource.tags for resource in catalog.resources.values()}
            yield from _iter_value_warnings(condition, tuple(sorted(map(str.lower, tags))))
        case PropertyCondition(name) if name in _ENUMERATIONS:
            yield from _iter_value_warnings(condition, _ENUMERATIONS[name])
        case Negation(operand) | RelationCondition(_, operand):
            yield from _iter_warnings(operand, catalog)
        case LogicalCondition(_, operands):
            for operand in operands:
                yield from _iter_warnings(operand, catalog)


def _iter_value_warnings(condition: PropertyCondition, possible_values: tuple[str, ...]) -> Iterator[str]:
    for value in condition.values:
        if not any(map(compile_value_test(condition.operator, (value,)), possible_values)):
            hint = suggest_correction(value, possible_values)
            yield f"the property {condition.property_name!r} never has the value {value!r}.{hint}"
