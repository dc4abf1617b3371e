"""One running replica of Forestay: its settings, the wiring of its parts, its log and its metrics."""
