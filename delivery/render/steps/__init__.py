"""The steps that every render passes through, whichever tool made it."""
