"""Make and renew what no manifest can hold: keys, certificates and the shipped Policy."""
