"""A Cluster that signs in with a client certificate."""

import base64
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from forestay.delivery.clusters.certificates import Validity
from forestay.install.pki import Authority
from tests.controllers.cluster.test_credentials import account_token
from tests.support.applications import ready

DAY = 24 * 3600


@pytest.mark.parametrize(
    ("life", "left", "is_near"), [(365, 31, False), (365, 29, True), (9, 4, False), (9, 2, True)]
)
def test_the_end_is_near_in_the_last_third_or_the_last_month(life, left, is_near):
    assert Validity(0, life * DAY).is_near_its_end((life - left) * DAY) is is_near


def user(authority, days_left):
    """An administrator, whose certificate was issued a year ago."""
    identity, now = authority.issue("admin", groups=["system:masters"]), datetime.now(UTC)
    usual = x509.load_pem_x509_certificate(identity.certificate)
    draft = x509.CertificateBuilder(
        usual.issuer,
        usual.subject,
        usual.public_key(),
        usual.serial_number,
        extensions=list(usual.extensions),
    )
    draft = draft.not_valid_before(now - timedelta(days=365)).not_valid_after(now + timedelta(days=days_left))
    signed = draft.sign(serialization.load_pem_private_key(authority.key, None), hashes.SHA256())
    pem = signed.public_bytes(serialization.Encoding.PEM)
    data = {"client-certificate-data": pem, "client-key-data": identity.key}
    return {name: base64.b64encode(value).decode() for name, value in data.items()}, Validity.of(
        pem
    ).expires_at


@pytest.mark.long
def test_status_tells_of_a_certificates_end_before_and_after(clusters, namespace):
    edge = clusters.join("a")
    authority = Authority.read(edge.remote.site.credentials.identity("cluster-ca"))
    status = edge.reports("Reachable")
    assert f"expires at {status['certificateExpiresAt']} and is not renewed" in ready(status)["message"]

    credentials, end = user(authority, 20)
    edge.store(edge.kubeconfig(credentials))
    status = edge.reports("CertificateExpiring")
    assert (status["reachable"], status["certificateExpiresAt"]) == (True, end)
    assert "CertificateExpiring" in [each["type"] for each in status["events"]]

    credentials, end = user(authority, -1)
    edge.store(edge.kubeconfig(credentials))
    assert f"certificate expired at {end}" in ready(edge.reports("CredentialsRejected"))["message"]

    edge.store(edge.kubeconfig({"token": account_token(edge.remote, namespace, "cluster-admin")}))
    assert "certificateExpiresAt" not in edge.reports("Reachable")
