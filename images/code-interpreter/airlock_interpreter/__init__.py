"""E2B's code interpreter: `service` speaks HTTP, and runs code in `kernels` and `node`."""
