"""Which certificates count as the front proxy's."""

from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID
from multidict import CIMultiDict

from forestay.api.errors import StatusError
from forestay.apiserver.http.authentication import FrontProxy


class Certificate:
    def __init__(self, name, issuer=None, *, authority=False, days=1, usage=None):
        self.key, self.name = (
            ec.generate_private_key(ec.SECP256R1()),
            x509.Name.from_rfc4514_string(f"CN={name}"),
        )
        now, issuer = datetime.now(UTC), issuer or self
        draft = x509.CertificateBuilder(
            issuer.name, self.name, self.key.public_key(), 1, now - timedelta(9), now + timedelta(days)
        ).add_extension(x509.BasicConstraints(authority, None), True)
        if usage:
            draft = draft.add_extension(x509.ExtendedKeyUsage([usage]), False)
        self.signed = draft.sign(issuer.key, SHA256())


ROOT = Certificate("root", authority=True)
MIDDLE = Certificate("middle", ROOT, authority=True)
LEAF = Certificate("leaf", ROOT)


def user(chain, trusted=ROOT, **changes):
    data = {
        "requestheader-client-ca-file": trusted.signed.public_bytes(Encoding.PEM).decode(),
        "requestheader-username-headers": '["X-Unset", "X-Who"]',
        "requestheader-uid-headers": '["X-Uid"]',
    } | {f"requestheader-{name.replace('_', '-')}": value for name, value in changes.items()}
    headers = CIMultiDict({"x-who": "ann", "x-uid": "7", "X-Remote-Group": "system:masters"})
    presented = tuple(each.signed.public_bytes(Encoding.DER) for each in chain)
    return FrontProxy.from_config_map({"data": data}).user(presented, headers)


def test_only_the_configured_headers_are_read():
    assert user([LEAF]).to_user_info() == {"username": "ann", "uid": "7", "groups": ["system:authenticated"]}


def test_an_intermediate_may_be_sent_or_trusted():
    proxy = Certificate("proxy", MIDDLE)
    assert user([proxy, MIDDLE], allowed_names='["proxy"]') == user([proxy], trusted=MIDDLE)


@pytest.mark.parametrize(
    ("chain", "changes"),
    [
        ([Certificate("expired", ROOT, days=-1)], {}),
        ([Certificate("server", ROOT, usage=ExtendedKeyUsageOID.SERVER_AUTH)], {}),
        ([Certificate("signed-by-a-leaf", LEAF), LEAF], {}),
        ([Certificate("self-signed"), LEAF, ROOT], {}),
        ([LEAF], {"allowed_names": '["proxy"]'}),
        ([LEAF], {"allowed_names": "leaf"}),
        ([LEAF], {"client_ca_file": ""}),
    ],
)
def test_everything_else_is_unauthorized(chain, changes):
    with pytest.raises(StatusError) as refusal:
        user(chain, **changes)
    assert refusal.value.code == 401
