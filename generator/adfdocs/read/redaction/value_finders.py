"""Span finders for values whose kind is known from their JSON path or their declared type."""

import re

from adfdocs.model.placeholders import has_placeholders
from adfdocs.read.redaction.assignments import get_scheme_length
from adfdocs.read.redaction.names import NameCategory, classify_name, create_word_set, is_credential
from adfdocs.read.redaction.patterns import find_credentials
from adfdocs.read.redaction.spans import UNKNOWN_VALUE_MARKER, Span

_CONNECTION_SETTING = re.compile(
    r"""(?:\s*+([A-Za-z][\w .-]{0,60}?)\s*=\s*)?
    ((?:"(?:[^"]|"")*+"|'(?:[^']|'')*+')(?=\s*(?:;|$))|\{(?:[^{}]|\}\})*+\}(?=\s*(?:;|$))|[^;]*)""",
    re.X,
)
_QUERY_PARAMETER = re.compile(r"[?&;](?:([\w.$-]{1,60})=)?([^&;\n]*)")
_URL_SCHEME = re.compile(r"\s*[a-zA-Z][\w+:.-]{0,40}://")
_HARMLESS_KEYS = create_word_set(
    """
    accesskeyid account accountendpoint accountidentifier accountname additionalprojects addr address allowedgroups
    apiversion app applicationintent artifactid authentication authenticator authmech authsource blobendpoint bucket
    catalog characterset charset clientid cluster companyid connection connectionproperties connectretryinterval
    containeruri currentschema databasename dataset datasource dbcname dbname dbq defaultendpointsprotocol defaultschema
    domain driver dsn email encoding encrypt encryptionclient endpointsuffix failoverpartner fileendpoint fileshare
    filesystem hostkeyfingerprint hostname hostnameincertificate httppath initialcatalog instance integratedsecurity
    jobscontainer language logongroup messageserverservice multipleactiveresultsets multisubnetfailover networkaddress
    newclusterlogdestination newclusternumofworker office365tenantid organizationid organizationname packagecollection
    persistsecurityinfo pooling portnumber project projectid replicaset resource retrywrites role rootfolder sasuri
    searchpath securitylevel sellerid servername servernode service servicename share sid ssl sslmode subdomain system
    systemnumber tableendpoint tdmstportnumber tenant tenantid timetolive timezone tls trustedconnection
    trustservercertificate uid userid warehouse workspace workspaceid
    """
)


def is_harmless_key(key: str) -> bool:
    """Return whether `key`, a linked service property or a connection string key, is known to contain no credential."""
    return classify_name(key) is NameCategory.HARMLESS or re.sub(r"[^a-z0-9]", "", key.lower()) in _HARMLESS_KEYS


def find_credential_spans(text: str) -> list[Span]:
    """Return all of `text` except an authentication scheme and the quotes of a data flow argument."""
    if text.startswith("$$COLUMN:"):
        return []
    if UNKNOWN_VALUE_MARKER in text:
        return [Span(line.start() + get_scheme_length(line[0]), line.end()) for line in re.finditer(r"[^\n]+", text)]
    is_quoted = len(text) > 2 and text[0] == text[-1] == "'"
    return [Span(1, len(text) - 1) if is_quoted else Span(get_scheme_length(text), len(text))]


def find_unknown_value_spans(text: str) -> list[Span]:
    """Return all of `text`, of which only the recognized credentials are reported as secrets."""
    return [Span(0, len(text), is_secret=False), *find_credentials(text)]


def is_connection_string_or_url(text: str) -> bool:
    """Return whether `text` is a URL, or a connection string with several keys, at least one of them harmless."""
    keys = [match[1] for match in _CONNECTION_SETTING.finditer(text[:2000]) if match[1]]
    return bool(_URL_SCHEME.match(text)) or (len(keys) > 1 and any(map(is_harmless_key, keys)))


def find_secure_value_spans(text: str) -> list[Span]:
    """Return the spans to mask in `text`, a value of a secure type.

    A connection string or a storage URL keeps its address, and any other URL keeps its host.
    """
    url = re.match(r"https?://([^/?]*)/?", text, re.I)
    if url and ".core." not in url[1]:
        return [Span(url.end(), len(text), is_secret=False), *find_credentials(text)]
    return find_connection_string_spans(text) if is_connection_string_or_url(text) else find_credential_spans(text)


def find_address_spans(text: str) -> list[Span]:
    """Return the credentials in `text` and, if it is a URL, each query parameter that is not known to be harmless."""
    spans = find_credentials(text)
    if _URL_SCHEME.match(text) or ("?" in text and has_placeholders(text)):
        spans += [*_find_setting_spans(match) for match in _QUERY_PARAMETER.finditer(text)]
    return spans


def find_connection_string_spans(text: str) -> list[Span]:
    """Return the credentials in the connection string `text`, and each value that is not known to be harmless."""
    if _URL_SCHEME.match(text):
        return find_address_spans(text)
    return [*_find_setting_spans(match) for match in _CONNECTION_SETTING.finditer(text)] + find_credentials(text)


def _find_setting_spans(setting: re.Match[str]) -> list[Span]:
    """Return the span of the value in `setting`, a match of a key and a value, unless it is harmless."""
    key, value = setting[1] or "", setting[2]
    if not value.strip() or is_harmless_key(key):
        return []
    if key and classify_name(key) is not NameCategory.CREDENTIAL and _is_flag_or_small_number(value):
        return []
    return [Span(*setting.span(2), is_secret=is_credential(key, value) or key.lower() == "sig")]


def _is_flag_or_small_number(value: str) -> bool:
    return re.fullmatch(r"true|false|yes|no|\d{1,4}", value.strip(), re.I) is not None
