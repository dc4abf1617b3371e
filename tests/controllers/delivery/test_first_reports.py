from dataclasses import replace

import pytest

from forestay.api.delivery_status import DeliveryStatus
from forestay.api.model import Condition
from forestay.api.reasons import Reason
from forestay.controllers.delivery.first_reports import FirstReports
from forestay.delivery.engine.fleet import Outcome
from forestay.delivery.status.report import Report

WEB, NEW = ("shop", "web"), DeliveryStatus()
CHECKING = Report("Reconciling", Reason.PROGRESSING, "", DeliveryStatus(), is_conclusive=False)


@pytest.mark.parametrize(
    ("before", "outcome"),
    [
        (DeliveryStatus(conditions=[Condition(type="Ready", status="True")]), Outcome(CHECKING, None, ())),
        (NEW, Outcome(replace(CHECKING, is_conclusive=True), None, ())),
        (NEW, Outcome(replace(CHECKING, answered="request"), None, ())),
        (NEW, Outcome(CHECKING, None, ["preview"])),
    ],
)
def test_news_is_never_held_back(before, outcome):
    assert FirstReports().delay(WEB, before, outcome) == 0


def test_the_wait_grows_with_those_ahead_and_does_not_start_again():
    reports, outcome = FirstReports(), Outcome(CHECKING, None, ())
    delays = [reports.delay(("shop", str(number)), NEW, outcome) for number in range(101)]
    assert (delays[0], delays[-1]) == pytest.approx((3, 8))
    assert reports.delay(("shop", "0"), NEW, outcome) <= delays[0]
