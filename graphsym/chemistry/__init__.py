"""Molecules as arrays: per-atom scalars, category codes and neighbours in space."""

MAX_ATOMS = 2000
