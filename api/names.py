"""Names that Forestay fixes in a cluster."""

import re

GROUP = "forestay.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

SYSTEM_NAMESPACE = "forestay-system"
ADMIN_NAMESPACE = "forestay-admin"
SERVICE = "forestay"
STORE_ACCESS = "forestay-store-access"
API_SERVICE = f"{VERSION}.{GROUP}"

FIELD_MANAGER = "forestay"
OWNER_ANNOTATION = f"{GROUP}/owner"
MANAGED_LABEL = f"{GROUP}/managed"
CREATED_FOR_ANNOTATION = f"{GROUP}/created-for"
DELIVERY_FINALIZER = f"{GROUP}/delivery"
WAVE_ANNOTATIONS = (f"{GROUP}/wave", "argocd.argoproj.io/sync-wave")

DEPLOYER_USER_PREFIX = "forestay:deployer:"
DEPLOYER_ROLE = "forestay-deployer"
CLUSTER_DEPLOYER_USER = "forestay:cluster-deployer"
AGGREGATE_TO_DEPLOYER_LABEL = f"{GROUP}/aggregate-to-deployer"
AGGREGATE_TO_CLUSTER_DEPLOYER_LABEL = f"{GROUP}/aggregate-to-cluster-deployer"

# What a chart may be called, and a version that is no range.
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
EXACT_VERSION = re.compile(r"v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?")
