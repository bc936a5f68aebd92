"""Changes to lists, dicts and attributes, which outlive the branch that makes them.

Inside a branch a change is exact. It is undone before the next branch runs, and all branches are merged at the end.
"""

from functools import reduce

from msgspec import Struct

from adfdocs.languages.budget import ITEM_COST, spend_on_value, spend_work
from adfdocs.languages.notebook.values import (
    LIST_MARKERS,
    SCALAR_TYPES,
    UNCERTAINTY_MARKER,
    TableData,
    Value,
    merge_values,
)
from adfdocs.support.algorithms import count_identical_prefix

_ABSENT = object()


class HeapChanges(Struct):
    """The containers that one branch has changed, by their `id`.

    While the branch is open, each has its previous contents; after `revert_branch`, its final contents.
    """

    entries: dict[tuple[int, Value], tuple[dict[Value, Value], Value]] = {}  # With the key.
    lists: dict[int, tuple[list[Value], list[Value]]] = {}
    new_containers: dict[int, Value] = {}  # No other branch can refer to these.


class Heap:
    def __init__(self) -> None:
        self._open_branches: list[HeapChanges] = []

    def add_container[T](self, container: T) -> T:
        """Record that `container`, a list or a dict, has just been created, and return it."""
        if self._open_branches:
            self._open_branches[-1].new_containers[id(container)] = container
        return container

    def set_entry(self, mapping: dict[Value, Value], key: Value, value: Value) -> None:
        self._save_entry(mapping, key)
        mapping[key] = value

    def remove_entry(self, mapping: dict[Value, Value], key: Value) -> None:
        self._save_entry(mapping, key)
        mapping.pop(key, None)

    def _save_entry(self, mapping: dict[Value, Value], key: Value) -> None:
        if self._open_branches and id(mapping) not in (branch := self._open_branches[-1]).new_containers:
            branch.entries.setdefault((id(mapping), key), (mapping, mapping.get(key, _ABSENT)))

    def save_list(self, items: list[Value]) -> None:
        """Record the contents of `items`, which the caller is about to change."""
        if self._open_branches:
            branch = self._open_branches[-1]
            if id(items) not in branch.lists and id(items) not in branch.new_containers:
                spend_on_value(items)
                branch.lists[id(items)] = items, list(items)

    def begin_branch(self) -> None:
        self._open_branches.append(HeapChanges())

    def revert_branch(self) -> HeapChanges:
        """Undo the changes since `begin_branch`, and return them."""
        changes = self._open_branches.pop()
        for (identity, key), (mapping, previous_value) in changes.entries.items():
            changes.entries[identity, key] = mapping, mapping.get(key, _ABSENT)
            if previous_value is _ABSENT:
                mapping.pop(key, None)
            else:
                mapping[key] = previous_value
        for identity, (items, previous_items) in changes.lists.items():
            changes.lists[identity] = items, list(items)
            items[:] = previous_items
        if self._open_branches:
            self._open_branches[-1].new_containers |= changes.new_containers
        return changes

    def merge_branches(self, branches: list[HeapChanges]) -> None:
        """Apply the changes of `branches`, exactly one of which runs."""
        values_by_entry: dict[tuple[int, Value], tuple[dict[Value, Value], list[Value]]] = {}
        versions_by_list: dict[int, tuple[list[Value], list[list[Value]]]] = {}
        for branch in branches:
            if not branch.entries and not branch.lists:
                continue
            spend_work((len(branch.entries) + len(branch.lists)) * ITEM_COST)
            for entry, (mapping, value) in branch.entries.items():
                values_by_entry.setdefault(entry, (mapping, []))[1].append(value)
            for identity, (items, final_items) in branch.lists.items():
                versions_by_list.setdefault(identity, (items, []))[1].append(final_items)
        for (_, key), (mapping, values) in values_by_entry.items():
            if len(values) < len(branches):
                values.insert(0, mapping.get(key, _ABSENT))
            if present_values := [value for value in values if value is not _ABSENT]:
                self.set_entry(mapping, key, reduce(merge_values, present_values))
            else:
                self.remove_entry(mapping, key)
        for items, versions in versions_by_list.values():
            merged_items = reduce(_merge_lists, versions if len(versions) == len(branches) else [items, *versions])
            self.save_list(items)
            items[:] = merged_items


def _merge_lists(left: list[Value], right: list[Value]) -> list[Value]:
    """Return a list that has the items of both `left` and `right`; it is uncertain unless they are the same.

    Equivalent unknown items are kept once. Otherwise a queue that loops fill from unknown data grows exponentially.
    """
    spend_on_value(left)
    start = count_identical_prefix(left, right)
    if start == len(left) == len(right):
        return left
    spend_work((len(right) - start) * (ITEM_COST + len(left) // 4))
    merged_items = list(left)
    for item in right[start:]:
        if not _has_equivalent(merged_items, item):
            merged_items.append(item)
    return merged_items if UNCERTAINTY_MARKER in merged_items else [*merged_items, UNCERTAINTY_MARKER]


def _has_equivalent(items: list[Value], value: Value) -> bool:
    if isinstance(value, SCALAR_TYPES) or value in LIST_MARKERS:
        return value in items
    spend_work(len(items))
    if type(value) is TableData:
        return any(type(item) is TableData and item.tables == value.tables for item in items)
    return any(item is value for item in items)
