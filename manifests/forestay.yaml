# Generated from manifests/chart, with its default values, by `make generate`. Do not edit.
# Replace registry.example.com/forestay:0.1.0 with your own image before you apply it.
# Apply forestay-namespaces.yaml first. A GitOps tool needs both files.
---
# Source: forestay/templates/namespace-guard.yaml
# A new policy is in force only after a second, and kubectl and Flux prune sooner. A webhook is in force within
# milliseconds. This one has no Service, so it refuses what it matches: the deletion of a Namespace that is
# as an earlier forestay.yaml made it. Flux writes these two last, and the second gives the first that time.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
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
---
# Source: forestay/templates/namespace-guard.yaml
# A new policy is in force only after a second, and kubectl and Flux prune sooner. A webhook is in force within
# milliseconds. This one has no Service, so it refuses what it matches: the deletion of a Namespace that is
# as an earlier forestay.yaml made it. Flux writes these two last, and the second gives the first that time.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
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

---
# Source: forestay/templates/namespace-guard.yaml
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
# Source: forestay/templates/namespace-guard.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: forestay-namespaces
  annotations: {argocd.argoproj.io/sync-wave: "-1"}
spec:
  policyName: forestay-namespaces
  validationActions: [Deny]
---
# Source: forestay/templates/network-policies.yaml
# Nothing reaches a pod of Forestay's unless a policy below admits it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: forestay, namespace: forestay-system}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: forestay}
  policyTypes: [Ingress]
---
# Source: forestay/templates/network-policies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: forestay-api, namespace: forestay-system}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: forestay
      app.kubernetes.io/component: api
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: https}]
---
# Source: forestay/templates/network-policies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: forestay-metrics, namespace: forestay-system}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: forestay}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: https}, {port: metrics}]
    from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
---
# Source: forestay/templates/network-policies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: forestay-etcd, namespace: forestay-system}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: forestay
      app.kubernetes.io/component: etcd
  policyTypes: [Ingress, Egress]
  ingress:
  - ports: [{port: 2379}]
    from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: forestay
          app.kubernetes.io/component: api
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: forestay
          app.kubernetes.io/component: controllers
  # A member that has lost its volume asks for a new id on the client port.
  - ports: [{port: 2379}, {port: 2380}]
    from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: forestay
          app.kubernetes.io/component: etcd
  egress:
  - ports: [{port: 2379}, {port: 2380}]
    to:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: forestay
          app.kubernetes.io/component: etcd
  - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
  # OpenShift's DNS pods listen on this port.
  - ports: [{port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]

---
# Source: forestay/templates/api.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: forestay-api, namespace: forestay-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: forestay
      app.kubernetes.io/component: api

---
# Source: forestay/templates/controllers.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: forestay-controllers, namespace: forestay-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: forestay
      app.kubernetes.io/component: controllers

---
# Source: forestay/templates/etcd.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: forestay-etcd, namespace: forestay-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: forestay
      app.kubernetes.io/component: etcd

---
# Source: forestay/templates/rbac/api.yaml
# What the API replicas may do.
apiVersion: v1
kind: ServiceAccount
metadata: {name: forestay-api, namespace: forestay-system}
---
# Source: forestay/templates/rbac/controllers.yaml
# What the controller replicas may do.
apiVersion: v1
kind: ServiceAccount
metadata: {name: forestay-controllers, namespace: forestay-system}
---
# Source: forestay/templates/rbac/setup.yaml
# What the pod that makes keys and certificates may do.
apiVersion: v1
kind: ServiceAccount
metadata: {name: forestay-setup, namespace: forestay-system}
---
# Source: forestay/templates/store-access.yaml
# Tells `forestay backup` and `forestay restore` how to reach the store.
apiVersion: v1
kind: ConfigMap
metadata: {name: forestay-store-access, namespace: forestay-system}
data:
  etcdServers: "https://forestay-etcd-0.forestay-system.svc:2379,https://forestay-etcd-1.forestay-system.svc:2379,https://forestay-etcd-2.forestay-system.svc:2379"
  etcdSecret: forestay-etcd-client
  recordKeySecret: forestay-record-key

---
# Source: forestay/templates/rbac/api.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: forestay-api}
rules:
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
# The admission that Forestay runs for its own kinds.
- apiGroups: [""]
  resources: [namespaces, resourcequotas, configmaps]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [services]
  verbs: [get]
- apiGroups: [""]
  resources: [resourcequotas/status]
  verbs: [patch]
- apiGroups: [admissionregistration.k8s.io]
  resources: ["*"]
  verbs: [list, watch]
# Gatekeeper generates admission policies whose parameters are its constraints.
- apiGroups: [constraints.gatekeeper.sh]
  resources: ["*"]
  verbs: [get, list]
# The webhooks look at the live owner of what a built-in controller makes.
- apiGroups: [""]
  resources: [replicationcontrollers]
  verbs: [get]
- apiGroups: [apps]
  resources: [controllerrevisions, daemonsets, deployments, replicasets, statefulsets]
  verbs: [get]
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: [get]
---
# Source: forestay/templates/rbac/controllers.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: forestay-controllers}
rules:
# Drift and health come from watches on whatever kinds are delivered.
- apiGroups: ["*"]
  resources: ["*"]
  verbs: [get, list, watch]
# Delivered objects are written as a deployer, never with these rights.
- apiGroups: [""]
  resources: [users, serviceaccounts]
  verbs: [impersonate]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings]
  verbs: [create, patch, delete]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  resourceNames: [forestay-deployer]
  verbs: [bind]
- apiGroups: [""]
  resources: [namespaces, events]
  verbs: [create]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [create]
# This role owns the configurations. Some clusters let only those who may delete an object set its owner.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [forestay-policy]
  verbs: [update, delete]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [forestay-drift]
  verbs: [update, delete]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [forestay-platform]
  verbs: [update, delete]
---
# Source: forestay/templates/rbac/deployers.yaml
# The identities that delivered objects are written with.
#
# Forestay binds this role to forestay:deployer:<namespace>, in that namespace and in granted ones.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: forestay-deployer}
aggregationRule:
  clusterRoleSelectors:
  - matchLabels: {rbac.authorization.k8s.io/aggregate-to-admin: "true"}
  - matchLabels: {forestay.dev/aggregate-to-deployer: "true"}
---
# Source: forestay/templates/rbac/deployers.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: forestay-cluster-deployer}
aggregationRule:
  clusterRoleSelectors:
  - matchLabels: {forestay.dev/aggregate-to-cluster-deployer: "true"}
---
# Source: forestay/templates/rbac/deployers.yaml
# To narrow the cluster deployer, leave this role out and give the label to roles of your own.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forestay-cluster-deployer-everything
  labels: {forestay.dev/aggregate-to-cluster-deployer: "true"}
rules:
- apiGroups: ["*"]
  resources: ["*"]
  verbs: ["*"]
- nonResourceURLs: ["*"]
  verbs: ["*"]
---
# Source: forestay/templates/rbac/modules.yaml
# Modules are cluster-scoped, so no role of a namespace writes them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forestay-view-modules
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
- apiGroups: [forestay.dev]
  resources: [modules, modulepatches]
  verbs: [get, list, watch]
- apiGroups: [forestay.dev]
  resources: [modules/status, modulepatches/status]
  verbs: [get]
---
# Source: forestay/templates/rbac/modules.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forestay-admin-modules
  labels: {rbac.authorization.k8s.io/aggregate-to-admin: "true"}
rules:
- apiGroups: [forestay.dev]
  resources: [modulepatches]
  verbs: [create, update, patch, delete, deletecollection]

---
# Source: forestay/templates/rbac/platforms.yaml
# Who may read, update and write Platforms. None of them writes status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forestay-platform-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
- apiGroups: [forestay.dev]
  resources: [platforms]
  verbs: [get, list, watch]
- apiGroups: [forestay.dev]
  resources: [platforms/status, platforms/history]
  verbs: [get]
---
# Source: forestay/templates/rbac/platforms.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forestay-platform-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
- apiGroups: [forestay.dev]
  resources: [platforms/check, platforms/diff]
  verbs: [create]
---
# Source: forestay/templates/rbac/platforms.yaml
# Bind it by itself to let someone change versions and nothing else.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forestay-platform-manager
  labels: {rbac.authorization.k8s.io/aggregate-to-admin: "true"}
rules:
- apiGroups: [forestay.dev]
  resources: [platforms]
  verbs: [get, list, watch]
- apiGroups: [forestay.dev]
  resources: [platforms/status, platforms/history]
  verbs: [get]
- apiGroups: [forestay.dev]
  resources: [platforms/update, platforms/check, platforms/diff, platforms/rollback, platforms/abort]
  verbs: [create]
---
# Source: forestay/templates/rbac/platforms.yaml
# `recovery` opens ports and sends the core's data to a peer, so it is not the manager's.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forestay-platform-admin
  labels: {rbac.authorization.k8s.io/aggregate-to-admin: "true"}
rules:
- apiGroups: [forestay.dev]
  resources: [platforms]
  verbs: [create, update, patch, delete, deletecollection]
- apiGroups: [forestay.dev]
  resources: [platforms/recovery]
  verbs: [create]
---
# Source: forestay/templates/rbac/platforms.yaml
# The controllers write child Applications themselves, so they run the cluster's admission on them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: forestay-controllers-admission}
rules:
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
- apiGroups: [""]
  resources: [resourcequotas/status]
  verbs: [patch]
---
# Source: forestay/templates/rbac/setup.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: forestay-setup}
rules:
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  resourceNames: [v1alpha1.forestay.dev]
  verbs: [get, list, watch, patch]
# It signs with a new authority only once these trust it.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [list]
- apiGroups: [forestay.dev]
  resources: [policies]
  resourceNames: [forestay-admin]
  verbs: [get, create, patch]
---
# Source: forestay/templates/rbac/user-roles.yaml
# These extend the built-in view, edit and admin. None of them writes status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forestay-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
- apiGroups: [forestay.dev]
  resources: [applications, syncs]
  verbs: [get, list, watch]
- apiGroups: [forestay.dev]
  resources: [applications/status, applications/history, applications/resources]
  verbs: [get]
- apiGroups: [forestay.dev]
  resources: [syncs/status, syncs/history, syncs/resources]
  verbs: [get]
---
# Source: forestay/templates/rbac/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forestay-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
- apiGroups: [forestay.dev]
  resources: [applications/diff, syncs/diff]
  verbs: [get, create]
- apiGroups: [forestay.dev]
  resources: [applications/sync, applications/rollback, applications/suspend, applications/resume]
  verbs: [create]
- apiGroups: [forestay.dev]
  resources: [syncs/sync, syncs/rollback, syncs/suspend, syncs/resume]
  verbs: [create]
---
# Source: forestay/templates/rbac/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: forestay-admin
  labels: {rbac.authorization.k8s.io/aggregate-to-admin: "true"}
rules:
- apiGroups: [forestay.dev]
  resources: [applications, syncs]
  verbs: [create, update, patch, delete, deletecollection]

---
# Source: forestay/templates/rbac/api.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: forestay-api}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: forestay-api}
subjects:
- {kind: ServiceAccount, name: forestay-api, namespace: forestay-system}
---
# Source: forestay/templates/rbac/controllers.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: forestay-controllers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: forestay-controllers}
subjects:
- {kind: ServiceAccount, name: forestay-controllers, namespace: forestay-system}
---
# Source: forestay/templates/rbac/deployers.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: forestay-cluster-deployer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: forestay-cluster-deployer}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: "forestay:cluster-deployer"}

---
# Source: forestay/templates/rbac/platforms.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: forestay-controllers-admission}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: forestay-controllers-admission}
subjects:
- {kind: ServiceAccount, name: forestay-controllers, namespace: forestay-system}

---
# Source: forestay/templates/rbac/setup.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: forestay-setup}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: forestay-setup}
subjects:
- {kind: ServiceAccount, name: forestay-setup, namespace: forestay-system}
---
# Source: forestay/templates/rbac/controllers.yaml
# The copy of the Policies and the records of images, from which the webhooks can start without etcd.
# RBAC cannot name the records by a prefix.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: forestay-controllers, namespace: forestay-system}
rules:
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create, update, delete]
---
# Source: forestay/templates/rbac/controllers.yaml
# The Clusters' renewed tokens. RBAC cannot name Secrets by a prefix.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: forestay-controllers, namespace: forestay-admin}
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [create, patch, delete]
---
# Source: forestay/templates/rbac/self-update.yaml
# The only way in which Forestay changes its own namespace's workloads.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: forestay-self-update, namespace: forestay-system}
rules:
- apiGroups: [apps]
  resources: [deployments]
  resourceNames: [forestay-api, forestay-controllers, forestay-setup]
  verbs: [patch]
---
# Source: forestay/templates/rbac/setup.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: forestay-setup, namespace: forestay-system}
rules:
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [forestay-setup]
  verbs: [get, patch]
- apiGroups: [""]
  resources: [secrets]
  resourceNames:
  - forestay-serving
  - forestay-serving-authority
  - forestay-etcd-server
  - forestay-etcd-client
  - forestay-etcd-authority
  verbs: [get, list, watch, update]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [forestay-record-key]
  verbs: [get]
# etcd learns of a new authority only by a restart.
- apiGroups: [apps]
  resources: [statefulsets]
  resourceNames: [forestay-etcd]
  verbs: [get, patch]
---
# Source: forestay/templates/rbac/store.yaml
# Every replica records the store's id and progress, by which an empty or older etcd is told.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: forestay-store, namespace: forestay-system}
rules:
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [forestay-store]
  verbs: [list, watch, update]
---
# Source: forestay/templates/rbac/store.yaml
# The controllers take turns at defragmenting etcd.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: forestay-defragment, namespace: forestay-system}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [forestay-defragment]
  verbs: [get, update]
---
# Source: forestay/templates/rbac/store.yaml
# The secrets with which push events are signed.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: forestay-push, namespace: forestay-system}
rules:
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [forestay-push]
  verbs: [list, watch]
---
# Source: forestay/templates/rbac/api.yaml
# Lets the API learn which certificate kube-apiserver presents.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: forestay-api, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
- {kind: ServiceAccount, name: forestay-api, namespace: forestay-system}

---
# Source: forestay/templates/rbac/controllers.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: forestay-controllers, namespace: forestay-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: forestay-controllers}
subjects:
- {kind: ServiceAccount, name: forestay-controllers, namespace: forestay-system}
---
# Source: forestay/templates/rbac/controllers.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: forestay-controllers, namespace: forestay-admin}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: forestay-controllers}
subjects:
- {kind: ServiceAccount, name: forestay-controllers, namespace: forestay-system}

---
# Source: forestay/templates/rbac/self-update.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: forestay-self-update, namespace: forestay-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: forestay-self-update}
subjects:
- {kind: ServiceAccount, name: forestay-controllers, namespace: forestay-system}

---
# Source: forestay/templates/rbac/setup.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: forestay-setup, namespace: forestay-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: forestay-setup}
subjects:
- {kind: ServiceAccount, name: forestay-setup, namespace: forestay-system}

---
# Source: forestay/templates/rbac/store.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: forestay-store, namespace: forestay-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: forestay-store}
subjects:
- {kind: ServiceAccount, name: forestay-api, namespace: forestay-system}
- {kind: ServiceAccount, name: forestay-controllers, namespace: forestay-system}
---
# Source: forestay/templates/rbac/store.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: forestay-defragment, namespace: forestay-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: forestay-defragment}
subjects:
- {kind: ServiceAccount, name: forestay-controllers, namespace: forestay-system}
---
# Source: forestay/templates/rbac/store.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: forestay-push, namespace: forestay-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: forestay-push}
subjects:
- {kind: ServiceAccount, name: forestay-api, namespace: forestay-system}

---
# Source: forestay/templates/api.yaml
apiVersion: v1
kind: Service
metadata:
  name: forestay
  namespace: forestay-system
  labels:
    app.kubernetes.io/name: forestay
    app.kubernetes.io/component: api
spec:
  selector:
    app.kubernetes.io/name: forestay
    app.kubernetes.io/component: api
  ports:
  - {name: https, port: 443, targetPort: https}
---
# Source: forestay/templates/etcd.yaml
# A Service for each member keeps its address when its pod is replaced, so no client waits for DNS.
apiVersion: v1
kind: Service
metadata: {name: forestay-etcd-0, namespace: forestay-system}
spec:
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: forestay
    app.kubernetes.io/component: etcd
    statefulset.kubernetes.io/pod-name: forestay-etcd-0
  ports:
  - {name: client, port: 2379}
  - {name: peer, port: 2380}
---
# Source: forestay/templates/etcd.yaml
# A Service for each member keeps its address when its pod is replaced, so no client waits for DNS.
apiVersion: v1
kind: Service
metadata: {name: forestay-etcd-1, namespace: forestay-system}
spec:
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: forestay
    app.kubernetes.io/component: etcd
    statefulset.kubernetes.io/pod-name: forestay-etcd-1
  ports:
  - {name: client, port: 2379}
  - {name: peer, port: 2380}
---
# Source: forestay/templates/etcd.yaml
# A Service for each member keeps its address when its pod is replaced, so no client waits for DNS.
apiVersion: v1
kind: Service
metadata: {name: forestay-etcd-2, namespace: forestay-system}
spec:
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: forestay
    app.kubernetes.io/component: etcd
    statefulset.kubernetes.io/pod-name: forestay-etcd-2
  ports:
  - {name: client, port: 2379}
  - {name: peer, port: 2380}
---
# Source: forestay/templates/etcd.yaml
apiVersion: v1
kind: Service
metadata:
  name: forestay-etcd
  namespace: forestay-system
  labels:
    app.kubernetes.io/name: forestay
    app.kubernetes.io/component: etcd
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: forestay
    app.kubernetes.io/component: etcd
  ports:
  - {name: metrics, port: 2381}
---
# Source: forestay/templates/api.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: forestay-api
  namespace: forestay-system
  labels:
    app.kubernetes.io/name: forestay
    app.kubernetes.io/component: api
    forestay.dev/module: forestay
spec:
  replicas: 2
  progressDeadlineSeconds: 300
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: forestay
      app.kubernetes.io/component: api
  template:
    metadata:
      labels:
        app.kubernetes.io/name: forestay
        app.kubernetes.io/component: api
    spec:
      serviceAccountName: forestay-api
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: forestay
                  app.kubernetes.io/component: api
          - weight: 100
            podAffinityTerm:
              topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: forestay
                  app.kubernetes.io/component: api
      terminationGracePeriodSeconds: 80
      containers:
      - name: forestay
        image: "registry.example.com/forestay:0.1.0"
        args:
        - serve
        - --role=api
        - --port=10250
        - --service-port=443
        - --log-format=json
        - --tls-cert-file=/etc/forestay/serving/tls.crt
        - --tls-key-file=/etc/forestay/serving/tls.key
        - --tls-ca-file=/etc/forestay/serving/ca.crt
        - --etcd-servers=https://forestay-etcd-0.forestay-system.svc:2379,https://forestay-etcd-1.forestay-system.svc:2379,https://forestay-etcd-2.forestay-system.svc:2379
        - --etcd-ca-file=/etc/forestay/etcd/ca.crt
        - --etcd-cert-file=/etc/forestay/etcd/tls.crt
        - --etcd-key-file=/etc/forestay/etcd/tls.key
        - --record-key-file=/etc/forestay/records/keys
        - --cache-dir=/var/cache/forestay/sources
        - "--shutdown-delay=10"
        env:
        - name: POD_IP
          valueFrom:
            fieldRef: {fieldPath: status.podIP}
        ports:
        - {name: https, containerPort: 10250}
        startupProbe:
          httpGet: {scheme: HTTPS, port: https, path: /livez}
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 180
        readinessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /readyz}
          periodSeconds: 2
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /livez}
          timeoutSeconds: 10
          failureThreshold: 6
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        resources:
          requests:
            cpu: 100m
            memory: 256Mi
        volumeMounts:
        - {name: serving, mountPath: /etc/forestay/serving, readOnly: true}
        - {name: etcd, mountPath: /etc/forestay/etcd, readOnly: true}
        - {name: records, mountPath: /etc/forestay/records, readOnly: true}
        - {name: cache, mountPath: /var/cache/forestay}
        - {name: tmp, mountPath: /tmp}
      volumes:
      - name: serving
        secret: {secretName: forestay-serving, defaultMode: 288}
      - name: etcd
        secret: {secretName: forestay-etcd-client, defaultMode: 288}
      - name: records
        secret: {secretName: forestay-record-key, defaultMode: 288}
      - name: cache
        emptyDir: {sizeLimit: 64Mi}
      - name: tmp
        emptyDir: {}
---
# Source: forestay/templates/controllers.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: forestay-controllers
  namespace: forestay-system
  labels:
    app.kubernetes.io/name: forestay
    app.kubernetes.io/component: controllers
    forestay.dev/module: forestay
spec:
  replicas: 2
  progressDeadlineSeconds: 300
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: forestay
      app.kubernetes.io/component: controllers
  template:
    metadata:
      labels:
        app.kubernetes.io/name: forestay
        app.kubernetes.io/component: controllers
    spec:
      serviceAccountName: forestay-controllers
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: forestay
                  app.kubernetes.io/component: controllers
          - weight: 100
            podAffinityTerm:
              topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: forestay
                  app.kubernetes.io/component: controllers
      containers:
      - name: forestay
        image: "registry.example.com/forestay:0.1.0"
        args:
        - serve
        - --role=controllers
        - --port=8443
        - --service-port=443
        - --log-format=json
        - --tls-cert-file=/etc/forestay/serving/tls.crt
        - --tls-key-file=/etc/forestay/serving/tls.key
        - --tls-ca-file=/etc/forestay/serving/ca.crt
        - --etcd-servers=https://forestay-etcd-0.forestay-system.svc:2379,https://forestay-etcd-1.forestay-system.svc:2379,https://forestay-etcd-2.forestay-system.svc:2379
        - --etcd-ca-file=/etc/forestay/etcd/ca.crt
        - --etcd-cert-file=/etc/forestay/etcd/tls.crt
        - --etcd-key-file=/etc/forestay/etcd/tls.key
        - --record-key-file=/etc/forestay/records/keys
        - --cache-dir=/var/cache/forestay/sources
        env:
        - name: POD_IP
          valueFrom:
            fieldRef: {fieldPath: status.podIP}
        ports:
        - {name: https, containerPort: 8443}
        startupProbe:
          httpGet: {scheme: HTTPS, port: https, path: /livez}
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 180
        readinessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /readyz}
          periodSeconds: 2
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /livez}
          timeoutSeconds: 10
          failureThreshold: 6
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        resources:
          requests:
            cpu: 100m
            memory: 512Mi
        volumeMounts:
        - {name: serving, mountPath: /etc/forestay/serving, readOnly: true}
        - {name: etcd, mountPath: /etc/forestay/etcd, readOnly: true}
        - {name: records, mountPath: /etc/forestay/records, readOnly: true}
        - {name: cache, mountPath: /var/cache/forestay}
        - {name: tmp, mountPath: /tmp}
      volumes:
      - name: serving
        secret: {secretName: forestay-serving, defaultMode: 288}
      - name: etcd
        secret: {secretName: forestay-etcd-client, defaultMode: 288}
      - name: records
        secret: {secretName: forestay-record-key, defaultMode: 288}
      - name: cache
        emptyDir: {sizeLimit: 10Gi}
      - name: tmp
        emptyDir: {}
---
# Source: forestay/templates/setup.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: forestay-setup
  namespace: forestay-system
  labels:
    app.kubernetes.io/name: forestay
    app.kubernetes.io/component: setup
    forestay.dev/module: forestay
spec:
  replicas: 1
  progressDeadlineSeconds: 300
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: forestay
      app.kubernetes.io/component: setup
  template:
    metadata:
      labels:
        app.kubernetes.io/name: forestay
        app.kubernetes.io/component: setup
    spec:
      serviceAccountName: forestay-setup
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: forestay
                  app.kubernetes.io/component: setup
          - weight: 100
            podAffinityTerm:
              topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: forestay
                  app.kubernetes.io/component: setup
      containers:
      - name: forestay
        image: "registry.example.com/forestay:0.1.0"
        args:
        - setup
        - --log-format=json
        - --bind-address=$(POD_IP)
        - --lifetime=2160h
        - --authority-lifetime=87600h
        - --settle-time=10m
        env:
        - name: POD_IP
          valueFrom:
            fieldRef: {fieldPath: status.podIP}
        ports:
        - {name: metrics, containerPort: 8080}
        readinessProbe:
          httpGet: {port: metrics, path: /readyz}
          periodSeconds: 2
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {port: metrics, path: /livez}
          initialDelaySeconds: 60
          timeoutSeconds: 10
          failureThreshold: 6
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        resources:
          requests:
            cpu: 10m
            memory: 128Mi

---
# Source: forestay/templates/etcd.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: forestay-etcd
  namespace: forestay-system
  labels:
    app.kubernetes.io/name: forestay
    app.kubernetes.io/component: etcd
spec:
  replicas: 3
  serviceName: forestay-etcd
  podManagementPolicy: Parallel
  minReadySeconds: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: forestay
      app.kubernetes.io/component: etcd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: forestay
        app.kubernetes.io/component: etcd
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: forestay
                  app.kubernetes.io/component: etcd
          - weight: 100
            podAffinityTerm:
              topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: forestay
                  app.kubernetes.io/component: etcd
      # A member with an empty volume must neither vote under its old id, nor found a second cluster.
      initContainers:
      - name: join
        image: "registry.example.com/forestay:0.1.0"
        args:
        - store
        - join
        - --
        - --name=$(POD_NAME)
        - --data-dir=/var/lib/etcd/data
        - --logger=zap
        - --quota-backend-bytes=2147483648
        # A member that returns must not depose a leader that works.
        - --pre-vote=true
        - --initial-cluster=forestay-etcd-0=https://forestay-etcd-0.forestay-system.svc:2380,forestay-etcd-1=https://forestay-etcd-1.forestay-system.svc:2380,forestay-etcd-2=https://forestay-etcd-2.forestay-system.svc:2380
        - --initial-cluster-token=forestay
        - --initial-advertise-peer-urls=https://$(POD_NAME).forestay-system.svc:2380
        - --advertise-client-urls=https://$(POD_NAME).forestay-system.svc:2379
        - --listen-client-urls=https://0.0.0.0:2379
        - --listen-peer-urls=https://0.0.0.0:2380
        - --listen-metrics-urls=http://0.0.0.0:2381
        - --client-cert-auth=true
        - --cert-file=/etc/etcd/tls.crt
        - --key-file=/etc/etcd/tls.key
        - --trusted-ca-file=/etc/etcd/ca.crt
        - --peer-client-cert-auth=true
        - --peer-cert-file=/etc/etcd/tls.crt
        - --peer-key-file=/etc/etcd/tls.key
        - --peer-trusted-ca-file=/etc/etcd/ca.crt
        # A peer calls from its pod's address, which no certificate can name. Its signature is still checked.
        - --peer-skip-client-san-verification=true
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        resources:
          requests:
            cpu: 100m
            memory: 256Mi
        volumeMounts:
        - {name: data-of-3, mountPath: /var/lib/etcd}
        - {name: certificates, mountPath: /etc/etcd, readOnly: true}
      containers:
      - name: etcd
        image: "registry.k8s.io/etcd:3.5.21-0"
        command:
        - etcd
        - --config-file=/var/lib/etcd/data/member/etcd.json
        ports:
        - {name: client, containerPort: 2379}
        - {name: peer, containerPort: 2380}
        - {name: metrics, containerPort: 2381}
        readinessProbe:
          # Ready when full too, or a rollout that raises the quota would never finish.
          httpGet: {port: metrics, path: "/health?exclude=NOSPACE"}
          periodSeconds: 2
          timeoutSeconds: 5
        # Not /health: a restart cures neither a lost quorum nor a full database.
        livenessProbe:
          httpGet: {port: metrics, path: /metrics}
          initialDelaySeconds: 120
          periodSeconds: 20
          timeoutSeconds: 10
          failureThreshold: 6
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        resources:
          requests:
            cpu: 100m
            memory: 256Mi
        volumeMounts:
        - {name: data-of-3, mountPath: /var/lib/etcd}
        - {name: certificates, mountPath: /etc/etcd, readOnly: true}
      volumes:
      - name: certificates
        secret: {secretName: forestay-etcd-server, defaultMode: 288}
  volumeClaimTemplates:
  # With the count in this name, Kubernetes refuses to change it. Two new members beside an old one would
  # elect a leader of their own, and serve an empty store.
  - metadata: {name: data-of-3}
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: 8Gi}
---
# Source: forestay/templates/apiservice.yaml
# forestay-setup adds caBundle, and keeps it current.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.forestay.dev
spec:
  group: forestay.dev
  version: v1alpha1
  # Below the 1000 of CRDs, so that plain `applications` still means Argo CD's where both exist.
  groupPriorityMinimum: 900
  versionPriority: 10
  service:
    namespace: forestay-system
    name: forestay

