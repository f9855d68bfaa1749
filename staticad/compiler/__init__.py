"""Find the rows, tile, fuse and plan memory: a graph of primitives in, a schedule of loop kernels out."""
