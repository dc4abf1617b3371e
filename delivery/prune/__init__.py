"""Finds and deletes what is no longer declared. Every delete goes through `guard.py`."""
