"""The interpreter's state at one point of a script. A branch forks the state, and its end merges the forks."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import compress
from operator import is_not
from typing import NamedTuple

from adfdocs.languages.budget import REFERENCE_COST, spend_on_value, spend_work
from adfdocs.languages.environments import create_environment, split_environments, update_environment
from adfdocs.languages.relation import Relation
from adfdocs.languages.sql.column_positions import union_by_name
from adfdocs.languages.sql.constants import SqlValue, create_type_entry
from adfdocs.languages.sql.rows.table import Cell
from adfdocs.model import limits
from adfdocs.model.placeholders import Cause, create_unknown
from adfdocs.support.algorithms import get_common_prefix_length

# The variable values of one execution path. Separate environments keep each source paired with its target when
# several branches set the names from which one dynamic statement is built.
Environment = Mapping[str, SqlValue]
ROW_IDENTITY_KEY = " row"  # In an environment, identifies the rows that set its variables.


class LiteralRow(NamedTuple):
    """A row of a literal list."""

    identity: str  # Does not depend on which columns of the row are selected.
    values: dict[str, Cell]  # By lower-case column name, in column order.
    bindings: tuple[tuple[str, SqlValue], ...] = ()  # The variable values for which the query returns the row.
    selector: str = ""  # The keys of the unknown variables, such as a loop counter, that select one of the rows.


@dataclass(slots=True)
class ExecutionState:
    temporary_tables: dict[str, Relation] = field(default_factory=dict)  # Tables and views, by lower-case name.
    variables: dict[str, Relation] = field(default_factory=dict)  # One column for a scalar; any for a table or cursor.
    environments: list[Environment] = field(default_factory=lambda: [{}])  # Empty in unreachable code, as after RETURN.
    result: Relation | None = None  # The first result set.
    is_result_final: bool = False  # Whether every execution path has produced a result set.

    def create_fork(self, environments: list[Environment]) -> ExecutionState:
        """Return an independent copy of this state that has `environments`."""
        return ExecutionState(
            dict(self.temporary_tables), dict(self.variables), environments, self.result, self.is_result_final
        )

    def record_result(self, relation: Relation | None, is_final: bool = True) -> None:
        """Add `relation` to the first result set, unless every execution path already has one."""
        if relation is not None and not self.is_result_final:
            self.result = relation if self.result is None else union_by_name(self.result, relation)
            self.is_result_final = is_final

    def set_value(self, key: str, compute_value: Callable[[Environment], SqlValue]) -> None:
        """Set the variable `key` to `compute_value(environment)` in each environment."""
        self.environments = deduplicate_environments(
            update_environment(environment, {key: compute_value(environment)}) for environment in self.environments
        )
        for environment in self.environments:
            spend_on_value(environment[key])

    def declare_type(self, key: str, sql_type: str) -> None:
        """Record in each environment that the variable `key` has the type `sql_type`."""
        if type_entry := create_type_entry(key, sql_type):
            self.environments = [update_environment(environment, type_entry) for environment in self.environments]

    def invalidate_value(self, key: str) -> None:
        """Set the variable `key` to a placeholder, because its value is known only at run time."""
        self.set_value(key, lambda _: create_variable_placeholder(key))


def create_variable_placeholder(key: str) -> str:
    return create_unknown(key, Cause.CODE, key)


def merge_states(states: list[ExecutionState], include_unreachable: bool = False) -> ExecutionState:
    """Return the state at the point where the execution paths of `states` converge.

    A state without environments contributes its tables and variables only if `include_unreachable` is set.
    """
    environments = deduplicate_environments([*state.environments for state in states])
    merged_state = ExecutionState(environments=environments)
    included_states = [state for state in states if state.environments or include_unreachable] or states
    for state in included_states:
        _merge_relations(merged_state.temporary_tables, state.temporary_tables)
        _merge_relations(merged_state.variables, state.variables)
    for state in states:
        merged_state.record_result(state.result, is_final=False)
    merged_state.is_result_final = all(state.is_result_final for state in included_states)
    return merged_state


def _merge_relations(target: dict[str, Relation], source: dict[str, Relation]) -> None:
    spend_work(len(source) // 4)
    if not target:
        target.update(source)
        return
    for key in list(compress(source, map(is_not, source.values(), map(target.get, source), strict=True))):
        target[key] = union_by_name(target[key], source[key]) if key in target else source[key]


def deduplicate_environments(environments: Iterable[Environment]) -> list[Environment]:
    """Return `environments` without duplicates.

    While more than `MAX_ENVIRONMENTS_PER_ROW` remain, variables are widened to a common prefix and a placeholder,
    in the order of `_rank_values`.
    """
    base, overrides = split_environments(list(environments))
    return [create_environment(base, entries) for entries in _deduplicate_entries(overrides)]


def _deduplicate_entries(environments: Iterable[dict[str, SqlValue]]) -> list[dict[str, SqlValue]]:
    unique = list(environments)
    spend_work(sum(map(len, unique)) * (REFERENCE_COST if len(unique) > 1 else 1))
    if len(unique) > 1:
        unique = list({frozenset(environment.items()): environment for environment in unique}.values())
    if len(unique) <= limits.MAX_ENVIRONMENTS_PER_ROW:
        return unique
    environments_by_row: dict[SqlValue, list[dict[str, SqlValue]]] = {}
    for environment in unique:
        environments_by_row.setdefault(environment.get(ROW_IDENTITY_KEY), []).append(environment)
    if 1 < len(environments_by_row) <= limits.MAX_TRACKED_ROW_COUNT:
        return [*_deduplicate_entries(group) for group in environments_by_row.values()]
    keys = sorted({key for environment in unique for key, _ in environment.items() ^ unique[0].items()})
    values_by_key = {key: {environment.get(key) for environment in unique} for key in keys}
    varying_keys = [key for key in keys if len(values_by_key[key]) > 1]
    if not varying_keys:
        return unique[:1]
    widened_key = min(varying_keys, key=lambda key: _rank_values(values_by_key[key]))
    texts = [value for value in values_by_key[widened_key] if value is not None]
    smallest, largest = min(texts), max(texts)
    common_prefix = smallest[: get_common_prefix_length(smallest, largest)]
    widened_value = common_prefix[: common_prefix.rfind(" ") + 1] + create_variable_placeholder(widened_key)
    return _deduplicate_entries({**environment, widened_key: widened_value} for environment in unique)


def _rank_values(values: set[SqlValue]) -> int:
    """Return how much lineage depends on a variable's `values`: 2 for statements, 1 for identifiers, otherwise 0."""
    words = {*value.upper().split() for value in values if value}
    if not words.isdisjoint(("SELECT", "INSERT", "MERGE", "UPDATE", "EXEC")):
        return 2
    return 1 if all(" " not in value and not value.isdigit() for value in values if value) else 0
