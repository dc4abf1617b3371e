"""The Policies as a root Sync's render will leave them.

They are written before the rest of it. Judged by today's, a commit that permits an image and uses it
could never be applied.
"""

from collections.abc import Iterable, Mapping

from forestay.admission.policy.rules import CompiledPolicy, Policies, Rules
from forestay.api.model import Json
from forestay.api.names import GROUP
from forestay.api.policy import POLICY, PolicySpec
from forestay.api.validation import field_errors
from forestay.kube.objects import ObjectRef

POLICY_KIND = (GROUP, POLICY.name)


class Foresight:
    def __init__(self, today: Policies, bodies: Iterable[Json]) -> None:
        declared: dict[str, CompiledPolicy] = {}
        self._labels: dict[str, Mapping[str, str]] = {}
        for body in bodies:
            ref = ObjectRef.of(body)
            if ref.group_kind == POLICY_KIND and not field_errors(PolicySpec, body.get("spec")):
                spec = PolicySpec.model_validate(body["spec"], by_name=False)
                declared[ref.name] = CompiledPolicy(ref.name, spec)
            elif ref.group_kind == ("", "Namespace"):
                labels = body["metadata"].get("labels")  # a render step asks before they are validated
                written = labels.items() if isinstance(labels, dict) else ()
                self._labels[ref.name] = {key: value for key, value in written if isinstance(value, str)}
        staying = (policy for policy in today.all if policy.name not in declared)
        self._policies = Policies([*staying, *declared.values()], today.exempt)

    def rules_for(self, namespace: str, live_labels: Mapping[str, str]) -> Rules:
        return self._policies.selecting(namespace, {**live_labels, **self._labels.get(namespace, {})})
