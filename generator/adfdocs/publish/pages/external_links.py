"""External URLs: a resource in ADF Studio, and a file in the git repository."""

from urllib.parse import quote

from adfdocs.config import Settings
from adfdocs.model.catalog import Resource

_STUDIO_HOSTS = frozendict(public="adf.azure.com", usgov="adf.azure.us", china="adf.azure.cn")
# Resources of these types have an editor URL of their own.
_STUDIO_EDITORS = frozendict(adf_pipeline="pipeline", adf_dataset="dataset", adf_dataflow="dataflow")
# Resources of these types link to a view that lists them.
_STUDIO_LIST_PATHS = frozendict(
    adf_factory="home",
    adf_linked_service="management/datalinkedservices",
    adf_trigger="management/triggers",
    adf_integration_runtime="management/integrationruntimes",
)
# /subscriptions/<id>/resourceGroups/<group>/providers/Microsoft.DataFactory/factories/<name>
_FACTORY_ID_SEGMENT_COUNT = 9


def get_studio_url(resource: Resource, settings: Settings) -> str | None:
    """Return the ADF Studio URL of `resource`, or None unless its `native_id` is the ARM id of or in a factory."""
    segments = (resource.native_id or "").split("/")[:_FACTORY_ID_SEGMENT_COUNT]
    arm_type = "/".join(segments[6:8]).lower()
    if len(segments) < _FACTORY_ID_SEGMENT_COUNT or arm_type != "microsoft.datafactory/factories":
        return None
    if resource.type in _STUDIO_EDITORS:
        path = f"authoring/{_STUDIO_EDITORS[resource.type]}/{quote(resource.name, safe='')}"
    else:
        path = _STUDIO_LIST_PATHS.get(resource.type, "authoring")
    factory_id = "/".join(segments)
    return f"https://{_STUDIO_HOSTS[settings.cloud]}/en/{path}?factory={quote(factory_id, safe='')}"


def get_source_url(file_path: str | None, settings: Settings) -> str | None:
    """Return `settings.source_url` with `file_path` in place of `{path}`, or None if either is unset.

    A file outside the directory of mkdocs.yml also gives None, since it cannot be in that repository.
    """
    if not file_path or not settings.source_url or file_path.startswith(("/", "../")) or ":" in file_path:
        return None
    return quote(settings.source_url, safe="%/:?&=#{}@+").replace("{path}", quote(file_path))
