"""Passes that run after the traversal: assembly, column propagation, file matching and checks."""
