"""The Application controller. An Application is one unit: one source delivered to one cluster."""
