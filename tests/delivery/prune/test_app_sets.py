"""The order of the steps that delete an Application which left its set."""

from unittest.mock import AsyncMock, Mock

import pytest

from forestay.api.errors import forbidden
from forestay.delivery.prune.app_sets import _APPLICATIONS, AppSet
from forestay.delivery.prune.guard import Guard
from forestay.delivery.prune.pruner import Leftover, Pruned, Pruner
from forestay.kube.objects import ObjectRef

REF = ObjectRef("forestay.dev", "Application", "shop", "web")


@pytest.mark.parametrize("refuser", [None, "guard", "cluster"])
async def test_the_deletion_policy_is_set_only_if_the_delete_would_pass(monkeypatch, refuser):
    session = AsyncMock(unit=Mock(namespace="shop"), ledger=Mock(pruned_applications=[]))
    session.shared.cluster.find.return_value = {"metadata": {"uid": "1", "resourceVersion": "1"}}
    session.deployer.request.side_effect = forbidden("no") if refuser == "cluster" else None
    monkeypatch.setattr(Guard, "objection", AsyncMock(return_value="no" if refuser == "guard" else None))
    monkeypatch.setattr(AppSet, "_change", change := AsyncMock())
    pruner = Pruner.__new__(Pruner)
    vars(pruner).update(_session=session, _guard=Guard(session), _app_set=AppSet(session), postponed={})

    await pruner._delete(Leftover(REF, None, _APPLICATIONS, {}, None), {REF}, Pruned())

    assert change.called == session.deployer.delete.called == (REF not in pruner.postponed) == (not refuser)
    assert all(call.args[2] == {"dryRun": ["All"]} for call in session.deployer.request.call_args_list)
