import ssl
import subprocess
from contextlib import suppress

import pytest
from cryptography import x509

from forestay.install.pki import Authority, IdentityFiles, write_private


def handshake(folder, trusted, server, client, host):
    """A mutual TLS handshake in memory, under Python 3.13's default checks. Returns the client's subject."""
    contexts = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for context, identity in zip(contexts, (server, client), strict=True):
        context.verify_mode = ssl.CERT_REQUIRED
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.load_verify_locations(cadata=trusted.certificate.decode())
        context.load_cert_chain(*identity.write(folder, "identity"))
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    serving = contexts[0].wrap_bio(up, down, server_side=True)
    calling = contexts[1].wrap_bio(down, up, server_hostname=host)
    for side in (calling, serving, calling, serving):
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return [part for [part] in serving.getpeercert()["subject"]]


@pytest.mark.parametrize("host", ["forestay.forestay-system.svc", "127.0.0.1"])
def test_certificates_pass_strict_checks(tmp_path, host):
    authority = Authority.create("test")
    server = authority.issue("server", hosts=["forestay.forestay-system.svc", "127.0.0.1"])
    subject = handshake(tmp_path, authority, server, authority.issue("ann", groups=["a", "b"]), host)
    assert subject == [("organizationName", "a"), ("organizationName", "b"), ("commonName", "ann")]


def test_another_host_or_authority_is_refused(tmp_path):
    authority, namesake = Authority.create("test"), Authority.create("test")
    server = authority.issue("server", hosts=["localhost"])
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        handshake(tmp_path, authority, server, authority.issue("ann"), "elsewhere")
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(tmp_path, authority, server, namesake.issue("ann"), "localhost")


def test_an_authority_read_from_files_still_signs(tmp_path):
    original = Authority.create("test")
    issued = Authority.read(original.write(tmp_path, "ca")).issue("ann")
    signer = x509.load_pem_x509_certificate(original.certificate)
    x509.load_pem_x509_certificate(issued.certificate).verify_directly_issued_by(signer)


def test_keys_stay_private(tmp_path):
    authority = Authority.create("test")
    assert authority.write(tmp_path, "ca").key.stat().st_mode & 0o777 == 0o600
    assert "PRIVATE" not in repr(authority)
    (tmp_path / "open").touch(0o644)
    write_private(tmp_path / "open", b"key")
    assert (tmp_path / "open").stat().st_mode & 0o777 == 0o600


def test_kubeadms_authority_can_issue_too(tools, tmp_path):
    """Its key is RSA, and its identifier is whatever Go's library made of it."""
    options = [f"--cert-dir={tmp_path}", "--kubernetes-version=1.34.0"]
    subprocess.run([tools / "kubeadm", "init", "phase", "certs", "ca", *options], check=True)
    theirs = Authority.read(IdentityFiles.at(tmp_path, "ca"))
    server, client = theirs.issue("server", hosts=["localhost"]), theirs.issue("admin")
    assert handshake(tmp_path, theirs, server, client, "localhost") == [("commonName", "admin")]


def test_a_certificate_names_its_issuer_by_the_identifier_that_the_issuer_states(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            x509.SubjectKeyIdentifier, "from_public_key", lambda _: x509.SubjectKeyIdentifier(b"own")
        )
        authority = Authority.create("other")
    issued = x509.load_pem_x509_certificate(authority.issue("admin").certificate)
    assert (
        issued.extensions.get_extension_for_class(x509.AuthorityKeyIdentifier).value.key_identifier == b"own"
    )
