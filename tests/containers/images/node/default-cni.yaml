# route-pods signs in as the kubelet, which may otherwise read only its own Node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: route-pods}
rules: [{apiGroups: [""], resources: [nodes], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: route-pods}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: route-pods}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}]
