# What the controller replicas may do.
apiVersion: v1
kind: ServiceAccount
metadata: {name: forestay-controllers, namespace: forestay-system}
---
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
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: forestay-controllers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: forestay-controllers}
subjects:
- {kind: ServiceAccount, name: forestay-controllers, namespace: forestay-system}
---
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
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: forestay-controllers, namespace: forestay-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: forestay-controllers}
subjects:
- {kind: ServiceAccount, name: forestay-controllers, namespace: forestay-system}
---
# The Clusters' renewed tokens. RBAC cannot name Secrets by a prefix.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: forestay-controllers, namespace: forestay-admin}
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: forestay-controllers, namespace: forestay-admin}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: forestay-controllers}
subjects:
- {kind: ServiceAccount, name: forestay-controllers, namespace: forestay-system}
