"""Build Forestay's image, put it into a cluster, keep its certificates, and take it out again."""
