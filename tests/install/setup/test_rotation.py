from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from forestay.install.pki import Authority, Identity
from forestay.install.setup.rotation import Trust, next_trust, renewal_reason

LIFE = timedelta(days=90)


def after(days):
    return datetime.now(UTC) + timedelta(days=days)


def step(trust, days=0, is_settled=False, is_asked=False):
    return next_trust(trust, "ca", LIFE, after(days), is_settled=is_settled, is_asked=is_asked)


def test_the_first_authority_signs_at_once_and_is_kept_for_two_thirds_of_its_life():
    first = step(Trust())
    assert first.signer and first.bundle == first.signer.certificate
    assert step(first, 59, is_settled=True) == first
    assert step(first, 61).incoming and step(first, is_asked=True).incoming


def test_any_two_neighbouring_steps_trust_each_other_and_each_waits():
    states = [step(Trust())]
    states.append(step(states[-1], is_asked=True))
    while states[-1].is_changing:
        assert step(states[-1], is_asked=True) == states[-1]
        states.append(step(states[-1], is_settled=True))
    assert [each.step for each in states] == ["steady", "trusting", "signing", "steady"]
    for one, other in pairwise(states):
        assert one.signer.certificate in other.bundle and other.signer.certificate in one.bundle
    assert states[0].signer.certificate not in states[-1].bundle


def test_an_expired_authority_is_replaced_without_waiting():
    first = step(Trust())
    assert step(step(first, 91), 91).signer not in (None, first.signer)


def test_what_a_lost_authority_signed_stays_trusted_while_a_new_one_comes_in():
    lost = Authority.create("lost").certificate
    coming = step(Trust(outgoing=lost))
    assert coming.signer is None and lost in coming.bundle
    assert step(coming, is_settled=True) == Trust(coming.incoming, None, lost)


@pytest.mark.parametrize(
    ("case", "days", "expected"),
    [
        ("good", 59, None),
        ("good", 61, "it was due"),
        ("absent", 0, "there was none"),
        ("foreign", 0, "another authority signs now"),
        ("damaged", 0, "it was damaged"),
        ("mixed", 0, "its key did not match"),
    ],
)
def test_when_a_certificate_is_issued(case, days, expected):
    signer = Authority.create("ca")
    good, foreign = signer.issue("a", lifetime=LIFE), Authority.create("ca").issue("a")
    held = {
        "good": good,
        "absent": None,
        "foreign": foreign,
        "damaged": Identity(b"x", b"y"),
        "mixed": Identity(good.certificate, foreign.key),
    }
    assert renewal_reason(held[case], signer, after(days)) == expected
