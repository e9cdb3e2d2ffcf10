"""Runs compiled kernels. Nothing here imports TVM."""
