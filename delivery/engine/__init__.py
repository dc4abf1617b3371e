"""The loop that gathers facts, asks the core to decide, and carries its actions out."""
