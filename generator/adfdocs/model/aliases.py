"""The other URIs by which resources can be addressed."""

from collections.abc import Mapping

from adfdocs.model.catalog import Resource


def get_factory_aliases(resources: Mapping[str, Resource]) -> dict[str, list[str]]:
    """Map `adf.<factory>` to the URI of each factory of that name whose URI includes a subscription."""
    aliases: dict[str, list[str]] = {}
    for resource in resources.values():
        if resource.type == "adf_factory" and (alias := f"adf.{resource.name.lower()}") not in resources:
            aliases.setdefault(alias, []).append(resource.uri)
    return aliases


def resolve_alias(uri: str, resources: Mapping[str, Resource]) -> list[str]:
    """Return the URIs of the `resources` that have `uri` without their subscription."""
    if not uri.startswith("adf."):
        return []
    candidates = (
        factory_uri + uri.removeprefix(alias)
        for alias, factory_uris in get_factory_aliases(resources).items()
        if f"{uri}.".startswith(f"{alias}.")
        for factory_uri in factory_uris
    )
    return [candidate for candidate in candidates if candidate in resources]
