"""Identification of a Fabric lakehouse, warehouse or SQL database by any of its IDs and names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import override

from adfdocs.lineage.stores.store import Store
from adfdocs.model.fabric import GUID_PATTERN, TECHNOLOGIES_BY_ITEM_TYPE, FabricDataItem, reverse_item_id
from adfdocs.model.locations import Location, Subtype
from adfdocs.support.paths import select_nearest, split_data_path

# The address of a SQL endpoint, or the storage account name of OneLake.
_FABRIC_HOST = re.compile(
    r"\.(?:datawarehouse|database)\.(?:fabric\.microsoft|pbidedicated\.windows)\.|^(?:\w+-)?onelake$"
)
_NON_TABLE_SEGMENT = re.compile(r"^[_*]|[=.]")  # A transaction log, a partition or a data file.


class FabricDataItemIndex:
    """The data items among the inputs, by ID and by name."""

    def __init__(self, items: Iterable[FabricDataItem]) -> None:
        self._items_by_id: dict[str, FabricDataItem] = {}
        self._items_by_name: defaultdict[str, list[FabricDataItem]] = defaultdict(list)
        for item in items:
            self._items_by_name[item.name.lower()].append(item)
            for item_id in (*item.ids, *map(reverse_item_id, item.ids)):
                self._items_by_id.setdefault(item_id, item)

    def find_item(self, identifier: str, origin_path: str, workspace_name: str = "") -> FabricDataItem | None:
        """Return the item that `identifier` refers to, or None if there is no unique one.

        `identifier` is an ID, a display name, a OneLake name (`Sales.Lakehouse`) or the database name of a SQL
        database (`Sales-<object ID>`). Of several items with one name, the result is the one in the directory
        `workspace_name` if that is given, and otherwise the one nearest to `origin_path`.
        """
        identifier = identifier.lower()
        name, _, item_type = identifier.rpartition(".")
        technology = TECHNOLOGIES_BY_ITEM_TYPE.get(item_type)
        name = name if technology else identifier
        if GUID_PATTERN.fullmatch(name[-36:]):
            if item := self._items_by_id.get(name[-36:]):
                return item
            name = name[:-37]
        elif item := self._items_by_id.get(name):
            return item
        items = [item for item in self._items_by_name.get(name, ()) if technology in (None, item.technology)]
        if workspace_name and len({item.address for item in items}) > 1:
            items = [item for item in items if workspace_name.lower() in item.path.lower().split("/")[:-1]]
        items = select_nearest(items, origin_path, lambda item: item.path)
        return items[0] if len({item.address for item in items}) == 1 else None

    def bind_store(self, store: Store, origin_path: str) -> Store:
        """Return `store` with the canonical address of its item and the names of all items, if it is in Fabric.

        `origin_path` is the path of the factory or notebook that connects to `store`.
        """
        is_item_store = store.technology in TECHNOLOGIES_BY_ITEM_TYPE.values()
        may_be_in_fabric = is_item_store or _FABRIC_HOST.search(store.address) or _is_hidden_sql_server(store)
        if not self._items_by_name or not may_be_in_fabric:
            return store
        item = self.find_item(store.address, origin_path) if is_item_store else None
        values = {field.name: getattr(store, field.name) for field in fields(Store)}
        values["address"] = item.address if item else store.address
        return FabricStore(**values, index=self, origin_path=item.path if item else origin_path, item=item)

    def resolve_onelake_path(self, path: str, origin_path: str) -> Location:
        """Return the location of `path`, which has the form `<workspace>/<item>/<path in the item>`."""
        workspace, identifier, item_path = [*path.split("/", 2), "", ""][:3]
        item = self.find_item(identifier, origin_path, "" if GUID_PATTERN.fullmatch(workspace) else workspace)
        if item:
            return resolve_item_path(Store.from_address(item.technology, item.address), item_path)
        technology = TECHNOLOGIES_BY_ITEM_TYPE.get(identifier.rpartition(".")[2].lower(), "fabric_lakehouse")
        return resolve_item_path(Store.from_address(technology, identifier), item_path)


@dataclass(frozen=True, slots=True, kw_only=True)
class FabricStore(Store):
    """A connection to a Fabric item, a SQL endpoint or OneLake, through which a name may select another item."""

    index: FabricDataItemIndex = field(compare=False)
    origin_path: str = field(compare=False)  # Of equally named items, the one nearest to this path is selected.
    item: FabricDataItem | None = field(compare=False)  # None unless the connection is to an item among the inputs.

    @override
    def resolve_file(self, directory: str, file_name: str = "") -> Location:
        if self.technology == "azure_storage":
            path = f"{directory}/{file_name}".strip("/")
            workspace, identifier = [*path.split("/"), ""][:2]
            if self.index.find_item(identifier, self.origin_path, workspace):
                return self.index.resolve_onelake_path(path, self.origin_path)
        return super().resolve_file(directory, file_name)

    @override
    def _resolve_name(self, parts: Sequence[str], subtype: Subtype) -> Location:
        workspace, database, schema, name = ["", "", "", "", *parts][-4:]
        item = self.item
        if database := database or self.database:
            # Only the name of a SQL database, which ends in its object ID, shows that a hidden server is in Fabric.
            is_in_fabric = not _is_hidden_sql_server(self) or GUID_PATTERN.fullmatch(database[-36:])
            item = self._find_item(database, workspace) if is_in_fabric else None
        elif self.dialect == "spark" and not (item and item.has_schemas):
            lakehouse = self._find_item(schema) if schema else None  # A single qualifier is a lakehouse or a schema.
            if lakehouse and lakehouse.technology == "fabric_lakehouse":
                item, schema = lakehouse, ""
        if item is None or not name:
            return super()._resolve_name(parts, subtype)
        return Location.from_name(item.technology, item.address, "", schema or self.schema, name, subtype)

    def _find_item(self, name: str, workspace_name: str = "") -> FabricDataItem | None:
        if self.item and not workspace_name and name.lower() == self.item.name.lower():
            return self.item
        return self.index.find_item(name, self.origin_path, workspace_name)


def _is_hidden_sql_server(store: Store) -> bool:
    return store.technology == "mssql" and store.address.startswith("~") and not _FABRIC_HOST.search(store.address)


def resolve_item_path(store: Store, item_path: str) -> Location:
    """Return the table (below `Tables/`) or the file at `item_path` in the item `store`."""
    root, _, relative_path = item_path.strip("/").partition("/")
    if root == "Tables" and relative_path:
        name_parts = relative_path.split("/")[:2]
        if len(name_parts) > 1 and _NON_TABLE_SEGMENT.search(name_parts[1]):
            name_parts.pop()
        schema, name = [store.schema, *name_parts][-2:]
        return Location.from_name(store.technology, store.address, "", schema, name)
    path = relative_path if root == "Files" else item_path
    return Location.from_path(store.technology, store.address, *split_data_path(path))
