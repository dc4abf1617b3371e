"""What the fields of common custom resources name, where their names alone do not tell.

`custom_fields` recognises the usual names, such as `secretName`, `*SecretRef` and a `{name, key}` selector.
Those cover most of these kinds, so a row holds only the rest.
"""

from forestay.api.references import KindReferences

KNOWN_REFERENCES = (
    KindReferences(kind="Certificate.cert-manager.io", makes_secrets=["spec.secretName"]),
    KindReferences(
        kind="*Issuer.cert-manager.io",
        makes_secrets=["spec.acme.privateKeySecretRef"],
        secrets=["spec.venafi.**.credentialsRef", "spec.vault.auth.kubernetes.secretRef"],
    ),
    KindReferences(kind="SealedSecret.bitnami.com", makes_secrets=["metadata.name"], ignore=["spec"]),
    KindReferences(
        kind="ExternalSecret.external-secrets.io",
        makes_secrets=["spec.target.name"],
        ignore=["spec.data", "spec.dataFrom", "spec.target.template.data"],
    ),
    KindReferences(kind="ClusterExternalSecret.external-secrets.io", ignore=["spec.externalSecretName"]),
    KindReferences(
        kind="SopsSecret.isindir.github.com", makes_secrets=["spec.secretTemplates[].name"], ignore=["spec"]
    ),
    KindReferences(kind="OnePasswordItem.onepassword.com", makes_secrets=["metadata.name"]),
    KindReferences(
        kind="SecretProviderClass.secrets-store.csi.x-k8s.io",
        makes_secrets=["spec.secretObjects[].secretName"],
        ignore=["spec.parameters"],
    ),
    KindReferences(kind="*Secret*.secrets.hashicorp.com", makes_secrets=["spec.destination.name"]),
    KindReferences(
        kind="*Gateway.gateway.networking.k8s.io",
        secrets=["spec.listeners[].tls.certificateRefs[]", "spec.**.clientCertificateRef"],
    ),
    KindReferences(
        kind="*ListenerSet.gateway.networking.*k8s.io", secrets=["spec.listeners[].tls.certificateRefs[]"]
    ),
    KindReferences(
        kind="*.networking.istio.io",
        secrets=["spec.**.credentialNames[]", "spec.**.caCertCredentialName"],
        # It says which account a machine outside the cluster has, and lends none.
        ignore=["spec.serviceAccount", "spec.template.serviceAccount", "spec.endpoints[].serviceAccount"],
    ),
    KindReferences(
        kind="*.traefik.*",
        secrets=["spec.**.secret", "**.certificatesSecrets[]", "**.rootCAsSecrets[]"],
        ignore=["spec.headers", "spec.plugin"],
    ),
    KindReferences(
        kind="HTTPProxy.projectcontour.io", secrets=["spec.virtualhost.tls.clientValidation.crlSecret"]
    ),
    KindReferences(
        kind="*.monitoring.coreos.com",
        secrets=["spec.secrets[]", "spec.configSecret"],
        configs=["spec.configMaps[]"],
        images=["spec.image", "spec.thanos.image"],
    ),
    KindReferences(
        kind="*TriggerAuthentication.keda.sh",
        secrets=["spec.secretTargetRef[]"],
        configs=["spec.configMapTargetRef[]"],
        # These are the vault's secrets, and the path of a token.
        ignore=["spec.*.secrets", "spec.hashiCorpVault.credential.serviceAccount"],
    ),
    KindReferences(kind="Scaled*.keda.sh", ignore=["spec.triggers"]),
    KindReferences(
        kind="Cluster.postgresql.cnpg.io",
        makes_secrets=[
            f"{{metadata.name}}-{each}" for each in ("app", "superuser", "ca", "server", "replication")
        ],
        secrets=["spec.certificates.*Secret"],
        images=["spec.imageName"],
        ignore=["spec.postgresql.parameters"],
    ),
    KindReferences(kind="KafkaUser.kafka.strimzi.io", makes_secrets=["metadata.name"]),
    KindReferences(
        kind="Kafka.kafka.strimzi.io",
        makes_secrets=["{metadata.name}-cluster-ca-cert", "{metadata.name}-clients-ca-cert"],
    ),
    KindReferences(
        kind="RabbitmqCluster.rabbitmq.com",
        makes_secrets=["{metadata.name}-default-user"],
        images=["spec.image"],
    ),
    KindReferences(
        kind="Elasticsearch.elasticsearch.k8s.elastic.co",
        makes_secrets=["{metadata.name}-es-elastic-user", "{metadata.name}-es-http-certs-public"],
    ),
    KindReferences(kind="*.k8s.elastic.co", images=["spec.image"]),
    KindReferences(
        kind="VolumeSnapshot.snapshot.storage.k8s.io", volumes=["spec.source.persistentVolumeClaimName"]
    ),
    # These hold patterns and templates for other objects, which only look like references.
    KindReferences(kind="*.kyverno.io", ignore=["spec"]),
    KindReferences(kind="*.gatekeeper.sh", ignore=["spec"]),
    KindReferences(kind="Compos*.apiextensions.crossplane.io", ignore=["spec"]),
)
