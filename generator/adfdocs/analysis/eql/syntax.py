"""The syntax tree of a query, and the relations that a query can use."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from adfdocs.model.catalog import RelationshipType
from adfdocs.model.graph import COLUMN_LINEAGE, TABLE_LINEAGE


class Relation(NamedTuple):
    relationship_types: tuple[RelationshipType, ...]
    is_outgoing: bool  # Whether the tested resource is the source of the edge.


RELATIONS = frozendict(
    {
        "has upstream": Relation(TABLE_LINEAGE, is_outgoing=True),
        "has downstream": Relation(TABLE_LINEAGE, is_outgoing=False),
        "has upstream_fields": Relation(COLUMN_LINEAGE, is_outgoing=True),
        "has downstream_fields": Relation(COLUMN_LINEAGE, is_outgoing=False),
        "has parent": Relation(("has parent",), is_outgoing=True),
        "has child": Relation(("has parent",), is_outgoing=False),
        "defines": Relation(("defines",), is_outgoing=True),
        "has definer": Relation(("defines",), is_outgoing=False),
        "reads": Relation(("reads",), is_outgoing=True),
        "has reader": Relation(("reads",), is_outgoing=False),
        "uses": Relation(("uses",), is_outgoing=True),
        "has user": Relation(("uses",), is_outgoing=False),
        "triggers": Relation(("triggers",), is_outgoing=True),
        "has trigger": Relation(("triggers",), is_outgoing=False),
        "clears": Relation(("clears",), is_outgoing=True),
        "influenced by": Relation(("influenced by",), is_outgoing=True),
        "influences": Relation(("influenced by",), is_outgoing=False),
    }
)


@dataclass(frozen=True, slots=True)
class PropertyCondition:
    property_name: str
    operator: Literal["in", "like", "null"]  # `=` is parsed as `in` with one value.
    values: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class RelationCondition:
    relation: Relation
    condition: Condition | None  # Applies to the related resource; None matches any.
    depth: int | None  # The maximum number of edges to traverse; None for no limit.


@dataclass(frozen=True, slots=True)
class Negation:
    operand: Condition


@dataclass(frozen=True, slots=True)
class LogicalCondition:
    operator: Literal["and", "or"]
    operands: tuple[Condition, ...]


Condition = PropertyCondition | RelationCondition | Negation | LogicalCondition
