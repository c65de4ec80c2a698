"""What runs inside the Jupyter kernels, and the process that they are forked from."""
