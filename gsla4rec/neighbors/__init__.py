"""numba kernels: the index, exact search, graphs and evidence. Arrays in and out, no files."""
