"""Change one module, which is a workload or a Helm chart."""
