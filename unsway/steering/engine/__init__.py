"""The decoder: packing, scheduling and kernels."""
