"""What setup makes, each of which the user may supply instead. Cheap to import."""

from enum import StrEnum


class Part(StrEnum):
    SERVING = "serving-certificate"
    ETCD = "etcd-certificates"
    RECORD_KEY = "record-key"
    POLICY = "admin-policy"
