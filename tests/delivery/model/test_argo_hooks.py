"""Argo CD's hooks: which manifests are hooks, and the order of their steps."""

import pytest

from forestay.delivery.model.generated_names import Placeholders, name_for_run
from forestay.delivery.model.steps import after_failure, steps
from tests.delivery.building import argo_hook, desired, hook, manifest, release

UPGRADE = {"web": "upgrade"}
OPTIONS = "argocd.argoproj.io/sync-options"


def in_wave(kind, name, wave):
    return manifest(kind, name, {"argocd.argoproj.io/sync-wave": str(wave)})


def told(order):
    return [f"{step.key.action} {' '.join(each.ref.name for each in step.targets)}".strip() for step in order]


def test_phases_go_in_order_and_the_hooks_of_a_wave_run_side_by_side():
    content = desired(
        release(
            argo_hook("Job", "smoke", "PostSync", -9),
            argo_hook("Job", "alarm", "SyncFail"),
            argo_hook("Job", "migrate", "PreSync", 5),
            argo_hook("ServiceAccount", "robot", "PreSync", 5),
            argo_hook("Job", "curtain", "Sync", 1),
            in_wave("Deployment", "back", -1),
            in_wave("Deployment", "front", 1),
            in_wave("Namespace", "shop", 3),
        )
    )
    assert told(steps(content, UPGRADE)) == [
        *("apply shop", "hook robot", "hook migrate", "await robot", "await migrate"),
        *("apply back", "verify back", "apply front", "hook curtain", "await curtain", "verify front"),
        *("apply shop", "verify shop", "hook smoke", "await smoke"),
        *("clean smoke migrate robot curtain", "prune"),
    ]
    assert told(after_failure(content, UPGRADE)) == ["hook alarm", "await alarm"]
    repair = [*steps(content, {}), *after_failure(content, {})]
    assert not [step for step in repair if step.runs_a_hook]


def test_delete_hooks_run_around_the_prune_and_at_no_sync():
    wipe, save = argo_hook("Job", "wipe", "PostDelete"), argo_hook("Job", "save", "PreDelete")
    content = desired(release(wipe, save))
    assert told(steps(content, UPGRADE)) == ["prune"]
    removal = told(steps(desired(), {"web": "delete"}, content.hooks))
    assert removal == ["hook save", "clean save", "prune", "hook wipe", "clean wipe", "prune"]


def test_one_hook_of_argo_cd_puts_a_whole_chart_under_its_rules():
    helms = hook("Job", "install", "pre-install", "-3"), hook("Job", "undo", "pre-rollback")
    assert [each.events for each in desired(release(*helms)).hooks] == [{"pre-install"}, {"pre-rollback"}]
    both = argo_hook("Job", "both", "PostSync")
    both["metadata"]["annotations"]["helm.sh/hook"] = "pre-upgrade"
    mixed = desired(release(*helms, both))
    assert [(each.events, each.wave[1]) for each in mixed.hooks] == [({"PreSync"}, -3), ({"PostSync"}, 0)]
    assert [ref.name for ref in mixed.skipped] == ["undo"]


def test_skip_is_neither_applied_nor_pruned_and_leaves_helm_s_hooks_alone():
    content = desired(release(argo_hook("ConfigMap", "off", "Skip"), hook("Job", "install", "pre-install")))
    assert not content.objects
    assert [ref.name for ref in content.unmanaged] == ["off"]
    assert [each.events for each in content.hooks] == [{"pre-install"}]


def test_force_with_replace_runs_a_job_at_every_sync():
    options = {OPTIONS: "Force=true,Replace=true"}
    content = desired(release(manifest("Job", "seed", options), manifest("ConfigMap", "map", options)))
    assert [(each.ref.name, each.events) for each in content.hooks] == [("seed", {"Sync"})]


def test_a_kind_that_may_be_missing_is_awaited_after_the_rest_of_its_wave():
    widget = manifest("Widget", "late", {OPTIONS: "SkipDryRunOnMissingResource=true"})
    content = desired(release(widget, manifest("Deployment", "operator")))
    content.require_served()
    assert [step.key.stage for step in steps(content, {})] == ["objects", "late kinds", None]
    with pytest.raises(Exception, match="serves no kind Widget"):
        desired(release(manifest("Widget", "late"))).require_served()


def test_a_generated_name_is_the_same_within_a_revision_and_fits_a_job():
    body = argo_hook("Job", None, "PreSync")
    body["metadata"]["generateName"] = 70 * "m"
    Placeholders().name(body)
    first, again, second = (name_for_run(body, revision, "salt") for revision in (1, 1, 2))
    assert first == again != second
    assert len(first) == 63
    assert name_for_run(argo_hook("Job", "xxxxx", "PreSync"), 1, "salt") is None
