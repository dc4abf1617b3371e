"""The HTTP client of a Platform's core, the module whose pipelines are drained for an update."""
