import ast
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from forestay.admission.policy.allowance import Allowance
from forestay.admission.policy.needs import Need
from forestay.api.allow import Allow
from forestay.api.application import ApplicationSpec
from forestay.api.calls import Diff, ReleaseDiff
from forestay.api.delivery_status import DeliveryStatus, Orphan
from forestay.api.reasons import Reason
from forestay.api.sync_policy import SyncPolicy
from forestay.delivery.model import immutable_fields
from forestay.delivery.model.module_advice import advised, for_module

ROOT = Path(__file__).parents[3]
SEARCHED = ("delivery", "admission/policy", "controllers/delivery", "controllers/application")
NEVER_SAID_OF_A_CHILD = [  # by the start of the path, and the start of the string
    ("delivery/model/module_advice.py", ""),
    ("admission/policy/known_references.py", ""),  # paths in other kinds
    # Only a Sync meets these.
    ("delivery/render/config_sync/", ""),
    ("admission/policy/ceiling.py", ""),
    ("delivery/render/for_each/", ""),
    # A Platform never sets the fields that lead to these.
    ("controllers/application/dependencies.py", "spec.dependsOn"),
    ("admission/policy/grants.py", "spec.dependsOn"),
    ("delivery/survey/content_checks.py", "spec.serviceAccountName"),
    ("delivery/model/namespace_marks.py", "spec.destination.namespaceMetadata"),
    ("admission/policy/grants.py", "spec.destination.namespaceMetadata"),
    ("api/sync_policy.py", "spec.syncPolicy.interval"),
    ("api/sync_policy.py", "Forbidden: needs prune"),
]
CHILD, ORDINARY = SimpleNamespace(platform="acme"), SimpleNamespace(platform="")
ADOPT = "it exists, and Forestay does not own it; set spec.syncPolicy.adopt to take it"


def aliases(model):
    return [field.alias for field in model.model_fields.values()]


OF_THE_SPEC = "|".join(aliases(ApplicationSpec))
UNMISTAKABLE = "|".join(name for name in aliases(ApplicationSpec) + aliases(SyncPolicy) if not name.islower())
BY_PATH = re.compile(
    rf"(?<!Module's )(?<!Platform's )(?<![\w.])(spec\.({OF_THE_SPEC})|source\.(path|chart))\b"
)
BY_NAME = re.compile(rf"(?<![\w.])({UNMISTAKABLE}|overrideHold|[Cc]ommit a|[Rr]oll (it )?back)\b")


def strings_in(file):
    """Every string but docstrings, with X for what an f-string fills in."""
    nodes = list(ast.walk(ast.parse(file.read_text())))
    skipped = {node.value for node in nodes if isinstance(node, ast.Expr)}
    skipped.update(part for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values)
    for node in (each for each in nodes if each not in skipped):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "X" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def names_a_field(text):
    return bool(BY_PATH.search(text) or (" " in text and BY_NAME.search(text)))


def test_no_advice_to_a_child_names_a_field_of_its_spec():
    files = [
        ROOT / "api/sync_policy.py",
        *(file for each in SEARCHED for file in (ROOT / each).rglob("*.py")),
    ]
    advice = [
        (path, text)
        for file in files
        for path in [str(file.relative_to(ROOT))]
        for text in filter(names_a_field, strings_in(file))
        if not any(path.startswith(at) and text.startswith(start) for at, start in NEVER_SAID_OF_A_CHILD)
    ]
    assert len(advice) > 20, "the search has stopped finding them"
    assert [each for each in advice if names_a_field(for_module(each[1]))] == [], "add a row to the table"
    assert [each for each in advice if for_module(for_module(each[1])) != for_module(each[1])] == []


def test_a_refusal_points_to_the_module_and_says_who_edits_it():
    allowance = Allowance(Allow())
    allowance.ask("Pod a", Need("secrets", "db", "spec.volumes[0]"))
    message = for_module(allowance.verdict().message, Reason.NOT_ALLOWED)
    assert "; add it to the Module's spec.allow.secrets\nThis block in the Module's spec permits" in message
    assert message.endswith("which a cluster administrator edits.")
    assert for_module(message, Reason.NOT_ALLOWED) == message


def test_an_immutable_field_is_not_mended_by_editing_the_vendors_chart():
    message = immutable_fields.describe({"metadata": {}}, [("spec.selector", "field is immutable")])
    assert ("annotate" in message, "annotate" in for_module(message)) == (True, False)


@pytest.mark.parametrize(
    "text",
    ["DataVolume a: spec.source: Required value", "Copy a: spec.source.path: Invalid", "a/source.path"],
)
def test_what_is_said_about_other_objects_stays(text):
    assert for_module(text, Reason.APPLY_FAILED) == text


def test_only_a_copy_of_a_childs_status_is_reworded_and_it_stays_partial():
    kept = "deleting it would delete a volume, which needs spec.syncPolicy.pruneVolumes"
    status = DeliveryStatus(
        error=ADOPT, orphaned=[Orphan(kind="PersistentVolumeClaim", name="a", message=kept)]
    )
    shown = advised(CHILD, status)
    assert shown.error.endswith("; a module adopts nothing, so delete it once nothing needs it")
    assert shown.orphaned[0].message == "deleting it would delete a volume, which is left to an administrator"
    assert shown.model_fields_set == {"error", "orphaned"}
    assert (status.error, status.orphaned[0].message) == (ADOPT, kept)
    assert advised(ORDINARY, status) is status


def test_a_diff_keeps_its_manifests():
    release = ReleaseDiff(release="a", action="install", diff=f"+ note: {ADOPT}", hooks=[])
    shown = advised(CHILD, Diff(releases=[release], reason="RenderFailed", error="it failed"))
    assert (shown.releases, "ModulePatch" in shown.error) == ([release], True)
