"""Molecules as arrays: per-atom scalars, category codes and neighbours in space."""
