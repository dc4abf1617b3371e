"""Which unit declares and owns each object, and when one of them may delete it."""
