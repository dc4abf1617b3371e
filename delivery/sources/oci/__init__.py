"""Artifacts and charts in OCI registries."""
