import select
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography import x509

from adfdocs.model.errors import AdfdocsError
from adfdocs.support import tls
from adfdocs.support.tls import CA_BUNDLE_VARIABLES, CertificateError, create_session
from tests.helpers.certificates import CertificateAuthority


class _RequestHandler(BaseHTTPRequestHandler):
    """Responds to GET with 204, and acts as a proxy to loopback ports for CONNECT."""

    def do_GET(self):
        self.send_response(204)
        self.end_headers()

    def do_CONNECT(self):
        port = int(self.path.rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port)) as upstream, suppress(OSError):
            self.server.tunnel_count += 1
            self.send_response(200)
            self.end_headers()
            peers = {self.connection: upstream, upstream: self.connection}
            while readable := select.select(list(peers), [], [], 10)[0]:
                if not (data := readable[0].recv(65536)):
                    return
                peers[readable[0]].sendall(data)

    def log_message(self, *arguments):
        pass


@contextmanager
def run_server(tls_context):
    with ThreadingHTTPServer(("127.0.0.1", 0), _RequestHandler) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{server.server_port}"
        server.tunnel_count = 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def get_status(tls_context, **request_options):
    """Return the status of a GET request to a new loopback server that uses `tls_context`."""
    with run_server(tls_context) as server, create_session() as session:
        return session.get(server.url, timeout=30, **request_options).status_code


def get_certificate_error(tls_context, **request_options):
    with pytest.raises(CertificateError) as exc_info:
        get_status(tls_context, **request_options)
    return str(exc_info.value)


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in CA_BUNDLE_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def proxy_authority(tmp_path, monkeypatch, clean_environment):
    """A root with non-critical Basic Constraints, which REQUESTS_CA_BUNDLE points to."""
    authority = CertificateAuthority(tmp_path, has_critical_constraints=False)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(authority.root_file))
    return authority


def install_system_root(monkeypatch, authority):
    monkeypatch.setattr(
        ssl.SSLContext, "load_default_certs", lambda context: context.load_verify_locations(authority.root_file)
    )


@pytest.mark.parametrize("variable", CA_BUNDLE_VARIABLES)
def test_bundle_root_with_non_critical_constraints_is_trusted(proxy_authority, monkeypatch, variable):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    monkeypatch.setenv(variable, str(proxy_authority.root_file))
    assert get_status(proxy_authority.create_server_context()) == 204


def test_strict_verification_applies_without_bundle(proxy_authority, monkeypatch):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    install_system_root(monkeypatch, proxy_authority)
    message = get_certificate_error(proxy_authority.create_server_context())
    assert "Basic Constraints of CA cert not marked critical" in message
    assert "set REQUESTS_CA_BUNDLE" in message


@pytest.mark.parametrize("has_bundle", [False, True])
def test_system_and_certifi_roots_are_trusted(proxy_authority, monkeypatch, tmp_path, has_bundle):
    if not has_bundle:
        monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    system_authority, public_authority = CertificateAuthority(tmp_path), CertificateAuthority(tmp_path)
    install_system_root(monkeypatch, system_authority)
    monkeypatch.setattr(tls.certifi, "where", lambda: str(public_authority.root_file))
    assert get_status(system_authority.create_server_context()) == 204
    assert get_status(public_authority.create_server_context()) == 204


def test_ssl_cert_file_does_not_replace_default_file(proxy_authority, monkeypatch, tmp_path):
    system_authority = CertificateAuthority(tmp_path)
    default_paths = ssl.get_default_verify_paths()._replace(openssl_cafile=str(system_authority.root_file))
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: default_paths)
    monkeypatch.setenv("SSL_CERT_FILE", str(proxy_authority.root_file))
    assert get_status(system_authority.create_server_context()) == 204


@pytest.mark.parametrize("verify", [True, False])
def test_unknown_issuer_error_names_current_bundle(proxy_authority, tmp_path, verify):
    message = get_certificate_error(CertificateAuthority(tmp_path).create_server_context(), verify=verify)
    assert "127.0.0.1: unable to get local issuer certificate" in message
    assert f"{proxy_authority.root_file} (REQUESTS_CA_BUNDLE)" in message
    assert "set REQUESTS_CA_BUNDLE" not in message


@pytest.mark.parametrize(
    ("certificate_options", "expected_reason"),
    [
        ({"subject_name": x509.DNSName("other.invalid")}, "IP address mismatch"),
        ({"valid_day_count": -1}, "certificate has expired"),
    ],
)
def test_host_name_and_expiry_are_verified_with_bundle(proxy_authority, certificate_options, expected_reason):
    message = get_certificate_error(proxy_authority.create_server_context(**certificate_options))
    assert expected_reason in message
    assert "REQUESTS_CA_BUNDLE" not in message


@pytest.mark.parametrize("is_https_proxy", [False, True])
def test_context_applies_through_proxy(proxy_authority, tmp_path, is_https_proxy):
    with run_server(proxy_authority.create_server_context() if is_https_proxy else None) as proxy:
        options = {"proxies": {"https": proxy.url}}
        assert get_status(proxy_authority.create_server_context(), **options) == 204
        untrusted_context = CertificateAuthority(tmp_path).create_server_context()
        assert "certificate of 127.0.0.1" in get_certificate_error(untrusted_context, **options)
    assert proxy.tunnel_count == 2


def test_untrusted_https_proxy_error_names_proxy(proxy_authority, tmp_path):
    with run_server(CertificateAuthority(tmp_path).create_server_context()) as proxy:
        message = get_certificate_error(proxy_authority.create_server_context(), proxies={"https": proxy.url})
    assert "certificate of the proxy" in message


@pytest.mark.parametrize("content", [None, "", "not a certificate"])
def test_invalid_bundle_error_names_variable_and_path(monkeypatch, tmp_path, content):
    if content is not None:
        (tmp_path / "bundle.pem").write_text(content)
    monkeypatch.setenv("CURL_CA_BUNDLE", str(tmp_path / "bundle.pem"))
    with pytest.raises(AdfdocsError, match=r"CURL_CA_BUNDLE must be .*bundle\.pem"):
        create_session()


def test_first_bundle_variable_takes_precedence(proxy_authority, monkeypatch, tmp_path):
    monkeypatch.setenv("CURL_CA_BUNDLE", str(tmp_path / "missing.pem"))
    assert get_status(proxy_authority.create_server_context()) == 204
