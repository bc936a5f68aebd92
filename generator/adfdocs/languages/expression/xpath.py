"""The `xpath` function, for the subset of XPath 1.0 that the patterns below define. Any other query is unknown.

`ElementTree.findall` is unsuitable: it returns no elements, and no error, for much of the syntax that it lacks.
"""

import operator
import re
from copy import copy
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from adfdocs.languages.expression.xml_values import list_text_nodes, parse_xml
from adfdocs.model.errors import EvaluationError
from adfdocs.model.json import Json

_NAME = r"[^\W\d][\w.-]*+"
_NUMBER = r"-?(?:\d++(?:\.\d*+)?|\.\d++)"
_PREDICATE = r"""\[(?:[^\[\]'"]|'[^']*+'|"[^"]*+")*+\]"""
_STEP_PATTERN = re.compile(rf"(//?)({_NAME}|\*)(?!\()((?:{_PREDICATE})*+)")
_PATH_PATTERN = re.compile(rf"(?P<steps>(?:{_STEP_PATTERN.pattern})++)(?:/(?P<leaf>text\(\)|@{_NAME}))?")
_QUERY_PATTERN = re.compile(r"(?P<function>string|count|sum)\((?P<paths>.*)\)", re.S)
_UNION_OPERATOR = re.compile(r"\|(?=\s*/)")
_CONDITION_PATTERN = re.compile(
    rf"(?P<operand>(?:text|name|local-name)\(\)|@?{_NAME}|\.)"
    rf"""(?:\s*(?P<operator>[!<>]?=|[<>])\s*(?P<literal>'[^']*'|"[^"]*"|{_NUMBER}))?"""
)
_COMPARISONS = frozendict(
    {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
)


class _Selection(NamedTuple):
    element: Element
    leaf: str  # `text()` or `@name`; empty if the element itself is selected.


def evaluate_xpath(text: str, query: str) -> Json:
    """Return the result of `query` on the XML `text`. A selected element is returned as XML text."""
    call = _QUERY_PATTERN.fullmatch(query.strip())
    document = Element("document")
    document.append(parse_xml(text))
    indexes = {element: index for index, element in enumerate(document.iter())}
    paths = _UNION_OPERATOR.split(call["paths"] if call else query)
    selections = sorted(
        {*_select_path(document, path.strip()) for path in paths},
        key=lambda selection: (indexes[selection.element], selection.leaf),
    )
    if not call:
        if any(leaf.startswith("@") for _, leaf in selections):
            raise EvaluationError("an attribute is supported only as the argument of `string`, `count` or `sum`")
        return [
            *(_get_values(element, leaf) if leaf else [_serialize_element(element)]) for element, leaf in selections
        ]
    values = [*_get_values(element, leaf or ".") for element, leaf in selections]
    if call["function"] == "string":
        return values[0] if values else ""
    if call["function"] == "count":
        return len(values)
    if not all(map(_is_number, values)):
        raise EvaluationError("an operand of `sum` is not a number")
    return sum(map(float, values))


def _select_path(document: Element, path: str) -> list[_Selection]:
    path_match = _PATH_PATTERN.fullmatch(path)
    if not path_match:
        raise EvaluationError(f"unsupported XPath path {path!r}")
    elements = [document]
    for separator, name, predicates in _STEP_PATTERN.findall(path_match["steps"]):
        parents = {*element.iter() for element in elements} if separator == "//" else elements
        sibling_groups = [[child for child in parent if name in ("*", child.tag)] for parent in parents]
        for predicate in re.findall(_PREDICATE, predicates):
            sibling_groups = [_filter_elements(siblings, predicate[1:-1].strip()) for siblings in sibling_groups]
        elements = [*siblings for siblings in sibling_groups]
    return [_Selection(element, path_match["leaf"] or "") for element in elements]


def _filter_elements(siblings: list[Element], predicate: str) -> list[Element]:
    """Return the `siblings` that satisfy `predicate`: a position, `last()`, an operand or a comparison."""
    if predicate == "last()":
        return siblings[-1:]
    if predicate.isdecimal():
        return siblings[int(predicate) - 1 : int(predicate)]
    condition = _CONDITION_PATTERN.fullmatch(predicate)
    if not condition:
        raise EvaluationError(f"unsupported XPath predicate {predicate!r}")
    operand, symbol, literal = condition.groups()
    return [
        element
        for element in siblings
        if any(not symbol or _compare_value(value, symbol, literal) for value in _get_values(element, operand))
    ]


def _compare_value(value: str, symbol: str, literal: str) -> bool:
    """Compare as strings if `literal` is quoted and `symbol` is `=` or `!=`, and otherwise as numbers."""
    is_quoted = literal[0] in "'\""
    literal = literal[1:-1] if is_quoted else literal
    if is_quoted and symbol in ("=", "!="):
        return bool(_COMPARISONS[symbol](value, literal))
    return bool(_COMPARISONS[symbol](*(float(text if _is_number(text) else "nan") for text in (value, literal))))


def _is_number(text: str) -> bool:
    return re.fullmatch(_NUMBER, text.strip()) is not None


def _get_values(element: Element, operand: str) -> list[str]:
    """Return the string value of each node that `operand` selects from `element`."""
    if operand == "name()" and element.tag.startswith("{"):
        raise EvaluationError("`name()` depends on a namespace prefix, which ElementTree discards")
    if operand in ("name()", "local-name()"):
        return [element.tag.rpartition("}")[2]]
    if operand == "text()":
        return list_text_nodes(element)
    if operand.startswith("@"):
        return [value for name, value in element.items() if name == operand[1:]]
    nodes = [element] if operand == "." else [child for child in element if child.tag == operand]
    return ["".join(filter(str.strip, node.itertext())) for node in nodes]


def _serialize_element(element: Element) -> str:
    element = copy(element)
    element.tail = None
    return tostring(element, "unicode")
