"""The vendor's catalog of module versions, from `spec.catalogURL`."""
