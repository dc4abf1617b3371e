"""What one reconcile of a Platform works with: its state in memory, and its cluster."""
