"""Values and pure functions that the rest of delivery is written in: units, manifests, changes and steps."""
