"""The `kind` driver: Kubernetes in containers of Docker or Podman, for a Mac or a user without root."""
