"""Start an update of a Platform, and take it through its steps."""
