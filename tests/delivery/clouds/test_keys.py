"""The names of keys that an encrypted file may give."""

import pytest

from forestay.delivery.clouds.keys import key_request
from forestay.delivery.failures import Stalled


@pytest.mark.parametrize(
    ("provider", "entry"),
    [
        ("aws", {"arn": "arn:aws:kms:example.com/#:123456789012:key/a"}),
        ("aws", {"arn": "arn:aws:kms:bucket.s3:123456789012:key/a"}),
        ("gcp", {"resource_id": "projects/a/locations/b/keyRings/c/cryptoKeys/../../d"}),
        ("azure", {"vault_url": "https://example.com", "name": "a", "version": "1"}),
        ("azure", {"vault_url": "https://a.vault.azure.net.example.com", "name": "a", "version": "1"}),
        ("azure", {"vault_url": "https://a.vault.azure.net", "name": "../secrets/a", "version": "1"}),
        ("azure", {}),
    ],
)
def test_a_name_that_leads_elsewhere_is_refused(provider, entry):
    with pytest.raises(Stalled, match="does not name a key"):
        key_request(provider, entry)
