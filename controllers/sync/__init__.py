"""The Sync controller. A Sync with a `clusterSelector` is a fleet, and has one unit for each cluster."""
