"""Writes objects and hooks to the cluster."""
