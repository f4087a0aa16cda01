"""Embedding tables on the unit sphere, and their additive collisions `a + b = c + d`."""
