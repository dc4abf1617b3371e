"""What stops a sync before its first write, and what may still clear."""

import pytest

from forestay.api.errors import StatusError
from forestay.delivery.failures import Retryable, Stalled
from forestay.delivery.model.changes import Action, Change, leaving_to_others, refusal, refusal_up_front
from forestay.delivery.model.steps import steps
from tests.delivery.building import desired, hook, manifest, release, widget_definition

NO_ACCOUNT = StatusError(403, "Forbidden", 'serviceaccount "web" not found')
WEBHOOK_DOWN = StatusError(500, "InternalError", "failed calling webhook")
MISSPELT = StatusError(500, "", "failed to create typed patch object: .spec.size: field not declared")
PORT_TAKEN = StatusError(422, "Invalid", "provided port is already allocated")


def up_front(error, *others, kind="Pod", others_need=Action.CREATE, makes_room=False):
    wanted = desired(release(manifest(kind, "refused"), *others))
    changes = {
        ref: Change(target, Action.CREATE, rejection=error)
        if ref.name == "refused"
        else Change(target, others_need)
        for ref, target in wanted.objects.items()
    }
    return refusal_up_front(wanted, steps(wanted, {"web": "install"}), changes, makes_room)


@pytest.mark.parametrize("error", [NO_ACCOUNT, WEBHOOK_DOWN])
def test_a_refusal_is_put_off_only_if_an_earlier_step_writes_something(error):
    account = manifest("ServiceAccount", "web")
    assert up_front(error, account) is None
    assert up_front(error, hook("Job", "setup", "pre-install")) is None
    assert error.message in up_front(error, account, others_need=Action.UNCHANGED).message
    assert error.message in up_front(error, manifest("ValidatingWebhookConfiguration", "later")).message


def test_a_misspelt_field_is_refused_at_once_unless_its_crd_is_about_to_change():
    assert isinstance(up_front(MISSPELT, manifest("ServiceAccount", "web")), Stalled)
    assert up_front(MISSPELT, widget_definition(), kind="Widget") is None
    assert isinstance(
        up_front(MISSPELT, widget_definition(), kind="Widget", others_need=Action.UNCHANGED), Stalled
    )


def test_a_kind_whose_crd_is_being_deleted_is_worth_another_try():
    leaving = StatusError(
        403, "Forbidden", "create not allowed while custom resource definition is terminating"
    )
    assert isinstance(up_front(leaving), Retryable)


def test_a_lack_of_room_is_put_off_only_if_something_is_pruned_first():
    assert up_front(PORT_TAKEN, makes_room=True) is None
    assert isinstance(up_front(PORT_TAKEN), Stalled)


def test_a_refusal_lists_everything_and_is_retried_only_if_all_of_it_may_pass():
    [target] = desired(
        release(manifest("Secret", "login", stringData={"key": "hidden-value"}))
    ).objects.values()
    down = Change(target, Action.CREATE, rejection=WEBHOOK_DOWN)
    quoting = Change(target, Action.CREATE, rejection=StatusError(422, "Invalid", 'bad "hidden-value"'))
    conflict = Change(target, Action.CONFLICT, objection="it is theirs")
    assert refusal([Change(target, Action.UPDATE)]) is None
    assert isinstance(refusal([down]), Retryable)
    assert isinstance(refusal([down, quoting]), Stalled)
    failure = refusal([down, quoting, conflict])
    assert failure.reason == "Conflict"
    problems = [line.removeprefix("- Secret shop/login (0.yaml): ") for line in failure.message.splitlines()]
    assert problems == ["3 problems:", "failed calling webhook", 'bad "***"', "it is theirs"]


def test_an_ignored_field_keeps_its_live_value_or_its_absence():
    body = {"spec": {"replicas": 1, "a/b": "ours", "removed": True, "ports": [80, 443], "other": "ours"}}
    live = {"spec": {"replicas": 5, "a/b": "theirs", "added": True, "ports": [80, 8443], "other": "theirs"}}
    pointers = ["/spec/replicas", "/spec/a~1b", "/spec/removed", "/spec/added", "/spec/ports/1", "/no/such"]
    assert leaving_to_others(body, live, pointers) == {
        "spec": {"replicas": 5, "a/b": "theirs", "ports": [80, 8443], "other": "ours"}
    }
    assert body["spec"]["replicas"] == 1
