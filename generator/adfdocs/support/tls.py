"""The TLS configuration of every HTTPS request: Azure sign-in, the crawl and pull request comments."""

import os
import ssl
from pathlib import Path
from typing import Any, NamedTuple, override
from urllib.parse import urlsplit

import certifi
import requests
from requests.adapters import DEFAULT_POOLSIZE, HTTPAdapter
from urllib3.util import Retry, create_urllib3_context

from adfdocs.model.errors import AdfdocsError

CA_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")  # In order of precedence.
CERTIFICATE_ERROR_PREFIX = "Could not verify the TLS certificate of"

# The X509_V_ERR_* codes that no CA bundle can fix: not yet valid, expired, host name mismatch, IP address mismatch.
_NON_TRUST_VERIFY_CODES = frozenset((9, 10, 62, 64))


class CertificateError(AdfdocsError):
    """A server's certificate failed verification. It is not a `RequestException`, so no client retries it."""


class CaBundle(NamedTuple):
    """The user's additional CA certificates: a PEM file or a hashed directory."""

    variable: str  # The environment variable that contains `path`.
    path: str


def get_ca_bundle() -> CaBundle | None:
    """Return the bundle in the first of `CA_BUNDLE_VARIABLES` that is set."""
    for variable in CA_BUNDLE_VARIABLES:
        if path := os.environ.get(variable):
            return CaBundle(variable, path)
    return None


def create_tls_context(bundle: CaBundle | None) -> ssl.SSLContext:
    """Return a client context that trusts the operating system's roots, certifi's roots and `bundle`.

    The certificate chain and the host name are always verified. With a `bundle`, `VERIFY_X509_STRICT` is off,
    because it rejects the root certificates of some TLS-inspecting proxies, whose Basic Constraints extension is
    not marked critical.
    """
    context = create_urllib3_context()
    context.load_default_certs()
    # `SSL_CERT_FILE` makes `load_default_certs` skip OpenSSL's default file.
    default_file = ssl.get_default_verify_paths().openssl_cafile
    if os.environ.get("SSL_CERT_FILE") and Path(default_file).is_file():
        context.load_verify_locations(default_file)
    # The system's roots can be incomplete: Python does not read the macOS keychain, and Windows fetches on demand.
    context.load_verify_locations(certifi.where())
    if bundle:
        _load_ca_bundle(context, bundle)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _load_ca_bundle(context: ssl.SSLContext, bundle: CaBundle) -> None:
    try:
        if Path(bundle.path).is_dir():
            context.load_verify_locations(capath=bundle.path)
        else:
            context.load_verify_locations(cafile=bundle.path)
    except OSError as error:
        raise AdfdocsError(
            f"{bundle.variable} must be the path of a PEM file of CA certificates; "
            f"could not load {bundle.path}: {error.strerror}."
        ) from error


def create_session(pool_size: int = DEFAULT_POOLSIZE, retry: Retry | int = 0) -> requests.Session:
    """Return a session that uses `create_tls_context` and raises `CertificateError` if verification fails.

    It keeps up to `pool_size` connections per host, and retries failed requests according to `retry`.
    """
    session = requests.Session()
    adapter = _TlsAdapter(pool_size, retry)
    session.mount("https://", adapter)
    session.mount("http://", adapter)
    session.auth = lambda request: request  # Otherwise an entry in ~/.netrc would replace the Authorization header.
    return session


class _TlsAdapter(HTTPAdapter):
    """An adapter that uses one TLS context for all connections, whatever the `verify` argument of a request."""

    def __init__(self, pool_size: int, retry: Retry | int) -> None:
        self._bundle = get_ca_bundle()
        self._context = create_tls_context(self._bundle)
        super().__init__(pool_maxsize=pool_size, max_retries=retry)

    @override
    def build_connection_pool_key_attributes(
        self, request: requests.PreparedRequest, verify: Any, cert: Any = None
    ) -> tuple[Any, Any]:
        host_parameters, pool_options = super().build_connection_pool_key_attributes(request, True, cert)
        if host_parameters["scheme"] == "https":
            return host_parameters, {**pool_options, "ssl_context": self._context}
        return host_parameters, pool_options

    @override
    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        """Do nothing. The base method would reload a CA file into the shared context for every connection."""

    @override
    def proxy_manager_for(self, proxy: str, **proxy_kwargs: Any) -> Any:
        if proxy.lower().startswith("https://"):
            proxy_kwargs["proxy_ssl_context"] = self._context
        return super().proxy_manager_for(proxy, **proxy_kwargs)

    @override
    def send(self, request: requests.PreparedRequest, *args: Any, **kwargs: Any) -> requests.Response:
        try:
            return super().send(request, *args, **kwargs)
        except requests.ConnectionError as error:
            verification_error = _find_verification_error(error)
            if verification_error is None:
                raise
            is_proxy_error = isinstance(error, requests.exceptions.ProxyError)
            server = "the proxy" if is_proxy_error else str(urlsplit(request.url or "").hostname)
            raise CertificateError(_format_verification_error(verification_error, server, self._bundle)) from error


def _find_verification_error(error: BaseException) -> ssl.SSLCertVerificationError | None:
    """Return the verification error that requests and urllib3 have wrapped in `error`, if there is one."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return error
    for cause in (*error.args, error.__cause__):
        if isinstance(cause, BaseException) and (verification_error := _find_verification_error(cause)):
            return verification_error
    return None


def _format_verification_error(error: ssl.SSLCertVerificationError, server: str, bundle: CaBundle | None) -> str:
    """Return a message with OpenSSL's reason for rejecting the certificate of `server`, and a hint if one applies."""
    message = f"{CERTIFICATE_ERROR_PREFIX} {server}: {error.verify_message.rstrip('.')}."
    if error.verify_code in _NON_TRUST_VERIFY_CODES:
        return message
    if bundle:
        return f"{message} Check that {bundle.path} ({bundle.variable}) contains the root certificate of its issuer."
    return f"{message} Behind a TLS-inspecting proxy, set REQUESTS_CA_BUNDLE to a PEM file with its root certificate."
