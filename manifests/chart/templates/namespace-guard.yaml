# Deleting forestay-system would take the store and the record key, and leave webhooks that nobody answers.
# Deleting forestay-admin would take its workloads. So both are refused for as long as Forestay is installed.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: forestay-namespaces
  # Argo CD prunes in wave 0, so this is in force by then.
  annotations: {argocd.argoproj.io/sync-wave: "-1"}
spec:
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [namespaces]
      resourceNames: [forestay-system, forestay-admin]
      operations: [DELETE]
  validations:
  # The namespace controller must be able to finish a deletion that began earlier.
  - expression: has(oldObject.metadata.deletionTimestamp)
    reason: Forbidden
    message: >-
      Forestay is installed and needs this namespace. Uninstall Forestay first. If a GitOps tool is pruning
      the namespace, add forestay-namespaces.yaml to its source.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forestay-namespaces
  annotations: {argocd.argoproj.io/sync-wave: "-1"}
spec:
  policyName: forestay-namespaces
  validationActions: [Deny]
{{- range list "Mutating" "Validating" }}
---
# A new policy is in force only after a second, and kubectl and Flux prune sooner. A webhook is in force within
# milliseconds. This one has no Service, so it refuses what it matches: the deletion of a Namespace that is
# as an earlier forestay.yaml made it. Flux writes these two last, and the second gives the first that time.
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata:
  name: forestay-namespaces
  annotations: {argocd.argoproj.io/sync-wave: "-1", admissions.enforcer/disabled: "true"}
webhooks:
- name: forestay-namespaces.forestay.dev
  clientConfig:
    service: {namespace: forestay-system, name: uninstall-first-or-add-forestay-namespaces-yaml}
  failurePolicy: Fail
  sideEffects: None
  admissionReviewVersions: [v1]
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [DELETE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: In, values: [forestay-system, forestay-admin]}
  matchConditions:
  - name: not-yet-being-deleted
    expression: "!has(oldObject.metadata.deletionTimestamp)"
  - name: made-by-the-earlier-plain-yaml
    expression: >-
      has(oldObject.metadata.annotations) && 'helm.sh/resource-policy' in oldObject.metadata.annotations &&
      !('kustomize.toolkit.fluxcd.io/prune' in oldObject.metadata.annotations)
{{- end }}
