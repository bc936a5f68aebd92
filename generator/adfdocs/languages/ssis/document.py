"""The XML of a package, with namespaces removed and the 2008 and 2012 formats normalized to one structure."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from adfdocs.model import limits
from adfdocs.model.errors import ParseError


@dataclass(slots=True, eq=False)
class Element:
    """An XML element. Missing attributes and children are returned as empty values."""

    tag: str
    attributes: dict[str, str] = field(default_factory=dict)
    text: str = ""
    children: list[Element] = field(default_factory=list)

    def __getitem__(self, attribute_name: str) -> str:
        return self.attributes.get(attribute_name, "")

    def find_children(self, tag: str) -> list[Element]:
        """Return the children named `tag`, including those in a plural wrapper such as `Variables` (2012 and later)."""
        groups = (child.children if child.tag == f"{tag}s" else [child] for child in self.children)
        return [child for group in groups for child in group if child.tag == tag]

    def find_child(self, tag: str) -> Element:
        """Return the first child named `tag`, or an empty element."""
        return next(iter(self.find_children(tag)), Element(tag))

    def iter_elements(self) -> Iterator[Element]:
        """Yield this element and its descendants in document order."""
        yield self
        for child in self.children:
            yield from child.iter_elements()

    @property
    def object_data(self) -> Element:
        """The element that contains the type-specific settings of a task or a connection manager."""
        return next(iter(self.find_child("ObjectData").children), Element(""))

    @property
    def custom_properties(self) -> dict[str, Element]:
        """The custom properties of a data flow's component, output or column, by name."""
        return {element["name"]: element for element in self.find_child("properties").children}

    def get_property(self, name: str) -> str:
        """Return the text of the custom property `name`, or the empty string."""
        element = self.custom_properties.get(name)
        return element.text if element else ""

    @property
    def reference_id(self) -> str:
        return self["refId"] or self["id"]


def parse_document(text: str) -> Element:
    """Return the root element of `text`. Raise `ParseError` if it is malformed, too deep or has a DTD."""
    try:
        return _convert_element(fromstring(text.lstrip("\ufeff \t\r\n"), forbid_dtd=True), 0)
    except ElementTree.ParseError as error:
        preceding_lines = text.split("\n")[: error.position[0] - 1]
        reason = str(error).partition(":")[0]
        raise ParseError(f"not valid XML: {reason}", text, sum(len(line) + 1 for line in preceding_lines)) from error
    except (DefusedXmlException, ValueError) as error:
        raise ParseError("the XML has a document type declaration or contains invalid characters", text, 0) from error


def _convert_element(node: ElementTree.Element, depth: int) -> Element:
    if depth > limits.MAX_CODE_DEPTH:
        raise ParseError(f"the element depth exceeds the limit of {limits.MAX_CODE_DEPTH}", "", 0)
    attributes = {_strip_namespace(name): value for name, value in node.items()}
    element = Element(_strip_namespace(node.tag), attributes, node.text or "")
    for child_node in node:
        child = _convert_element(child_node, depth + 1)
        if child.tag == "Property":  # The 2008 format has `Property` children where later formats have attributes.
            element.attributes.setdefault(child["Name"], child.text)
        else:
            element.children.append(child)
    return element


def _strip_namespace(name: str) -> str:
    return name.rpartition("}")[2]
