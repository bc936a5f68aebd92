"""Resolution of the default lakehouse of a Fabric notebook."""

from adfdocs.languages.notebook.cells import Notebook
from adfdocs.lineage.context.activity import ActivityContext
from adfdocs.lineage.stores.store import Store
from adfdocs.model.fabric import get_default_lakehouse
from adfdocs.model.json import Json, get_text, get_value


def resolve_default_lakehouse(context: ActivityContext, notebook: Notebook) -> Store:
    """Return the lakehouse that `%%configure` selects, or else the one in the metadata of `notebook`."""
    fabric_items = context.resolution.fabric_items
    if configured := get_value(notebook.session_settings, "defaultLakehouse"):
        item_id, name = (_evaluate_setting(context, get_value(configured, key)) for key in ("id", "name"))
    else:
        item_id, name = get_default_lakehouse(notebook.metadata)
    onelake_name = f"{name}.lakehouse" if name else ""
    item = fabric_items.find_item(item_id, notebook.file) or fabric_items.find_item(onelake_name, notebook.file)
    properties = {"artifactId": item.address if item else item_id or onelake_name}
    store = context.resolution.linked_services.resolve_inline(
        context.factory, f"{notebook.name} lakehouse", "Lakehouse", properties
    )
    return fabric_items.bind_store(store, notebook.file)


def _evaluate_setting(context: ActivityContext, setting: Json) -> str:
    """Return the value of a `%%configure` setting, which is text, or an object that names an activity's parameter."""
    if not isinstance(setting, dict):
        return setting if isinstance(setting, str) else ""
    argument = get_value(context.type_properties, "parameters", get_text(setting, "parameterName"), "value")
    return get_text(setting, "defaultValue") if argument is None else context.evaluate_text(argument)
