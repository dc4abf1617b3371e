"""`forestay import --checkout`: convert a whole repository, and compare each result with its original."""
