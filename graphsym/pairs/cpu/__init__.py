"""The Numba kernels behind `graphsym.pairs.fused`."""
