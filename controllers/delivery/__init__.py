"""What Applications and Syncs share: one work queue, the sharding, and the steps around a delivery."""
