"""Finding credentials in SSIS packages."""

import base64
import gzip
import html
import re
import zlib
from itertools import accumulate

from adfdocs.model import limits
from adfdocs.model.definitions import MASK
from adfdocs.read.decoding import decode_text
from adfdocs.read.redaction.names import is_credential
from adfdocs.read.redaction.patterns import can_contain_credentials, find_credentials
from adfdocs.read.redaction.spans import Span
from adfdocs.read.redaction.text import MaskResult, mask_text

_ENTITY_OR_CHARACTER = re.compile(r"&#?\w{1,8};|.", re.S)
_XML_ELEMENT = re.compile(r"<([\w:]++)([^<>]*+)>([^<]++)")
_SSIS_DECLARATION = re.compile(
    r"<(DTS:Variable|DTS:PackageParameter|SSIS:Parameter)\s([^<>]*+)>((?:[^<]|<(?!/?\1[\s>]))*+)"
)
_NAME_ATTRIBUTE = re.compile(r'(?:\s|:|^)(?:Object)?[Nn]ame="([^"]*)"')
_DECLARED_VALUE = re.compile(r'(?:<DTS:VariableValue|Name="(?:Parameter)?Value")[^<>]*+>([^<]++)')
_SENSITIVE_FLAG = re.compile(r'Sensitive="(?:1|True)"|Name="Sensitive">1<', re.I)


def find_package_credentials(text: str) -> list[Span]:
    """Return the credentials in `text`, the XML of an SSIS package, connection manager or parameter file.

    Each span is within one attribute value or text node, so the masked XML stays well-formed.
    """
    spans = [*_find_escaped_credentials(match) for match in re.finditer(r'"([^"<>]++)"|>([^<]++)', text)]
    for element in _XML_ELEMENT.finditer(text):
        tag, attributes, content = element.groups()
        name_match = _NAME_ATTRIBUTE.search(attributes)
        name = name_match[1] if name_match else tag
        if content.strip() and (_SENSITIVE_FLAG.search(attributes) or is_credential(name, content)):
            spans.append(Span(*element.span(3), is_secret='Encrypted="1"' not in attributes))
    for attribute in re.finditer(r'\s([\w:]++)="([^"<>]++)"', text):
        name, value = attribute.groups()
        if is_credential(name, value) and value not in ("True", "False", "0", "1"):
            spans.append(Span(*attribute.span(2)))
    for declaration in _SSIS_DECLARATION.finditer(text):
        name_match = _NAME_ATTRIBUTE.search(declaration[2])
        value_match = _DECLARED_VALUE.search(text, *declaration.span(3))
        if not value_match:
            continue
        if _SENSITIVE_FLAG.search(declaration[0]) or (name_match and is_credential(name_match[1], value_match[1])):
            spans.append(Span(*value_match.span(1), is_secret='Encrypted="1"' not in declaration[0]))
    return spans


def _find_escaped_credentials(match: re.Match[str]) -> list[Span]:
    """Search the attribute value or text node that `match` captured, with its XML entities decoded.

    The offsets of the returned spans refer to the undecoded document.
    """
    start, end = match.span(match.lastindex or 0)
    escaped_text = match.string[start:end]
    if not can_contain_credentials(escaped_text):
        return []
    characters = _ENTITY_OR_CHARACTER.findall(escaped_text)
    offsets = list(accumulate(map(len, characters), initial=start))
    decoded_text = "".join(html.unescape(character)[:1] or " " for character in characters)
    return [Span(offsets[span.start], offsets[span.end], span.is_secret) for span in find_credentials(decoded_text)]


def mask_embedded_package(content: str) -> MaskResult:
    """Mask the credentials in `content`, an SSIS package that ADF Studio may have embedded as gzip in Base64.

    That encoding is reversible, so the package is decoded, masked and encoded again. Content that cannot be
    decoded is masked entirely.
    """
    if not re.fullmatch(r"[A-Za-z\d+/=\s]{16,}", content):
        return mask_text(content, find_package_credentials)
    try:
        data = base64.b64decode(content)
        is_gzip = data.startswith(b"\x1f\x8b")
        if is_gzip:
            data = zlib.decompressobj(wbits=31).decompress(data, limits.MAX_FILE_BYTES)
        text = decode_text(data)
    except ValueError, zlib.error:
        return MaskResult(MASK, [], [])
    result = mask_text(text, find_package_credentials)
    if result.text == text:
        return MaskResult(content, [], [])
    data = gzip.compress(result.text.encode(), mtime=0) if is_gzip else result.text.encode()
    return result._replace(text=base64.b64encode(data).decode())
