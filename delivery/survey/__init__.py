"""Gathers facts about a unit's objects, from watches and dry runs."""
