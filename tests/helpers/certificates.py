"""A certificate authority for loopback TLS servers."""

import datetime
import ipaddress
import ssl
import uuid

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

LOOPBACK_ADDRESS = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))


class CertificateAuthority:
    """A root certificate, written to `root_file` in `directory`.

    With `has_critical_constraints=False`, its Basic Constraints extension is not marked critical, like that of some
    TLS-inspecting proxies. That is its only violation of `VERIFY_X509_STRICT`.
    """

    def __init__(self, directory, has_critical_constraints=True):
        self._directory = directory
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _create_name(f"Test root {uuid.uuid4().hex}")
        key_usage = x509.KeyUsage(
            digital_signature=False,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            key_cert_sign=True,
            crl_sign=True,
            encipher_only=False,
            decipher_only=False,
        )
        certificate = (
            self._create_builder(self._name, self._key, valid_day_count=1)
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), has_critical_constraints)
            .add_extension(key_usage, True)
            .sign(self._key, hashes.SHA256())
        )
        self.root_file = self._write_file(certificate.public_bytes(serialization.Encoding.PEM))

    def create_server_context(self, subject_name=LOOPBACK_ADDRESS, valid_day_count=1):
        """Return a server context with a certificate for `subject_name`, expired if `valid_day_count` is negative."""
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = (
            self._create_builder(_create_name("Test server"), key, valid_day_count)
            .add_extension(x509.SubjectAlternativeName([subject_name]), False)
            .sign(self._key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        private_key = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._write_file(certificate.public_bytes(pem) + private_key))
        return context

    def _create_builder(self, subject, key, valid_day_count):
        now = datetime.datetime.now(datetime.UTC)
        validity = now - datetime.timedelta(days=7), now + datetime.timedelta(days=valid_day_count)
        return (
            x509.CertificateBuilder(self._name, subject, key.public_key(), x509.random_serial_number(), *validity)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False)
        )

    def _write_file(self, content):
        file = self._directory / f"{uuid.uuid4().hex}.pem"
        file.write_bytes(content)
        return file


def _create_name(common_name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])
