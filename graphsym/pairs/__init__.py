"""Whitened, swap-invariant polynomial features of two scalars. Knows tensors only."""
