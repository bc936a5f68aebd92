"""Conversion between XML and JSON, with the conventions of Json.NET. An XML value is represented by its text."""

import re
from xml.etree.ElementTree import Element, ParseError, SubElement, tostring

from defusedxml.ElementTree import fromstring

from adfdocs.languages.expression.values import convert_to_text
from adfdocs.model import limits
from adfdocs.model.errors import EvaluationError
from adfdocs.model.json import Json, JsonObject

_DECLARATION_PATTERN = re.compile(r"\s*<\?xml\s([^>]*)\?>")
_DECLARATION_ATTRIBUTE_PATTERN = re.compile(r"""\b(\w++)\s*=\s*["']([^"']*)""")
# ElementTree does not distinguish `<a></a>`, an empty string, from `<a/>`, a null. This noncharacter marks the former.
_EMPTY_STRING_MARKER = "\ufdd0"
_EMPTY_ELEMENT_START = re.compile(r"(<[\w.-]+>)\s*(?=</)")
_INVALID_NAME_CHARACTER = re.compile(r"^[\d.-]|[^\w.-]")


def parse_xml(text: str) -> Element:
    """Return the root element of `text`; raise `EvaluationError` if it is malformed or exceeds `MAX_JSON_DEPTH`."""
    try:
        root = fromstring(text.lstrip("\ufeff \t\r\n"))
    except ParseError as error:
        raise EvaluationError(f"`text` is not well-formed XML: {error}") from error
    level = [root]
    for _ in range(limits.MAX_JSON_DEPTH):
        if not (level := [*element for element in level]):
            return root
    raise EvaluationError(f"the element depth exceeds the limit of {limits.MAX_JSON_DEPTH}")


def list_text_nodes(element: Element) -> list[str]:
    """Return the texts directly inside `element`, except those that are only whitespace."""
    return [text for text in (element.text, *(child.tail for child in element)) if text and text.strip()]


def convert_to_xml(value: str | JsonObject) -> str:
    """Return the XML text of `value`, which is XML text or an object with one property, the root element."""
    if isinstance(value, str):
        return value
    document = Element("document")
    _populate_element(document, {name: content for name, content in value.items() if name != "?xml"})
    if len(document) != 1:
        raise EvaluationError(f"`value` must have one root element, got {len(document)}")
    return tostring(document[0], "unicode").replace(_EMPTY_STRING_MARKER, "")


def _populate_element(element: Element, content: Json) -> None:
    """Add `content` to `element`: one child per property or per item of an array, and an attribute per `@name`."""
    if isinstance(content, list):
        content = {element.tag: content}
    if not isinstance(content, dict):
        element.text = _EMPTY_STRING_MARKER if content == "" else _format_scalar(content)
        return
    for key, value in content.items():
        name = str(key)
        if name == "#text":
            element.text = _format_scalar(value)
        elif name.startswith("@"):
            element.set(_encode_name(name[1:]), _format_scalar(value))
        else:
            for item in value if isinstance(value, list) else [value]:
                _populate_element(SubElement(element, _encode_name(name)), item)


def _format_scalar(value: Json) -> str:
    return str(value).lower() if isinstance(value, bool) else convert_to_text(value)


def _encode_name(name: str) -> str:
    """Return `name` with `_xHHHH_` in place of each character that an XML name cannot contain."""
    return _INVALID_NAME_CHARACTER.sub(lambda match: f"_x{ord(match[0]):04X}_", name)


def convert_xml_to_json(text: str) -> JsonObject:
    """Return the object for the XML `text`. Repeated elements become an array, and every scalar is a string."""
    if any(markup in text for markup in ("xmlns", "<!")):  # ElementTree discards what their properties contain.
        raise EvaluationError("`text` has a namespace, a comment or a CDATA section")
    root, document = parse_xml(_EMPTY_ELEMENT_START.sub(rf"\1{_EMPTY_STRING_MARKER}", text)), {}
    if declaration := _DECLARATION_PATTERN.match(text):
        document["?xml"] = {f"@{name}": value for name, value in _DECLARATION_ATTRIBUTE_PATTERN.findall(declaration[1])}
    return document | {root.tag: _convert_element(root)}


def _convert_element(element: Element) -> Json:
    texts = list_text_nodes(element)
    if not element.attrib and len(element) == 0:
        return texts[0].removeprefix(_EMPTY_STRING_MARKER) if texts else None
    groups: dict[str, list[Json]] = {f"@{name}": [value] for name, value in element.items()}
    if texts:
        groups["#text"] = texts
    for child in element:
        groups.setdefault(child.tag, []).append(_convert_element(child))
    return {name: values[0] if len(values) == 1 else values for name, values in groups.items()}
