"""The soak run: several tenants do all that they can, while processes are killed and the disk is filled."""
