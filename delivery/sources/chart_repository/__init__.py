"""Helm chart repositories, which list their charts in an `index.yaml`."""
