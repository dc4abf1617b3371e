"""Decrypt files with sops, which runs confined and is never shown an address that a file names."""
