"""Turns what a pass found into status, diffs and the other records that users read."""
