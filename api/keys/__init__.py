"""Public keys as people paste them. Reading one runs no program, so the webhooks can do it too."""
