"""One entry of an app set, and the many Applications that its `forEach` makes of it."""
