"""Parsing and normalisation of hosts, accounts, URLs and connection strings."""

import re
from typing import NamedTuple

from adfdocs.lineage.stores.connectors import Connector
from adfdocs.model.placeholders import has_placeholders

_KEY_VALUE_PATTERN = re.compile(r"""\s*([^=;]+?)\s*=\s*("[^"]*"|'[^']*'|\{[^}]*\}|[^;]*)[^;]*(?:;|$)""")
_URL_PATTERN = re.compile(
    r"(?:(?P<scheme>[\w:+.-]+)://)?(?:(?P<user>[^/?#]*)@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)(?P<query>.*)", re.S
)
_ORACLE_DESCRIPTOR_PATTERN = re.compile(r"\(\s*(host|port|service_name|sid)\s*=\s*([^()\s]+)\s*\)", re.IGNORECASE)
_SYNAPSE_HOST_PATTERN = re.compile(r"\.sql\.azuresynapse\.")
_PUBLIC_MANAGED_INSTANCE_PATTERN = re.compile(r"[^.]+\.public\.[^.]+\.database\.")
# Every endpoint of these providers reaches the same buckets.
_GLOBAL_BUCKET_HOST_SUFFIXES = (".amazonaws.com", ".googleapis.com")
# The address of these technologies is the account name, which is the first label of the host name.
_ACCOUNT_TECHNOLOGIES = frozenset(("azure_storage", "azure_table", "azure_files", "azure_data_lake", "cosmos"))
# These hosts refer to the client's machine or tenant, so they identify no store.
_RELATIVE_HOSTS = frozenset(
    (".", "(local)", "(localdb)", "localhost", "127.0.0.1", "login.salesforce.com", "test.salesforce.com")
)


class Url(NamedTuple):
    scheme: str
    user: str  # For abfss and wasbs, the container.
    host: str
    path: str
    query: str


def split_url(text: str) -> Url:
    """Split `text` into its parts. Unlike `urlsplit`, accept placeholders, a missing scheme and `jdbc:` prefixes."""
    match = _URL_PATTERN.match(text.strip())
    assert match is not None
    scheme = (match["scheme"] or "").lower()
    return Url(scheme, match["user"] or "", match["host"].lower(), match["path"], match["query"].lstrip("?"))


def parse_connection_string(text: str) -> dict[str, str]:
    """Return the values in `text`, which is `key=value;` pairs or a URL, by lower-case key."""
    if re.match(r"\s*[\w:+.-]+://", text):
        url_text, _, options_text = text.partition(";")
        url = split_url(url_text)
        options = parse_connection_string(f"{url.query.replace('&', ';')};{options_text}")
        return {"host": url.host.partition(",")[0], "database": url.path.strip("/"), **options}
    matches = (_KEY_VALUE_PATTERN.match(text, separator.end()) for separator in re.finditer(r"^|;", text))
    return {match[1].lower(): match[2].strip().strip("\"'{}") for match in matches if match}


def parse_oracle_server(server: str) -> dict[str, str]:
    """Return the host, port and service in `server`, which is a connect descriptor or an Easy Connect string."""
    if "(" in server:
        return {key.lower(): value for key, value in reversed(_ORACLE_DESCRIPTOR_PATTERN.findall(server))}
    url = split_url(server.lstrip("/"))
    return {"host": url.host, "service_name": re.split("[:/]", url.path.strip("/"))[0]}


def normalise_address(connector: Connector, raw_address: str, port: str = "") -> str:
    """Return the canonical form of `raw_address`, or an empty string if it identifies no store.

    A port in `raw_address` overrides `port`. The default port of `connector` is omitted.
    """
    raw_address = raw_address.strip()
    technology = connector.technology
    if technology in ("file", "azure_files") and not raw_address.lower().startswith("http"):
        host, _, share = raw_address.replace("\\", "/").strip("/").lower().partition("/")
        if technology == "azure_files":
            host = host.partition(".")[0]
        is_local = host.endswith(":") or host in _RELATIVE_HOSTS
        return "" if is_local else f"{host}/{share}".rstrip("/")
    host = split_url(re.sub(r"(?i)^(tcp|np|lpc):(?!//)", "", raw_address)).host
    if technology in _ACCOUNT_TECHNOLOGIES:
        return re.split("[.:]", host)[0]
    if port_match := re.search(r"\s*[,:]\s*(\d+)$", host):
        host, port = host[: port_match.start()], port_match[1]
    if host.partition("\\")[0] in _RELATIVE_HOSTS:
        return ""
    host = host.rstrip(".").replace(".privatelink.", ".")
    if technology == "snowflake":
        return re.sub(r"\.snowflakecomputing\.\w+$", "", host).removesuffix(".privatelink")
    if technology == "dataverse":
        host = host.replace(".api.crm", ".crm")
    if _PUBLIC_MANAGED_INSTANCE_PATTERN.match(host):  # Its public endpoint, on port 3342, reaches the same instance.
        return host.replace(".public.", ".", 1)
    default_ports = (connector.default_port,) if connector.default_port else (80, 443)
    port = port.strip().lstrip("0")
    return f"{host}:{port}" if host and port and port not in map(str, default_ports) else host


def get_bucket_address(connector: Connector, service_url: str) -> str:
    """Return the address of the S3 or GCS endpoint `service_url`; empty if its bucket names are globally unique."""
    is_global = split_url(service_url).host.partition(":")[0].endswith(_GLOBAL_BUCKET_HOST_SUFFIXES)
    return "" if is_global or has_placeholders(service_url) else normalise_address(connector, service_url)


def is_synapse_host(host: str) -> bool:
    return _SYNAPSE_HOST_PATTERN.search(host) is not None
