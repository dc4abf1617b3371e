from forestay.api.ledger import Ledger
from forestay.delivery.engine.sync_extras import Backoff, with_last_labels
from forestay.delivery.model.layout import Layout
from forestay.delivery.model.unit import Unit


def test_the_delay_doubles_with_each_retry_up_to_the_interval_and_not_with_each_pass():
    backoff, now, delays = Backoff(), 100.0, []
    for _ in range(6):
        due = backoff.fail(now, 1, 15)
        assert backoff.fail((now + due) / 2, 1, 15) == due
        delays.append(due - now)
        now = due
    assert delays == [1, 2, 4, 8, 15, 15]


def test_the_labels_of_a_deleted_cluster_hold_until_another_says_otherwise():
    stored = Ledger(salt="").model_dump_json()

    def labels_of(name, labels):
        nonlocal stored
        ledger, layout = (
            Ledger.model_validate_json(stored),
            Layout(cluster_name=name, cluster_labels=labels or {}),
        )
        unit = Unit(None, "", 1, None, None, layout=layout, is_registered=labels is not None)
        found = with_last_labels(unit, ledger).layout.cluster_labels
        stored = ledger.model_dump_json()
        return found

    prod = {"env": "prod"}
    assert [labels_of("ohio", each) for each in (None, prod, None, None, {}, None)] == [
        {},
        *[prod] * 3,
        {},
        {},
    ]
    assert [labels_of("ohio", prod), labels_of("paris", None)] == [prod, {}]
