"""The experiments and their reports."""
