"""Whether an object works, judged from its body alone."""
