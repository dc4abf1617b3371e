"""The table of other tools' annotations, against what their sources define."""

from pathlib import Path

import pytest

from forestay.delivery.model.immutable_fields import asks_for_replacement
from forestay.delivery.model.other_tools import TABLE, Effect, refusals
from forestay.delivery.model.protection import protection
from tests.delivery.building import manifest

ARGO, FLUX = "argocd.argoproj.io", "kustomize.toolkit.fluxcd.io"
# Argo CD 3.6: gitops-engine/pkg/sync/common/types.go, controller/hook.go and controller/state.go.
# kustomize-controller: internal/controller/kustomization_controller.go, internal/decryptor and its spec.
DEFINED = {
    f"{ARGO}/hook": "PreSync Sync PostSync SyncFail Skip PreDelete PostDelete",
    f"{ARGO}/hook-delete-policy": "HookSucceeded HookFailed BeforeHookCreation",
    f"{ARGO}/sync-options": """SkipDryRunOnMissingResource=true Validate=false PruneLast=true Replace=true
        Replace=false Force=true ServerSideApply=true ServerSideApply=false ApplyOutOfSyncOnly=true
        ApplyOutOfSyncOnly=false Delete=false Delete=confirm Prune=false Prune=confirm
        ClientSideApplyMigration=true ClientSideApplyMigration=false""",
    f"{ARGO}/compare-options": """IgnoreExtraneous ServerSideDiff=true ServerSideDiff=false
        IncludeMutationWebhook=true""",
    f"{FLUX}/ssa": "Override Merge IfNotPresent Ignore",
    f"{FLUX}/force": "enabled",
    **{f"{FLUX}/{name}": "disabled" for name in ("prune", "reconcile", "substitute", "decrypt")},
}


@pytest.mark.parametrize("key", DEFINED)
def test_every_value_that_the_tools_define_has_a_row(key):
    assert set(DEFINED[key].split()) <= TABLE[key].keys()


def test_the_manual_names_every_value_that_does_something():
    manual = (Path(__file__).parents[3] / "docs/applying.md").read_text()
    for key, values in TABLE.items():
        assert key.partition("/")[2] in manual
        for value, effect in values.items():
            assert effect in (Effect.USUAL, Effect.HOOK) or value in manual, (key, value)


@pytest.mark.parametrize(
    "mark", [{f"{FLUX}/force": "Enabled"}, {f"{ARGO}/sync-options": "Validate=false,Force=true"}]
)
def test_force_replaces(mark):
    assert asks_for_replacement(manifest("Job", "a", mark))
    assert not [*refusals(manifest("Job", "a", mark))]


def test_only_flux_reads_labels():
    assert protection(manifest("Job", "a", metadata={"labels": {f"{FLUX}/prune": "disabled"}}))
    assert not protection(manifest("Job", "a", metadata={"labels": {f"{ARGO}/sync-options": "Prune=false"}}))
