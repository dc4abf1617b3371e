"""What must agree before an operation starts. A new gate is one file here, and one line in `registry.py`."""
