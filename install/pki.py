"""Certificate authorities and the certificates that they sign.

Keys are P-256, whose handshakes are cheap. Certificates carry every extension that strict
X.509 verification, the default from Python 3.13, asks for.
"""

import ipaddress
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from forestay.kube.certificates import from_pem, readable

_LIFETIME = timedelta(days=3650)
_CLOCK_SKEW = timedelta(hours=1)

_Signer = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey


class IdentityFiles(NamedTuple):
    certificate: Path
    key: Path

    @classmethod
    def at(cls, directory: Path, name: str) -> Self:
        return cls(directory / f"{name}.crt", directory / f"{name}.key")


@dataclass(frozen=True)
class Identity:
    """A certificate and its private key, both in PEM."""

    certificate: bytes
    key: bytes = field(repr=False)

    @classmethod
    def read(cls, files: IdentityFiles) -> Self:
        return cls(files.certificate.read_bytes(), files.key.read_bytes())

    def write(self, directory: Path, name: str) -> IdentityFiles:
        files = IdentityFiles.at(directory, name)
        files.certificate.write_bytes(self.certificate)
        write_private(files.key, self.key)
        return files


class Authority(Identity):
    @classmethod
    def create(cls, name: str, lifetime: timedelta = _LIFETIME) -> Self:
        key = ec.generate_private_key(ec.SECP256R1())
        subject = _subject(name, ())
        return cls(_sign(_draft(subject, key, lifetime, is_authority=True), subject, key), _encode(key))

    def issue(
        self,
        name: str,
        *,
        groups: Sequence[str] = (),
        hosts: Sequence[str] = (),
        lifetime: timedelta = _LIFETIME,
    ) -> Identity:
        """A client certificate for the Kubernetes user `name`. With `hosts` it can also serve them."""
        key = ec.generate_private_key(ec.SECP256R1())
        draft = _draft(_subject(name, groups), key, lifetime, is_authority=False)
        purposes = [ExtendedKeyUsageOID.CLIENT_AUTH]
        if hosts:
            purposes.append(ExtendedKeyUsageOID.SERVER_AUTH)
            draft = draft.add_extension(x509.SubjectAlternativeName(map(_host, hosts)), critical=False)
        draft = draft.add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        signer = serialization.load_pem_private_key(self.key, None)
        if not isinstance(signer, _Signer):
            raise ValueError("the authority's key must be an elliptic-curve or RSA key")
        issuer = x509.load_pem_x509_certificate(self.certificate)
        # Others derive a key's identifier in other ways, and OpenSSL finds an issuer only by its own.
        stated = (each.value for each in issuer.extensions)
        identifier = next((each for each in stated if isinstance(each, x509.SubjectKeyIdentifier)), None)
        return Identity(_sign(draft, issuer.subject, signer, identifier), _encode(key))


def expiry(certificate: bytes) -> datetime:
    return readable(from_pem(certificate)[0]).not_valid_after_utc


def renewal_time(certificate: bytes) -> datetime:
    """After two thirds of its life."""
    issued = x509.load_pem_x509_certificate(certificate).not_valid_before_utc + _CLOCK_SKEW
    return issued + (expiry(certificate) - issued) * 2 / 3


def new_key() -> bytes:
    return _encode(ec.generate_private_key(ec.SECP256R1()))


def write_private(path: Path, data: bytes) -> None:
    """Write a file that only its owner can read, from its first byte on."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(data)


def _subject(name: str, groups: Sequence[str]) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, lifetime: timedelta, *, is_authority: bool
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + lifetime)
        .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _sign(
    draft: x509.CertificateBuilder,
    issuer: x509.Name,
    signer: _Signer,
    identifier: x509.SubjectKeyIdentifier | None = None,
) -> bytes:
    identifier = identifier or x509.SubjectKeyIdentifier.from_public_key(signer.public_key())
    signer_id = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(identifier)
    draft = draft.issuer_name(issuer).add_extension(signer_id, critical=False)
    return draft.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _encode(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
