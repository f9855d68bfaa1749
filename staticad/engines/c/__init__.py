"""Schedules as C source: whole programs in C99, and the scalar code that CUDA's kernels share with them."""
