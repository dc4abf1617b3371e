"""Detect that Forestay's etcd was lost, replaced or restored, from a record kept in the cluster."""
