"""Regression of physical functions of two bodies: the proposal's own first test."""
