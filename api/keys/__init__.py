"""Public keys as people paste them, and the signatures that they verify. No program is run."""
