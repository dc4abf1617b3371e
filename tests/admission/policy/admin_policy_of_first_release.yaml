# Whoever can write an Application or a Sync in forestay-admin can reach the whole cluster, Forestay's own parts aside.
apiVersion: forestay.dev/v1alpha1
kind: Policy
metadata:
  name: forestay-admin
spec:
  namespaces: [forestay-admin]
  grant:
    clusters: ["*"]
    root: true
    allow:
      namespaces: ["*", kube-system, forestay-admin]
      clusterResources: ["*"]
      hostPaths: [/]
      networks: ["*"]
      privileged: true
