"""Checks, from inside real guests, that Airlock's guards hold. `airlock selftest` runs it."""
