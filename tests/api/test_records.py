"""Records that a release has stored must open, whole, in every later one. Never edit a sample: add one."""

import json
from pathlib import Path

import pytest

from forestay.api.ledger import Content, Ledger
from forestay.api.protection import ProtectedObjects
from forestay.api.sync_status import FollowStatus

SAMPLES = json.loads(Path(__file__).with_name("records_1.json").read_text())


def migrated(stored):
    """The samples name each step by a placeholder, which opens as a step of no known kind."""
    if isinstance(stored, list):
        return [migrated(each) for each in stored]
    if not isinstance(stored, dict):
        return stored
    result = {key: migrated(value) for key, value in stored.items()}
    if "done" in result:
        result["stepsDone"] = [{"action": "unknown", "name": each} for each in result.pop("done")]
    if isinstance(result.get("hook"), str):
        result["hookStarted"] = {"action": "unknown", "name": result.pop("hook")}
    return result


@pytest.mark.parametrize("model", [Ledger, Content, ProtectedObjects])
def test_a_record_with_every_field_of_format_1_opens_whole(model):
    stored = SAMPLES[model.__name__]
    opened = model.model_validate_json(json.dumps(stored))
    assert opened.model_dump(mode="json", exclude_unset=True) == migrated(stored)


@pytest.mark.parametrize("model", [Ledger, FollowStatus])
def test_the_records_of_a_sync_open_whole(model):
    stored = json.loads(Path(__file__).with_name("sync_records_1.json").read_text())[model.__name__]
    assert model.model_validate_json(json.dumps(stored)).model_dump(
        mode="json", exclude_unset=True
    ) == migrated(stored)


def test_what_a_ledger_tells_other_replicas_opens_whole():
    declared = {
        "isKnown": True,
        "beyond": [["apps", "Deployment", "shop", "new"]],
        "dropped": [["", "Namespace", "", "old"]],
    }
    stored = {"salt": "00", "declared": declared}
    assert (
        Ledger.model_validate_json(json.dumps(stored)).model_dump(mode="json", exclude_unset=True) == stored
    )


def test_a_ledger_with_cluster_labels_and_a_failed_hook_opens_whole():
    stored = Path(__file__).with_name("ledger_2.json").read_text()
    opened = Ledger.model_validate_json(stored)
    assert opened.model_dump(mode="json", exclude_unset=True) == migrated(json.loads(stored))
    assert opened.cluster_labels == {"east": {"tier": "production"}}
    assert opened.operation.failed_hook.generation == 7
