"""Build Forestay's container image, with no container engine."""
