"""Checks for the mistakes in mkdocs.yml that YAML and MkDocs accept silently. They use nodes, which have a line."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from adfdocs.model.errors import AdfdocsError
from adfdocs.support.yaml_text import SUGGESTION_PLACEHOLDER_PATTERN

type _Mistake = tuple[Node, str]  # The node to report the line of, and the message.

_FREE_TEXT_OPTIONS = ("notes", "queries")


def check_mkdocs_document(root: Node, file: Path, option_names: Collection[str]) -> None:
    """Raise `AdfdocsError` for the first repeated key, misplaced option or unedited placeholder under `root`.

    `root` is the document in `file`, and `option_names` are the options of the adfdocs plugin.
    """
    mistakes = [*_iter_repeated_keys(root), *_iter_plugin_mistakes(root, option_names)]
    if mistakes:
        node, message = min(mistakes, key=lambda mistake: mistake[0].start_mark.line)
        raise AdfdocsError(f"{file}, line {node.start_mark.line + 1}: {message}")


def _iter_repeated_keys(root: Node) -> Iterator[_Mistake]:
    for node in _collect_nodes([root]):
        names = set()
        for key, _ in _get_entries(node):
            if key.value in names and key.value != "<<":
                yield key, f"the key `{key.value}` is repeated. Merge its values."
            names.add(key.value)


def _iter_plugin_mistakes(root: Node, option_names: Collection[str]) -> Iterator[_Mistake]:
    plugins = next((value for key, value in _get_entries(root) if key.value == "plugins"), None)
    items = plugins.value if isinstance(plugins, SequenceNode) else [plugins]
    plugin_entries = [entry for item in items for entry in _get_entries(item)]
    own_entries = [(key, value) for key, value in plugin_entries if key.value == "adfdocs"]
    if not own_entries and not any(isinstance(item, ScalarNode) and item.value == "adfdocs" for item in items):
        return
    yield from ((key, "the key `adfdocs` is repeated. Merge its values.") for key, _ in own_entries[1:])
    own_nodes = _collect_nodes(value for _, value in own_entries)
    # A top-level key may define an anchor for the options, and `exclude` is also the name of another plugin.
    outer_keys = [key for key, value in _get_entries(root) if value not in own_nodes]
    outer_keys += [key for key, value in plugin_entries if key.value != "exclude" or not _get_entries(value)]
    for key in outer_keys:
        if key.value in option_names:
            yield key, f"the option `{key.value}` must be indented under `adfdocs:`."
    for _, options in own_entries:
        yield from _iter_placeholders(
            value for key, value in _get_entries(options) if key.value not in _FREE_TEXT_OPTIONS
        )


def _iter_placeholders(roots: Iterable[Node]) -> Iterator[_Mistake]:
    for node in _collect_nodes(roots):
        if isinstance(node, ScalarNode):
            for placeholder in dict.fromkeys(SUGGESTION_PLACEHOLDER_PATTERN.findall(node.value)):
                if f"</{placeholder[1:]}" not in node.value:  # With an end tag, it is an XML element.
                    yield node, f"`{placeholder}` is the placeholder of a suggestion. Replace it with the actual value."


def _get_entries(node: Node | None) -> list[tuple[ScalarNode, Node]]:
    """Return the entries of `node` that have a scalar key, or none if `node` is not a mapping."""
    return [entry for entry in node.value if isinstance(entry[0], ScalarNode)] if isinstance(node, MappingNode) else []


def _collect_nodes(roots: Iterable[Node]) -> dict[Node, None]:
    """Return `roots` and their descendants as an ordered set. An alias is the same node as its anchor."""
    nodes: dict[Node, None] = {}
    stack = list(roots)
    while stack:
        if (node := stack.pop()) not in nodes:
            nodes[node] = None
            if isinstance(node, SequenceNode):
                stack += node.value
            elif isinstance(node, MappingNode):
                stack += [*entry for entry in node.value]
    return nodes
