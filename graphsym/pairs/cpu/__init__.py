"""The Numba kernels behind `graphsym.pairs.fused`.

Numba renews a cached kernel only when its own file changes: after editing its steps, delete `__pycache__`.
"""
