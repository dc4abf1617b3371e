"""The `node` driver: a whole single-node cluster in Linux namespaces of its own, without Docker."""
